/* The main image. The stages draw for it, and the engine's executors pack it as the format says. */
#include "stages/fields/field.h"

static fl_shape shape(const fl_field *field, const fl_format *format, int64_t count, fl_size size,
                      fl_dtype *dtype)
{
    (void)field;
    *dtype = format->pack.dtype;
    return fl_format_stacked_shape(format, count, size);
}

const fl_field_type fl_field_image = {
    .name = "image",
    .per_view = true,
    .shape = shape,
};
