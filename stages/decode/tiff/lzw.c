#include "stages/decode/tiff/lzw.h"

#include <endian.h>
#include <string.h>

#include "kernels/formulas/common.h"

enum {
    CLEAR = 256,
    FIRST_ENTRY = 258, /* the code before it ends the stream */
    /* A writer may fill all 4,096 entries, and send one more code and then the clear code. */
    ENTRIES = 4098,
    GROUP = 4,  /* codes that one load of 64 bits holds, wherever in a byte they start */
    CHUNK = 16, /* bytes that are copied at once, however short the string is */
};

/* Each code starts an entry: its own string and the next code's first byte. So an entry's string
 * already lies in the output, and the table only points there. */
typedef struct {
    uint16_t lengths[ENTRIES]; /* 0 for a control code, and for an entry that is not complete */
    const uint8_t *strings[ENTRIES];
} string_table;

typedef struct {
    fl_bytes coded;
    uint8_t *out;
    size_t end;            /* the position at which to stop */
    size_t bit, position;  /* of the next code, and of its string */
    size_t entry;          /* that the next code starts */
    size_t pending_length; /* of the entry before that */
} cursor;

typedef enum { GOES_ON, IS_OVER, IS_UNUSUAL } run_state;

FL_FORMULA void advance(cursor *c, int width, size_t length)
{
    c->bit += width;
    c->position += length;
    c->entry++;
    c->pending_length = length + 1;
}

/* Takes a group of codes, as long as each has a short string that is complete. False if it stops
 * before the group's end. */
FL_FORMULA bool take_group(cursor *c, string_table *table, int width, bool writes)
{
    uint64_t bits;
    memcpy(&bits, c->coded.data + c->bit / 8, sizeof bits);
    bits = be64toh(bits) << c->bit % 8;
#pragma GCC unroll 4
    for (int i = 0; i < GROUP; i++) {
        size_t code = bits >> (64 - (i + 1) * width) & ((1 << width) - 1);
        size_t length = table->lengths[code];
        if (__builtin_expect(writes ? length - 1 >= CHUNK : length == 0, false))
            return false;
        table->lengths[c->entry - 1] = (uint16_t)c->pending_length;
        if (writes) {
            table->strings[c->entry] = c->out + c->position;
            memmove(c->out + c->position, table->strings[code], CHUNK);
        }
        advance(c, width, length);
    }
    return true;
}

FL_FORMULA run_state take_any_code(cursor *c, string_table *table, int width, bool writes)
{
    if (c->position >= c->end)
        return IS_OVER;
    if (c->bit + width > c->coded.size * 8)
        return IS_UNUSUAL;
    size_t last_bit = c->bit + width - 1, code = 0;
    for (size_t byte = c->bit / 8; byte <= last_bit / 8; byte++)
        code = code << 8 | c->coded.data[byte];
    code = code >> (7 - last_bit % 8) & ((1 << width) - 1);
    if (code == CLEAR) {
        c->bit += width;
        return IS_OVER;
    }
    table->lengths[c->entry - 1] = (uint16_t)c->pending_length;
    size_t length = FL_MIN(table->lengths[code], c->end - c->position);
    if (length == 0)
        return IS_UNUSUAL;
    if (writes) {
        /* The last byte of the newest entry is the first one of this copy. */
        uint8_t *to = c->out + c->position;
        memcpy(to, table->strings[code], length - 1);
        to[length - 1] = table->strings[code][length - 1];
        table->strings[c->entry] = to;
    }
    advance(c, width, length);
    return GOES_ON;
}

/* Takes the codes of one width, which start the entries up to `limit`. */
FL_FORMULA run_state take_codes(cursor *c, string_table *table, int width, size_t limit,
                                bool writes)
{
    run_state state = GOES_ON;
    while (state == GOES_ON && c->entry < limit) {
        size_t bytes_left = c->coded.size - c->bit / 8;
        size_t groups = FL_MIN((limit - c->entry) / GROUP, bytes_left / sizeof(uint64_t));
        if (writes)
            groups = FL_MIN(groups, (c->end - c->position) / ((size_t)GROUP * CHUNK));
        while (groups > 0 && take_group(c, table, width, writes))
            groups--;
        if (c->entry < limit)
            state = take_any_code(c, table, width, writes);
    }
    return state;
}

/* Takes the codes up to the next clear code, or to the cursor's end. The cursor is a copy, so that
 * it stays in registers while bytes are written. */
FL_FORMULA bool take_run(cursor *stream, string_table *table, bool writes)
{
    cursor c = *stream;
    memset(table->lengths + CLEAR, 0, (c.entry - CLEAR) * sizeof *table->lengths);
    c.entry = FIRST_ENTRY;
    c.pending_length = 0;
    run_state state = take_codes(&c, table, 9, 1 << 9, writes);
    if (state == GOES_ON)
        state = take_codes(&c, table, 10, 1 << 10, writes);
    if (state == GOES_ON)
        state = take_codes(&c, table, 11, 1 << 11, writes);
    if (state == GOES_ON)
        state = take_codes(&c, table, 12, ENTRIES, writes);
    *stream = c;
    return state == IS_OVER;
}

/* Leaves the cursor at the start of the run that holds the byte at `start`. */
static bool skip_runs(cursor *stream, string_table *table, size_t start)
{
    cursor ahead = *stream;
    ahead.end = start + 1;
    while (ahead.position < start) {
        if (!take_run(&ahead, table, false))
            return false;
        if (ahead.position <= start) {
            stream->bit = ahead.bit;
            stream->position = ahead.position;
        }
    }
    return true;
}

bool fl_lzw_decode(fl_bytes coded, size_t start, size_t end, uint8_t *out)
{
    /* The streams of the 1980s have their bits in another order, and so start otherwise. */
    if (coded.size < 2 || (coded.data[0] << 1 | coded.data[1] >> 7) != CLEAR)
        return false;
    uint8_t literals[CLEAR + CHUNK] = {0};
    string_table table;
    for (int code = 0; code < CLEAR; code++) {
        literals[code] = (uint8_t)code;
        table.strings[code] = &literals[code];
        table.lengths[code] = 1;
    }
    cursor stream = {.coded = coded, .out = out, .end = end, .bit = 9, .entry = ENTRIES};
    bool is_ordinary = skip_runs(&stream, &table, start);
    while (is_ordinary && stream.position < end)
        is_ordinary = take_run(&stream, &table, true);
    return is_ordinary;
}
