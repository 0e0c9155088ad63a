#include "stages/decode/seek/scan.h"

#include <limits.h>

enum {
    MAX_SCAN_BYTES = 1 << 28, /* so that the position of any bit fits in 32 */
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
        scan->components[c].blocks = blocks;
        scan->mcu_blocks += blocks.height * blocks.width;
    }
    scan->mcu_pixels = (fl_size){DCTSIZE * (alone ? 1 : info->max_v_samp_factor),
                                 DCTSIZE * (alone ? 1 : info->max_h_samp_factor)};
    scan->mcus = (fl_size){divide_up(info->image_height, scan->mcu_pixels.height),
                           divide_up(info->image_width, scan->mcu_pixels.width)};
    scan->restart_interval = info->restart_interval > 0 ? (int)info->restart_interval : INT_MAX;
    return true;
}

/* `built` has a bit for each of `tables` that an earlier component has built. */
static const fl_huffman *table_numbered(int number, JHUFF_TBL *const *from, fl_huffman *tables,
                                        unsigned *built, bool is_dc)
{
    if (!(*built & 1U << number) &&
        !fl_huffman_build(&tables[number], from[number]->bits + 1, from[number]->huffval, is_dc))
        return NULL;
    *built |= 1U << number;
    return &tables[number];
}

static bool build_tables(fl_scan *scan, j_decompress_ptr info)
{
    unsigned dc_built = 0, ac_built = 0;
    for (int c = 0; c < scan->component_count; c++) {
        fl_component *component = &scan->components[c];
        component->dc = table_numbered(info->comp_info[c].dc_tbl_no, info->dc_huff_tbl_ptrs,
                                       scan->dc_tables, &dc_built, true);
        component->ac = table_numbered(info->comp_info[c].ac_tbl_no, info->ac_huff_tbl_ptrs,
                                       scan->ac_tables, &ac_built, false);
        if (!component->dc || !component->ac)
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
    return build_tables(scan, info) &&
           fl_buffer_resize(&scan->stream, size + OVERRUN_BYTES, &(fl_error){0}) == FL_OK &&
           unstuff(scan, data, data + size);
}

void fl_scan_free(fl_scan *scan)
{
    fl_buffer_free(&scan->stream);
    fl_buffer_free(&scan->restarts);
}
