/* The steps of a resample, for the resize operator, whose planes all share one filter. */
#pragma once

#include "kernels/cuda/launch.cuh"

/* Fills the banks of the antialiasing filter. */
fl_cuda_launcher fl_cuda_weigh;

/* Applies banks that were filled. */
fl_cuda_launcher fl_cuda_filter;
