/* libtiff, reading an fl_image_file. It prints nothing, and its complaints become errors. It loads
 * the tables of tiles only where they are looked at, so a scene opens as fast as a small image. */
#pragma once

#include <tiffio.h>

#include "stages/decode/codec.h"

/* Must not move while it is open. */
typedef struct {
    TIFF *handle;
    fl_image_file *file;
    uint64_t position;
    int64_t directory; /* the current one's number, or -1 after a failure */
    bool is_decoding;
    bool is_doomed; /* `fault` counts even if libtiff carries on */
    fl_error fault; /* the first of the current call */
} fl_libtiff;

/* Reads the first directory. Close it also after a failure. */
fl_status fl_libtiff_open(fl_libtiff *tiff, fl_image_file *file, fl_error *err);
void fl_libtiff_close(fl_libtiff *tiff);

/* Makes the directory with that number the current one. */
fl_status fl_libtiff_go_to(fl_libtiff *tiff, int64_t directory, fl_error *err);

/* Where a tile or strip is, which lies within the file. One that a sparse file lacks is empty. */
fl_status fl_libtiff_locate(fl_libtiff *tiff, uint32_t block, fl_byte_range *range, fl_error *err);

/* Decodes the first `size` bytes of a tile or strip, in the machine's byte order. */
fl_status fl_libtiff_decode(fl_libtiff *tiff, uint32_t block, fl_bytes coded, uint8_t *out,
                            size_t size, fl_error *err);

/* The current directory's Predictor tag, which libtiff drops under some compressions. */
fl_status fl_libtiff_find_predictor(fl_libtiff *tiff, int *predictor, fl_error *err);
