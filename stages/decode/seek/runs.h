/* The Huffman decoders. Each symbol's place depends on the one before, so decoding one stretch of
 * a scan mostly waits for look-ups. These work on several runs at once, in lanes. */
#pragma once

#include "stages/decode/seek/scan.h"

enum { FL_MAX_LANES = 16 };

/* Stretches of whole MCUs with no restart marker within. Each array has `count` entries, and then
 * FL_MAX_LANES zeros. */
typedef struct {
    int count;
    uint32_t *bits;          /* where each starts in the stream */
    uint32_t *starts, *ends; /* its whole blocks in `coefficients`; one spare block follows them */
    JCOEF *coefficients;     /* zeroed, and aligned to 64 */
} fl_runs;

typedef struct {
    /* Fills the runs' blocks, leaving DC as a difference. Memory-safe whatever their `bits`. */
    void (*decode)(const fl_scan *scan, const fl_runs *runs);
    /* Copies one of those blocks, which have DC first but otherwise the decoder's own order. */
    void (*take_block)(JCOEF *to, const JCOEF *from);
} fl_run_decoder;

extern const fl_run_decoder fl_run_decoder_c, fl_run_decoder_avx512;
