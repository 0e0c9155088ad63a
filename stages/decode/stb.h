/* Decodes through stb_image. It does not check a header well enough, so the caller checks the
 * file's own and writes a plain one in its place. */
#pragma once

#include "stages/decode/codec.h"

/* A file that is `head` followed by `body`. */
typedef struct {
    const char *format; /* for messages */
    fl_bytes head, body;
} fl_stb_file;

/* On success, free `whole` with fl_stb_free. */
fl_status fl_stb_decode(fl_stb_file file, int channels, fl_patch *whole, fl_error *err);
void fl_stb_free(fl_patch *whole);

/* BMP and GIF both store their numbers low byte first. */
static inline uint32_t fl_little_endian(const uint8_t *bytes, int size)
{
    uint32_t value = 0;
    while (size-- > 0)
        value = value << 8 | bytes[size];
    return value;
}
