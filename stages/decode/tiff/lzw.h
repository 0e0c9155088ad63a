/* TIFF's LZW, for a part of a tile or strip.
 *
 * The table starts anew every few thousand codes, and the lengths of a run's strings follow from
 * its codes alone. So the runs before the wanted bytes are only measured, and those after them are
 * not looked at. It takes only an ordinary stream. libtiff decodes all others, and so gives every
 * verdict and message. */
#pragma once

#include <stdbool.h>

#include "kernels/base/buffer.h"

/* Writes at least the bytes from `start` up to `end` of the decoded data to their places in `out`,
 * and nothing from `end` on. False if the stream is unusual or damaged. */
bool fl_lzw_decode(fl_bytes coded, size_t start, size_t end, uint8_t *out);
