/* Kernels do all the work on pixels. A kernel gets pointers, sizes and scratch memory from its
 * caller; it allocates nothing, keeps no state and starts no thread.
 *
 *     base/        statuses, buffers, images, tensors and the processor's flags
 *     formulas/    the arithmetic of one pixel, shared by C and CUDA
 *     image/       the ops on interleaved bytes, each of which computes a window of its output
 *     effects/     more such ops, which follow OpenCV: turns, noise, median, CLAHE
 *     jpeg/        decoding a parsed JPEG from its seek points
 *     operators/   resize, grid_sample and flatten on whole tensors, for the public API; patchify
 *     x86/, arm/   the same work with vectors
 *     cuda/        and on a GPU
 *
 * Plain C defines every answer, and every other variant gives the same bytes. An inner loop with
 * several variants is called through a table, fl_kernels, which the caller chooses once and passes
 * down. That is the only place where a variant is chosen, so a test can force any of them. */
#pragma once

#include "kernels/base/cpu.h"

typedef struct fl_kernels fl_kernels;

/* The fastest kernels that need no more than the FL_CPU_ flags in `features`; 0 gives plain C. */
const fl_kernels *fl_kernels_for(unsigned features);

/* The instruction set that they use: "avx512", "avx2", "neon", or "c" for plain C. */
const char *fl_kernels_name(const fl_kernels *kernels);
