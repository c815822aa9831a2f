// The arithmetic of single boxes, in the operation order of gpubox/_formulas.py.
//
// Compiled without fused multiply-add, it rounds as NumPy does, so IoU agrees bit for bit.
#pragma once
#include "common.cuh"

// The alignment makes a box one 16-byte access.
template <class T>
struct alignas(16) Corners {
    T x1, y1, x2, y2;

    DEVICE T width() const { return x2 - x1; }
    DEVICE T height() const { return y2 - y1; }
    DEVICE T area() const { return width() * height(); }
};
using Box = Corners<float>;

// Also holds their variances.
struct alignas(16) Offsets {
    float x, y, width, height;
};

template <class T>
struct Extent {
    T x, y;

    DEVICE T area() const { return x * y; }
    DEVICE T squared_length() const { return x * x + y * y; }
};

template <class T>
DEVICE Extent<T> overlap(Corners<T> a, Corners<T> b) {
    return {max(T(0), min(a.x2, b.x2) - max(a.x1, b.x1)),
            max(T(0), min(a.y2, b.y2) - max(a.y1, b.y1))};
}

template <class T>
DEVICE Extent<T> centre_shift(Corners<T> a, Corners<T> b) {
    return {((a.x1 - b.x1) + (a.x2 - b.x2)) * T(0.5), ((a.y1 - b.y1) + (a.y2 - b.y2)) * T(0.5)};
}

// `part / whole`, and finite where both are 0. Most boxes are apart, and skip the division.
template <class T>
DEVICE T share(T part, T whole) {
    if (whole <= 0 || (part == 0 && whole == whole)) return part;
    return part / whole;
}

// `min` and `max` drop a NaN, but it reaches the result through the areas.
template <class T>
DEVICE T iou(Corners<T> a, Corners<T> b) {
    const T inter = overlap(a, b).area();
    return share(inter, (a.area() + b.area()) - inter);
}

DEVICE bool is_real(Box box) {
    constexpr float LIMIT = 1e18f;
    return -LIMIT <= box.x1 && box.x1 < box.x2 && box.x2 <= LIMIT &&
           -LIMIT <= box.y1 && box.y1 < box.y2 && box.y2 <= LIMIT;
}

DEVICE Offsets encode(Box box, Box anchor, Offsets variances) {
    const Extent<float> shift = centre_shift(box, anchor);
    return {shift.x / anchor.width() / variances.x,
            shift.y / anchor.height() / variances.y,
            logf(box.width() / anchor.width()) / variances.width,
            logf(box.height() / anchor.height()) / variances.height};
}

// Single-precision `exp` differs between devices in the last bit; rounded from double it does not.
DEVICE float capped_scale(float log_scale) {
    constexpr float CAP = 4.135166556742356f;  // log(62.5)
    return float(exp(double(log_scale > CAP ? CAP : log_scale)));
}

DEVICE Box decode(Offsets offsets, Box anchor, Offsets variances) {
    const float x = anchor.x1 + (offsets.x * variances.x + 0.5f) * anchor.width();
    const float y = anchor.y1 + (offsets.y * variances.y + 0.5f) * anchor.height();
    const float half_x = capped_scale(offsets.width * variances.width) * anchor.width() * 0.5f;
    const float half_y = capped_scale(offsets.height * variances.height) * anchor.height() * 0.5f;
    return {x - half_x, y - half_y, x + half_x, y + half_y};
}

// A NaN stays one.
DEVICE float clamp(float value, float low, float high) {
    return value < low ? low : value > high ? high : value;
}

DEVICE Box clip(Box box, Box window) {
    return {clamp(box.x1, window.x1, window.x2), clamp(box.y1, window.y1, window.y2),
            clamp(box.x2, window.x1, window.x2), clamp(box.y2, window.y1, window.y2)};
}
