/* Undoes TIFF's predictors, a row at a time. libtiff would undo them for a whole tile, a sample at
 * a time, whereas a crop needs only some of the rows, and those only as far as its right side.
 *
 * Each function may read and write up to FL_PREDICTOR_SLACK bytes past the end of a row. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { FL_PREDICTOR_SLACK = 16 };

/* Predictor 2: each integer of `sample_bytes` is stored as its difference from the one a pixel
 * before. Both rows have `size` bytes in native order, and do not overlap. */
void fl_tiff_sum_differences(const uint8_t *in, size_t size, int sample_bytes, int pixel_bytes,
                             uint8_t *out);

/* Predictor 3 stores the highest bytes of all `count` samples, then their next bytes, and so on,
 * and takes the differences of those bytes. Once they are summed, this joins the samples from
 * `first` up to `end`, each in native order and at its own place in `out`. */
void fl_tiff_join_bytes(const uint8_t *in, size_t count, size_t first, size_t end, int sample_bytes,
                        uint8_t *out);
