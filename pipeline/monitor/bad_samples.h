/* The latest bad samples of one recipe. Any thread may use it. */
#pragma once

#include <stdint.h>

enum { FL_KEPT_BAD_SAMPLES = 8, FL_BAD_REASON_SIZE = 256 };

typedef struct {
    int64_t index;
    char reason[FL_BAD_REASON_SIZE];
} fl_bad_sample;

/* The newest comes first. */
typedef struct {
    int count;
    fl_bad_sample at[FL_KEPT_BAD_SAMPLES];
} fl_bad_sample_list;

typedef struct fl_bad_samples fl_bad_samples;

/* NULL when out of memory. */
fl_bad_samples *fl_bad_samples_new(void);
void fl_bad_samples_destroy(fl_bad_samples **bad);

/* A sample that comes up again moves to the front. */
void fl_bad_samples_add(fl_bad_samples *bad, int64_t index, const char *reason);

fl_bad_sample_list fl_bad_samples_latest(fl_bad_samples *bad);
