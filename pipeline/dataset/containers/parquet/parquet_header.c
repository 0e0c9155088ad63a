#include "pipeline/dataset/containers/parquet/parquet_header.h"

/* Thrift's types. A boolean field has its value in its type. */
enum {
    TYPE_STOP,
    TYPE_TRUE,
    TYPE_FALSE,
    TYPE_BYTE,
    TYPE_I16,
    TYPE_I32,
    TYPE_I64,
    TYPE_DOUBLE,
    TYPE_BINARY,
    TYPE_LIST,
    TYPE_SET,
    TYPE_MAP,
    TYPE_STRUCT,
    TYPE_UUID
};

/* Today's headers nest three deep, and the fields that we need have ids up to 8. */
enum { MAX_DEPTH = 16, KEPT_FIELDS = 9 };

/* The fields of a struct that are booleans or natural 32-bit numbers, by id; the others are -1. */
typedef struct {
    int32_t at[KEPT_FIELDS];
} thrift_numbers;

static fl_status fail_header(fl_error *err)
{
    return fl_parquet_fail_corrupt(err, "a page has no valid header");
}

static fl_status read_varint(fl_parquet_cursor *at, uint64_t *value, fl_error *err)
{
    return fl_parquet_read_varint(fl_parquet_cursor_byte, at, value, err);
}

/* Signed numbers have their sign in the lowest bit. Gives -1 for one that is out of range. */
static fl_status read_natural(fl_parquet_cursor *at, int32_t *value, fl_error *err)
{
    uint64_t zigzag;
    FL_TRY(read_varint(at, &zigzag, err));
    *value = zigzag & 1 || zigzag > UINT32_MAX ? -1 : (int32_t)(zigzag >> 1);
    return FL_OK;
}

static fl_status skip_bytes(fl_parquet_cursor *at, uint64_t count, fl_error *err)
{
    if (count > (uint64_t)(at->input->end - at->offset))
        return fail_header(err);
    at->offset += (int64_t)count;
    return FL_OK;
}

static fl_status read_struct(fl_parquet_cursor *at, int depth, thrift_numbers *numbers,
                             thrift_numbers inner[KEPT_FIELDS], fl_error *err);

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it */

/* Every value takes a byte or more, so the chunk's size bounds the time, whatever a count says. */
static fl_status skip_value(fl_parquet_cursor *at, int type, int depth, fl_error *err)
{
    uint64_t count;
    uint8_t types = 0;
    if (depth > MAX_DEPTH)
        return fail_header(err);
    switch (type) {
    case TYPE_TRUE:
    case TYPE_FALSE:
    case TYPE_BYTE:
        return skip_bytes(at, 1, err);
    case TYPE_I16:
    case TYPE_I32:
    case TYPE_I64:
        return read_varint(at, &count, err);
    case TYPE_DOUBLE:
        return skip_bytes(at, 8, err);
    case TYPE_UUID:
        return skip_bytes(at, 16, err);
    case TYPE_BINARY:
        FL_TRY(read_varint(at, &count, err));
        return skip_bytes(at, count, err);
    case TYPE_LIST:
    case TYPE_SET:
        FL_TRY(fl_parquet_cursor_byte(at, &types, err));
        count = types >> 4;
        if (count == 15)
            FL_TRY(read_varint(at, &count, err));
        for (; count > 0; count--)
            FL_TRY(skip_value(at, types & 15, depth + 1, err));
        return FL_OK;
    case TYPE_MAP:
        FL_TRY(read_varint(at, &count, err));
        if (count > 0)
            FL_TRY(fl_parquet_cursor_byte(at, &types, err));
        for (; count > 0; count--) {
            FL_TRY(skip_value(at, types >> 4, depth + 1, err));
            FL_TRY(skip_value(at, types & 15, depth + 1, err));
        }
        return FL_OK;
    case TYPE_STRUCT:
        return read_struct(at, depth + 1, &(thrift_numbers){{0}}, NULL, err);
    default:
        return fail_header(err);
    }
}

/* `inner` is NULL, or takes the numbers of each field that is itself a struct. */
static fl_status read_struct(fl_parquet_cursor *at, int depth, thrift_numbers *numbers,
                             thrift_numbers inner[KEPT_FIELDS], fl_error *err)
{
    for (int64_t id = 0;;) {
        uint8_t head;
        FL_TRY(fl_parquet_cursor_byte(at, &head, err));
        if (head == TYPE_STOP)
            return FL_OK;
        int type = head & 15;
        int32_t step = head >> 4;
        if (step == 0) { /* the id itself follows */
            id = 0;
            FL_TRY(read_natural(at, &step, err));
        }
        id += step;
        bool is_kept = id >= 0 && id < KEPT_FIELDS;
        if (type == TYPE_TRUE || type == TYPE_FALSE) {
            if (is_kept)
                numbers->at[id] = type == TYPE_TRUE;
        } else if (is_kept && type == TYPE_I32) {
            FL_TRY(read_natural(at, &numbers->at[id], err));
        } else if (is_kept && type == TYPE_STRUCT && inner) {
            FL_TRY(read_struct(at, depth + 1, &inner[id], NULL, err));
        } else {
            FL_TRY(skip_value(at, type, depth, err));
        }
    }
}

/* NOLINTEND(misc-no-recursion) */

/* The ids are those of PageHeader in the format's parquet.thrift, and of the structs within it. */
static fl_parquet_header header_from(const thrift_numbers *page, const thrift_numbers *inner)
{
    fl_parquet_header header = {
        .type = page->at[1], .inflated_size = page->at[2], .stored_size = page->at[3]};
    if (header.type == FL_PARQUET_DATA_PAGE) {
        header.values = inner[5].at[1];
        header.encoding = inner[5].at[2];
        header.level_encoding = inner[5].at[3];
    } else if (header.type == FL_PARQUET_DICTIONARY_PAGE) {
        header.values = inner[7].at[1];
        header.encoding = inner[7].at[2];
    } else if (header.type == FL_PARQUET_DATA_PAGE_V2) {
        header.values = inner[8].at[1];
        header.nulls = inner[8].at[2];
        header.encoding = inner[8].at[4];
        header.definition_size = inner[8].at[5];
        header.repetition_size = inner[8].at[6];
        header.is_uncompressed = inner[8].at[7] == 0;
    }
    return header;
}

fl_status fl_parquet_header_read(fl_parquet_cursor *at, fl_parquet_header *header, fl_error *err)
{
    thrift_numbers page, inner[KEPT_FIELDS];
    for (int id = 0; id < KEPT_FIELDS; id++)
        page.at[id] = -1;
    for (int id = 0; id < KEPT_FIELDS; id++)
        inner[id] = page;
    FL_TRY(read_struct(at, 0, &page, inner, err));
    fl_parquet_header h = header_from(&page, inner);
    const int32_t needed[] = {h.type,           h.stored_size,     h.inflated_size,
                              h.values,         h.encoding,        h.nulls,
                              h.level_encoding, h.repetition_size, h.definition_size};
    for (size_t i = 0; i < FL_COUNT(needed); i++)
        if (needed[i] < 0)
            return fail_header(err);
    if ((int64_t)h.repetition_size + h.definition_size > FL_MIN(h.stored_size, h.inflated_size))
        return fail_header(err);
    if (h.stored_size > at->input->end - at->offset)
        return fl_parquet_fail_corrupt(err, "a page runs past the end of its column");
    *header = h;
    return FL_OK;
}
