#include "stages/stage.h"

static const char *const layout_names[] = {[FL_NCHW] = "nchw", [FL_NHWC] = "nhwc", NULL};

static const char *const dtype_names[] = {[FL_UINT8] = "uint8",
                                          [FL_FLOAT32] = "float32",
                                          [FL_FLOAT16] = "float16",
                                          [FL_BFLOAT16] = "bfloat16",
                                          NULL};

typedef struct {
    int size;
    fl_layout layout;
    int dtype;
} batch_opts;

static const fl_option options[] = {
    FL_OPT(batch_opts, size, INT, .def = "64", .min = 1, .max = FL_MAX_BATCH,
           .no_fingerprint = true, .help = "rows in each rank's batch, unless the trainer says"),
    FL_OPT(batch_opts, layout, ENUM, .def = "nchw", .names = layout_names,
           .help = "channels first or last"),
    FL_OPT(batch_opts, dtype, ENUM, .names = dtype_names,
           .help = "float32 after normalize, otherwise uint8, unless given"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    batch_opts *o = opts;
    if (format->pack.normalize && o->dtype == FL_UINT8)
        return fl_fail(
            err, FL_ERR_VALUE,
            "uint8 cannot hold normalized values; remove normalize or use a float dtype");
    fl_dtype natural = format->pack.normalize ? FL_FLOAT32 : FL_UINT8;
    format->pack.dtype = o->dtype < 0 ? natural : (fl_dtype)o->dtype;
    format->pack.layout = o->layout;
    format->batch_size = o->size;
    /* Spelling out the default must not change the fingerprint. */
    if (format->pack.dtype == natural)
        o->dtype = -1;
    return FL_OK;
}

const fl_stage_def fl_stage_batch = {
    .name = "batch",
    .help = "Stack the pictures into one tensor. Pictures of differing sizes need a size of 1.",
    .role = FL_ROLE_BATCH,
    .options = options,
    .opts_size = sizeof(batch_opts),
    .prepare = prepare,
};
