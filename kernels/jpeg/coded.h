/* A coded image is the part of a JPEG that one window needs, still Huffman-coded and already cut
 * into runs (jpeg.h). It is what a GPU decodes. It is one block of bytes without pointers, so it
 * can be copied to a device or sent to another process as it is:
 *
 *     | fl_coded_image | Huffman specs | runs | bits | 8 spare bytes |
 *
 * The runs cover a rectangle of MCUs, row by row, and number its blocks in the stream's order. The
 * bits are those under the runs, without stuffing or markers. Numbers have the host's byte order,
 * and the block is aligned to FL_CODED_ALIGNMENT. The layout is never stored, so it may change.
 *
 * Once fl_coded_check has accepted the bytes, no tables or bits make a kernel leave its memory or
 * run for long. They can only give wrong pixels. */
#pragma once

#include "kernels/jpeg/jpeg.h"

enum {
    FL_CODED_ALIGNMENT = 4, /* its size is a multiple of this too */
    FL_CODED_COMPONENTS = 3,
    FL_CODED_MAX_TABLES = 2 * FL_CODED_COMPONENTS,
    FL_CODED_MAX_RUN_BLOCKS = 24, /* from one seek point to the next, at 4:4:4 or 4:2:0 */
    FL_CODED_SPARE_BYTES = 8,
};

typedef struct {
    uint32_t bit, first_block;
    int16_t dc[FL_CODED_COMPONENTS]; /* before its first block */
    uint16_t blocks;                 /* whole MCUs */
} fl_coded_run;

typedef struct {
    uint32_t bytes; /* of the whole coded image */
    fl_size size;   /* of the whole JPEG */
    fl_rect window; /* the pixels that it gives */
    fl_rect mcus;   /* those that the window needs, widened leftwards to a seek point */
    fl_size luma;   /* the blocks of luma in one MCU: 1 x 1, 1 x 2 or 2 x 2 */
    uint32_t run_count;
    uint8_t component_count; /* 1 for grey, or 3 for YCbCr */
    uint8_t table_count;
    uint8_t dc_table[FL_CODED_COMPONENTS], ac_table[FL_CODED_COMPONENTS]; /* among its specs */
    uint16_t steps[FL_CODED_COMPONENTS][FL_BLOCK_SIZE];                   /* row by row */
} fl_coded_image;

/* Whether a JPEG with these headers can be coded, to give pixels with that many channels. */
bool fl_coded_covers(const fl_jpeg *jpeg, int channels);

/* The most that fl_coded_make writes. */
size_t fl_coded_max_bytes(const fl_jpeg *jpeg, fl_rect window, size_t data_size);

/* Codes `window` of a JPEG that is covered. `data` is as for fl_scan_load, and `points` are what
 * fl_points_find found in it. Other points give false or wrong pixels, but do no other harm. */
bool fl_coded_make(const fl_jpeg *jpeg, const fl_seek_point *points, const uint8_t *data,
                   size_t data_size, fl_rect window, fl_coded_image *coded);

/* Checks `size` untrusted bytes, which must not change afterwards. FL_ERR_VALUE unless they are
 * exactly one aligned coded image that can give pixels with that many channels. The caller must
 * still check that its `window` holds what is read from it. */
fl_status fl_coded_check(const void *bytes, size_t size, int channels, fl_error *err);

/* Where its parts lie, in bytes from its start. */

FL_FORMULA size_t fl_coded_runs_offset(const fl_coded_image *coded)
{
    return sizeof *coded + coded->table_count * sizeof(fl_huffman_spec);
}

FL_FORMULA size_t fl_coded_bits_offset(const fl_coded_image *coded)
{
    return fl_coded_runs_offset(coded) + coded->run_count * sizeof(fl_coded_run);
}

FL_FORMULA const fl_huffman_spec *fl_coded_specs(const fl_coded_image *coded)
{
    return (const fl_huffman_spec *)(coded + 1);
}

FL_FORMULA const fl_coded_run *fl_coded_runs(const fl_coded_image *coded)
{
    return (const fl_coded_run *)((const uint8_t *)coded + fl_coded_runs_offset(coded));
}

/* An MCU has its blocks of luma, and then one of each other component. */
FL_FORMULA int fl_coded_mcu_blocks(const fl_coded_image *coded)
{
    return coded->luma.height * coded->luma.width + coded->component_count - 1;
}

FL_FORMULA int64_t fl_coded_blocks(const fl_coded_image *coded)
{
    return (int64_t)coded->mcus.height * coded->mcus.width * fl_coded_mcu_blocks(coded);
}

/* The MCUs under the window, and under the chroma that upsampling reads beside it. */
fl_rect fl_coded_needed_mcus(const fl_coded_image *coded);
