/* What image a TIFF's pages make. Overviews, thumbnails and transparency masks are passed over.
 * Every other page is part of the image or else the file is refused, so none is dropped silently.
 */
#pragma once

#include "stages/decode/array/array.h"
#include "stages/decode/tiff/library.h"

typedef struct {
    int code;
    const char *name;
    int max_ratio;      /* that its data can expand by, or 0 if there is no useful bound */
    bool has_predictor; /* in libtiff */
    bool decodes_whole; /* it cannot stop after a tile's first rows */
} fl_tiff_compression;

/* A block is a tile or a strip. Pages of one image agree in all of this. They are compared as
 * bytes, so there must be no padding. */
typedef struct {
    const fl_tiff_compression *compression;
    fl_size size, block;
    int is_tiled, is_planar;
    int samples, bits, sample_format;
    int photometric;
    int first_extra; /* what the first sample after the colors is, such as EXTRASAMPLE_UNASSALPHA */
    int predictor, fill_order, orientation;
} fl_tiff_page;

typedef struct {
    fl_tiff_page page;
    fl_size size;
    int channels;
    /* As tifffile writes an array of shape (H, W, C) unless told otherwise: each page is a row of
     * the image, with a line for each pixel. The pages are then the first H directories. */
    bool has_row_pages;
    int page_count; /* otherwise, of the pages whose samples are the channels */
    uint16_t directories[FL_MAX_STORED_CHANNELS];
} fl_tiff_image;

/* Leaves the image's first page as the current directory. */
fl_status fl_tiff_find_image(fl_libtiff *tiff, fl_tiff_image *image, fl_error *err);

/* Makes a page of the image the current directory, ready to have its blocks decoded. libtiff then
 * leaves the predictor to its caller, and gives JPEG's YCbCr as RGB. */
fl_status fl_tiff_turn_to(fl_libtiff *tiff, const fl_tiff_image *image, int directory,
                          fl_error *err);
