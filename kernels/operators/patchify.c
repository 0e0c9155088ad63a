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

void fl_store_patches_c(const fl_patch_runs *runs, void *dst)
{
    char *next = dst;
    for (int patch = 0; patch < runs->patches; patch++)
        for (int plane = 0; plane < runs->planes; plane++)
            for (int frame = 0; frame < runs->frames; frame++, next += runs->bytes)
                memcpy(next, fl_patch_run(runs, plane, patch), runs->bytes);
}

/* A tile is the blocks that are handled at a time. Packed, they should fit in the nearest cache. */
static int blocks_in_tile(const fl_patchify *patchify, const fl_pack *pack, int channels)
{
    enum { TILE_BYTES = 32 * 1024 };
    size_t side = (size_t)patchify->side * patchify->merge;
    return (int)FL_MAX(TILE_BYTES / (side * side * channels * fl_dtype_size(pack->dtype)), 1);
}

static size_t values_in_tile(const fl_patchify *patchify, const fl_pack *pack, int channels)
{
    size_t side = (size_t)patchify->side * patchify->merge;
    return side * side * channels * blocks_in_tile(patchify, pack, channels);
}

size_t fl_patchify_pack_scratch(const fl_patchify *patchify, const fl_pack *pack, int channels)
{
    return values_in_tile(patchify, pack, channels) * (fl_dtype_size(pack->dtype) + 1);
}

/* Pixels are cheapest to move while they are interleaved bytes. So a tile's are first put in the
 * patches' order, and then packed as one long row, in which each patch has a run in each plane. */
void fl_patchify_pack(const fl_kernels *kernels, const fl_patchify *patchify, const fl_pack *pack,
                      const fl_patch *src, void *scratch, void *dst)
{
    assert(fl_patchify_fits(patchify, fl_rect_size(src->rect)) && patchify->layout == pack->layout);
    int block = patchify->side * patchify->merge, channels = src->channels;
    int across = block * blocks_in_tile(patchify, pack, channels);
    size_t width = fl_dtype_size(pack->dtype);
    uint8_t *ordered = (uint8_t *)scratch + values_in_tile(patchify, pack, channels) * width;
    const fl_patchify order = {patchify->side, patchify->merge, 1, FL_NHWC};
    fl_patch_runs runs = {.data = scratch,
                          .planes = pack->layout == FL_NCHW ? channels : 1,
                          .frames = patchify->frames};
    runs.bytes = fl_patchify_length(&order, channels / runs.planes) * width;
    char *next = dst;
    for (int y = 0; y < src->rect.height; y += block) {
        for (int x = 0; x < src->rect.width; x += across) {
            fl_packed_image tile = {fl_patch_at(src, src->rect.top + y, src->rect.left + x),
                                    FL_UINT8,
                                    {block, FL_MIN(across, src->rect.width - x)},
                                    channels,
                                    {src->stride, channels, 1}};
            fl_patchify_run(&order, &tile, ordered);
            fl_size size = {1, tile.size.height * tile.size.width};
            fl_patch row = {ordered, (ptrdiff_t)size.width * channels, channels,
                            fl_rect_whole(size)};
            fl_pack_run(kernels, pack, &row, size, scratch);
            runs.patches = (int)fl_patchify_count(patchify, tile.size);
            kernels->store_patches(&runs, next);
            next += runs.patches * fl_patchify_length(patchify, channels) * width;
        }
    }
}
