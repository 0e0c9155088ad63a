/* The options of the `decode` stage, and those that masks and pairs derive from them. */
#pragma once

#include "stages/decode/mask_labels.h"

enum { FL_GREY = 1, FL_RGB = 3, FL_RGBA = 4 };

/* The longest side that a JPEG can state. It keeps sums of coordinates far from overflow. */
enum { FL_MAX_FILE_SIDE = 65535 };

/* The order of an array's height, width and channels. */
typedef enum { FL_AXES_AUTO, FL_AXES_HWC, FL_AXES_CHW } fl_axes;

typedef struct {
    fl_dtype dtype;  /* FL_UINT8, FL_UINT16 or FL_FLOAT32 */
    int channels;    /* that are delivered: the count of `bands`, once the recipe is loaded */
    fl_ints bands;   /* the option `channels`; `at` is NULL unless it lists the file's channels */
    fl_reals range;  /* empty, or the stored values that become 0 and the dtype's full scale */
    fl_reals nodata; /* empty, or the one stored value that becomes NaN */
    fl_ints background;
    fl_axes axes;
    int max_scans;
    int64_t max_pixels;
    const fl_mask_rule *mask; /* NULL for an image: see fl_decode_opts_for_masks */
    bool exif, downscale;
    bool is_of_field; /* messages name a declared field's options, not the stage's */
} fl_decode_opts;

extern const fl_option fl_decode_options[];

/* Refuses, with FL_ERR_VALUE, a `range` that is given and is not [low, high]. */
fl_status fl_value_range_check(fl_reals range, fl_error *err);

/* Refuses, with FL_ERR_VALUE, what the table's ranges cannot. Decoding needs options that pass. */
fl_status fl_decode_opts_check(const fl_decode_opts *opts, fl_error *err);

/* Whether they ask for an ordinary grey or RGB image of 8 bits, and choose no bands or range. */
static inline bool fl_decode_opts_are_plain(const fl_decode_opts *opts)
{
    return opts->dtype == FL_UINT8 && fl_is_grey_or_rgb(opts->channels) && !opts->bands.at &&
           opts->range.count == 0;
}

/* The options that read the masks of those images, as one channel of labels. `rule` must last as
 * long as they do. */
fl_decode_opts fl_decode_opts_for_masks(const fl_decode_opts *images, const fl_mask_rule *rule);

/* The options that give the same channels of an image with the values that its file stores: as
 * float32, before any `range`, with NaN for `nodata`, and not blended on a background. */
fl_decode_opts fl_decode_opts_as_stored(const fl_decode_opts *opts);
