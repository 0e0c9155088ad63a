#include "kernels/effects/clahe.h"

#include <string.h>

#include "kernels/base/scratch.h"
#include "kernels/effects/clahe_rows.h"

typedef struct {
    fl_lab_row lab; /* each a whole plane */
    uint8_t *tables;
    unsigned (*counts)[FL_LEVELS]; /* of one row of tiles */
    fl_tile_blend blend;
    uint8_t *equalized; /* one row of lightness */
} workspace;

static workspace take_workspace(fl_scratch *scratch, const fl_clahe *clahe, fl_size size,
                                int channels)
{
    size_t plane = fl_is_rgb(channels) ? (size_t)size.height * size.width : 0;
    workspace work = {.lab.lightness = fl_scratch_take(scratch, plane, 1)};
    work.lab.a = fl_scratch_take(scratch, plane, 1);
    work.lab.b = fl_scratch_take(scratch, plane, 1);
    work.tables =
        fl_scratch_take(scratch, (size_t)clahe->tiles.height * clahe->tiles.width, FL_LEVELS);
    work.counts = fl_scratch_take(scratch, clahe->tiles.width, sizeof *work.counts);
    work.blend.left = fl_scratch_take(scratch, size.width, sizeof(int32_t));
    work.blend.right = fl_scratch_take(scratch, size.width, sizeof(int32_t));
    work.blend.weights = fl_scratch_take(scratch, size.width, sizeof(float));
    work.equalized = fl_scratch_take(scratch, size.width, 1);
    return work;
}

size_t fl_clahe_scratch(const fl_clahe *clahe, fl_size size, int channels)
{
    fl_scratch scratch = {.measuring = true};
    take_workspace(&scratch, clahe, size, channels);
    return scratch.used;
}

/* Unless the tiles divide both sides, OpenCV extends both, also one that they do divide. */
static fl_size tile_size(fl_size tiles, fl_size size)
{
    bool extends = size.height % tiles.height != 0 || size.width % tiles.width != 0;
    return (fl_size){size.height / tiles.height + extends, size.width / tiles.width + extends};
}

static void count_row(const uint8_t *row, int width, int tiles, int tile_width,
                      unsigned (*restrict counts)[FL_LEVELS])
{
    for (int tile = 0, x = 0; tile < tiles; tile++) {
        int end = x + tile_width;
        for (int inside = FL_MIN(end, width); x < inside; x++)
            counts[tile][row[x]]++;
        for (; x < end; x++)
            counts[tile][row[fl_border_index(true, x, width)]]++;
    }
}

/* What is clipped goes to all levels alike, and the remainder to levels at even distances. */
static void make_table(unsigned counts[FL_LEVELS], double clip_limit, int64_t pixels,
                       uint8_t *restrict table)
{
    unsigned limit = fl_clamp((int64_t)(clip_limit * (double)pixels / FL_LEVELS), 1, INT32_MAX);
    unsigned clipped = 0;
    for (int level = 0; level < FL_LEVELS; level++) {
        unsigned kept = FL_MIN(counts[level], limit);
        clipped += counts[level] - kept;
        counts[level] = kept;
    }
    unsigned remainder = clipped % FL_LEVELS, step = FL_LEVELS / FL_MAX(remainder, 1);
    for (unsigned level = 0; level < remainder * step; level += step)
        counts[level]++;
    for (unsigned level = 0, sum = 0; level < FL_LEVELS; level++)
        counts[level] = sum += counts[level] + clipped / FL_LEVELS;
    float scale = UINT8_MAX / (float)pixels;
    for (int level = 0; level < FL_LEVELS; level++)
        table[level] = fl_round_to_even_uint8((float)(int)counts[level] * scale);
}

static void make_tables(const fl_clahe *clahe, const fl_patch *grey, fl_size size, fl_size tile,
                        const workspace *work)
{
    uint8_t *table = work->tables;
    for (int row = 0; row < clahe->tiles.height; row++) {
        memset(work->counts, 0, clahe->tiles.width * sizeof *work->counts);
        for (int y = row * tile.height; y < (row + 1) * tile.height; y++)
            count_row(fl_patch_at(grey, fl_border_index(true, y, size.height), 0), size.width,
                      clahe->tiles.width, tile.width, work->counts);
        for (int column = 0; column < clahe->tiles.width; column++, table += FL_LEVELS)
            make_table(work->counts[column], clahe->clip_limit, (int64_t)tile.height * tile.width,
                       table);
    }
}

/* Gives the weight of the second of the two tiles whose centers lie around a pixel. */
static float find_tiles(int pixel, int tile_length, int tiles, int *first, int *second)
{
    float place = (float)pixel * (1 / (float)tile_length) - 0.5f, before = floorf(place);
    *first = fl_clamp((int)before, 0, tiles - 1);
    *second = fl_clamp((int)before + 1, 0, tiles - 1);
    return place - before;
}

static fl_lab_row lab_at(fl_lab_row planes, fl_size size, int y, int x)
{
    size_t offset = (size_t)y * size.width + x;
    return (fl_lab_row){planes.lightness + offset, planes.a + offset, planes.b + offset};
}

void fl_clahe_run(const fl_kernels *kernels, const fl_clahe *clahe, fl_size size,
                  const fl_patch *src, const fl_patch *dst, void *scratch)
{
    assert(fl_patch_can_fill(src, fl_rect_whole(size), dst) && fl_scratch_is_aligned(scratch));
    bool is_rgb = fl_is_rgb(src->channels);
    workspace work = take_workspace(&(fl_scratch){scratch}, clahe, size, src->channels);
    for (int y = 0; is_rgb && y < size.height; y++)
        kernels->to_lab(clahe->lab, fl_patch_at(src, y, 0), lab_at(work.lab, size, y, 0),
                        size.width);
    fl_patch grey =
        is_rgb ? (fl_patch){work.lab.lightness, size.width, 1, fl_rect_whole(size)} : *src;
    fl_size tile = tile_size(clahe->tiles, size);
    make_tables(clahe, &grey, size, tile, &work);

    fl_rect window = dst->rect;
    fl_tile_blend *blend = &work.blend;
    int first, second;
    for (int i = 0; i < window.width; i++) {
        blend->weights[i] =
            find_tiles(window.left + i, tile.width, clahe->tiles.width, &first, &second);
        blend->left[i] = first * FL_LEVELS;
        blend->right[i] = second * FL_LEVELS;
    }
    for (int y = window.top; y < window.top + window.height; y++) {
        blend->weight_below = find_tiles(y, tile.height, clahe->tiles.height, &first, &second);
        blend->above = work.tables + (size_t)first * clahe->tiles.width * FL_LEVELS;
        blend->below = work.tables + (size_t)second * clahe->tiles.width * FL_LEVELS;
        uint8_t *out = fl_patch_at(dst, y, window.left);
        kernels->blend_tiles(blend, fl_patch_at(&grey, y, window.left),
                             is_rgb ? work.equalized : out, window.width);
        if (is_rgb) {
            fl_lab_row lab = lab_at(work.lab, size, y, window.left);
            kernels->from_lab(clahe->lab, (fl_lab_row){work.equalized, lab.a, lab.b}, out,
                              window.width);
        }
    }
}

void fl_to_lab_c(const fl_lab_tables *tables, const uint8_t *src, fl_lab_row dst, int width)
{
    fl_convert_to_lab(tables, src, dst, width);
}

void fl_from_lab_c(const fl_lab_tables *tables, fl_lab_row src, uint8_t *dst, int width)
{
    fl_convert_from_lab(tables, src, dst, width);
}

void fl_blend_tiles_c(const fl_tile_blend *blend, const uint8_t *src, uint8_t *dst, int width)
{
    fl_blend_tile_tables(blend, src, dst, width);
}
