/* The ops on images, as the CUDA kernels take them. A task describes one op on one image, and a
 * launch runs a list of tasks whose images may all differ in size. Every pointer in a task is a
 * device's. Tasks are plain data, so this file and tasks.c are part of every build, with or without
 * CUDA; launchers.h runs them. */
#pragma once

#include "kernels/base/scratch.h"
#include "kernels/effects/turn.h"
#include "kernels/formulas/deep.h"
#include "kernels/formulas/patching.h"
#include "kernels/image/color.h"
#include "kernels/image/compose.h"
#include "kernels/image/erase.h"
#include "kernels/image/filter.h"
#include "kernels/image/flip.h"
#include "kernels/image/mix.h"
#include "kernels/image/pack.h"
#include "kernels/image/resample.h"
#include "kernels/image/tone.h"
#include "kernels/image/warp.h"
#include "kernels/jpeg/coded.h"

/* How all the images of a batch are packed. */
typedef struct {
    fl_pack pack;
    /* The bits that each level of 8-bit grey or RGB becomes. Looking them up spares a kernel two
     * divisions and a conversion for every value. */
    uint32_t levels[FL_COLOR_CHANNELS][FL_LEVELS];
} fl_cuda_packing;

void fl_cuda_packing_fill(fl_cuda_packing *packing, const fl_pack *pack, int channels);

/* Where a task stores `window` of its output. Every kernel packs as it stores, so the last op of an
 * image writes the batch's row itself. */
typedef struct {
    void *data;
    fl_rect window;
    fl_layout layout;
    fl_dtype dtype;
    fl_size padding; /* the rows below and the columns to the right, which are left unwritten */
    fl_patchify patchify;           /* its side is 0 unless the kernel patchifies or erases */
    const fl_cuda_packing *packing; /* NULL between two ops, where the values stay as they are */
} fl_cuda_target;

FL_FORMULA fl_pack_steps fl_cuda_target_steps(const fl_cuda_target *target, int channels)
{
    return fl_pack_steps_for(target->layout, target->window.height + target->padding.height,
                             target->window.width + target->padding.width, channels);
}

/* For the kernels that know patches. `row` and `column` count from the window's corner. */
FL_FORMULA fl_pixel_place fl_cuda_target_place(const fl_cuda_target *target, int channels, int row,
                                               int column)
{
    fl_size size = {target->window.height + target->padding.height,
                    target->window.width + target->padding.width};
    return fl_pixel_place_of(&target->patchify, target->layout, size, channels, row, column);
}

FL_FORMULA void fl_cuda_target_store(const fl_cuda_target *target, fl_pixel_place place,
                                     int channel, float value)
{
    for (int frame = 0; frame < place.frames; frame++)
        fl_pack_store(target->data, target->dtype,
                      place.first + channel * place.channel + frame * place.frame, value);
}

/* Pixel (y, x) becomes the source's (top + y * down, left + x * across), with those two swapped if
 * it transposes, or `fill` where that lies outside the source's rectangle. */
typedef struct {
    int top, left, down, across;
    uint8_t fill[FL_MAX_PIXEL_BYTES];
    bool transposes;
} fl_cuda_move;

/* The antialiasing filter along one axis of a window. Weight k of pixel i is at k * length + i, so
 * that neighbouring threads read neighbouring words. */
typedef struct {
    fl_span *spans;
    int32_t *weights;
} fl_cuda_bank;

typedef struct {
    fl_resample op;
    fl_cuda_bank columns, rows;
} fl_cuda_resample;

/* The same for deep pixels, whatever the method. */
typedef struct {
    int *counts;
    fl_deep_tap *taps;
} fl_cuda_deep_bank;

typedef struct {
    fl_resample op;
    fl_cuda_deep_bank columns, rows;
} fl_cuda_deep_resample;

typedef struct {
    fl_histogram histogram;
    uint8_t tables[FL_COLOR_CHANNELS][FL_LEVELS];
} fl_cuda_tone_work;

typedef struct {
    fl_tone op;
    fl_rect image;
    fl_cuda_tone_work *work; /* NULL for a fixed table */
} fl_cuda_tone;

typedef struct {
    float factor;
    fl_rect interior;
} fl_cuda_sharpen;

typedef struct {
    fl_blur op;
    int length; /* of the image along the blur's axis */
} fl_cuda_blur;

typedef struct {
    fl_layer layer;
    fl_patch pixels; /* holds the layer's source for the window */
} fl_cuda_layer;

typedef struct {
    const fl_cuda_layer *layers;
    int count;
} fl_cuda_compose;

/* A Huffman table is indexed by the next 16 bits of the stream. As in kernels/jpeg/huffman.h, only
 * the last 1/32 of their patterns need all of them, and the others take the first 10. */
enum {
    FL_CUDA_COARSE_SHIFT = 6,
    FL_CUDA_FINE_ENTRIES = (1 << FL_MAX_CODE_BITS) / 32,
    FL_CUDA_HUFFMAN_ENTRIES =
        (31 * FL_CUDA_FINE_ENTRIES >> FL_CUDA_COARSE_SHIFT) + FL_CUDA_FINE_ENTRIES,
    FL_CUDA_FINE_SHORTFALL = (1 << FL_MAX_CODE_BITS) - FL_CUDA_HUFFMAN_ENTRIES,
};

typedef struct {
    const fl_coded_image *coded; /* aligned to 16 */
    uint16_t *tables;
    fl_block *coefficients;
    fl_patch planes[FL_CODED_COMPONENTS]; /* the samples of the MCUs that the window needs */
    uint32_t *overflowed;
} fl_cuda_jpeg;

typedef struct {
    fl_patch src; /* holds at least the source of the window, and needs no FL_ROW_SLACK */
    fl_cuda_target dst;
    union {
        fl_cuda_jpeg jpeg;
        fl_cuda_move move;
        fl_cuda_resample resample;
        fl_cuda_deep_resample deep_resample;
        fl_warp warp;
        fl_cuda_compose compose;
        fl_cuda_tone tone;
        fl_color color;
        fl_cuda_sharpen sharpen;
        fl_cuda_blur blur;
        fl_erase erase;
    };
} fl_cuda_task;

/* The device code that runs a task. Tasks with the same kernel can share a launch. */
typedef enum {
    FL_CUDA_JPEG,
    FL_CUDA_MOVE,
    FL_CUDA_RESAMPLE_NEAREST,
    FL_CUDA_RESAMPLE_BILINEAR,
    FL_CUDA_RESAMPLE_BICUBIC,
    FL_CUDA_RESAMPLE_ANTIALIAS,
    FL_CUDA_RESAMPLE_DEEP,
    FL_CUDA_WARP_NEAREST,
    FL_CUDA_WARP_BILINEAR,
    FL_CUDA_WARP_BICUBIC,
    FL_CUDA_COMPOSE,
    FL_CUDA_TONE_FIXED,
    FL_CUDA_TONE_ADAPTIVE,
    FL_CUDA_COLOR,
    FL_CUDA_SHARPEN,
    FL_CUDA_BLUR,
    FL_CUDA_ERASE,
    FL_CUDA_PATCHIFY, /* needs only the task's `src` and `dst` */
    FL_CUDA_LAST_KERNEL = FL_CUDA_PATCHIFY
} fl_cuda_kernel;

/* The tasks of one launch. Their kernel takes their pixels, as the class of their op says. */
typedef struct {
    fl_cuda_kernel kernel;
    const fl_cuda_task *tasks; /* on the device */
    int64_t count;             /* at least 1 */
    int channels;              /* of every source */
    int64_t tiles;             /* fl_cuda_tiles, summed over the windows */
    fl_dtype dtype;            /* of every source */
} fl_cuda_batch;

static inline bool fl_cuda_batch_is_deep(const fl_cuda_batch *batch)
{
    return fl_pixel_format_of(batch->dtype, batch->channels) == FL_DEEP;
}

/* Makes the task that decodes `coded`, of which `on_device` is a copy, and gives the pixels of its
 * window. Those and its work are taken from `scratch`. The kernel sets `*overflowed` on the device
 * to 1 if a value is too large, as in fl_reconstruct. The pixels are then wrong. */
fl_patch fl_cuda_task_jpeg(fl_cuda_task *task, const fl_coded_image *coded, const void *on_device,
                           int channels, uint32_t *overflowed, fl_scratch *scratch);

/* Each of these completes a task whose `src` and `dst.window` are set, and names its kernel. */

fl_cuda_kernel fl_cuda_task_crop(fl_cuda_task *task, int top, int left,
                                 const uint8_t fill[FL_MAX_PIXEL_BYTES]);
fl_cuda_kernel fl_cuda_task_flip(fl_cuda_task *task, fl_axis axis, fl_size size);
fl_cuda_kernel fl_cuda_task_turn(fl_cuda_task *task, fl_turn turn, fl_size out);

/* Takes device memory from `scratch`, which is the task's until it has run. */
fl_cuda_kernel fl_cuda_task_resample(fl_cuda_task *task, const fl_resample *resample,
                                     fl_scratch *scratch);

/* The grid and the knots must be on the device. */
fl_cuda_kernel fl_cuda_task_warp(fl_cuda_task *task, const fl_warp *warp);

/* The layers and their masks must be on the device. */
fl_cuda_kernel fl_cuda_task_compose(fl_cuda_task *task, const fl_cuda_layer *layers, int count);

/* Takes from `scratch` as a resample does. */
fl_cuda_kernel fl_cuda_task_tone(fl_cuda_task *task, const fl_tone *tone, fl_size size,
                                 fl_scratch *scratch);

/* For RGB only. */
fl_cuda_kernel fl_cuda_task_color(fl_cuda_task *task, const fl_color *color);

fl_cuda_kernel fl_cuda_task_sharpen(fl_cuda_task *task, float factor, fl_size size);
fl_cuda_kernel fl_cuda_task_blur(fl_cuda_task *task, const fl_blur *blur, fl_size size);

/* Reads only the channel count of its source. Its target is that of an earlier task, and holds the
 * whole image. */
fl_cuda_kernel fl_cuda_task_erase(fl_cuda_task *task, const fl_erase *erase);

/* `count` packed images, which are mixed in place. */
typedef struct {
    void *data;
    const int32_t *rows; /* where each image stands in `data`; NULL if they follow one another */
    int count, channels;
    fl_size size;
    fl_pack pack;
    fl_image_mix drawn; /* a blend needs a float dtype */
} fl_cuda_mix;

/* The target that fills a patch without gaps between its rows, as an image lies between two ops. */
static inline fl_cuda_target fl_cuda_patch_target(const fl_patch *patch)
{
    fl_cuda_target target = {patch->data, patch->rect, FL_NHWC, patch->dtype};
    return target;
}

/* The side of the square that one block of threads computes at a time. */
enum { FL_CUDA_TILE = 32 };

FL_FORMULA int fl_cuda_tiles_along(int length)
{
    return (length - 1) / FL_CUDA_TILE + 1;
}

FL_FORMULA int64_t fl_cuda_tiles(fl_rect window)
{
    return (int64_t)fl_cuda_tiles_along(window.height) * fl_cuda_tiles_along(window.width);
}
