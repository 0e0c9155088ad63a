/* Reads the tiles or strips under a window, both of which are called blocks here.
 *
 *     a block's bytes -> decompressed -> byte order -> predictor -> whole bytes -> the window
 *
 * Only the decompression works on more than the window's own rows, and an uncompressed block is not
 * even read elsewhere. Every block is checked before the window takes any memory. */
#pragma once

#include "stages/decode/array/array.h"
#include "stages/decode/tiff/pages.h"

/* The bytes of a value in a window: samples of up to 8 bits get one, and of up to 16 two. */
static inline int fl_tiff_value_bytes(const fl_tiff_page *page)
{
    return (page->bits + 7) / 8;
}

/* Whether values go from the file to the window untouched, and so keep the file's byte order. */
bool fl_tiff_is_plain(const fl_tiff_page *page);

/* Refuses a predictor that does not fit the samples, and blocks that are too large to decode. */
fl_status fl_tiff_check_blocks(const fl_tiff_page *page, const fl_decode_opts *opts, fl_error *err);

/* What libtiff allocates to decode a block. */
size_t fl_tiff_library_bytes(const fl_tiff_page *page);

/* The window has no patch yet. This checks its blocks and lists their ranges. */
fl_status fl_tiff_list_blocks(fl_libtiff *tiff, const fl_tiff_image *image, fl_window *window,
                              fl_error *err);

/* This gives it a patch of `pixel_bytes`, which may be more than the samples take, and fills it. */
fl_status fl_tiff_read_blocks(fl_libtiff *tiff, const fl_tiff_image *image, int pixel_bytes,
                              fl_window *window, fl_error *err);
