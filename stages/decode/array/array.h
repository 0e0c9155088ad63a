/* Arrays of values as files store them, with their axes in any order: a .npy file's, or a tile of a
 * TIFF. Nothing here knows what a value means. Values are only moved, into a patch of interleaved
 * bytes as stored.h describes, and only those of the channels that the options want. */
#pragma once

#include "stages/decode/codec.h"

/* In a file. A list of bands chooses among them. */
enum { FL_MAX_STORED_CHANNELS = 1024 };

/* A box of an image's values, and the bytes from each to the next along each axis. */
typedef struct {
    fl_rect rect;
    int first_channel, channels;
    int value_bytes;
    int64_t row_step, pixel_step, channel_step;
} fl_array;

/* What a codec is doing about a rectangle. Both of its walks are one, so they cannot differ. */
typedef struct {
    fl_image_file *file;
    fl_rect rect;
    bool wants_all; /* every channel, whichever bands the options list */
    fl_patch out;   /* has no data while the ranges are only being listed */
} fl_window;

/* Whether the window wants any of those channels. */
bool fl_window_wants(const fl_window *window, int first_channel, int count);

/* Gives the window its patch, of `pixel_bytes`, and `spare_bytes` more after it, all in the file's
 * buffer. `spare` may be NULL. */
fl_status fl_window_allocate(fl_window *window, int pixel_bytes, size_t spare_bytes,
                             uint8_t **spare, fl_error *err);

/* Copies what the window has of an array that is in memory. */
void fl_window_copy(const fl_window *window, const fl_array *array, const uint8_t *data);

/* The same for an array at `offset` in the file, of which only those lines are read, or listed. */
fl_status fl_window_read(const fl_window *window, const fl_array *array, int64_t offset,
                         fl_error *err);

/* Whether the channels of an array of that shape are its last axis, and not its first. The options
 * decide what the shape leaves open, or else it is a bad sample. */
fl_status fl_array_find_channels(const fl_decode_opts *opts, const int64_t shape[3], bool *are_last,
                                 fl_error *err);
