#include "pipeline/dataset/layouts/annotations/json_records.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <yajl/yajl_parse.h>

#include "pipeline/support/text.h"

/* A record lies within the file's map and one of its lists. */
enum { RECORD_DEPTH = 2, CHUNK_BYTES = 256 << 10, PROGRESS_BYTES = 32 << 20 };

typedef struct {
    fl_json_visitor *visit;
    void *context;
    fl_error *err;
    fl_status status; /* of the callback that stopped the parser */

    char *chunk; /* terminated */
    yajl_handle parser;
    int64_t offset, line; /* of the next byte that the parser gets */
    int64_t last_break;   /* about where the last record, or value outside the records, ended */
    bool is_in_text, is_escaped;

    int depth;
    bool is_in_list; /* and not in another value of the file's map */
    char list[64];
    fl_json_value *values;
    size_t count, capacity;
    size_t starts[FL_MAX_JSON_DEPTH]; /* in `values`, of the lists and maps that are open */
    fl_arena texts;
} record_reader;

const fl_json_value *fl_json_get(const fl_json_value *map, const char *key)
{
    if (!fl_json_is(map, FL_JSON_MAP))
        return NULL;
    const fl_json_value *found = NULL;
    size_t length = strlen(key);
    for (const fl_json_value *at = map + 1; at < fl_json_next(map); at = fl_json_next(at + 1))
        if ((size_t)at->size == length && memcmp(at->text, key, length) == 0)
            found = at + 1;
    return fl_json_is(found, FL_JSON_NULL) ? NULL : found;
}

/* The parser's callbacks, which return 0 to stop it */

static int proceed(record_reader *r, fl_status status)
{
    return (r->status = status) == FL_OK;
}

static bool is_in_record(const record_reader *r)
{
    return r->is_in_list && r->depth >= RECORD_DEPTH;
}

static fl_status grow_record(record_reader *r)
{
    if (r->capacity == FL_MAX_RECORD_VALUES)
        return fl_fail(r->err, FL_ERR_VALUE, "an item of '%s' is over the limit of %d values",
                       r->list, FL_MAX_RECORD_VALUES);
    size_t capacity = r->capacity ? 2 * r->capacity : 1024;
    fl_json_value *values = realloc(r->values, capacity * sizeof *values);
    if (!values)
        return fl_fail_memory(r->err);
    r->values = values;
    r->capacity = capacity;
    return FL_OK;
}

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline const char *add_digits(const char *at, const char *end, uint64_t *number)
{
    for (; at < end && is_digit(*at); at++)
        *number = 10 * *number + (uint64_t)(*at - '0');
    return at;
}

/* Nearly all numbers are short and plain, such as 372.46, and strtod would take most of the time.
 * Gives the end of such a number, or NULL. Its digits and a power of ten are both exact as doubles,
 * so their quotient is correctly rounded and equals strtod's result. */
static inline const char *read_plain_number(const char *start, const char *end,
                                            fl_json_value *value)
{
    static const double powers[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    uint64_t digits = 0;
    const char *point = add_digits(start, end, &digits);
    bool is_real = point < end && *point == '.';
    const char *rest = is_real ? add_digits(point + 1, end, &digits) : point;
    if (point == start || (*start == '0' && point > start + 1) || rest == point + 1 ||
        rest - start > (ptrdiff_t)FL_COUNT(powers))
        return NULL;
    *value = is_real ? (fl_json_value){FL_JSON_REAL,
                                       .real = (double)(int64_t)digits / powers[rest - point - 1]}
                     : (fl_json_value){FL_JSON_INTEGER, .integer = (int64_t)digits};
    return rest;
}

static int end_record(record_reader *r)
{
    fl_status status = r->visit(r->context, r->list, r->values, r->err);
    r->count = 0;
    r->last_break = r->offset;
    fl_arena_reset(&r->texts);
    return proceed(r, status);
}

static int pass_over(record_reader *r, fl_json_kind kind)
{
    r->last_break = r->offset;
    if (r->depth > 0 || kind == FL_JSON_MAP)
        return 1;
    return proceed(
        r, fl_fail(r->err, FL_ERR_VALUE, "the file is %s, and not a map with keys such as images",
                   kind == FL_JSON_LIST ? "a list, as files of results are" : "one value"));
}

static inline int add_value(record_reader *r, fl_json_value value)
{
    if (!is_in_record(r))
        return pass_over(r, value.kind);
    if (r->count == r->capacity && !proceed(r, grow_record(r)))
        return 0;
    r->values[r->count++] = value;
    return r->depth > RECORD_DEPTH || value.kind >= FL_JSON_LIST || end_record(r);
}

static int on_null(void *reader)
{
    return add_value(reader, (fl_json_value){.kind = FL_JSON_NULL});
}

static int on_boolean(void *reader, int value)
{
    return add_value(reader, (fl_json_value){.kind = FL_JSON_INTEGER, .integer = value != 0});
}

static int on_text(void *reader, const unsigned char *text, size_t length)
{
    record_reader *r = reader;
    const char *copy = is_in_record(r) ? fl_arena_text(&r->texts, (const char *)text, length) : "";
    if (!copy)
        return proceed(r, fl_fail_memory(r->err));
    return add_value(r, (fl_json_value){FL_JSON_TEXT, (int32_t)length, .text = copy});
}

static int on_key(void *reader, const unsigned char *key, size_t length)
{
    record_reader *r = reader;
    if (r->depth == 1)
        *(char *)mempcpy(r->list, key, FL_MIN(length, sizeof r->list - 1)) = '\0';
    return on_text(r, key, length);
}

static int on_long_number(record_reader *r, const char *digits, size_t length)
{
    if (!is_in_record(r))
        return pass_over(r, FL_JSON_REAL);
    char *text = fl_arena_text(&r->texts, digits, length), *rest;
    if (!text)
        return proceed(r, fl_fail_memory(r->err));
    errno = 0;
    int64_t integer = strtoll(text, &rest, 10);
    if (*rest)
        return add_value(r, (fl_json_value){FL_JSON_REAL, .real = strtod(text, NULL)});
    return add_value(r, errno ? (fl_json_value){FL_JSON_TEXT, (int32_t)length, .text = text}
                              : (fl_json_value){FL_JSON_INTEGER, .integer = integer});
}

static int on_number(void *reader, const char *text, size_t length)
{
    fl_json_value value;
    return read_plain_number(text, text + length, &value) == text + length
               ? add_value(reader, value)
               : on_long_number(reader, text, length);
}

static int open_value(record_reader *r, fl_json_kind kind)
{
    if (r->depth == FL_MAX_JSON_DEPTH)
        return proceed(r, fl_fail(r->err, FL_ERR_VALUE,
                                  "lists and maps are nested over the limit of %d levels",
                                  FL_MAX_JSON_DEPTH));
    r->starts[r->depth] = r->count;
    if (!add_value(r, (fl_json_value){.kind = kind}))
        return 0;
    if (++r->depth == RECORD_DEPTH)
        r->is_in_list = kind == FL_JSON_LIST;
    return 1;
}

static int on_list(void *reader)
{
    return open_value(reader, FL_JSON_LIST);
}

static int on_map(void *reader)
{
    return open_value(reader, FL_JSON_MAP);
}

static int on_end(void *reader)
{
    record_reader *r = reader;
    size_t start = r->starts[--r->depth];
    if (!is_in_record(r))
        return 1;
    r->values[start].size = (int32_t)(r->count - start - 1);
    return r->depth > RECORD_DEPTH || end_record(r);
}

/* Feeding the parser */

static void advance(record_reader *r, const char *bytes, size_t size)
{
    for (const char *at = bytes; (at = memchr(at, '\n', bytes + size - at)); at++)
        r->line++;
    r->offset += (int64_t)size;
}

static fl_status refuse_syntax(record_reader *r)
{
    unsigned char *text = yajl_get_error(r->parser, 0, NULL, 0);
    const char *why = text ? (const char *)text : "", *colon = strstr(why, ": ");
    why = colon ? colon + 2 : why;
    if (strstr(why, "trailing garbage"))
        fl_error_set(r->err, FL_ERR_VALUE,
                     "more follows the end of the JSON; if the file has a map on each line, set "
                     "source.format to jsonl");
    else
        fl_error_set(r->err, FL_ERR_VALUE, "this is not JSON: %.*s", (int)strcspn(why, ".\n"), why);
    yajl_free_error(r->parser, text);
    return FL_ERR_VALUE;
}

static fl_status add_position(const record_reader *r)
{
    return fl_error_context(r->err, "line %lld, byte %lld", (long long)r->line,
                            (long long)r->offset);
}

/* `bytes` stand for `replaced` bytes of the file, or else for themselves. */
static fl_status parse(record_reader *r, const char *bytes, size_t size, size_t replaced)
{
    yajl_status result = yajl_parse(r->parser, (const unsigned char *)bytes, size);
    if (result == yajl_status_ok) {
        advance(r, bytes, replaced ? 0 : size);
        r->offset += (int64_t)replaced;
        if (r->offset - r->last_break <= FL_MAX_RECORD_BYTES + CHUNK_BYTES)
            return FL_OK;
        fl_error_set(r->err, FL_ERR_VALUE, "an item of '%s' is over the limit of %d MiB", r->list,
                     FL_MAX_RECORD_BYTES >> 20);
    } else {
        advance(r, bytes, replaced ? 0 : FL_MIN(yajl_get_bytes_consumed(r->parser), size));
        if (result == yajl_status_error)
            refuse_syntax(r);
    }
    return add_position(r);
}

static const char *skip_spaces(const char *at)
{
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
        at++;
    return at;
}

/* Most of a COCO file is the numbers of polygons, on which the parser would spend a third of the
 * time. So after a list has opened, this takes each plain number that another follows. What the
 * parser then gets is a list that starts later, and is valid just if the whole one is. */
static fl_status take_leading_numbers(record_reader *r, const char **at, const char *end)
{
    if (!is_in_record(r) || r->depth == RECORD_DEPTH)
        return FL_OK;
    const char *start = *at, *number = skip_spaces(start), *rest;
    fl_json_value value;
    while ((rest = read_plain_number(number, end, &value)) && *rest == ',' &&
           is_digit(*(rest = skip_spaces(rest + 1))) && add_value(r, value))
        number = rest;
    advance(r, start, number - start);
    *at = number;
    return r->status == FL_OK ? FL_OK : add_position(r);
}

/* The first N, I or [ outside of texts, or else `end`, where there is a NUL. */
static const char *find_special(record_reader *r, const char *at, const char *end)
{
    for (; at < end; at++) {
        if (r->is_escaped) {
            r->is_escaped = false;
            continue;
        }
        at += strcspn(at, r->is_in_text ? "\"\\" : "\"NI[");
        if (*at == 'N' || *at == 'I' || *at == '[')
            return at;
        r->is_escaped = *at == '\\';
        r->is_in_text ^= *at == '"';
    }
    return end;
}

/* JSON has no NaN or Infinity, so the parser gets something else in their place. One that the end
 * of the chunk may have cut is left for the next. */
static fl_status parse_chunk(record_reader *r, const char *at, const char *end, bool is_last)
{
    static const char nan[] = "NaN", infinity[] = "Infinity";
    while (at < end) {
        const char *special = find_special(r, at, end);
        if (*special == '[') {
            FL_TRY(parse(r, at, special + 1 - at, 0));
            at = special + 1;
            FL_TRY(take_leading_numbers(r, &at, end));
            continue;
        }
        FL_TRY(parse(r, at, special - at, 0));
        if (special == end || (!is_last && (size_t)(end - special) < strlen(infinity)))
            return FL_OK;
        const char *word = *special == 'N' ? nan : infinity;
        const char *substitute = word == nan ? "null" : "1e999";
        if (strncmp(special, word, strlen(word)) != 0) /* which the parser refuses */
            return parse(r, special, end - special, 0);
        FL_TRY(parse(r, substitute, strlen(substitute), strlen(word)));
        at = special + strlen(word);
    }
    return FL_OK;
}

static fl_status parse_file(record_reader *r, fl_object file, const fl_log *log)
{
    char *chunk = r->chunk;
    static const char what[] = "reading annotations";
    fl_object_info info;
    FL_TRY(fl_object_describe(file, &info, r->err));
    bool is_long = info.size > PROGRESS_BYTES;
    for (bool is_last = false; !is_last;) {
        size_t size;
        FL_TRY(fl_object_read(file, r->offset, chunk, CHUNK_BYTES, &size, r->err));
        chunk[size] = '\0';
        is_last = size < CHUNK_BYTES;
        if (r->offset == 0 && size >= 2 && (!chunk[0] || !chunk[1] || (uint8_t)chunk[0] >= 0xfe))
            return fl_fail(r->err, FL_ERR_VALUE,
                           "the file seems to be in UTF-16; save it as UTF-8");
        size_t mark = r->offset == 0 ? fl_text_mark_length(chunk, size) : 0;
        r->offset += (int64_t)mark;
        FL_TRY(parse_chunk(r, chunk + mark, chunk + size, is_last));
        if (is_long)
            fl_log_progress(log, what, FL_MIN(r->offset, info.size) >> 20, info.size >> 20);
    }
    yajl_status result = yajl_complete_parse(r->parser);
    if (result == yajl_status_error)
        return fl_fail(r->err, FL_ERR_VALUE,
                       "the JSON ends too soon, after %lld bytes; the file may have been cut short",
                       (long long)r->offset);
    return r->status;
}

fl_status fl_json_read_records(const fl_storage *storage, const char *path, fl_json_visitor *visit,
                               void *context, const fl_log *log, fl_error *err)
{
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_text,
                                             .yajl_start_map = on_map,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_end,
                                             .yajl_start_array = on_list,
                                             .yajl_end_array = on_end};
    fl_object file;
    FL_TRY(fl_storage_open(storage, path, &file, err));
    record_reader r = {.visit = visit, .context = context, .err = err, .line = 1};
    r.chunk = calloc(1, CHUNK_BYTES + 1);
    r.parser = yajl_alloc(&callbacks, NULL, &r);
    /* A file's name may be in any encoding, and a caption is checked when it is delivered. */
    yajl_config(r.parser, yajl_dont_validate_strings, 1);
    fl_status status = r.chunk ? parse_file(&r, file, log) : fl_fail_memory(err);
    yajl_free(r.parser);
    free(r.chunk);
    free(r.values);
    fl_arena_free(&r.texts);
    fl_object_close(file);
    return status;
}
