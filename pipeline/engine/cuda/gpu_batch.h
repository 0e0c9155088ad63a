/* A GPU batch is the rows of one batch that go through the GPU together, which is all of them
 * unless they overflow its memory. It turns their plans into steps, one for each op on each image,
 * and gives every step its memory. Decoding a coded image is a step too. Closing sorts the steps so
 * that one launch does the same step for many images. Nothing here calls the device. One thread at
 * a time.
 *
 *     staging (pinned)   | flag | sources and tables | tasks |
 *                                     | one upload
 *                                     v
 *     device             | flag | sources and tables | tasks | ... | work | results |
 *                                                                  ^ staging_size
 *
 * Every pointer in a task is already the device's, so the upload is a plain copy. */
#pragma once

#include "kernels/cuda/tasks.h"
#include "pipeline/engine/gpu_image.h"

enum {
    FL_GPU_BATCH_MAX_ROWS = 4096,
    FL_GPU_BATCH_MAX_STEPS = 4 * FL_GPU_BATCH_MAX_ROWS,
    FL_GPU_BATCH_MAX_TABLES = 16,
    FL_GPU_BATCH_MAX_GAPS = 1024 /* that are noted; tests need no more */
};

/* The device's memory begins with a mirror of the staging; the rest is for work and results. A GPU
 * batch without `staging` only finds out which rows fit, and cannot be closed. */
typedef struct {
    uint8_t *staging, *device;
    size_t staging_size, device_size;
} fl_gpu_batch_memory;

/* The sizes for that much of a device's memory. */
fl_gpu_batch_memory fl_gpu_batch_memory_for(size_t bytes);

/* What the rows of a GPU batch have in common. */
typedef struct {
    fl_pack pack;
    int pack_stage; /* the stage whose time includes a step that only packs */
    bool fuse;
    bool pads; /* so that the results must start as zeros */
    fl_patchify patchify;
    /* NULL, or the device's memory for the whole batch. Rows are then written at their offsets in
     * it, and the GPU batch has no results of its own. */
    uint8_t *output;
} fl_gpu_batch_format;

/* What one view of an image takes in a batch. */
size_t fl_gpu_row_bytes(const fl_pack *pack, const fl_patchify *patchify, int channels,
                        fl_size size, fl_size padding);

typedef struct {
    fl_cuda_kernel kernel;
    int stage, turn; /* the turn counts a row's steps within the stage */
    fl_cuda_task task;
} fl_step;

typedef struct {
    size_t offset, bytes; /* in the batch's memory; each view is a row of its own */
    fl_size padding;
    int pack_step, last_step; /* these write the result; they differ if the last erases */
} fl_gpu_batch_row;

/* What the rows so far take up. */
typedef struct {
    fl_scratch upload, work; /* both give out the device's addresses */
    int rows, steps, tables;
    int coded;      /* images that the device decodes */
    size_t results; /* bytes */
} fl_gpu_batch_fill;

typedef struct {
    fl_gpu_batch_memory memory;
    fl_gpu_batch_format format;
    fl_dtype dtype; /* of the pixels, before they are packed */
    int channels;
    fl_gpu_batch_fill fill;
    fl_gpu_batch_row rows[FL_GPU_BATCH_MAX_ROWS];
    fl_step steps[FL_GPU_BATCH_MAX_STEPS];
    struct {
        const void *host, *device;
        size_t bytes;
    } tables[FL_GPU_BATCH_MAX_TABLES]; /* the recipe's, which all the rows share */

    uint32_t *overflowed;     /* on the device: the flag of fl_cuda_task_jpeg */
    fl_cuda_packing *packing; /* on the device */
    size_t upload_ends[FL_GPU_BATCH_MAX_GAPS], work_ends[FL_GPU_BATCH_MAX_GAPS];

    /* Set before closing, all but its data, to mix the rows with each other. */
    fl_cuda_mix mix; /* its count is 0 otherwise */
    int mix_stage;

    /* Once closed, on the device. */
    const fl_cuda_task *tasks; /* one for each step */
    uint8_t *results;          /* of the rows, one after another */
} fl_gpu_batch;

/* Empties the GPU batch, whose memory is set. */
void fl_gpu_batch_open(fl_gpu_batch *gpu_batch, const fl_gpu_batch_format *format);

/* Adds a row for each view, and sets the image's `staged`. False, with the GPU batch unchanged, if
 * they do not fit. The plans are not kept. Before closing, the caller must stage the image and set
 * the rows' offsets. */
bool fl_gpu_batch_add(fl_gpu_batch *gpu_batch, fl_gpu_image *image);

/* Sorts the rows, and the steps into launches, and stages the tasks. It has a row. */
void fl_gpu_batch_close(fl_gpu_batch *gpu_batch);

/* The steps from `first` on that share its launch. */
fl_cuda_batch fl_gpu_batch_launch_at(const fl_gpu_batch *gpu_batch, int first);

/* Once it has been computed: whether a coded image held a value so large that only the CPU gives
 * libjpeg-turbo's pixels. The results are then wrong. */
bool fl_gpu_batch_overflowed(const fl_gpu_batch *gpu_batch);
