/* Makes image files in memory, and checks what the decoder makes of them. */
#pragma once

#include "testing.h"

#include "stages/decode/decoder.h"

/* No multiple of any block size, and more than two of the largest. */
enum { IMAGE_WIDTH = 83, IMAGE_HEIGHT = 71 };

extern const fl_decode_opts default_opts;

/* Noise, with that many channels interleaved. Lasts until the next call. */
const uint8_t *image_pixels(int channels);

void append(fl_buffer *file, const void *bytes, size_t size);

/* Appends a 24-bit BMP of that size, with the first of image_pixels(3). */
void append_bmp(fl_buffer *file, fl_size size);

/* Decodes the whole image into a buffer of its own, without padding. */
fl_status decode_whole(fl_bytes file, const fl_decode_opts *opts, fl_buffer *pixels, fl_size *size,
                       fl_error *err);

void assert_same_image(fl_bytes a, fl_bytes b);
void assert_bad_sample(fl_bytes file, const fl_decode_opts *opts, const char *words);

/* Tries every pair of left and right edges near the blocks' sides, and every top. An image is
 * also tried as deep pixels, with fewer crops. */
void assert_crops_match_whole(fl_bytes file, const fl_decode_opts *opts);

/* Every shorter start of the file is a bad sample, or else gives all of the right pixels. */
void assert_cuts_lose_nothing_silently(fl_bytes file);

/* Changed bytes may give any image or a bad sample, but no other outcome. */
void assert_survives_damage(fl_bytes file);
