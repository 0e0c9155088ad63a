/* Turns the pixels that a codec gives into those that the options ask for.
 *
 *     pick channels -> convert numbers, by `nodata` and `range` -> blend alpha -> mix to grey
 *
 * - Whether a file can be converted depends on its format alone, not on its values. So a part of an
 *   image gets the verdict of the whole. The one exception is a float64 too large for float32.
 * - Only `range` ever clips a value, and nothing wraps one. */
#pragma once

#include "stages/decode/options.h"
#include "stages/decode/stored.h"

typedef struct {
    const fl_decode_opts *opts;
    fl_stored_format from;
    int picked;                 /* how many channels are converted */
    int bands[FL_MAX_CHANNELS]; /* the stored channel that each comes from */
    bool removes_alpha;         /* the last of them is alpha, and is not delivered */
    bool divides_by_alpha;      /* before it is removed */
    fl_dtype dtype;
    fl_range window; /* both ends are 0 if the values are not mapped */
} fl_conversion;

/* Gives FL_ERR_BAD_SAMPLE, and names the option to change, if the file cannot be given as asked.
 * A mask becomes grey or RGB values of a type that holds them, for mask_labels.h to look at. */
fl_status fl_conversion_plan(const fl_decode_opts *opts, fl_stored_format from,
                             fl_conversion *conversion, fl_error *err);

/* `pixels` holds the stored bytes, with a channel for each byte of a pixel. It is replaced by the
 * result. That lies in `buffer`, or else where the bytes were, if `is_writable` allows that. */
fl_status fl_conversion_run(const fl_conversion *conversion, bool is_writable, fl_buffer *buffer,
                            fl_patch *pixels, fl_error *err);
