/* Comparing numbers, also for qsort and bsearch. texts.h has the same for texts. */
#pragma once

#include <stdint.h>

/* -1, 0 or 1. Unlike a subtraction, it cannot overflow. */
#define FL_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int fl_compare_int64(const void *a, const void *b)
{
    return FL_COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static inline int fl_compare_uint64(const void *a, const void *b)
{
    return FL_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}
