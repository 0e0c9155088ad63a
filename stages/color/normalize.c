#include "stages/stage.h"

typedef struct {
    fl_reals mean, std;
} normalize_opts;

static const fl_option options[] = {
    FL_OPT(normalize_opts, mean, REALS, .def = "0", .min = -1e9, .max = 1e9,
           .help = "one value, or one for each channel; it is on a scale of 0 to 1, or in the "
                   "pixels' own units for float32"),
    FL_OPT(normalize_opts, std, REALS, .def = "1", .min = 0.000001, .max = 1e9,
           .help = "the standard deviation, written like mean"),
    {0},
};

static fl_status fail_unscaled(double mean, const fl_decode_opts *decode, fl_error *err)
{
    fl_fail(err, FL_ERR_VALUE, "mean is %g, but values are scaled to 0..1 first; ", mean);
    if (decode->range.count > 0)
        return fl_error_append(err, "give mean and std as shares of decode.range");
    fl_error_append(err, "divide mean and std by %g", fl_full_scale(decode->dtype));
    if (decode->dtype == FL_UINT16)
        fl_error_append(err, ", or keep the files' units with decode.dtype: float32");
    return FL_ERR_VALUE;
}

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    const normalize_opts *o = opts;
    FL_TRY(fl_check_per_channel("mean", o->mean.count, format, err));
    FL_TRY(fl_check_per_channel("std", o->std.count, format, err));
    bool is_scaled = format->decode->dtype != FL_FLOAT32 || format->decode->range.count > 0;
    for (int i = 0; is_scaled && i < o->mean.count; i++)
        if (o->mean.at[i] > 1)
            return fail_unscaled(o->mean.at[i], format->decode, err);
    format->pack.normalize = true;
    for (int channel = 0; channel < FL_MAX_CHANNELS; channel++) {
        format->pack.mean[channel] = (float)FL_FOR_CHANNEL(o->mean, channel);
        format->pack.std[channel] = (float)FL_FOR_CHANNEL(o->std, channel);
    }
    return FL_OK;
}

const fl_stage_def fl_stage_normalize = {
    .name = "normalize",
    .help = "Turn each value v into (v / 255 - mean) / std, as ToTensor and Normalize do. uint16 "
            "pixels are divided by 65535 instead of 255, and float32 pixels are not divided.",
    .role = FL_ROLE_NORMALIZE,
    .options = options,
    .opts_size = sizeof(normalize_opts),
    .prepare = prepare,
};
