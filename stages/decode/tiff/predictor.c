#include "stages/decode/tiff/predictor.h"

#include <string.h>

#include "kernels/formulas/common.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a sample's lowest byte comes first");

enum { VECTOR_BYTES = FL_PREDICTOR_SLACK };

typedef uint8_t vector8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vector16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vector32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vector64 __attribute__((vector_size(VECTOR_BYTES)));

FL_FORMULA vector8 add(vector8 a, vector8 b, int sample_bytes)
{
    return sample_bytes == 1   ? a + b
           : sample_bytes == 2 ? (vector8)((vector16)a + (vector16)b)
           : sample_bytes == 4 ? (vector8)((vector32)a + (vector32)b)
                               : (vector8)((vector64)a + (vector64)b);
}

/* Each pixel waits for the one on its left, so a vector holds the sums of one pixel, or of a part
 * of a large one. A pixel's last part spills into the next pixel, so it goes along the row first,
 * and the other parts overwrite what it spilled. */
FL_FORMULA void sum_differences(const uint8_t *in, size_t size, int sample_bytes, int pixel_bytes,
                                uint8_t *out)
{
    for (int part = (pixel_bytes - 1) / VECTOR_BYTES; part >= 0; part--) {
        vector8 sum = {0}, difference;
        for (size_t at = (size_t)part * VECTOR_BYTES; at < size; at += pixel_bytes) {
            memcpy(&difference, in + at, VECTOR_BYTES);
            sum = add(sum, difference, sample_bytes);
            memcpy(out + at, &sum, VECTOR_BYTES);
        }
    }
}

void fl_tiff_sum_differences(const uint8_t *in, size_t size, int sample_bytes, int pixel_bytes,
                             uint8_t *out)
{
    if (sample_bytes == 1)
        sum_differences(in, size, 1, pixel_bytes, out);
    else if (sample_bytes == 2)
        sum_differences(in, size, 2, pixel_bytes, out);
    else if (sample_bytes == 4)
        sum_differences(in, size, 4, pixel_bytes, out);
    else
        sum_differences(in, size, 8, pixel_bytes, out);
}

FL_FORMULA void join_bytes(const uint8_t *restrict in, size_t count, size_t first, size_t end,
                           size_t sample_bytes, uint8_t *restrict out)
{
    for (size_t i = first; i < end; i++)
        for (size_t byte = 0; byte < sample_bytes; byte++)
            out[i * sample_bytes + byte] = in[(sample_bytes - 1 - byte) * count + i];
}

void fl_tiff_join_bytes(const uint8_t *in, size_t count, size_t first, size_t end, int sample_bytes,
                        uint8_t *out)
{
    if (sample_bytes == 2)
        join_bytes(in, count, first, end, 2, out);
    else if (sample_bytes == 4)
        join_bytes(in, count, first, end, 4, out);
    else
        join_bytes(in, count, first, end, 8, out);
}
