/* What both hosts of the GPU executor, the daemon and the trainer, hand to a GPU batch. */
#pragma once

#include "kernels/jpeg/coded.h"
#include "stages/format.h"
#include "stages/plan/plan.h"

/* The views of one image, as the device is to make them. */
typedef struct {
    const fl_plan *plans;
    int count;
    const fl_plan *partners[FL_MAX_INPUTS]; /* by input; NULL for those that the image lacks */
    fl_size padding[FL_MAX_VIEWS];          /* that the batch adds below and to the right */
    /* By input. One that is not NULL is decoded on the device, once for all the views. It is sound,
     * as fl_coded_check would find, and its window holds the source windows of its plans. */
    const fl_coded_image *coded[FL_MAX_INPUTS];
    /* By input, for those that are not coded: pixels in the host's memory, which hold the source
     * windows of its plans. */
    fl_patch pixels[FL_MAX_INPUTS];
    /* By input: where a GPU batch that has taken the image wants its coded bytes or its pixels. */
    uint8_t *staged[FL_MAX_INPUTS];
} fl_gpu_image;

static inline bool fl_gpu_image_has_input(const fl_gpu_image *image, int input)
{
    return input == 0 || image->partners[input];
}

/* Copies each input to its `staged`. */
void fl_gpu_image_stage(const fl_gpu_image *image);

/* Copies the rows one after another, which is how pixels travel to a GPU. */
void fl_gpu_copy_pixels(const fl_patch *pixels, uint8_t *out);
