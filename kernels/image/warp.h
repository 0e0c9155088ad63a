/* Resamples an image, once, through a composition of geometric maps. */
#pragma once

#include <stdalign.h>

#include "kernels/base/image.h"
#include "kernels/formulas/warping.h"
#include "kernels/kernels.h"

/* Indexed by mode, ending in NULL. */
extern const char *const fl_sample_mode_names[];
extern const char *const fl_padding_mode_names[];

/* An output pixel finds its place in the input by going through the last four members in order. */
typedef struct {
    fl_size in, out;
    fl_sampling sampling;
    /* The pixel that surrounds the input under FL_PAD_ZEROS. */
    alignas(float) uint8_t fill[FL_MAX_PIXEL_BYTES];

    const fl_point *grid; /* a place in -1..1 for each output pixel; NULL for the pixel's own */
    fl_lattice elastic;   /* adds the displacement that it has at the output pixel */
    fl_lens lens;
    fl_projection projection;
} fl_warp;

/* Whether its projection is all that it has. */
static inline bool fl_warp_is_projective(const fl_warp *warp)
{
    return !warp->grid && !warp->elastic.knots && warp->lens.k == 0;
}

/* A part of the input, never empty, that holds all that `window` of the output reads. */
fl_rect fl_warp_source(const fl_warp *warp, fl_rect window);

size_t fl_warp_scratch(const fl_warp *warp, fl_rect window, int channels);

/* Fills `dst`. `src` holds at least the source of its rectangle; `scratch` is aligned to 64. */
void fl_warp_run(const fl_kernels *kernels, const fl_warp *warp, const fl_patch *src,
                 const fl_patch *dst, void *scratch);
