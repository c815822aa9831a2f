// The types in which numbers are stored, and what formulas call on them.
//
// A line `#pragma formula module.name` stands for the Python function of that name in gpubox/_core.
// The launch code writes it out as `formula::name`, with the same arguments less `xp`.
#pragma once
#include "threads.cuh"

#define INFINITE __uint_as_float(0x7f800000u)
#define NOT_A_NUMBER __uint_as_float(0x7fc00000u)

struct Half {
    unsigned short bits;
};
struct BFloat16 {
    unsigned short bits;
};

// A stored number as one to compute with.
template <class T>
DEVICE T widen(T value) { return value; }
DEVICE float widen(BFloat16 value) { return __uint_as_float(unsigned(value.bits) << 16); }
DEVICE float widen(Half value) {
#ifdef __CUDA_ARCH__
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
#else
    return __builtin_bit_cast(_Float16, value.bits);
#endif
}

DEVICE void round_into(BFloat16& result, float value) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
#else
    const unsigned bits = __float_as_uint(value);
    result.bits = value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}
DEVICE void round_into(Half& result, float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
#else
    result.bits = __builtin_bit_cast(unsigned short, _Float16(value));
#endif
}

// A computed number as one to store: the nearest, or infinity if it is too large.
template <class To, class T>
DEVICE To stored_as(T value) {
    if constexpr (sizeof(To) > 2) {
        return To(value);
    } else {
        To result;
        round_into(result, float(value));
        return result;
    }
}

// The alignment makes a box one access.
template <class T>
struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Xyxy {
    T x1, y1, x2, y2;

    DEVICE T operator[](int i) const { return i == 0 ? x1 : i == 1 ? y1 : i == 2 ? x2 : y2; }
};
using Box = Xyxy<float>;

template <class To, class T>
DEVICE Xyxy<To> xyxy(T x1, T y1, T x2, T y2) {
    return {To(widen(x1)), To(widen(y1)), To(widen(x2)), To(widen(y2))};
}
template <class To, class T>
DEVICE Xyxy<To> xyxy(Xyxy<T> box) { return xyxy<To>(box.x1, box.y1, box.x2, box.y2); }

namespace formula {

// As on the CPU's lanes, these give `b` if either is NaN.
template <class A, class B>
DEVICE auto minimum(A a, B b) { return a < b ? a : b; }
template <class A, class B>
DEVICE auto maximum(A a, B b) { return a > b ? a : b; }
template <class A, class B>
DEVICE auto where(bool condition, A a, B b) { return condition ? a : b; }

DEVICE float absolute(float x) { return fabsf(x); }
DEVICE float floor(float x) { return floorf(x); }
DEVICE float sqrt(float x) { return sqrtf(x); }
DEVICE float log(float x) { return logf(x); }
DEVICE float atan2(float y, float x) { return atan2f(y, x); }
#ifdef QUICK_EXP
DEVICE float exp(float x) { return expf(x); }
#else
// Single-precision `exp` differs between devices in the last bit; rounded from double it does not.
DEVICE float exp(float x) { return float(::exp(double(x))); }
#endif

DEVICE double absolute(double x) { return ::fabs(x); }
DEVICE double fmax(double a, double b) { return a > b || b != b ? a : b; }  // Not the NaN.
DEVICE double floor(double x) { return ::floor(x); }
DEVICE double sqrt(double x) { return ::sqrt(x); }
DEVICE double log(double x) { return ::log(x); }
DEVICE double atan2(double y, double x) { return ::atan2(y, x); }
DEVICE double exp(double x) { return ::exp(x); }

}  // namespace formula
