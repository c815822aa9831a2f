// The formulas on boxes that most kernels need.
//
// Compiled without fused multiply-add, they round as NumPy does, so IoU agrees bit for bit.
#pragma once
#include "numbers.cuh"

#pragma formula formulas.area
#pragma formula formulas.intersection
#pragma formula formulas.iou_of_areas
#pragma formula formulas.is_valid_box
#pragma formula formulas.is_valid_gt

// Most boxes are apart, and skip the division.
template <class T>
DEVICE T iou(Xyxy<T> a, Xyxy<T> b) {
    const T inter = formula::intersection<T>(a, b);
    const T area_a = formula::area<T>(a), area_b = formula::area<T>(b), both = area_a + area_b;
    return inter == 0 && both == both ? inter : formula::iou_of_areas<T>(inter, area_a, area_b);
}
