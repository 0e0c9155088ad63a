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

bool fl_json_is_null(fl_bytes value)
{
    return is_word(value, "null") || is_word(value, "NaN");
}

fl_status fl_json_unquote(fl_bytes *text, fl_buffer *scratch, fl_error *err)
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
    *text = scratch->data ? fl_buffer_bytes(scratch) : (fl_bytes){text->data, 0};
    return status;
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

fl_status fl_json_find_key(fl_bytes json, const char *path, fl_buffer *scratch, fl_bytes *value,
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
            break;
    }
    return value->data && *value->data == '"' ? fl_json_unquote(value, scratch, err) : FL_OK;
}
