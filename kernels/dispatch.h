/* The inner loops that have more than one implementation, and their plain C. Only kernels and
 * their tests include this. */
#pragma once

#include "kernels/effects/clahe.h"
#include "kernels/effects/neighborhood.h"
#include "kernels/effects/noise.h"
#include "kernels/formulas/deep.h"
#include "kernels/image/color.h"
#include "kernels/image/filter.h"
#include "kernels/image/mix.h"
#include "kernels/image/pack.h"
#include "kernels/image/resample.h"
#include "kernels/image/warp.h"
#include "kernels/jpeg/lanes.h"
#include "kernels/jpeg/reconstruct.h"

/* For a body that is compiled once for each constant that its callers pass. Instrumenting every
 * copy would take a sanitized build minutes. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define FL_SPECIALIZED static inline
#else
#define FL_SPECIALIZED static inline __attribute__((always_inline))
#endif

/* Steps `at` through blocks that cover `length`, which is at least one block. The last overlaps the
 * one before it instead of passing the end. */
#define FL_FOR_BLOCKS(at, length, block)                                                          \
    for (ptrdiff_t at##_end = (ptrdiff_t)(length), at##_next = 0, (at) = 0; at##_next < at##_end; \
         at##_next += (block), (at) = FL_MIN(at##_next, at##_end - (block)))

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

/* `count` positions in an image. */
typedef struct {
    int count;
    float *x, *y;
} fl_positions;

/* Value i of a row blends two bytes that lie `offsets[i]` past the base of its group. A group is so
 * many values in a row, whose offsets are all below the reach. A block is two groups. */
enum { FL_TAP_GROUP = 4, FL_TAP_BLOCK = 8, FL_GROUP_REACH = 16 };

typedef struct {
    uint16_t left, right;
} fl_tap_pair;

typedef struct {
    int count; /* whole blocks */
    int32_t *bases;
    fl_tap_pair *offsets;
    float *fractions; /* the weight of each right tap */
} fl_byte_taps;

/* For a shuffle that widens bytes to 32 bits: joins an offset with three bytes that select nothing.
 */
enum { FL_PICK_NOTHING = (int32_t)0x80808000 };

/* The same taps for a shuffle that widens bytes to 16 bits. The last block of a row may overlap
 * the one before it. */
typedef struct {
    uint16_t picks[FL_TAP_BLOCK / FL_TAP_GROUP][2][FL_TAP_GROUP]; /* by group, tap and value */
    float weights[2][FL_TAP_BLOCK];
    int32_t bases[FL_TAP_BLOCK / FL_TAP_GROUP];
} fl_tap_block;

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

/* `src` repeats its last pixel, so the second of two taps always has the values that follow the
 * first. One more float can be read. */
typedef void fl_blend_across_fn(const float *src, const fl_column_taps *columns, uint8_t *dst);

/* Both of those at once, for two taps: blends `length` values, which is at least one block. */
typedef void fl_bilinear_row_fn(const uint8_t *const rows[2], const float weights[2],
                                const fl_tap_block *blocks, uint8_t *dst, size_t length);

/* Where the output pixels from (y, left) on look. */
typedef void fl_warp_positions_fn(const fl_warp *warp, int y, int left, const fl_positions *at);

typedef void fl_warp_sample_fn(const fl_warp *warp, const fl_patch *src, const fl_positions *at,
                               uint8_t *dst);

/* The two passes of a separable warp. The first may read the whole reach of each group. */
typedef void fl_blend_bytes_fn(const uint8_t *src, const fl_byte_taps *taps, float *dst);
typedef void fl_blend_rows_fn(const float *upper, const float *lower, const float weights[2],
                              uint8_t *dst, size_t length);

/* Samples `length` points of the grid, from `first` on. */
typedef void fl_grid_sample_fn(const fl_grid_task *task, int64_t first, int64_t length);

typedef void fl_mix_values_fn(fl_dtype dtype, fl_mix_weights weights, void *own,
                              const void *partner, size_t count);

/* Writes the padding beside the image, but not that below it. */
typedef void fl_pack_fn(const fl_pack *pack, const fl_patch *src, fl_size padded, void *dst);

typedef void fl_mirror_row_fn(const uint8_t *src, uint8_t *dst, int width, int channels);

typedef void fl_look_up_fn(const uint8_t *table, const uint8_t *src, uint8_t *dst, size_t length);

typedef uint64_t fl_sum_luma_fn(const uint8_t *src, size_t width, int channels);

typedef void fl_color_row_fn(const fl_color *color, const uint8_t *src, uint8_t *dst, size_t width);

/* Each of the `length` bytes from `src` on has all its eight neighbours. */
typedef void fl_sharpen_row_fn(const uint8_t *src, ptrdiff_t stride, int channels, float factor,
                               uint8_t *dst, size_t length);

/* Filters rows taps[-radius] to taps[radius] into one. */
typedef void fl_blur_row_fn(const fl_blur *blur, const uint8_t *const *taps, uint8_t *dst,
                            size_t length);

/* `src` starts at value `first` of a row, and at a pixel. Without `per_channel` it is RGB. */
typedef void fl_noise_row_fn(const fl_added_noise *noise, uint64_t key, uint32_t first,
                             const uint8_t *src, uint8_t *dst, size_t length);

/* The `length` bytes from `src` on are whole pixels, and each has all its neighbours. */
typedef void fl_neighborhood_row_fn(const fl_neighborhood *filter, const uint8_t *src,
                                    ptrdiff_t stride, int channels, uint8_t *dst, size_t length);

/* The three passes of CLAHE over a row. */
typedef void fl_to_lab_fn(const fl_lab_tables *tables, const uint8_t *src, fl_lab_row dst,
                          int width);
typedef void fl_blend_tiles_fn(const fl_tile_blend *blend, const uint8_t *src, uint8_t *dst,
                               int width);
typedef void fl_from_lab_fn(const fl_lab_tables *tables, fl_lab_row src, uint8_t *dst, int width);

/* The loops over deep pixels, which work on floats. */

enum { FL_DEEP_BLOCK = 8 }; /* rows that are resized together, and floats in a vector */

/* A block of rows. `data` is aligned to a block of floats, and `stride` is whole blocks. */
typedef struct {
    float *data;
    size_t stride, length; /* in values */
} fl_float_rows;

/* The taps of `width` output pixels, which count from the first pixel of a row. */
typedef struct {
    int width, max_taps, channels;
    int *counts;
    fl_deep_tap *taps; /* `max_taps` for each pixel */
} fl_deep_bank;

/* Sums rows of `src` into one. The taps count from its first row, and none has the weight 0. */
typedef void fl_deep_down_fn(const fl_patch *src, const fl_deep_tap *taps, int count, float *dst);

/* Filters the first `rows` rows, and may write all of `dst`. `scratch` is as large as `src`. */
typedef void fl_deep_across_fn(const fl_deep_bank *bank, fl_float_rows src, fl_float_rows dst,
                               int rows, void *scratch);

typedef void fl_deep_round_fn(const float *src, fl_dtype dtype, void *dst, size_t length);

/* `dst` has a block of floats to spare. */
typedef void fl_deep_sample_fn(const fl_warp *warp, const fl_patch *src, const fl_positions *at,
                               float *dst);

/* Copies a scan's data without its stuffing, and advances `*to`. Gives the first marker, where it
 * stops, or NULL if there is none. `*to` has room for all that lies before `end`. */
typedef const uint8_t *fl_jpeg_unstuff_fn(const uint8_t *from, const uint8_t *end, uint8_t **to);

/* Makes `blocks->row` the row of MCUs that follows those done. */
typedef void fl_jpeg_decode_row_fn(fl_blocks *blocks);

/* Runs each of up to FL_WALK_LANES lanes until it has reached its end or has no room for notes. */
typedef void fl_jpeg_walk_lanes_fn(const fl_skips *skips, fl_walk_lane *lanes, int count);

typedef bool fl_jpeg_reconstruct_fn(fl_blocks *blocks, const fl_patch *pixels, void *scratch);

/* Packed patches, as a run of `bytes` for each plane and, within a plane, for each patch. */
typedef struct {
    const char *data;
    size_t bytes;
    int planes, patches, frames;
} fl_patch_runs;

static inline const char *fl_patch_run(const fl_patch_runs *runs, int plane, int patch)
{
    return runs->data + ((size_t)plane * runs->patches + patch) * runs->bytes;
}

/* Writes the runs by patch and then by plane, each `frames` times. */
typedef void fl_store_patches_fn(const fl_patch_runs *runs, void *dst);

struct fl_kernels {
    const char *name; /* see fl_kernels_name */
    fl_filter_bank_fn *filter_bank;
    fl_filter_across_fn *filter_across;
    fl_filter_down_fn *filter_down;
    fl_blend_down_fn *blend_down;
    fl_blend_across_fn *blend_across;
    fl_bilinear_row_fn *bilinear_row;
    fl_warp_positions_fn *warp_positions;
    fl_warp_sample_fn *warp_sample;
    fl_blend_bytes_fn *blend_bytes;
    fl_blend_rows_fn *blend_rows;
    fl_grid_sample_fn *grid_sample_f32;
    fl_mix_values_fn *mix_values;
    fl_pack_fn *pack;
    fl_store_patches_fn *store_patches;
    fl_mirror_row_fn *mirror_row;
    fl_look_up_fn *look_up;
    fl_sum_luma_fn *sum_luma;
    fl_color_row_fn *color_row;
    fl_sharpen_row_fn *sharpen_row;
    fl_blur_row_fn *blur_row;
    fl_noise_row_fn *noise_row;
    fl_neighborhood_row_fn *neighborhood_row;
    fl_to_lab_fn *to_lab;
    fl_from_lab_fn *from_lab;
    fl_blend_tiles_fn *blend_tiles;
    fl_deep_down_fn *deep_down;
    fl_deep_across_fn *deep_across;
    fl_deep_round_fn *deep_round;
    fl_deep_sample_fn *deep_sample;
    fl_pack_fn *deep_pack;
    fl_jpeg_unstuff_fn *jpeg_unstuff;
    fl_jpeg_walk_lanes_fn *jpeg_walk_lanes;
    fl_jpeg_decode_row_fn *jpeg_decode_row;
    bool jpeg_decodes_strips; /* by runs.h, and not by row_pairs.h */
    fl_jpeg_reconstruct_fn *jpeg_reconstruct;
    bool jpeg_reconstruct_is_fast; /* see fl_reconstruct_is_fast */
};

fl_filter_bank_fn fl_filter_bank_c;
fl_filter_across_fn fl_filter_across_c;
fl_filter_down_fn fl_filter_down_c;
fl_blend_down_fn fl_blend_down_c;
fl_blend_across_fn fl_blend_across_c;
fl_bilinear_row_fn fl_bilinear_row_c;
fl_warp_positions_fn fl_warp_positions_c;
fl_warp_sample_fn fl_warp_sample_c;
fl_blend_bytes_fn fl_blend_bytes_c;
fl_blend_rows_fn fl_blend_rows_c;
fl_grid_sample_fn fl_grid_sample_f32_c;
fl_mix_values_fn fl_mix_values_c;
fl_pack_fn fl_pack_c;
fl_store_patches_fn fl_store_patches_c;
fl_mirror_row_fn fl_mirror_row_c;
fl_look_up_fn fl_look_up_c;
fl_sum_luma_fn fl_sum_luma_c;
fl_color_row_fn fl_color_row_c;
fl_sharpen_row_fn fl_sharpen_row_c;
fl_blur_row_fn fl_blur_row_c;
fl_noise_row_fn fl_noise_row_c;
fl_neighborhood_row_fn fl_neighborhood_row_c;
fl_to_lab_fn fl_to_lab_c;
fl_from_lab_fn fl_from_lab_c;
fl_blend_tiles_fn fl_blend_tiles_c;
fl_deep_down_fn fl_deep_down_c;
fl_deep_across_fn fl_deep_across_c;
fl_deep_round_fn fl_deep_round_c;
fl_deep_sample_fn fl_deep_sample_c;
fl_pack_fn fl_deep_pack_c;
fl_jpeg_unstuff_fn fl_jpeg_unstuff_c;
fl_jpeg_walk_lanes_fn fl_jpeg_walk_lanes_c;
fl_jpeg_decode_row_fn fl_jpeg_decode_row_c;
fl_jpeg_reconstruct_fn fl_jpeg_reconstruct_c;
