#include "stages/decode/seek/scan.h"

#include <limits.h>

enum {
    MAX_SCAN_BYTES = 1 << 27, /* so that the position of any bit fits in 31 */
    OVERRUN_BYTES = DCTSIZE2 * FL_MAX_SYMBOL_BITS / 8 + 2 * sizeof(uint64_t),
    MARKER = 0xff,
    RESTART_NUMBERS = 8,
};

static int divide_up(JDIMENSION length, int unit)
{
    return ((int)length + unit - 1) / unit;
}

static bool is_ordinary(j_decompress_ptr info)
{
    if (jpeg_has_multiple_scans(info) || info->arith_code || info->data_precision != 8 ||
        info->num_components > FL_MAX_COMPONENTS || info->src->bytes_in_buffer > MAX_SCAN_BYTES)
        return false;
    for (int c = 0; c < info->num_components; c++)
        if (info->cur_comp_info[c] != &info->comp_info[c])
            return false;
    return info->Ss == 0 && info->Se == FL_LAST_COEFFICIENT && info->Ah == 0 && info->Al == 0;
}

bool fl_scan_describe(fl_scan *scan, j_decompress_ptr info)
{
    if (!is_ordinary(info))
        return false;
    /* A lone component's MCU is one block, whatever its sampling factors say. */
    bool alone = info->num_components == 1;
    scan->component_count = info->num_components;
    scan->mcu_blocks = 0;
    for (int c = 0; c < info->num_components; c++) {
        const jpeg_component_info *from = &info->comp_info[c];
        fl_size blocks = {alone ? 1 : from->v_samp_factor, alone ? 1 : from->h_samp_factor};
        scan->sampling[c] = blocks;
        for (int i = 0; i < blocks.height * blocks.width; i++, scan->mcu_blocks++)
            scan->mcu[scan->mcu_blocks] =
                (fl_mcu_block){c, scan->mcu_blocks + 1, &scan->tables[from->dc_tbl_no],
                               &scan->tables[NUM_HUFF_TBLS + from->ac_tbl_no]};
    }
    scan->mcu[scan->mcu_blocks - 1].next = 0;
    scan->mcu_pixels = (fl_size){DCTSIZE * (alone ? 1 : info->max_v_samp_factor),
                                 DCTSIZE * (alone ? 1 : info->max_h_samp_factor)};
    scan->mcus = (fl_size){divide_up(info->image_height, scan->mcu_pixels.height),
                           divide_up(info->image_width, scan->mcu_pixels.width)};
    scan->restart_interval = info->restart_interval > 0 ? (int)info->restart_interval : INT_MAX;
    return true;
}

static bool uses_table(const fl_scan *scan, const fl_huffman *table)
{
    for (int i = 0; i < scan->mcu_blocks; i++)
        if (scan->mcu[i].dc == table || scan->mcu[i].ac == table)
            return true;
    return false;
}

static bool build_tables(fl_scan *scan, j_decompress_ptr info)
{
    for (size_t i = 0; i < FL_COUNT(scan->tables); i++) {
        bool is_dc = i < NUM_HUFF_TBLS;
        const JHUFF_TBL *from =
            is_dc ? info->dc_huff_tbl_ptrs[i] : info->ac_huff_tbl_ptrs[i - NUM_HUFF_TBLS];
        if (uses_table(scan, &scan->tables[i]) &&
            !fl_huffman_build(&scan->tables[i], from->bits + 1, from->huffval, is_dc))
            return false;
    }
    return true;
}

static bool note_restart(fl_scan *scan, int marker, uint32_t bit)
{
    size_t earlier = scan->restarts.size / sizeof bit;
    return marker == JPEG_RST0 + (int)(earlier % RESTART_NUMBERS) &&
           fl_buffer_append(&scan->restarts, &bit, sizeof bit, &(fl_error){0}) == FL_OK;
}

static bool unstuff(fl_scan *scan, const uint8_t *from, const uint8_t *end)
{
    uint8_t *to = scan->stream.data;
    for (const uint8_t *marker;
         end - from > 1 && (marker = memchr(from, MARKER, end - from - 1));) {
        to = mempcpy(to, from, marker - from);
        from = marker + 2;
        scan->bits = 8 * (to - scan->stream.data);
        if (marker[1] == JPEG_EOI) {
            memset(to, 0, OVERRUN_BYTES);
            return true;
        }
        if (marker[1] == 0)
            *to++ = MARKER;
        else if (!note_restart(scan, marker[1], scan->bits))
            return false;
    }
    return false;
}

bool fl_scan_load(fl_scan *scan, j_decompress_ptr info)
{
    const uint8_t *data = info->src->next_input_byte;
    size_t size = info->src->bytes_in_buffer;
    scan->restarts.size = 0;
    size_t restarts = (scan->mcus.height * scan->mcus.width - 1) / scan->restart_interval;
    return build_tables(scan, info) &&
           fl_buffer_resize(&scan->stream, size + OVERRUN_BYTES, &(fl_error){0}) == FL_OK &&
           unstuff(scan, data, data + size) && scan->restarts.size == restarts * sizeof(uint32_t);
}

void fl_scan_free(fl_scan *scan)
{
    fl_buffer_free(&scan->stream);
    fl_buffer_free(&scan->restarts);
}
