#include "kernels/operators/patchify.h"

#include <string.h>

#include "kernels/dispatch.h"

bool fl_patchify_fits(const fl_patchify *patchify, fl_size size)
{
    int64_t block = (int64_t)patchify->side * patchify->merge;
    return size.height % block == 0 && size.width % block == 0;
}

fl_size fl_patchify_grid(const fl_patchify *patchify, fl_size size)
{
    assert(fl_patchify_fits(patchify, size));
    return (fl_size){size.height / patchify->side, size.width / patchify->side};
}

int64_t fl_patchify_count(const fl_patchify *patchify, fl_size size)
{
    fl_size grid = fl_patchify_grid(patchify, size);
    return (int64_t)grid.height * grid.width;
}

/* Each of these appends to `dst` and gives its new end. `width` is the size of a value in bytes. */

/* `count` pixels of one row, with `channels` values each. */
FL_SPECIALIZED char *copy_pixels(const char *src, fl_pack_steps steps, int count, int channels,
                                 size_t width, char *restrict dst)
{
    if (steps.column == channels && (channels == 1 || steps.channel == 1)) {
        size_t bytes = width * count * channels;
        return (char *)memcpy(dst, src, bytes) + bytes;
    }
    for (int x = 0; x < count; x++)
        for (int c = 0; c < channels; c++, dst += width)
            memcpy(dst, src + fl_pack_place(steps, 0, x, c) * width, width);
    return dst;
}

FL_SPECIALIZED char *copy_patch(const fl_patchify *patchify, const fl_packed_image *src, int top,
                                int left, size_t width, char *dst)
{
    int planes = patchify->layout == FL_NCHW ? src->channels : 1, side = patchify->side;
    for (int plane = 0; plane < planes; plane++) {
        char *first_frame = dst;
        for (int y = top; y < top + side; y++) {
            const char *row =
                (const char *)src->data + fl_pack_place(src->steps, y, left, plane) * width;
            dst = copy_pixels(row, src->steps, side, src->channels / planes, width, dst);
        }
        size_t bytes = dst - first_frame;
        for (int frame = 1; frame < patchify->frames; frame++, dst += bytes)
            memcpy(dst, first_frame, bytes);
    }
    return dst;
}

FL_SPECIALIZED void copy_blocks(const fl_patchify *patchify, const fl_packed_image *src,
                                size_t width, char *dst)
{
    int side = patchify->side, block = side * patchify->merge;
    for (int top = 0; top < src->size.height; top += block)
        for (int left = 0; left < src->size.width; left += block)
            for (int y = top; y < top + block; y += side)
                for (int x = left; x < left + block; x += side)
                    dst = copy_patch(patchify, src, y, x, width, dst);
}

void fl_patchify_run(const fl_patchify *patchify, const fl_packed_image *src, void *dst)
{
    size_t width = fl_dtype_size(src->dtype);
    assert(fl_patchify_fits(patchify, src->size) && width <= 4);
    if (width == 4)
        copy_blocks(patchify, src, 4, dst);
    else if (width == 2)
        copy_blocks(patchify, src, 2, dst);
    else
        copy_blocks(patchify, src, 1, dst);
}

static size_t packed_block_bytes(const fl_patchify *patchify, const fl_pack *pack, int channels)
{
    size_t block = (size_t)patchify->side * patchify->merge;
    return block * block * channels * fl_dtype_size(pack->dtype);
}

size_t fl_patchify_pack_scratch(const fl_patchify *patchify, const fl_pack *pack, int channels)
{
    enum { TILE_BYTES = 64 * 1024 };
    return FL_MAX(packed_block_bytes(patchify, pack, channels), (size_t)TILE_BYTES);
}

void fl_patchify_pack(const fl_kernels *kernels, const fl_patchify *patchify, const fl_pack *pack,
                      const fl_patch *src, void *scratch, void *dst)
{
    assert(fl_patchify_fits(patchify, fl_rect_size(src->rect)));
    int block = patchify->side * patchify->merge, channels = src->channels;
    size_t block_bytes = packed_block_bytes(patchify, pack, channels);
    int across = block * (int)(fl_patchify_pack_scratch(patchify, pack, channels) / block_bytes);
    char *next = dst;
    for (int y = 0; y < src->rect.height; y += block) {
        for (int x = 0; x < src->rect.width; x += across) {
            fl_size size = {block, FL_MIN(across, src->rect.width - x)};
            fl_patch tile = fl_patch_view(
                src, (fl_rect){src->rect.top + y, src->rect.left + x, size.height, size.width});
            fl_pack_run(kernels, pack, &tile, size, scratch);
            fl_packed_image packed = fl_packed_image_of(pack, size, channels, scratch);
            fl_patchify_run(patchify, &packed, next);
            next += block_bytes * (size.width / block) * patchify->frames;
        }
    }
}
