/* The part of the pixel cache for scenes that it cannot keep whole. It keeps their decoded pieces
 * (see fl_decoder_piece) as windows meet them, until it is full, and puts each window together from
 * those that it has and from the file. That changes no byte and no failure. Any thread may use it.
 */
#pragma once

#include "pipeline/dataset/sample_file.h"
#include "pipeline/engine/cache/pixel_cache.h"

/* A rectangle of a sample's main image, whose file is sparse and has just been probed. */
typedef struct {
    int64_t sample;
    const fl_sample_file *file;
    fl_decoder *decoder;
    const fl_decode_opts *opts;
    fl_rect rect;
} fl_scene_window;

/* As fl_decoder_want, for what fl_piece_cache_read will take from the file. */
fl_status fl_piece_cache_want(fl_pixel_cache *cache, const fl_scene_window *window, fl_error *err);

/* As fl_decoder_read. The pixels may lie in `buffer`. `is_hit` says that none was decoded. */
fl_status fl_piece_cache_read(fl_pixel_cache *cache, const fl_scene_window *window,
                              fl_buffer *buffer, fl_patch *pixels, bool *is_hit, fl_error *err);
