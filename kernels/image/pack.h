/* Normalises an image and stores it as one row of a batch. */
#pragma once

#include "kernels/base/image.h"
#include "kernels/base/tensor.h"
#include "kernels/kernels.h"

typedef enum { FL_NCHW, FL_NHWC } fl_layout;

typedef struct {
    fl_layout layout;
    fl_dtype dtype; /* the pixels' own, float32, float16 or bfloat16 */
    /* Whether a value v becomes (v / fl_full_scale - mean) / std, or stays v. Only with floats. */
    bool normalize;
    float mean[FL_MAX_CHANNELS], std[FL_MAX_CHANNELS];
} fl_pack;

static inline bool fl_pack_holds_floats(const fl_pack *pack)
{
    return pack->dtype == FL_FLOAT32 || pack->dtype == FL_FLOAT16 || pack->dtype == FL_BFLOAT16;
}

/* Fills `dst`, which is aligned to its dtype, with an image of the size `padded`. All of `src` lies
 * at its top left, and the rest is zeros. */
void fl_pack_run(const fl_kernels *kernels, const fl_pack *pack, const fl_patch *src,
                 fl_size padded, void *dst);

/* The same for a mask of uint8 or uint16, whose labels become int64 and whose padding is `fill`. */
void fl_pack_mask(const fl_patch *src, fl_size padded, int fill, int64_t *dst);
