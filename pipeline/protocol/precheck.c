#include "pipeline/protocol/precheck.h"

/* What follows a type byte: a big-endian count, fixed bytes, then the things counted. */
typedef struct {
    uint8_t count_bytes, fixed_bytes;
    uint8_t values_each; /* 0 if the count is of bytes, 1 in an array, 2 in a map */
    uint8_t count;       /* when the type byte itself holds it */
} shape;

enum { NEVER_USED = 0xc1 };

static shape shape_of(uint8_t type)
{
    /* clang-format off */
    static const shape from_0xc0[32] = {
        {0}, {0}, {0}, {0},                       /* nil, unused, false, true */
        {1}, {2}, {4},                            /* bin */
        {1, 1}, {2, 1}, {4, 1},                   /* ext */
        {0, 4}, {0, 8},                           /* float */
        {0, 1}, {0, 2}, {0, 4}, {0, 8},           /* uint */
        {0, 1}, {0, 2}, {0, 4}, {0, 8},           /* int */
        {0, 2}, {0, 3}, {0, 5}, {0, 9}, {0, 17},  /* fixext */
        {1}, {2}, {4},                            /* str */
        {2, 0, 1}, {4, 0, 1},                     /* array */
        {2, 0, 2}, {4, 0, 2},                     /* map */
    };
    /* clang-format on */
    if (type < 0x80 || type >= 0xe0)
        return (shape){0};
    if (type < 0xa0)
        return (shape){.values_each = type < 0x90 ? 2 : 1, .count = type & 0x0f};
    return type < 0xc0 ? (shape){.count = type & 0x1f} : from_0xc0[type - 0xc0];
}

bool fl_msgpack_is_sound(fl_bytes bytes)
{
    uint64_t at = 0, awaited = 1;
    /* Each awaited value takes a byte at least. */
    while (awaited > 0 && at + awaited <= bytes.size && bytes.data[at] != NEVER_USED) {
        shape next = shape_of(bytes.data[at++]);
        if (at + next.count_bytes > bytes.size)
            return false;
        uint64_t count = next.count;
        for (int i = 0; i < next.count_bytes; i++)
            count = count << 8 | bytes.data[at++];
        at += next.fixed_bytes + (next.values_each == 0 ? count : 0);
        awaited += count * next.values_each - 1;
    }
    return awaited == 0 && at == bytes.size;
}
