/* The inner loops that have more than one implementation, and their plain C. Only kernels and
 * their tests include this. */
#pragma once

#include "kernels/pack.h"
#include "kernels/resample.h"
#include "kernels/warp.h"

/* For a body that is compiled once for each constant that its callers pass. Instrumenting every
 * copy would take a sanitized build minutes. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define FL_SPECIALIZED static inline
#else
#define FL_SPECIALIZED static inline __attribute__((always_inline))
#endif

/* The fixed-point weights of `length` output pixels along one axis. */
typedef struct {
    int length, max_taps;
    fl_span *spans;
    int32_t *weights; /* `max_taps` for each pixel */
} fl_filter_bank;

/* The rows that one horizontal pass takes at most: a vector of bytes, once transposed. */
enum { FL_STRIP_ROWS = 32 };

/* Tap k of output pixel i reads the values from offsets[k][i] on. */
typedef struct {
    int width, taps, channels;
    int32_t *offsets[FL_MAX_TAPS];
    float *weights[FL_MAX_TAPS];
} fl_column_taps;

/* `count` positions in a picture. */
typedef struct {
    int count;
    float *x, *y;
} fl_positions;

/* Entry i of `bank` becomes output pixel `first + i * step`. */
typedef void fl_filter_bank_fn(const fl_filter *filter, int first, int step,
                               const fl_filter_bank *bank);

/* Filters each row of `src` into a row of `dst`. `scratch` holds FL_STRIP_ROWS rows of both. */
typedef void fl_filter_across_fn(const fl_filter_bank *bank, const fl_patch *src,
                                 const fl_patch *dst, uint8_t *scratch);

/* Filters `taps` rows of `length` bytes into one. */
typedef void fl_filter_down_fn(const uint8_t *src, ptrdiff_t stride, const int32_t *weights,
                               int taps, uint8_t *dst, size_t length);

/* Blends 2 or 4 rows of `length` bytes into one, unrounded. */
typedef void fl_blend_down_fn(const uint8_t *const *rows, const float *weights, int taps,
                              float *dst, size_t length);

/* `src` has one float to spare. */
typedef void fl_blend_across_fn(const float *src, const fl_column_taps *columns, uint8_t *dst);

/* Where the output pixels from (y, left) on look. */
typedef void fl_warp_positions_fn(const fl_warp *warp, int y, int left, const fl_positions *at);

typedef void fl_warp_sample_fn(const fl_warp *warp, const fl_patch *src, const fl_positions *at,
                               uint8_t *dst);

/* Samples `length` points of the grid, from `first` on. */
typedef void fl_grid_sample_fn(const fl_grid_task *task, int64_t first, int64_t length);

typedef void fl_pack_fn(const fl_pack *pack, const fl_patch *src, void *dst);

typedef void fl_mirror_row_fn(const uint8_t *src, uint8_t *dst, int width, int channels);

struct fl_kernels {
    fl_filter_bank_fn *filter_bank;
    fl_filter_across_fn *filter_across;
    fl_filter_down_fn *filter_down;
    fl_blend_down_fn *blend_down;
    fl_blend_across_fn *blend_across;
    fl_warp_positions_fn *warp_positions;
    fl_warp_sample_fn *warp_sample;
    fl_grid_sample_fn *grid_sample_f32;
    fl_pack_fn *pack;
    fl_mirror_row_fn *mirror_row;
};

fl_filter_bank_fn fl_filter_bank_c;
fl_filter_across_fn fl_filter_across_c;
fl_filter_down_fn fl_filter_down_c;
fl_blend_down_fn fl_blend_down_c;
fl_blend_across_fn fl_blend_across_c;
fl_warp_positions_fn fl_warp_positions_c;
fl_warp_sample_fn fl_warp_sample_c;
fl_grid_sample_fn fl_grid_sample_f32_c;
fl_pack_fn fl_pack_c;
fl_mirror_row_fn fl_mirror_row_c;
