/* Turns the bytes of an image file into the pixels of one rectangle of it. */
#pragma once

#include "kernels/image.h"
#include "stages/memory/buffer.h"
#include "stages/option.h"

/* The options of the `decode` stage. */
typedef struct {
    int channels;
    bool exif;
    int64_t max_pixels;
} fl_decode_opts;

extern const fl_option fl_decode_options[];

/* Holds buffers and library state between files. One thread at a time. */
typedef struct fl_decoder fl_decoder;

/* NULL when out of memory. */
fl_decoder *fl_decoder_new(void);
void fl_decoder_destroy(fl_decoder **decoder);

/* Reads the header and gives the size of the upright picture. `opts` and `file` must last until
 * the next probe. A file that cannot be used gives FL_ERR_BAD_SAMPLE, with the reason. */
fl_status fl_decoder_probe(fl_decoder *decoder, const fl_decode_opts *opts, fl_bytes file,
                           fl_size *size, fl_error *err);

/* Decodes `rect` of the file just probed, with the pixels that a whole decode gives there. `rect`
 * is inside the picture and not empty. `pixels` holds exactly it and lasts until the next probe. */
fl_status fl_decoder_read(fl_decoder *decoder, fl_rect rect, fl_patch *pixels, fl_error *err);
