/* What lies outside the image, under the names of numpy.pad and torchvision. */
#pragma once

#include "stages/stage.h"

typedef enum {
    FL_BORDER_CONSTANT,
    FL_BORDER_EDGE,
    FL_BORDER_REFLECT,
    FL_BORDER_SYMMETRIC
} fl_border;

static const char *const fl_border_names[] = {"constant", "edge", "reflect", "symmetric", NULL};

/* For a stage's members `fl_fill fill` and `fl_border padding_mode`. */
#define FL_BORDER_OPTIONS(owner)                                                                   \
    FL_OPT(owner, fill, FILL, .def = "0",                                                          \
           .help = "the color of constant padding: one value, or one for each channel"),           \
        FL_OPT(                                                                                    \
            owner, padding_mode, ENUM, .def = "constant", .names = fl_border_names,                \
            .help =                                                                                \
                "constant uses fill, edge repeats the outermost pixel, reflect mirrors the image " \
                "without repeating that pixel, and symmetric mirrors it including that pixel")

static inline fl_status fl_border_prepare(fl_border border, fl_fill *fill, const fl_format *format,
                                          fl_error *err)
{
    for (int i = 0; i < fill->count; i++)
        if (fill->at[i] != 0 && border != FL_BORDER_CONSTANT)
            return fl_fail(err, FL_ERR_VALUE, "fill needs padding_mode constant, not %s",
                           fl_border_names[border]);
    return fl_fill_prepare(fill, format, err);
}

static inline fl_status
fl_border_check_annotations(fl_border border, const fl_annotation_format *format, fl_error *err)
{
    if (format && (border == FL_BORDER_REFLECT || border == FL_BORDER_SYMMETRIC))
        return fl_fail(err, FL_ERR_VALUE,
                       "padding_mode %s would show copies of objects that have no boxes; use "
                       "constant or edge",
                       fl_border_names[border]);
    return FL_OK;
}

static inline fl_sampling fl_border_sampling(fl_border border, fl_sample_mode mode)
{
    if (border == FL_BORDER_CONSTANT || border == FL_BORDER_EDGE)
        return (fl_sampling){mode, border == FL_BORDER_EDGE ? FL_PAD_BORDER : FL_PAD_ZEROS};
    return (fl_sampling){mode, FL_PAD_REFLECTION, .align_corners = border == FL_BORDER_REFLECT};
}
