#include "parquet_pages.h"

#include <snappy-c.h>
#include <zstd.h>

#include "testing.h"

/* Field headers of Thrift's compact protocol, less the step from the previous id. */
enum { THRIFT_FALSE = 2, THRIFT_I32 = 5, THRIFT_STRUCT = 12 };

void put_bytes(fl_buffer *out, fl_bytes bytes)
{
    fl_error err;
    assert_ok(fl_buffer_append(out, bytes.data, bytes.size, &err));
}

static void put_byte(fl_buffer *out, uint8_t byte)
{
    put_bytes(out, (fl_bytes){&byte, 1});
}

void put_varint(fl_buffer *out, uint64_t number)
{
    for (; number > 0x7f; number >>= 7)
        put_byte(out, number | 0x80);
    put_byte(out, number);
}

void put_value(fl_buffer *out, fl_bytes value)
{
    for (int shift = 0; shift < 32; shift += 8)
        put_byte(out, value.size >> shift);
    put_bytes(out, value);
}

void put_compressed(fl_buffer *out, const char *codec, fl_bytes contents)
{
    fl_error err;
    fl_buffer room = {0};
    assert_ok(fl_buffer_resize(&room, 2 * contents.size + 100, &err));
    if (strcmp(codec, "SNAPPY") == 0) {
        assert_int_equal(snappy_compress((const char *)contents.data, contents.size,
                                         (char *)room.data, &room.size),
                         SNAPPY_OK);
        contents = fl_buffer_bytes(&room);
    } else if (strcmp(codec, "ZSTD") == 0) {
        room.size = ZSTD_compress(room.data, room.size, contents.data, contents.size, 1);
        assert_false(ZSTD_isError(room.size));
        contents = fl_buffer_bytes(&room);
    }
    put_bytes(out, contents);
    fl_buffer_free(&room);
}

/* As fields with consecutive ids. */
#define put_numbers(out, ...) \
    put_each_number(out, (const int64_t[]){__VA_ARGS__}, FL_COUNT(((int64_t[]){__VA_ARGS__})))

static void put_each_number(fl_buffer *out, const int64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        put_byte(out, 1 << 4 | THRIFT_I32);
        put_varint(out, numbers[i] < 0 ? -2 * numbers[i] - 1 : 2 * numbers[i]);
    }
}

static void put_header(fl_buffer *out, page_spec page, size_t inflated_size, size_t stored_size)
{
    put_numbers(out, page.type, page.claimed_size ? page.claimed_size : (int64_t)inflated_size,
                (int64_t)stored_size);
    /* The struct for each type has the id 5 + type. */
    put_byte(out, (2 + page.type) << 4 | THRIFT_STRUCT);
    if (page.type == DATA_PAGE)
        put_numbers(out, page.rows, page.encoding, page.level_encoding ? page.level_encoding : RLE,
                    RLE);
    if (page.type == DICTIONARY_PAGE)
        put_numbers(out, page.rows, page.encoding);
    if (page.type == DATA_PAGE_V2)
        put_numbers(out, page.rows, page.nulls, page.rows, page.encoding, (int64_t)page.levels.size,
                    0);
    if (page.is_uncompressed)
        put_byte(out, 1 << 4 | THRIFT_FALSE);
    put_byte(out, 0);
    put_bytes(out, page.more_fields);
    put_byte(out, 0);
}

void put_page(fl_buffer *out, const char *codec, page_spec page)
{
    fl_buffer inflated = {0}, stored = {0};
    if (page.type == DATA_PAGE_V2)
        put_bytes(&stored, page.levels);
    else if (page.levels.size > 0)
        put_value(&inflated, page.levels);
    put_bytes(&inflated, page.contents);
    size_t inflated_size = stored.size + inflated.size;
    if (page.stored.data)
        put_bytes(&stored, page.stored);
    else
        put_compressed(&stored, page.is_uncompressed ? "" : codec, fl_buffer_bytes(&inflated));
    put_header(out, page, inflated_size, stored.size);
    put_bytes(out, fl_buffer_bytes(&stored));
    fl_buffer_free(&inflated);
    fl_buffer_free(&stored);
}
