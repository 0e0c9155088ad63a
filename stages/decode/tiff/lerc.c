#include "stages/decode/tiff/lerc.h"

#include <string.h>

#include <zstd.h>

static const char signature[6] = {'L', 'e', 'r', 'c', '2', ' '};

static bool is_lerc(fl_bytes bytes)
{
    return bytes.size >= sizeof signature + sizeof(int32_t) &&
           memcmp(bytes.data, signature, sizeof signature) == 0;
}

/* The header has words of 32 bits: the version, six more, and those that later versions added. The
 * largest error follows them. Gives 0 if there is no such header. */
static double largest_error(fl_bytes block)
{
    if (!is_lerc(block))
        return 0;
    int32_t version;
    memcpy(&version, block.data + sizeof signature, sizeof version);
    size_t words = 7 + (version >= 3) + (version >= 4) + 2 * (version >= 6);
    size_t at = sizeof signature + words * sizeof version;
    double error = 0;
    if (block.size >= at + sizeof error)
        memcpy(&error, block.data + at, sizeof error);
    return error;
}

bool fl_lerc_is_lossy(fl_bytes coded, struct libdeflate_decompressor *inflater, uint8_t *scratch,
                      size_t scratch_bytes)
{
    fl_bytes block = coded;
    if (!is_lerc(coded)) {
        block =
            (fl_bytes){scratch, ZSTD_decompress(scratch, scratch_bytes, coded.data, coded.size)};
        if (ZSTD_isError(block.size) &&
            libdeflate_zlib_decompress(inflater, coded.data, coded.size, scratch, scratch_bytes,
                                       &block.size) != LIBDEFLATE_SUCCESS)
            return false;
    }
    /* Values are rounded to steps of twice the error, so a half keeps whole numbers. */
    return largest_error(block) > 0.5;
}
