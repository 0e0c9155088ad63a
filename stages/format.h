/* What is the same for every image of a recipe. The stages fill it in when the recipe loads. */
#pragma once

#include "kernels/image/pack.h"
#include "stages/decode/decoder.h"
#include "stages/objects/object_options.h"

enum { FL_MAX_VIEWS = 24 };

typedef struct {
    const fl_decode_opts *decode;
    fl_pack pack;
    fl_object_opts objects;
    fl_box_format box_format;
    fl_coordinate_unit coordinates;
    int views; /* 0 without a `views` stage */
    int batch_size;
} fl_format;

/* The shape of `count` images after `batch`. */
static inline fl_shape fl_format_stacked_shape(const fl_format *format, int64_t count, fl_size size)
{
    int channels = format->decode->channels;
    return format->pack.layout == FL_NCHW
               ? (fl_shape){4, {count, channels, size.height, size.width}}
               : (fl_shape){4, {count, size.height, size.width, channels}};
}
