#include "kernels/image/mix.h"

#include "kernels/dispatch.h"

void fl_mix_values_c(fl_dtype dtype, fl_mix_weights weights, void *own, const void *partner,
                     size_t count)
{
    float *restrict floats = own;
    uint16_t *restrict halves = own;
    const float *other_floats = partner;
    const uint16_t *other_halves = partner;
    /* A loop for each dtype, since GCC vectorises none of them if they are one. */
    for (size_t i = 0; dtype == FL_FLOAT32 && i < count; i++)
        floats[i] = fl_mix_float32(floats[i], other_floats[i], weights);
    for (size_t i = 0; dtype == FL_FLOAT16 && i < count; i++)
        halves[i] = fl_mix_float16(halves[i], other_halves[i], weights);
    for (size_t i = 0; dtype == FL_BFLOAT16 && i < count; i++)
        halves[i] = fl_mix_bfloat16(halves[i], other_halves[i], weights);
}

void fl_mix_blend(const fl_kernels *kernels, fl_dtype dtype, fl_mix_weights weights, void *own,
                  const void *partner, size_t count)
{
    assert(dtype == FL_FLOAT32 || dtype == FL_FLOAT16 || dtype == FL_BFLOAT16);
    kernels->mix_values(dtype, weights, own, partner, count);
}

void fl_mix_paste(const fl_pack *pack, fl_size size, int channels, fl_rect box, void *own,
                  const void *partner)
{
    assert(fl_rect_is_empty(box) || fl_rect_contains(fl_rect_whole(size), box));
    int planes = pack->layout == FL_NCHW ? channels : 1;
    size_t pixel = fl_dtype_size(pack->dtype) * (channels / planes);
    for (size_t plane = 0; plane < (size_t)planes; plane++) {
        for (int y = box.top; y < box.top + box.height; y++) {
            size_t at = ((plane * size.height + y) * size.width + box.left) * pixel;
            memcpy((char *)own + at, (const char *)partner + at, box.width * pixel);
        }
    }
}
