#include "stages/decode/jpeg/progressive_decoder.h"

#include <stdlib.h>

#include "kernels/base/scratch.h"
#include "kernels/jpeg/progressive.h"

/* False for a file that is not of the usual kind. */
static bool copy_frame(j_decompress_ptr info, fl_jpeg *jpeg, int ids[FL_MAX_COMPONENTS])
{
    if (!info->progressive_mode || info->arith_code || info->data_precision != 8 ||
        info->jpeg_color_space != JCS_YCbCr || info->num_components != FL_RGB)
        return false;
    jpeg->size = (fl_size){(int)info->image_height, (int)info->image_width};
    jpeg->is_ycbcr = true;
    jpeg->component_count = FL_RGB;
    for (int c = 0; c < FL_RGB; c++) {
        const jpeg_component_info *from = &info->comp_info[c];
        if (from->quant_tbl_no >= NUM_QUANT_TBLS || !info->quant_tbl_ptrs[from->quant_tbl_no])
            return false;
        ids[c] = from->component_id;
        jpeg->components[c].sampling = (fl_size){from->v_samp_factor, from->h_samp_factor};
        memcpy(jpeg->components[c].steps, info->quant_tbl_ptrs[from->quant_tbl_no]->quantval,
               sizeof jpeg->components[c].steps);
    }
    if (ids[0] == ids[1] || ids[0] == ids[2] || ids[1] == ids[2] ||
        !fl_reconstruct_covers(jpeg, jpeg->size.width))
        return false;
    fl_jpeg_find_layout(jpeg);
    return true;
}

bool fl_progressive_decoder_read(fl_image_file *file, j_decompress_ptr info,
                                 const fl_kernels *kernels, fl_rect rect, fl_patch *pixels)
{
    fl_jpeg jpeg = {0};
    fl_progressive source = {&jpeg, .file = file->bytes, .max_scans = file->opts->max_scans};
    if (file->shrink > 1 || !fl_reconstruct_is_fast(kernels) ||
        !copy_frame(info, &jpeg, source.ids))
        return false;
    fl_rect area = fl_jpeg_surroundings(info, rect, jpeg.size, jpeg.mcu_pixels);
    fl_rect mcus = fl_jpeg_mcus_under(area, jpeg.mcu_pixels);

    /* This takes the place of libjpeg's coefficients, which the decoder has counted. */
    size_t samples_at = fl_scratch_round(sizeof(fl_scan));
    size_t blocks_at = samples_at + fl_scratch_round(fl_reconstruct_scratch(&jpeg, area.width));
    uint8_t *memory =
        aligned_alloc(FL_BUFFER_ALIGNMENT, blocks_at + fl_progressive_scratch(&source, mcus));
    fl_block *decoded = memory ? fl_progressive_decode(&source, mcus, memory + blocks_at) : NULL;
    bool is_done =
        decoded && fl_buffer_patch(&file->pixels, area, FL_RGB, pixels, &(fl_error){0}) == FL_OK;
    if (is_done) {
        fl_scan *scan = (fl_scan *)memory;
        fl_blocks blocks;
        scan->jpeg = &jpeg;
        fl_blocks_adopt(&blocks, kernels, scan, decoded, mcus);
        is_done = fl_reconstruct(&blocks, pixels, memory + samples_at);
    }
    free(memory);
    return is_done;
}
