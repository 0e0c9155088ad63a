#include "stages/fields/json_key.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

typedef struct {
    const uint8_t *at, *end;
} cursor;

/* The next byte that is not white space, or 0 at the end. */
static int peek(cursor *c)
{
    while (c->at < c->end && isspace(*c->at))
        c->at++;
    return c->at < c->end ? *c->at : 0;
}

static bool accept(cursor *c, int byte)
{
    bool found = peek(c) == byte;
    c->at += found;
    return found;
}

/* From an opening quote to just past the closing one. */
static bool skip_string(cursor *c)
{
    for (c->at++; c->at < c->end && *c->at != '"'; c->at++)
        c->at += *c->at == '\\' && c->at + 1 < c->end;
    return c->at < c->end && *c->at++ == '"';
}

/* Counts brackets instead of recursing, so nesting needs no limit. */
static bool take_value(cursor *c, fl_bytes *value)
{
    peek(c);
    const uint8_t *start = c->at;
    for (size_t depth = 0; c->at < c->end;) {
        int byte = *c->at;
        if (depth == 0 && (isspace(byte) || strchr(",:]}", byte))) {
            *value = (fl_bytes){start, (size_t)(c->at - start)};
            return value->size > 0;
        }
        if (byte == '"' && !skip_string(c))
            return false;
        if (byte != '"')
            c->at++;
        depth += byte == '[' || byte == '{';
        depth -= byte == ']' || byte == '}';
    }
    return false;
}

static bool is_word(fl_bytes value, const char *word)
{
    return value.size == strlen(word) && memcmp(value.data, word, value.size) == 0;
}

bool fl_json_is_null(fl_bytes value)
{
    return is_word(value, "null") || is_word(value, "NaN");
}

/* Takes \uXXXX. Gives -1, and takes nothing, if that is not what comes next. */
static int take_code_unit(cursor *c)
{
    static const char digits[] = "0123456789abcdef";
    if (c->end - c->at < 6 || memcmp(c->at, "\\u", 2) != 0)
        return -1;
    int unit = 0;
    for (int i = 2; i < 6; i++) {
        if (!isxdigit(c->at[i]))
            return -1;
        unit = unit * 16 + (int)(strchr(digits, tolower(c->at[i])) - digits);
    }
    c->at += 6;
    return unit;
}

/* Takes an escape and gives its code point, or -1. Half a surrogate pair stays what it is. */
static int take_escape(cursor *c)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = c->end - c->at >= 2 ? memchr(letters, c->at[1], sizeof letters - 1) : NULL;
    if (letter) {
        c->at += 2;
        return meanings[letter - letters];
    }
    int first = take_code_unit(c);
    cursor after = *c;
    int second = first >= 0xd800 && first < 0xdc00 ? take_code_unit(&after) : -1;
    if (second < 0xdc00 || second >= 0xe000)
        return first;
    *c = after;
    return 0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00);
}

fl_status fl_json_append_text(fl_bytes quoted, fl_buffer *out, fl_error *err)
{
    cursor c = {quoted.data + 1, quoted.data + quoted.size};
    for (;;) {
        const uint8_t *start = c.at;
        while (c.at < c.end && *c.at != '\\' && *c.at != '"')
            c.at++;
        if (c.at > start)
            FL_TRY(fl_buffer_append(out, start, (size_t)(c.at - start), err));
        if (c.at + 1 == c.end && *c.at == '"')
            return FL_OK;
        int character = c.at < c.end && *c.at == '\\' ? take_escape(&c) : -1;
        if (character < 0)
            return fl_fail(err, FL_ERR_BAD_SAMPLE,
                           "its JSON has a string with a wrong escape or quote at byte %td",
                           c.at - quoted.data + 1);
        uint8_t bytes[4];
        FL_TRY(fl_buffer_append(out, bytes, (size_t)utf8proc_encode_char(character, bytes), err));
    }
}

fl_status fl_json_unquote(fl_bytes *text, fl_buffer *scratch, fl_error *err)
{
    if (text->size >= 2 && !memchr(text->data, '\\', text->size) &&
        memchr(text->data + 1, '"', text->size - 1) == text->data + text->size - 1) {
        *text = (fl_bytes){text->data + 1, text->size - 2};
        return FL_OK;
    }
    scratch->size = 0;
    FL_TRY(fl_json_append_text(*text, scratch, err));
    *text = fl_buffer_bytes(scratch);
    return FL_OK;
}

fl_status fl_json_visit(fl_bytes json, fl_json_visitor *visit, void *context, fl_buffer *scratch,
                        fl_error *err)
{
    cursor c = {json.data, json.data + json.size};
    bool is_object = accept(&c, '{'), is_sound = is_object || accept(&c, '[');
    int closing = is_object ? '}' : ']';
    for (bool more = is_sound && peek(&c) != closing; more; more = accept(&c, ',')) {
        fl_bytes key = {0}, value;
        is_sound = (!is_object || (peek(&c) == '"' && take_value(&c, &key) && accept(&c, ':'))) &&
                   take_value(&c, &value);
        if (!is_sound)
            break;
        if (is_object)
            FL_TRY(fl_json_unquote(&key, scratch, err));
        FL_TRY(visit(context, key, value, err));
    }
    if (is_sound && accept(&c, closing) && (peek(&c), c.at == c.end))
        return FL_OK;
    return fl_fail(err, FL_ERR_BAD_SAMPLE, "its JSON is cut short or malformed");
}

typedef struct {
    const char *path;
    fl_bytes value;
    size_t length; /* of the key that has `value` */
} key_search;

/* Takes the longest key which the path starts with, as a key may itself hold dots. Of equal keys
 * the last counts, as in Python. */
static fl_status match_key(void *context, fl_bytes key, fl_bytes value, fl_error *err)
{
    (void)err;
    key_search *search = context;
    const char *path = search->path;
    if (key.data && key.size >= search->length && key.size <= strlen(path) &&
        memcmp(key.data, path, key.size) == 0 && (!path[key.size] || path[key.size] == '.')) {
        search->value = value;
        search->length = key.size;
    }
    return FL_OK;
}

fl_status fl_json_find_json(fl_bytes json, const char *path, fl_buffer *scratch, fl_bytes *value,
                            fl_error *err)
{
    for (key_search search;; json = *value, path += search.length + 1) {
        search = (key_search){.path = path};
        bool is_object = peek(&(cursor){json.data, json.data + json.size}) == '{';
        fl_status status =
            is_object ? fl_json_visit(json, match_key, &search, scratch, err) : FL_ERR_BAD_SAMPLE;
        if (status == FL_ERR_BAD_SAMPLE)
            return fl_fail(err, status, "there is no well-formed JSON object to hold '%s'", path);
        FL_TRY(status);
        *value = search.value.data && !fl_json_is_null(search.value) ? search.value : (fl_bytes){0};
        if (!value->data || !path[search.length])
            return FL_OK;
    }
}

fl_status fl_json_find_key(fl_bytes json, const char *path, fl_buffer *scratch, fl_bytes *value,
                           fl_error *err)
{
    FL_TRY(fl_json_find_json(json, path, scratch, value, err));
    return value->data && *value->data == '"' ? fl_json_unquote(value, scratch, err) : FL_OK;
}
