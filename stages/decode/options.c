#include "stages/decode/options.h"

#include <float.h>

static const char *const dtype_names[] = {"uint8", "uint16", "float32", NULL};
static const char *const axes_names[] = {"auto", "hwc", "chw", NULL};

const fl_option fl_decode_options[] = {
    {.name = "channels",
     .type = FL_OPTION_CHANNELS,
     .offset = offsetof(fl_decode_opts, bands),
     .def = "3",
     .min = 1,
     .max = FL_MAX_CHANNELS,
     .help = "3 for RGB, 1 for grayscale, or the number of channels in the files; a list selects "
             "those bands, numbered from 0"},
    FL_OPT(fl_decode_opts, dtype, DTYPE, .def = "uint8", .names = dtype_names,
           .help =
               "the pixel type; uint16 and float32 keep the stored values, unless you set range"),
    FL_OPT(fl_decode_opts, range, REALS, .min = -FLT_MAX, .max = FLT_MAX, .max_count = 2,
           .help = "[low, high]: clips the stored values to this range, and scales it to 0-255 for "
                   "uint8, 0-65535 for uint16 or 0-1 for float32"),
    FL_OPT(fl_decode_opts, nodata, REALS, .min = -DBL_MAX, .max = DBL_MAX, .max_count = 1,
           .help = "the stored value that marks missing data; it becomes NaN in float32, and 0 in "
                   "the other dtypes"),
    FL_OPT(fl_decode_opts, axes, ENUM, .def = "auto", .names = axes_names,
           .help = "whether an array's channels are last (hwc) or first (chw); auto infers that "
                   "from its shape and `channels`"),
    FL_OPT(fl_decode_opts, exif, BOOL, .def = "true",
           .help = "apply the EXIF orientation, which torchvision does not do"),
    FL_OPT(fl_decode_opts, background, INTS, .min = 0, .max = 255, .max_count = 3,
           .help = "the gray level or [r, g, b] to put behind transparent images; by default, the "
                   "alpha channel is dropped"),
    FL_OPT(fl_decode_opts, downscale, BOOL, .def = "false",
           .help = "decode a JPEG at 1/2, 1/4 or 1/8 of its size if the first resize would shrink "
                   "it that much anyway; this changes the pixels slightly"),
    FL_OPT(fl_decode_opts, max_pixels, INT64, .def = "268435456", .min = 1,
           .max = (double)FL_MAX_FILE_SIDE * FL_MAX_FILE_SIDE, .no_fingerprint = true,
           .help = "an image with more pixels than this is a bad sample; for a TIFF or .npy file, "
                   "only the region that is decoded counts"),
    FL_OPT(fl_decode_opts, max_scans, INT, .def = "256", .min = 1, .max = 1000000,
           .no_fingerprint = true, .help = "a progressive JPEG with more scans is a bad sample"),
    {0},
};

fl_status fl_value_range_check(fl_reals range, fl_error *err)
{
    if (range.count == 1 || (range.count == 2 && range.at[0] >= range.at[1]))
        return fl_fail(err, FL_ERR_VALUE,
                       "range must be [low, high] with the smaller first, such as [0, 4095]");
    return FL_OK;
}

fl_status fl_decode_opts_check(const fl_decode_opts *opts, fl_error *err)
{
    FL_TRY(fl_value_range_check(opts->range, err));
    if (opts->nodata.count > 0 && opts->dtype != FL_FLOAT32 && opts->range.count == 0)
        return fl_fail(
            err, FL_ERR_VALUE,
            "nodata needs dtype float32, in which it becomes NaN, or a range, with which it "
            "becomes 0");
    if (opts->background.count == 2)
        return fl_fail(err, FL_ERR_VALUE, "background must be one grey level or [r, g, b]");
    if (opts->background.count > 0 && !fl_decode_opts_are_plain(opts))
        return fl_fail(err, FL_ERR_VALUE,
                       "background is for 8-bit grey or RGB, so it cannot go with another dtype, "
                       "other channels or a range");
    return FL_OK;
}

fl_decode_opts fl_decode_opts_for_masks(const fl_decode_opts *images, const fl_mask_rule *rule)
{
    /* A mask is read as RGB, so that its colors can be looked up or refused. */
    return (fl_decode_opts){.channels = FL_RGB,
                            .dtype = rule->table.largest_label > UINT8_MAX ? FL_UINT16 : FL_UINT8,
                            .exif = images->exif,
                            .max_pixels = images->max_pixels,
                            .max_scans = images->max_scans,
                            .mask = rule};
}

fl_decode_opts fl_decode_opts_as_stored(const fl_decode_opts *opts)
{
    fl_decode_opts stored = *opts;
    stored.dtype = FL_FLOAT32;
    stored.range = (fl_reals){0};
    stored.background = (fl_ints){0};
    return stored;
}
