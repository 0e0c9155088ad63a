/* Joins libjpeg, which reads and checks a file's headers, to the decoder in kernels/jpeg, whose
 * jpeg.h explains seek points.
 *
 *     headers --> fl_jpeg --> scan --> blocks --+--> fl_reconstruct, if it can and is faster
 *                              |         ^      +--> libjpeg, by way of reconstructor.h
 *                              v         |
 *                       seek points, in an index (seek_index.h)
 *
 * Nothing here judges a file. Whenever a step says no, the ordinary decode takes over, so an index
 * changes neither a pixel nor an error. */
#include "stages/decode/jpeg/indexed_decoder.h"

#include <limits.h>
#include <stdlib.h>

#include "kernels/jpeg/reconstruct.h"
#include "stages/decode/jpeg/area.h"
#include "stages/decode/jpeg/reconstructor.h"
#include "stages/decode/jpeg/seek_index.h"

_Static_assert(D_MAX_BLOCKS_IN_MCU <= FL_MAX_MCU_BLOCKS && NUM_HUFF_TBLS <= FL_HUFFMAN_SLOTS,
               "fl_jpeg must hold whatever libjpeg accepts");

struct fl_indexed_decoder {
    fl_jpeg jpeg;
    fl_scan scan;
    fl_reconstructor *reconstructor;
    fl_buffer own_index, scan_scratch, block_scratch, sample_scratch;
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
    fl_reconstructor_destroy(&(*indexed)->reconstructor);
    fl_buffer_free(&(*indexed)->own_index);
    fl_buffer_free(&(*indexed)->scan_scratch);
    fl_buffer_free(&(*indexed)->block_scratch);
    fl_buffer_free(&(*indexed)->sample_scratch);
    free(*indexed);
    *indexed = NULL;
}

void fl_indexed_decoder_set_allocator(fl_indexed_decoder *indexed, fl_allocator *allocator)
{
    indexed->own_index.allocator = indexed->scan_scratch.allocator = allocator;
    indexed->block_scratch.allocator = indexed->sample_scratch.allocator = allocator;
}

/* A failure only sends the file to the ordinary decode, so its reason is not kept. */
static bool reserve(fl_buffer *buffer, size_t size)
{
    fl_error ignored;
    return fl_buffer_resize(buffer, size, &ignored) == FL_OK;
}

/* Whether the file has a single, sequential, Huffman-coded scan of 8-bit samples. */
static bool can_have_index(j_decompress_ptr info)
{
    if (jpeg_has_multiple_scans(info) || info->arith_code || info->data_precision != 8 ||
        info->num_components > FL_MAX_COMPONENTS || info->src->bytes_in_buffer > FL_MAX_SCAN_BYTES)
        return false;
    for (int c = 0; c < info->num_components; c++)
        if (info->cur_comp_info[c] != &info->comp_info[c])
            return false;
    return info->Ss == 0 && info->Se == FL_LAST_COEFFICIENT && info->Ah == 0 && info->Al == 0;
}

static void copy_huffman_table(fl_huffman_spec *to, const JHUFF_TBL *from)
{
    memcpy(to->counts, from->bits + 1, sizeof to->counts); /* libjpeg indexes them by length */
    memcpy(to->values, from->huffval, sizeof to->values);
}

bool fl_indexed_decoder_read_frame(j_decompress_ptr info, fl_jpeg *jpeg)
{
    if (!can_have_index(info))
        return false;
    int mcu_blocks = 0;
    jpeg->size = (fl_size){(int)info->image_height, (int)info->image_width};
    jpeg->is_ycbcr = info->jpeg_color_space == JCS_YCbCr;
    jpeg->restart_interval = info->restart_interval > 0 ? (int)info->restart_interval : INT_MAX;
    jpeg->component_count = info->num_components;
    for (int c = 0; c < info->num_components; c++) {
        const jpeg_component_info *from = &info->comp_info[c];
        fl_jpeg_component *to = &jpeg->components[c];
        /* A lone component's MCU is one block, whatever its sampling factors say. */
        to->sampling = info->num_components == 1
                           ? (fl_size){1, 1}
                           : (fl_size){from->v_samp_factor, from->h_samp_factor};
        to->dc_slot = from->dc_tbl_no;
        to->ac_slot = from->ac_tbl_no;
        mcu_blocks += to->sampling.height * to->sampling.width;
    }
    if (mcu_blocks > FL_MAX_MCU_BLOCKS)
        return false;
    fl_jpeg_find_layout(jpeg);
    return true;
}

bool fl_indexed_decoder_has_tables(j_decompress_ptr info)
{
    for (const jpeg_component_info *c = info->comp_info; c < info->comp_info + info->num_components;
         c++)
        if (c->quant_tbl_no >= NUM_QUANT_TBLS || !info->quant_tbl_ptrs[c->quant_tbl_no] ||
            c->dc_tbl_no >= NUM_HUFF_TBLS || !info->dc_huff_tbl_ptrs[c->dc_tbl_no] ||
            c->ac_tbl_no >= NUM_HUFF_TBLS || !info->ac_huff_tbl_ptrs[c->ac_tbl_no])
            return false;
    return true;
}

static void copy_tables(fl_jpeg *jpeg, j_decompress_ptr info)
{
    assert(fl_indexed_decoder_has_tables(info));
    for (int c = 0; c < info->num_components; c++) {
        fl_jpeg_component *to = &jpeg->components[c];
        memcpy(to->steps, info->quant_tbl_ptrs[info->comp_info[c].quant_tbl_no]->quantval,
               sizeof to->steps);
        copy_huffman_table(&jpeg->dc[to->dc_slot], info->dc_huff_tbl_ptrs[to->dc_slot]);
        copy_huffman_table(&jpeg->ac[to->ac_slot], info->ac_huff_tbl_ptrs[to->ac_slot]);
    }
}

static bool load_scan(const fl_image_file *file, j_decompress_ptr info)
{
    fl_indexed_decoder *indexed = file->indexed;
    size_t size = info->src->bytes_in_buffer;
    return reserve(&indexed->scan_scratch, fl_scan_scratch(&indexed->jpeg, size)) &&
           fl_scan_load(&indexed->scan, file->seek->kernels, &indexed->jpeg,
                        info->src->next_input_byte, size, indexed->scan_scratch.data);
}

bool fl_indexed_decoder_find(const fl_image_file *file, const fl_jpeg *jpeg)
{
    return fl_seek_index_find(file->seek, file->bytes, jpeg, &file->indexed->own_index);
}

static bool make_index(const fl_image_file *file, j_decompress_ptr info)
{
    fl_indexed_decoder *indexed = file->indexed;
    return file->seek->may_make && load_scan(file, info) &&
           fl_seek_index_make(file->seek, &indexed->scan, &indexed->own_index);
}

/* `stored` is the size of `pixels` before any shrinking. */
static bool fill_pixels(const fl_image_file *file, j_decompress_ptr info, fl_rect mcus,
                        fl_size stored, const fl_patch *pixels)
{
    fl_indexed_decoder *indexed = file->indexed;
    const fl_seek_point *points = fl_seek_index_points(file->seek);
    const fl_kernels *kernels = file->seek->kernels;
    const fl_jpeg *jpeg = &indexed->jpeg;
    fl_blocks blocks;
    if (!reserve(&indexed->block_scratch, fl_blocks_scratch(kernels, jpeg, mcus)))
        return false;
    if (fl_reconstruct_is_fast(kernels) && info->out_color_space == JCS_RGB &&
        info->scale_num == info->scale_denom && fl_reconstruct_covers(jpeg, pixels->rect.width) &&
        reserve(&indexed->sample_scratch, fl_reconstruct_scratch(jpeg, pixels->rect.width))) {
        fl_blocks_start(&blocks, kernels, &indexed->scan, points, mcus,
                        indexed->block_scratch.data);
        if (fl_reconstruct(&blocks, pixels, indexed->sample_scratch.data))
            return true;
    }
    fl_blocks_start(&blocks, kernels, &indexed->scan, points, mcus, indexed->block_scratch.data);
    return fl_reconstructor_run(indexed->reconstructor, info, &blocks, stored, pixels);
}

static bool decode_indexed(fl_image_file *file, j_decompress_ptr info, fl_rect rect,
                           fl_patch *pixels)
{
    fl_indexed_decoder *indexed = file->indexed;
    int shrink = (int)(info->scale_denom / info->scale_num);
    fl_size mcu = {indexed->jpeg.mcu_pixels.height / shrink,
                   indexed->jpeg.mcu_pixels.width / shrink};
    fl_size image = {(int)info->output_height, (int)info->output_width};
    fl_rect area = fl_jpeg_surroundings(info, rect, image, mcu),
            mcus = fl_jpeg_mcus_under(area, mcu);
    fl_size stored = {FL_MIN(area.height * shrink, (int)info->image_height - area.top * shrink),
                      FL_MIN(area.width * shrink, (int)info->image_width - area.left * shrink)};
    return fl_buffer_patch(&file->pixels, area, info->output_components, pixels, &(fl_error){0}) ==
               FL_OK &&
           fill_pixels(file, info, mcus, stored, pixels);
}

bool fl_indexed_decoder_read(fl_image_file *file, j_decompress_ptr info, fl_jpeg *jpeg,
                             fl_rect rect, fl_patch *pixels)
{
    bool had_index = file->seek->index.data; /* making one loads the scan too */
    file->seek->used = fl_indexed_decoder_points(file, info, jpeg) &&
                       (!had_index || load_scan(file, info)) &&
                       decode_indexed(file, info, rect, pixels);
    return file->seek->used;
}

const fl_seek_point *fl_indexed_decoder_points(fl_image_file *file, j_decompress_ptr info,
                                               fl_jpeg *jpeg)
{
    copy_tables(jpeg, info);
    file->indexed->jpeg = *jpeg;
    return file->seek->index.data || make_index(file, info) ? fl_seek_index_points(file->seek)
                                                            : NULL;
}
