/* Dequantising and the inverse DCT, with the results of libjpeg's accurate integer method. */
#pragma once

#include <immintrin.h>

#include "stages/decode/seek/scan.h"

enum { FL_IDCT_PAIRS = DCTSIZE / 2 };

/* Constants, in the form that the vectors take. */
typedef struct {
    __m512i picks[2][FL_IDCT_PAIRS]; /* for each pass: where each pair of inputs is found */
    __m512i weights[FL_IDCT_PAIRS][2];
    __m512i to_rows;
} fl_idct;

typedef struct {
    __m512i steps[2], limits[2]; /* the largest coefficients whose products fit in 16 bits */
} fl_quantiser;

void fl_idct_init(fl_idct *idct);
void fl_quantiser_init(fl_quantiser *quantiser, const JQUANT_TBL *table);

/* Writes eight rows of `count` blocks. False if some sample lies far outside 0 to 255, as none of
 * a real image does: libjpeg's own variants overflow there, each in its way. */
bool fl_idct_row(const fl_idct *idct, const fl_quantiser *quantiser, JBLOCKROW blocks, int count,
                 uint8_t *rows, ptrdiff_t stride);
