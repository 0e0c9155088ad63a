/* What is the same for every image of a recipe. The stages fill it in when the recipe loads. */
#pragma once

#include "kernels/image/pack.h"
#include "stages/decode/decoder.h"
#include "stages/objects/object_options.h"

enum { FL_MAX_VIEWS = 24 };

/* How rows of different sizes get one size. */
typedef struct {
    bool to_largest; /* of the batch's rows */
    fl_size size;    /* or to this; {0, 0} if not */
    int multiple;    /* of each padded side; 0 or 1 for any */
} fl_padding;

static inline bool fl_padding_is_on(const fl_padding *padding)
{
    return padding->to_largest || padding->size.width > 0;
}

/* The size of a batch whose largest sides are those. */
static inline fl_size fl_padded_size(const fl_padding *padding, fl_size largest)
{
    if (padding->size.width > 0)
        return padding->size;
    int step = FL_MAX(padding->multiple, 1);
    fl_size steps = fl_size_shrunk(largest, step);
    return (fl_size){steps.height * step, steps.width * step};
}

typedef struct {
    const fl_decode_opts *decode;
    fl_pack pack;
    fl_padding padding;
    int views; /* 0 without a stage that makes views */
    fl_object_opts objects;
    fl_box_format box_format;
    fl_coordinate_unit coordinates;
    int batch_size;
} fl_format;

static inline fl_shape fl_stacked_shape(fl_layout layout, int channels, int64_t count, fl_size size)
{
    return layout == FL_NCHW ? (fl_shape){4, {count, channels, size.height, size.width}}
                             : (fl_shape){4, {count, size.height, size.width, channels}};
}

/* The shape of `count` images after `batch`. */
static inline fl_shape fl_format_stacked_shape(const fl_format *format, int64_t count, fl_size size)
{
    return fl_stacked_shape(format->pack.layout, format->decode->channels, count, size);
}
