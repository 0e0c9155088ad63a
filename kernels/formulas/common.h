/* This folder holds the arithmetic of one pixel. It is both C and CUDA C++, and uses only
 * operations that IEEE 754 defines to the last bit, so every device gives the same bytes. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* Inlining turns a count of taps into a constant, which unrolls the loops. */
#ifdef __CUDACC__
#define FL_FORMULA static __forceinline__ __host__ __device__
#else
#define FL_FORMULA static inline __attribute__((always_inline))
#endif

/* For a loop over taps whose body is too long for nvcc to unroll unasked, which would move the taps
 * from registers to memory. */
#ifdef __CUDA_ARCH__
#define FL_UNROLL _Pragma("unroll")
#else
#define FL_UNROLL
#endif

/* Keys' cubic kernel at a distance `x` of at most 1, and from 1 to 2. Macros, so that they serve
 * floats, doubles and vectors of either. */
#define FL_CUBIC_NEAR(x, a) ((((a) + 2) * (x) - ((a) + 3)) * (x) * (x) + 1)
#define FL_CUBIC_FAR(x, a) (((((x) - 5) * (x) + 8) * (x) - 4) * (a))

/* The kernel's parameter in OpenCV, PyTorch and Paddle, and in Pillow. */
#define FL_CUBIC_A (-0.75f)
#define FL_CUBIC_A_PILLOW (-0.5)

enum { FL_MAX_TAPS = 4 };

FL_FORMULA int fl_clamp(int64_t value, int low, int high)
{
    return (int)(value < low ? low : value > high ? high : value);
}

/* floor(value + 0.5), saturated. Truncating differs from floor only below zero. */
FL_FORMULA uint8_t fl_round_to_uint8(float value)
{
    float raised = value + 0.5f;
    return (uint8_t)fl_clamp((int)raised, 0, UINT8_MAX);
}

/* OpenCV's rounding. A float as large as this constant has no fraction. */
FL_FORMULA uint8_t fl_round_to_even_uint8(float value)
{
    int whole = (int)((value + 0x1.8p23f) - 0x1.8p23f);
    return (uint8_t)(whole < 0 ? 0 : whole > UINT8_MAX ? UINT8_MAX : whole);
}

FL_FORMULA int32_t fl_round_to_int32(double value)
{
    return fl_clamp((int64_t)floor(value + 0.5), INT32_MIN, INT32_MAX);
}
