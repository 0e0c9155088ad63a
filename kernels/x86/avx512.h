/* The variants that need AVX-512 with BW and VBMI. */
#pragma once

#include "kernels/dispatch.h"

fl_jpeg_decode_row_fn fl_jpeg_decode_row_avx512;
fl_jpeg_reconstruct_fn fl_jpeg_reconstruct_avx512;
