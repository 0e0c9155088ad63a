/* Decodes a rectangle of a JPEG from its seek index, touching only the MCUs under it. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "stages/decode/codec.h"

/* Keeps its buffers between files. NULL when out of memory. */
fl_indexed_decoder *fl_indexed_decoder_new(void);
void fl_indexed_decoder_destroy(fl_indexed_decoder **indexed);

/* As fl_decoder_set_allocator. */
void fl_indexed_decoder_set_allocator(fl_indexed_decoder *indexed, fl_allocator *allocator);

/* `info` was started on the file, has given no rows, and is not changed. Uses `file->seek`, making
 * the index if need be, and gives a patch that holds `rect`. False if the file must be decoded the
 * ordinary way, and when out of memory. */
bool fl_indexed_decoder_read(fl_image_file *file, j_decompress_ptr info, fl_rect rect,
                             fl_patch *pixels);
