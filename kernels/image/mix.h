/* Mixes one packed image of a batch into another, in place. The two do not overlap. */
#pragma once

#include "kernels/formulas/mixing.h"
#include "kernels/image/pack.h"

/* `count` values of a float dtype. */
void fl_mix_blend(const fl_kernels *kernels, fl_dtype dtype, fl_mix_weights weights, void *own,
                  const void *partner, size_t count);

/* Copies the box. */
void fl_mix_paste(const fl_pack *pack, fl_size size, int channels, fl_rect box, void *own,
                  const void *partner);
