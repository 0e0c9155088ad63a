#include "stages/batch/batch.h"

#include <stdlib.h>
#include <string.h>

#include "stages/stage.h"

const char *const fl_layout_names[] = {[FL_NCHW] = "nchw", [FL_NHWC] = "nhwc", NULL};

static const char *const dtype_names[] = {"uint8",   "uint16",   "float32",
                                          "float16", "bfloat16", NULL};

const char *const fl_box_format_names[] = {
    [FL_BOX_XYXY] = "xyxy", [FL_BOX_XYWH] = "xywh", [FL_BOX_CXCYWH] = "cxcywh", NULL};

const char *const fl_coordinate_unit_names[] = {[FL_IN_PIXELS] = "pixels",
                                                [FL_IN_SHARES] = "shares",
                                                [FL_IN_PADDED_SHARES] = "padded_shares",
                                                NULL};

typedef struct {
    int size;
    fl_layout layout;
    int dtype;
    fl_texts pad_to;
    int pad_multiple;
    fl_box_format box_format;
    fl_coordinate_unit coordinates;
} batch_opts;

static const fl_option options[] = {
    FL_OPT(batch_opts, size, INT, .def = "64", .min = 1, .max = FL_MAX_BATCH,
           .no_fingerprint = true,
           .help = "the batch size of each rank; the loader's batch_size overrides it"),
    FL_OPT(batch_opts, layout, ENUM, .def = "nchw", .names = fl_layout_names,
           .help = "channels first or last"),
    FL_OPT(batch_opts, dtype, DTYPE, .names = dtype_names,
           .help = "the images' dtype; by default, float32 after normalize, and otherwise the "
                   "decoded dtype"),
    FL_OPT(batch_opts, pad_to, TEXTS, .max_count = 2,
           .help = "`largest` or [height, width]: pad each image with zeros at the bottom and the "
                   "right, after normalize"),
    FL_OPT(batch_opts, pad_multiple, INT, .def = "1", .min = 1, .max = FL_MAX_SIDE,
           .help = "pad to the largest image, and then each side to a multiple of this"),
    FL_OPT(batch_opts, box_format, ENUM, .def = "xyxy", .names = fl_box_format_names,
           .help = "xyxy is two corners, xywh the top left corner and the size, and cxcywh the "
                   "center and the size"),
    FL_OPT(batch_opts, coordinates, ENUM, .def = "pixels", .names = fl_coordinate_unit_names,
           .help = "the unit of boxes and keypoints; shares normalizes them by the image's own "
                   "size, and padded_shares by the padded size"),
    {0},
};

/* 0 unless the text is a side. */
static int read_side(const char *text)
{
    char *end;
    long side = strtol(text, &end, 10);
    return !*end && side >= 1 && side <= FL_MAX_SIDE ? (int)side : 0;
}

static fl_status read_padding(const batch_opts *o, fl_padding *padding, fl_error *err)
{
    fl_texts to = o->pad_to;
    *padding = (fl_padding){.multiple = o->pad_multiple};
    if (to.count == 0 || (to.count == 1 && strcmp(to.at[0], "largest") == 0)) {
        padding->to_largest = to.count > 0 || o->pad_multiple > 1;
        return FL_OK;
    }
    fl_size size = padding->size = (fl_size){read_side(to.at[0]), read_side(to.at[to.count - 1])};
    if (size.height == 0 || size.width == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "pad_to is `largest`, or [height, width] with sides from 1 to %d",
                       FL_MAX_SIDE);
    if (size.height % o->pad_multiple != 0 || size.width % o->pad_multiple != 0)
        return fl_fail(err, FL_ERR_VALUE, "pad_to is %s, which is no multiple of pad_multiple, %d",
                       fl_size_describe(size).text, o->pad_multiple);
    return FL_OK;
}

fl_status fl_pack_check(const fl_pack *pack, fl_dtype decoded, fl_error *err)
{
    const char *name = fl_dtype_names[pack->dtype];
    if (pack->normalize && !fl_pack_holds_floats(pack))
        return fl_fail(err, FL_ERR_VALUE,
                       "%s cannot hold normalized values; remove normalize or use a float dtype",
                       name);
    if (!fl_pack_holds_floats(pack) && pack->dtype != decoded)
        return fl_fail(
            err, FL_ERR_VALUE,
            "dtype is %s, but the pixels are %s; convert them with decode.dtype and decode.range",
            name, fl_dtype_names[decoded]);
    if (decoded == FL_UINT16 && !pack->normalize && fl_pack_holds_floats(pack) &&
        pack->dtype != FL_FLOAT32)
        return fl_fail(err, FL_ERR_VALUE,
                       "%s cannot hold the values of uint16; add normalize, or use float32", name);
    return FL_OK;
}

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    batch_opts *o = opts;
    fl_dtype natural = format->pack.normalize ? FL_FLOAT32 : format->decode->dtype;
    format->pack.dtype = o->dtype < 0 ? natural : (fl_dtype)o->dtype;
    FL_TRY(fl_pack_check(&format->pack, format->decode->dtype, err));
    format->pack.layout = o->layout;
    format->batch_size = o->size;
    format->box_format = o->box_format;
    format->coordinates = o->coordinates;
    /* Spelling out the default must not change the fingerprint. */
    if (format->pack.dtype == natural)
        o->dtype = -1;
    return read_padding(o, &format->padding, err);
}

const fl_stage_def fl_stage_batch = {
    .name = "batch",
    .help = "Stack the images into one tensor. Images of different sizes need `pad_to`, or a batch "
            "size of 1.",
    .role = FL_ROLE_BATCH,
    .options = options,
    .opts_size = sizeof(batch_opts),
    .prepare = prepare,
};
