/* Writes zip files field by field, so that a test can give them any writer's habits or faults. */
#pragma once

#include "sources.h"

typedef struct {
    const char *name;
    const char *contents; /* NULL for its own name, or for nothing if that ends in a slash */
    int method, flags;
    bool is_from_windows, is_link;
    int local_extra_bytes;
    fl_bytes central_extras;
    int64_t hole; /* it is that many zeros, which are not written */
} zip_member;

typedef struct {
    bool is_zip64;
    const char *prefix, *comment;
} zip_style;

enum { ZIP_DEFLATED = 8, ZIP_ENCRYPTED = 1, ZIP_DESCRIPTOR = 8 };

void write_zip(const char *path, zip_style style, const zip_member *members, size_t count);

#define make_styled_zip(path, style, ...) \
    write_zip(path, style, (zip_member[]){__VA_ARGS__}, FL_COUNT(((zip_member[]){__VA_ARGS__})))
#define make_zip(path, ...) make_styled_zip(path, (zip_style){0}, __VA_ARGS__)
