/* What is the same for every image of a recipe. The stages fill it in when the recipe loads. */
#pragma once

#include "kernels/operators/patchify.h"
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

/* How the main image is delivered as patches. */
typedef struct {
    fl_patchify patchify; /* its side is 0 if the image is delivered whole */
    int pad_to;           /* patches in each row; 0 if the rows' patches are concatenated */
} fl_patch_format;

typedef struct {
    const fl_decode_opts *decode;
    fl_pack pack;
    fl_padding padding;
    fl_patch_format patches;
    int views; /* 0 without a stage that makes views */
    fl_object_opts objects;
    fl_box_format box_format;
    fl_coordinate_unit coordinates;
    int batch_size;
} fl_format;

static inline bool fl_format_has_patches(const fl_format *format)
{
    return format->patches.patchify.side > 0;
}

/* With patches, the padding is only for the other fields. */
static inline bool fl_format_pads_images(const fl_format *format)
{
    return fl_padding_is_on(&format->padding) && !fl_format_has_patches(format);
}

static inline size_t fl_format_patch_bytes(const fl_format *format)
{
    return fl_patchify_length(&format->patches.patchify, format->decode->channels) *
           fl_dtype_size(format->pack.dtype);
}

/* Models cannot take an image without patches, so a row without a sample has one block of zeros. */
static inline fl_size fl_blank_patches_size(const fl_patch_format *patches)
{
    int block = patches->patchify.side * patches->patchify.merge;
    return (fl_size){block, block};
}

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
