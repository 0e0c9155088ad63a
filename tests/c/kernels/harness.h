/* Seeded inputs and guarded memory for the tests of kernels. */
#pragma once

#include "kernels/base/image.h"
#include "kernels/formulas/filtering.h"
#include "kernels/formulas/resizing.h"
#include "kernels/formulas/toning.h"
#include "kernels/kernels.h"

typedef struct {
    const char *name;
    unsigned features;
} variant;

/* Plain C, then whatever else this processor can run. Returns how many there are. */
int list_variants(const variant **variants);

/* Prints which variants those are, and which are left out. */
void report_variants(void);

void seed_random(uint64_t seed);
int random_int(int low, int high);
float random_real(float low, float high);

/* Usually near a multiple of a vector's size. */
int random_length(void);

fl_rect random_window(fl_size size);

fl_resize_method random_method(void);
fl_tone random_tone(fl_tone_rule rule);
fl_color random_color(fl_color_kind kind);

/* Now and then wider than an image. */
fl_blur random_blur(void);

/* Random bytes between two pages that fault, touching the one or the other. */
void *guarded(size_t size);

/* Frees everything that `guarded` gave out. */
void free_guarded(void);

/* Random pixels, with `slack` bytes after the last row and random gaps between the rows. */
fl_patch random_patch(fl_rect rect, int channels, size_t slack);

/* The same with the dtype and the channels of `format`. */
fl_patch random_patch_like(const fl_patch *format, fl_rect rect, size_t slack);

/* Turns random bytes into random values. Floats are NaNs of any bits, infinities, zeros of either
 * sign, and mostly ordinary. */
void fill_values(uint8_t *values, fl_dtype dtype, size_t bytes);

/* Everything from the first pixel to the last, gaps included. */
size_t patch_bytes(const fl_patch *patch);

/* The pixels of `rect` alone, so that a kernel cannot get away with reading any other. */
fl_patch copy_patch(const fl_patch *src, fl_rect rect, size_t slack);
