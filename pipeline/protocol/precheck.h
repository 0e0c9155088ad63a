#pragma once

#include "kernels/base/buffer.h"

/* Whether the bytes are exactly one msgpack value whose declared counts and lengths all fit.
 * msgpack-c allocates from a count before it reads the elements, so five bytes could otherwise
 * reserve gigabytes. */
bool fl_msgpack_is_sound(fl_bytes bytes);
