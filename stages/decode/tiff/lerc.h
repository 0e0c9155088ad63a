/* Whether a tile or strip of LERC has lost labels. The error that its writer allowed is in no tag,
 * but only in the header of each block, which may be compressed again with Deflate or Zstandard. */
#pragma once

#include <libdeflate.h>
#include <stdbool.h>

#include "kernels/base/buffer.h"

/* The scratch for a block that decodes to that many bytes. LERC can make noise a little larger. */
static inline size_t fl_lerc_scratch(size_t block_bytes)
{
    return 2 * block_bytes + 256;
}

/* Whether it may have changed a whole number. False for a damaged block, which libtiff refuses. */
bool fl_lerc_is_lossy(fl_bytes coded, struct libdeflate_decompressor *inflater, uint8_t *scratch,
                      size_t scratch_bytes);
