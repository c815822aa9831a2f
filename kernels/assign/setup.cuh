// An assigner's anchors and settings. Mirrors gpubox/_backends/cuda/_assign.py.
#pragma once
#include "match.cuh"

struct Summary;

struct Setup {
    Box variances;
    const Box* anchors;     // (A,)
    const Box* slots;       // (T * 32,)
    const int* anchor_of;   // (T * 32,)
    const Summary* tiles;   // (T,)
    const Summary* groups;  // (ceil(T / 32),)
    int A, T;
    Force force;
    float positive_from, ignore_from, x_steps, y_steps;
};
