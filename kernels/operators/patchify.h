/* Cuts a packed image into the flat patches that a vision transformer reads. It only moves values,
 * so it follows normalizing and erasing, and serves every dtype. */
#pragma once

#include "kernels/formulas/patching.h"

/* Whether the image is a whole number of blocks. */
bool fl_patchify_fits(const fl_patchify *patchify, fl_size size);

/* How many rows and columns of patches an image that fits has. */
fl_size fl_patchify_grid(const fl_patchify *patchify, fl_size size);

/* How many patches that makes. */
int64_t fl_patchify_count(const fl_patchify *patchify, fl_size size);

/* An image that fl_pack_run wrote. With `steps` it may be part of a larger one. */
typedef struct {
    const void *data;
    fl_dtype dtype;
    fl_size size;
    int channels;
    fl_pack_steps steps;
} fl_packed_image;

static inline fl_packed_image fl_packed_image_of(const fl_pack *pack, fl_size size, int channels,
                                                 const void *data)
{
    return (fl_packed_image){data, pack->dtype, size, channels,
                             fl_pack_steps_for(pack->layout, size.height, size.width, channels)};
}

/* Writes all the patches of an image that fits, densely, to `dst`. It is fastest if the image has
 * the patches' layout. */
void fl_patchify_run(const fl_patchify *patchify, const fl_packed_image *src, void *dst);

/* Gives the bytes of fl_pack_run and then fl_patchify_run, with nothing of the image's size between
 * them. `scratch` is aligned to 64 bytes, and FL_ROW_SLACK bytes after it can be read. */
size_t fl_patchify_pack_scratch(const fl_patchify *patchify, const fl_pack *pack, int channels);
void fl_patchify_pack(const fl_kernels *kernels, const fl_patchify *patchify, const fl_pack *pack,
                      const fl_patch *src, void *scratch, void *dst);
