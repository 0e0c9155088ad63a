/* A binary mask as runs down its columns, which is how COCO stores and draws masks. Its size grows
 * with its outline and not its area, so masks stay in this form until they are written into a
 * batch. Each result lies in the arena that is given, or shares the memory of an argument. */
#pragma once

#include "stages/objects/polygon.h"

/* No side of an image that a mask is made for may be longer. */
enum { FL_MAX_MASK_SIDE = 1 << 24 };

/* The value changes between row y - 1 and row y of column x. */
typedef struct {
    int32_t x, y;
} fl_mask_edge;

/* The edges are distinct and sorted by x, then y. They come in pairs: the top and the bottom of a
 * run of ones. A zeroed mask is empty. */
typedef struct {
    size_t count;
    const fl_mask_edge *edges;
} fl_run_mask;

/* The columns and rows of the image that the polygon's sides cross. Drawing it takes time and
 * memory in proportion to that. */
int64_t fl_run_mask_outline(fl_polygon polygon, fl_size size);

/* The pixels of an image of that size that pycocotools gives for the polygon. */
fl_status fl_run_mask_of_polygon(fl_polygon polygon, fl_size size, fl_arena *arena,
                                 fl_run_mask *mask, fl_error *err);

/* From COCO's run lengths, which go down the columns and start with zeros. */
fl_status fl_run_mask_of_lengths(const uint32_t *lengths, int count, fl_size size, fl_arena *arena,
                                 fl_run_mask *mask, fl_error *err);

/* Moves the mask into an image of that size. Each pixel takes the value under its center. */
fl_status fl_run_mask_map(fl_run_mask *mask, const fl_transform *map, fl_size size, fl_arena *arena,
                          fl_error *err);

fl_status fl_run_mask_copy(fl_run_mask *mask, fl_arena *arena, fl_error *err);

typedef enum { FL_MASK_UNITE, FL_MASK_INTERSECT, FL_MASK_SUBTRACT } fl_mask_combination;

fl_status fl_run_mask_combine(fl_run_mask *mask, fl_mask_combination how, fl_run_mask other,
                              fl_arena *arena, fl_error *err);

/* The union of `count` masks. It overwrites their array. */
fl_status fl_run_mask_unite(fl_run_mask *masks, int count, fl_arena *arena, fl_run_mask *united,
                            fl_error *err);

/* Adds the pixels of the image that are within `radius` of the mask along both axes. */
fl_status fl_run_mask_dilate(fl_run_mask *mask, int radius, fl_size size, fl_arena *arena,
                             fl_error *err);

/* Empty for an empty mask. */
fl_rect fl_run_mask_bounds(fl_run_mask mask);

bool fl_run_mask_holds(fl_run_mask mask, int x, int y);

/* A packed mask is plain bytes, with the edges sorted by row, so that it can be written out in one
 * pass. This appends one to `out`. */
fl_status fl_run_mask_pack(fl_run_mask mask, fl_arena *scratch, fl_buffer *out, fl_error *err);

/* Takes a packed mask off the front of `packed`, which is aligned to 4 bytes, and writes all the
 * `size` bytes of `pixels` as 0 or 1. That size is at least the one that the mask was made for. */
void fl_run_mask_unpack(fl_bytes *packed, fl_size size, uint8_t *pixels);

/* A byte of 0 or 1 for each pixel of the mask's bounds. */
fl_status fl_run_mask_to_pixels(fl_run_mask mask, fl_arena *arena, const uint8_t **pixels,
                                fl_error *err);
