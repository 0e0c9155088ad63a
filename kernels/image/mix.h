/* Mixes one packed image of a batch into another, in place. The two do not overlap. */
#pragma once

#include "kernels/formulas/mixing.h"
#include "kernels/image/pack.h"

typedef enum { FL_MIX_NONE, FL_MIX_BLEND, FL_MIX_PASTE } fl_mix_kind;

/* What is drawn for a batch. Each valid image takes in the valid one before it, going round, or
 * with `reverse` the one as far from the end. */
typedef struct {
    fl_mix_kind kind;
    bool reverse;
    double weight; /* of a row's own label, and in a blend of its own pixels */
    fl_rect box;   /* that a paste takes from the partner; it lies in the image */
} fl_image_mix;

static inline fl_mix_weights fl_image_mix_weights(const fl_image_mix *mix)
{
    return (fl_mix_weights){(float)mix->weight, (float)(1 - mix->weight)};
}

/* `count` values of a float dtype. */
void fl_mix_blend(const fl_kernels *kernels, fl_dtype dtype, fl_mix_weights weights, void *own,
                  const void *partner, size_t count);

/* Copies the box. */
void fl_mix_paste(const fl_pack *pack, fl_size size, int channels, fl_rect box, void *own,
                  const void *partner);
