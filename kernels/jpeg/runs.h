/* What the Huffman decoders work on. Where a symbol starts depends on the one before, so decoding a
 * single run mostly waits for table look-ups. Each variant therefore keeps several runs going at
 * once, one in each of its lanes. */
#pragma once

#include "kernels/jpeg/scan.h"

enum { FL_MAX_LANES = 16 };

/* A run is whole MCUs with no restart marker among them. Each array has `count` entries, and then
 * FL_MAX_LANES zeros. */
typedef struct {
    int count;
    uint32_t *bits;          /* where each starts in the stream */
    uint32_t *starts, *ends; /* its whole blocks in `coefficients`; one spare block follows them */
    int16_t *coefficients;   /* zeroed, and aligned to 64 */
} fl_runs;
