/* Cuts a packed image into the flat patches that a vision transformer reads. It only moves values,
 * so it follows normalizing and erasing, and serves every dtype. */
#pragma once

#include "kernels/formulas/packing.h"

/* Qwen2-VL has {14, 2, 2, FL_NCHW}, and SigLIP 2 NaFlex has {16, 1, 1, FL_NHWC}. */
typedef struct {
    int side;         /* of a patch, in pixels */
    int merge;        /* patches go by blocks of merge x merge; both are in row order */
    int frames;       /* copies of the image, for a model that takes it as a video */
    fl_layout layout; /* of a patch: channel, frame, y, x for NCHW, or else frame, y, x, channel */
} fl_patchify;

/* Whether the image is a whole number of blocks. */
bool fl_patchify_fits(const fl_patchify *patchify, fl_size size);

/* How many rows and columns of patches an image that fits has. */
fl_size fl_patchify_grid(const fl_patchify *patchify, fl_size size);

/* How many values one patch has. */
int64_t fl_patchify_length(const fl_patchify *patchify, int channels);

/* An image that fl_pack_run wrote. With `steps` it may be part of a larger one. */
typedef struct {
    const void *data;
    fl_dtype dtype;
    fl_size size;
    int channels;
    fl_pack_steps steps;
} fl_packed_image;

/* Writes all the patches of an image that fits, densely, to `dst`. It is fastest if the image has
 * the patches' layout. */
void fl_patchify_run(const fl_patchify *patchify, const fl_packed_image *src, void *dst);
