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

/* These are the steps of a read. `info` has read the headers, and has given no rows. */

/* Fills in all of `jpeg` but its tables. False if such a file cannot have an index. */
bool fl_indexed_decoder_read_frame(j_decompress_ptr info, fl_jpeg *jpeg);

/* Whether `file->seek` has or can load a sound index. It must come before taking the points. */
bool fl_indexed_decoder_find(const fl_image_file *file, const fl_jpeg *jpeg);

/* Whether every table that the scan names is there, as it is once `info` has been started. */
bool fl_indexed_decoder_has_tables(j_decompress_ptr info);

/* Completes `jpeg` with those tables, and gives all the points of `file->seek`. Without an index it
 * makes one, for which `info` must have been started. NULL if the file gets none. */
const fl_seek_point *fl_indexed_decoder_points(fl_image_file *file, j_decompress_ptr info,
                                               fl_jpeg *jpeg);

/* In place of that: gives a patch that holds `rect`, in the colors and at the scale that `info` has
 * for its output. False if the file must be decoded the ordinary way, and when out of memory. */
bool fl_indexed_decoder_read(fl_image_file *file, j_decompress_ptr info, fl_jpeg *jpeg,
                             fl_rect rect, fl_patch *pixels);
