#include "kernels/image/pack.h"

#include "kernels/dispatch.h"
#include "kernels/formulas/packing.h"

/* What each of the 256 bytes becomes in one channel. */
typedef union {
    uint8_t u8[256];
    uint16_t u16[256];
    float f32[256];
} table;

static void fill_table(const fl_pack *pack, int channel, table *values)
{
    for (int pixel = 0; pixel < 256; pixel++) {
        float value = pack->normalize
                          ? fl_normalize((uint8_t)pixel, pack->mean[channel], pack->std[channel])
                          : (float)pixel;
        if (pack->dtype == FL_UINT8)
            values->u8[pixel] = (uint8_t)pixel;
        else if (pack->dtype == FL_FLOAT32)
            values->f32[pixel] = value;
        else
            values->u16[pixel] =
                pack->dtype == FL_FLOAT16 ? fl_to_float16(value) : fl_to_bfloat16(value);
    }
}

/* Looks up one channel, writing values of `size` bytes that lie `step` values apart. */
FL_SPECIALIZED void pack_channel(const table *values, size_t size, const fl_patch *src, int channel,
                                 char *restrict dst, size_t step)
{
    for (int y = 0; y < src->rect.height; y++) {
        const uint8_t *in = src->data + y * src->stride + channel;
        for (int x = 0; x < src->rect.width; x++, in += src->channels, dst += step * size)
            memcpy(dst, (const char *)values + *in * size, size);
    }
}

void fl_pack_c(const fl_pack *pack, const fl_patch *src, void *dst)
{
    size_t size = fl_dtype_size(pack->dtype), plane = (size_t)src->rect.height * src->rect.width;
    size_t step = pack->layout == FL_NCHW ? 1 : src->channels;
    for (int c = 0; c < src->channels; c++) {
        table values;
        fill_table(pack, c, &values);
        char *out = (char *)dst + c * (pack->layout == FL_NCHW ? plane : 1) * size;
        if (size == 1)
            pack_channel(&values, 1, src, c, out, step);
        else if (size == 2)
            pack_channel(&values, 2, src, c, out, step);
        else
            pack_channel(&values, 4, src, c, out, step);
    }
}

void fl_pack_run(const fl_kernels *kernels, const fl_pack *pack, const fl_patch *src, void *dst)
{
    assert(fl_pixel_format_of(src->channels));
    assert(pack->dtype <= FL_BFLOAT16 && !(pack->normalize && pack->dtype == FL_UINT8));
    assert((uintptr_t)dst % fl_dtype_size(pack->dtype) == 0);
    kernels->pack(pack, src, dst);
}

void fl_pack_mask(const fl_patch *src, int64_t *dst)
{
    assert(fl_pixel_format_of(src->channels) == FL_GREY8);
    for (int y = 0; y < src->rect.height; y++) {
        const uint8_t *row = src->data + y * src->stride;
        for (int x = 0; x < src->rect.width; x++)
            *dst++ = row[x];
    }
}
