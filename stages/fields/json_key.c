#include "stages/fields/json_key.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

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

/* Replaces a quoted string by its text. */
static fl_status unquote(fl_bytes *text, fl_buffer *scratch, fl_error *err)
{
    if (text->size >= 2 && !memchr(text->data, '\\', text->size) &&
        memchr(text->data + 1, '"', text->size - 1) == text->data + text->size - 1) {
        *text = (fl_bytes){text->data + 1, text->size - 2};
        return FL_OK;
    }
    json_error_t problem;
    json_t *string = json_loadb((const char *)text->data, text->size,
                                JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    if (!string)
        return json_error_code(&problem) == json_error_out_of_memory
                   ? fl_fail_memory(err)
                   : fl_fail(err, FL_ERR_BAD_SAMPLE, "its JSON has a wrong string: %s",
                             problem.text);
    scratch->size = 0;
    fl_status status =
        fl_buffer_append(scratch, json_string_value(string), json_string_length(string), err);
    json_decref(string);
    *text = fl_buffer_bytes(scratch);
    return status;
}

/* Sets `value` to that of the longest key which `path` starts with, as a key may itself hold dots,
 * and `length` to that key's. Of equal keys the last counts, as in Python. */
static fl_status find_member(fl_bytes object, const char *path, fl_buffer *scratch, fl_bytes *value,
                             size_t *length, fl_error *err)
{
    cursor c = {object.data, object.data + object.size};
    *value = (fl_bytes){0};
    *length = 0;
    bool is_sound = accept(&c, '{');
    for (bool more = is_sound && peek(&c) != '}'; more; more = is_sound && accept(&c, ',')) {
        fl_bytes key, member;
        is_sound =
            peek(&c) == '"' && take_value(&c, &key) && accept(&c, ':') && take_value(&c, &member);
        if (!is_sound)
            break;
        FL_TRY(unquote(&key, scratch, err));
        if (key.size >= *length && key.size <= strlen(path) &&
            memcmp(key.data, path, key.size) == 0 && (!path[key.size] || path[key.size] == '.')) {
            *value = member;
            *length = key.size;
        }
    }
    if (is_sound && accept(&c, '}') && (peek(&c), c.at == c.end))
        return FL_OK;
    return fl_fail(err, FL_ERR_BAD_SAMPLE, "there is no well-formed JSON object to hold '%s'",
                   path);
}

fl_status fl_json_find_key(fl_bytes json, const char *path, fl_buffer *scratch, fl_bytes *value,
                           fl_error *err)
{
    for (size_t length;; json = *value, path += length + 1) {
        FL_TRY(find_member(json, path, scratch, value, &length, err));
        if (value->data && (is_word(*value, "null") || is_word(*value, "NaN")))
            *value = (fl_bytes){0};
        if (!value->data || !path[length])
            break;
    }
    return value->data && *value->data == '"' ? unquote(value, scratch, err) : FL_OK;
}
