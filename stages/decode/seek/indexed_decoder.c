#include "stages/decode/seek/indexed_decoder.h"

#include <stdlib.h>
#include <xxhash.h>

#include "stages/decode/jpeg_rows.h"
#include "stages/decode/seek/reconstruct.h"
#include "stages/decode/seek/reconstruct_avx512.h"

/* Smooth chroma upsampling looks this many pixels beyond a rectangle. */
enum { UPSAMPLING_REACH = 1 };

typedef struct {
    uint64_t file_hash;
    fl_seek_point points[];
} seek_index;

struct fl_indexed_decoder {
    fl_scan scan;
    fl_blocks blocks;
    fl_reconstructor *reconstructor;
    fl_buffer new_index, planes;
};

fl_indexed_decoder *fl_indexed_decoder_new(void)
{
    fl_indexed_decoder *indexed = calloc(1, sizeof *indexed);
    if (indexed && !(indexed->reconstructor = fl_reconstructor_new()))
        fl_indexed_decoder_destroy(&indexed);
    return indexed;
}

void fl_indexed_decoder_destroy(fl_indexed_decoder **indexed)
{
    if (!*indexed)
        return;
    fl_scan_free(&(*indexed)->scan);
    fl_blocks_free(&(*indexed)->blocks);
    fl_reconstructor_destroy(&(*indexed)->reconstructor);
    fl_buffer_free(&(*indexed)->new_index);
    fl_buffer_free(&(*indexed)->planes);
    free(*indexed);
    *indexed = NULL;
}

void fl_indexed_decoder_set_allocator(fl_indexed_decoder *indexed, fl_allocator *allocator)
{
    fl_buffer *buffers[] = {&indexed->scan.stream,       &indexed->scan.restarts,
                            &indexed->blocks.run_arrays, &indexed->blocks.strip,
                            &indexed->blocks.row,        &indexed->blocks.places,
                            &indexed->new_index,         &indexed->planes};
    for (size_t i = 0; i < FL_COUNT(buffers); i++)
        buffers[i]->allocator = allocator;
}

static size_t index_size(const fl_scan *scan)
{
    return sizeof(seek_index) + sizeof(fl_seek_point) * scan->mcus.height * fl_points_per_row(scan);
}

static uint64_t hash_of(fl_bytes file)
{
    return XXH3_64bits(file.data, file.size);
}

static bool make_index(const fl_image_file *file, j_decompress_ptr info)
{
    fl_scan *scan = &file->indexed->scan;
    fl_buffer *made = &file->indexed->new_index;
    if (index_size(scan) > file->seek->room || !fl_scan_load(scan, info) ||
        fl_buffer_resize(made, index_size(scan), &(fl_error){0}) != FL_OK)
        return false;
    seek_index *index = (seek_index *)made->data;
    if (!fl_points_find(scan, index->points))
        return false;
    index->file_hash = hash_of(file->bytes);
    file->seek->index = fl_buffer_bytes(made);
    file->seek->made = true;
    return true;
}

static bool adopt_index(const fl_image_file *file, j_decompress_ptr info)
{
    fl_scan *scan = &file->indexed->scan;
    const seek_index *index = (const seek_index *)file->seek->index.data;
    return file->seek->index.size == index_size(scan) && index->file_hash == hash_of(file->bytes) &&
           fl_scan_load(scan, info);
}

/* The output pixels that `rect` depends on, from the corner of an MCU of `mcu` of them on. */
static fl_rect surroundings(j_decompress_ptr info, fl_rect rect, fl_size mcu)
{
    int reach_x = info->max_h_samp_factor > 1 ? UPSAMPLING_REACH : 0;
    int reach_y = info->max_v_samp_factor > 1 ? UPSAMPLING_REACH : 0;
    int width = (int)info->output_width, height = (int)info->output_height;
    int left = FL_MAX(FL_MIN(rect.left - reach_x, width - FL_MIN_SMOOTH_WIDTH), 0);
    int top = FL_MAX(rect.top - reach_y, 0);
    left -= left % mcu.width;
    top -= top % mcu.height;
    int right = FL_MIN(FL_MAX(rect.left + rect.width + reach_x, left + FL_MIN_SMOOTH_WIDTH), width);
    int bottom = FL_MIN(rect.top + rect.height + reach_y, height);
    return (fl_rect){top, left, bottom - top, right - left};
}

/* `stored` is the size of `pixels` before any shrinking. */
static bool fill_pixels(const fl_image_file *file, j_decompress_ptr info, fl_rect mcus,
                        fl_size stored, const fl_patch *pixels)
{
    fl_indexed_decoder *indexed = file->indexed;
    const fl_seek_point *points = ((const seek_index *)file->seek->index.data)->points;
    const fl_run_decoder *decoder = &fl_run_decoder_c;
#ifdef FL_HAVE_X86
    /* Every processor with VBMI also has BW. */
    if (!file->seek->plain_c && __builtin_cpu_supports("avx512vbmi")) {
        decoder = &fl_run_decoder_avx512;
        if (fl_blocks_start(&indexed->blocks, &indexed->scan, points, decoder, mcus) &&
            fl_reconstruct_avx512(info, &indexed->blocks, &indexed->planes, pixels))
            return true;
    }
#endif
    return fl_blocks_start(&indexed->blocks, &indexed->scan, points, decoder, mcus) &&
           fl_reconstruct(indexed->reconstructor, info, &indexed->blocks, stored, pixels);
}

static bool decode_indexed(fl_image_file *file, j_decompress_ptr info, fl_rect rect,
                           fl_patch *pixels)
{
    fl_indexed_decoder *indexed = file->indexed;
    int shrink = (int)(info->scale_denom / info->scale_num);
    fl_size mcu = {indexed->scan.mcu_pixels.height / shrink,
                   indexed->scan.mcu_pixels.width / shrink};
    fl_rect area = surroundings(info, rect, mcu);
    fl_rect mcus = {area.top / mcu.height, area.left / mcu.width,
                    (area.height - 1) / mcu.height + 1, (area.width - 1) / mcu.width + 1};
    fl_size stored = {FL_MIN(area.height * shrink, (int)info->image_height - area.top * shrink),
                      FL_MIN(area.width * shrink, (int)info->image_width - area.left * shrink)};
    return fl_jpeg_place_rows(file, info, area, pixels, &(fl_error){0}) == FL_OK &&
           fill_pixels(file, info, mcus, stored, pixels);
}

bool fl_indexed_decoder_read(fl_image_file *file, j_decompress_ptr info, fl_rect rect,
                             fl_patch *pixels)
{
    fl_seek *seek = file->seek;
    seek->used = fl_scan_describe(&file->indexed->scan, info) &&
                 (seek->index.data ? adopt_index(file, info) : make_index(file, info)) &&
                 decode_indexed(file, info, rect, pixels);
    return seek->used;
}
