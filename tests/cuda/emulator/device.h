// As much of CUDA C++ as the kernels use, for g++. It is force-included before a kernel's source.
#pragma once
#include "scheduler.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(threads, blocks)
// The statics are all of a kernel library's .bss, which the scheduler swaps from block to block.
#define __shared__ static

#define threadIdx (emulator::place.thread)
#define blockIdx (emulator::place.block)
#define blockDim (emulator::place.block_size)
#define gridDim (emulator::place.grid_size)

#define __syncthreads() emulator::barrier(__LINE__)

namespace emulator {

template <class To, class From>
To bit_cast(From from) {
    To to{};
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

template <class T>
T shuffle(unsigned mask, T value, unsigned lane) {
    return bit_cast<T>(exchange(mask, bit_cast<Word>(value)).values[lane % 32]);
}

template <class T, class Update>
T atomically(T* address, Update update) {
    maybe_yield();
    const T old = *address;
    *address = update(old);
    return old;
}

}  // namespace emulator

inline void __syncwarp() { emulator::exchange(~0u, 0); }
inline void __threadfence() {}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
    return emulator::exchange(mask, vote).nonzero;
}
template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
    return emulator::shuffle(mask, value, lane);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int step) {
    return emulator::shuffle(mask, value, threadIdx.x ^ step);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned step) {
    return emulator::shuffle(mask, value, threadIdx.x - (threadIdx.x % 32 >= step ? step : 0));
}

// As on a GPU, these drop a NaN.
template <class T>
T min(T a, T b) { return a < b || b != b ? a : b; }
template <class T>
T max(T a, T b) { return a > b || b != b ? a : b; }

inline int atomicAdd(int* address, int value) {
    return emulator::atomically(address, [=](int old) { return old + value; });
}
inline int atomicMax(int* address, int value) {
    return emulator::atomically(address, [=](int old) { return max(old, value); });
}
inline unsigned long long atomicMax(unsigned long long* address, unsigned long long value) {
    return emulator::atomically(address, [=](auto old) { return max(old, value); });
}
inline unsigned atomicMax(unsigned* address, unsigned value) {
    return emulator::atomically(address, [=](unsigned old) { return max(old, value); });
}
inline unsigned atomicMin(unsigned* address, unsigned value) {
    return emulator::atomically(address, [=](unsigned old) { return min(old, value); });
}
inline int atomicExch(int* address, int value) {
    return emulator::atomically(address, [=](int) { return value; });
}
inline int atomicCAS(int* address, int expected, int value) {
    return emulator::atomically(address, [=](int old) { return old == expected ? value : old; });
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline unsigned __float_as_uint(float value) { return emulator::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return emulator::bit_cast<float>(bits); }
inline long long __double_as_longlong(double value) { return emulator::bit_cast<long long>(value); }
inline double __longlong_as_double(long long bits) { return emulator::bit_cast<double>(bits); }

#define FROM_THE_C_LIBRARY(name)                                  \
    inline float name##f(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
FROM_THE_C_LIBRARY(exp)
FROM_THE_C_LIBRARY(exp2)
FROM_THE_C_LIBRARY(fabs)
FROM_THE_C_LIBRARY(floor)
FROM_THE_C_LIBRARY(log)
FROM_THE_C_LIBRARY(log1p)
FROM_THE_C_LIBRARY(sqrt)
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float atan2f(float y, float x) { return __builtin_atan2f(y, x); }
inline double atan2(double y, double x) { return __builtin_atan2(y, x); }

// Hidden, or they would resolve to those of the Python executable.
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

namespace emulator {

template <class T>
T load(const void* bytes) {
    T value;
    __builtin_memcpy(&value, bytes, sizeof(T));
    return value;
}

// Calls a kernel with arguments that are given, as to the CUDA driver, by their addresses.
template <auto kernel>
struct Entry;

template <class... Parameters, void (*kernel)(Parameters...)>
struct Entry<kernel> {
    template <int... I>
    static void call(void** arguments) { kernel(load<Parameters>(arguments[I])...); }

    // A letter for each parameter's kind, then a byte for its size: what must be passed.
    static void describe(char* signature) {
        ((*signature++ = kind(static_cast<Parameters*>(nullptr)),
          *signature++ = 1 + sizeof(Parameters) % 251), ...);
    }
    template <class T>
    static char kind(T**) { return 'p'; }
    static char kind(long long*) { return 'i'; }
    static char kind(double*) { return 'f'; }
    static char kind(...) { return 'V'; }

    static Kernel get() {
        return {call<__integer_pack(int(sizeof...(Parameters)))...>, __bss_start, _end, THREADS};
    }
};

}  // namespace emulator

#define EXPORT_KERNEL(name)                                                                      \
    extern "C" __attribute__((visibility("default"))) void describe_##name(char* signature) {    \
        emulator::Entry<name>::describe(signature);                                              \
    }                                                                                            \
    extern "C" __attribute__((visibility("default"))) const char* launch_##name(                 \
        const emulator::Index* sizes, void** arguments, emulator::Word seed) {                   \
        const emulator::Kernel kernel = emulator::Entry<name>::get();                            \
        return emulator::launch(kernel, sizes[0], sizes[1], arguments, seed);                    \
    }
