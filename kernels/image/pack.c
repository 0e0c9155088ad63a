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

/* Looks up one channel, writing values of `size` bytes. */
FL_SPECIALIZED void pack_channel(const table *values, size_t size, const fl_patch *src, int channel,
                                 char *restrict dst, int width, fl_pack_steps steps)
{
    for (int y = 0; y < src->rect.height; y++) {
        const uint8_t *in = src->data + y * src->stride + channel;
        char *out = dst + fl_pack_place(steps, y, 0, channel) * size;
        for (int x = 0; x < src->rect.width; x++, in += src->channels, out += steps.column * size)
            memcpy(out, (const char *)values + *in * size, size);
        for (int x = src->rect.width; x < width; x++, out += steps.column * size)
            memset(out, 0, size);
    }
}

void fl_pack_c(const fl_pack *pack, const fl_patch *src, fl_size padded, void *dst)
{
    size_t size = fl_dtype_size(pack->dtype);
    fl_pack_steps steps =
        fl_pack_steps_for(pack->layout, padded.height, padded.width, src->channels);
    for (int c = 0; c < src->channels; c++) {
        table values;
        fill_table(pack, c, &values);
        if (size == 1)
            pack_channel(&values, 1, src, c, dst, padded.width, steps);
        else if (size == 2)
            pack_channel(&values, 2, src, c, dst, padded.width, steps);
        else
            pack_channel(&values, 4, src, c, dst, padded.width, steps);
    }
}

static void clear_rows_below(const fl_pack *pack, const fl_patch *src, fl_size padded, char *dst)
{
    int planes = pack->layout == FL_NCHW ? src->channels : 1;
    size_t pixel = fl_dtype_size(pack->dtype) * (src->channels / planes);
    size_t line = pixel * padded.width;
    for (int plane = 0; plane < planes; plane++, dst += line * padded.height)
        memset(dst + src->rect.height * line, 0, (padded.height - src->rect.height) * line);
}

void fl_pack_run(const fl_kernels *kernels, const fl_pack *pack, const fl_patch *src,
                 fl_size padded, void *dst)
{
    assert(fl_pixel_format_of(src->dtype, src->channels) &&
           fl_size_fits(fl_rect_size(src->rect), padded));
    assert(fl_pack_holds_floats(pack) || (pack->dtype == src->dtype && !pack->normalize));
    assert((uintptr_t)dst % fl_dtype_size(pack->dtype) == 0);
    (fl_patch_is_deep(src) ? kernels->deep_pack : kernels->pack)(pack, src, padded, dst);
    clear_rows_below(pack, src, padded, dst);
}

void fl_pack_mask(const fl_patch *src, fl_size padded, int fill, int64_t *dst)
{
    assert(src->channels == 1 && src->dtype != FL_FLOAT32);
    assert(fl_size_fits(fl_rect_size(src->rect), padded));
    for (int y = 0; y < padded.height; y++, dst += padded.width) {
        int x = 0, width = y < src->rect.height ? src->rect.width : 0;
        const void *row = width ? src->data + y * src->stride : NULL;
        if (src->dtype == FL_UINT8)
            for (; x < width; x++)
                dst[x] = ((const uint8_t *)row)[x];
        else
            for (; x < width; x++)
                dst[x] = ((const uint16_t *)row)[x];
        for (; x < padded.width; x++)
            dst[x] = fill;
    }
}
