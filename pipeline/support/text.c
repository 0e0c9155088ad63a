#include "pipeline/support/text.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "pipeline/support/url.h"

enum { ESCAPE_BYTES = 4, LONGEST_NAME = 64 };

static locale_t utf8;

static void open_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Makes this thread read UTF-8, and returns the locale to go back to. */
static locale_t use_utf8(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_utf8);
    return uselocale(utf8);
}

static bool is_harmless(wchar_t c)
{
    bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
    bool layout = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    return !control && !layout && c <= 0x10ffff;
}

char *fl_text_escape(const char *text, char *out, size_t out_size)
{
    assert(out_size > 0);
    locale_t callers = use_utf8();
    size_t used = 0;
    for (size_t left = strlen(text); left > 0 && used + ESCAPE_BYTES < out_size;) {
        wchar_t c = 0;
        size_t length = mbrtowc(&c, text, left, &(mbstate_t){0});
        if (length <= left && is_harmless(c)) {
            memcpy(out + used, text, length);
            used += length;
        } else {
            length = 1;
            used += snprintf(out + used, out_size - used, "\\x%02x", (unsigned char)*text);
        }
        text += length;
        left -= length;
    }
    out[used] = '\0';
    fl_url_redact(out);
    uselocale(callers);
    return out;
}

static wchar_t next_code_point(const char **text)
{
    wchar_t c = 0;
    size_t left = strnlen(*text, 4), length = mbrtowc(&c, *text, left, &(mbstate_t){0});
    if (left > 0 && (length > left || c > 0x10ffff))
        return 0xdc00 + (unsigned char)*(*text)++;
    *text += left > 0 ? length : 0;
    return c;
}

int fl_text_compare(const char *a, const char *b)
{
    for (; *a && *a == *b && isascii(*a); a++)
        b++;
    if (isascii(*a) || isascii(*b))
        return (unsigned char)*a - (unsigned char)*b;
    locale_t callers = use_utf8();
    wchar_t in_a, in_b;
    do {
        in_a = next_code_point(&a);
        in_b = next_code_point(&b);
    } while (in_a && in_a == in_b);
    uselocale(callers);
    return (int)in_a - (int)in_b;
}

/* The length in bytes of the blank that `at` starts with, or 0. */
static size_t blank_length(const char *at)
{
    if (at[0] == FL_NO_BREAK_SPACE[0] && at[1] == FL_NO_BREAK_SPACE[1])
        return 2;
    return isspace((unsigned char)*at) != 0;
}

char *fl_text_trim(char *text)
{
    while (blank_length(text) > 0)
        text += blank_length(text);
    char *end = text;
    for (char *at = text; *at;) {
        size_t blank = blank_length(at);
        at += blank > 0 ? blank : 1;
        end = blank > 0 ? end : at;
    }
    *end = '\0';
    return text;
}

size_t fl_text_mark_length(const char *start, size_t size)
{
    return size >= 3 && memcmp(start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

bool fl_text_to_bytes(const char *text, int64_t *bytes)
{
    static const char units[] = "KMGT";
    if (!isdigit((unsigned char)*text))
        return false;
    char *rest;
    double value = strtod(text, &rest);
    rest += strspn(rest, " ");
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        value *= (double)(1LL << 10 * (unit - units + 1));
        rest++;
    }
    if (value >= 0x1p62 || (*rest && strcasecmp(rest, "B") != 0 && strcasecmp(rest, "iB") != 0))
        return false;
    *bytes = (int64_t)value;
    return true;
}

bool fl_text_to_count(const char *text, int64_t *count)
{
    char *rest;
    errno = 0;
    *count = strtoll(text, &rest, 10);
    return isdigit((unsigned char)*text) && !*rest && errno == 0;
}

int fl_text_find(const char *name, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(name, names[i]) == 0)
            return i;
    return -1;
}

/* Levenshtein's distance between the first LONGEST_NAME characters, ignoring case. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, LONGEST_NAME), b_length = strnlen(b, LONGEST_NAME);
    size_t row[LONGEST_NAME + 1];
    for (size_t j = 0; j <= LONGEST_NAME; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            size_t replaced = diagonal + (strncasecmp(&a[i], &b[j], 1) != 0);
            diagonal = row[j + 1];
            row[j + 1] = FL_MIN(replaced, FL_MIN(row[j], row[j + 1]) + 1);
        }
    }
    return row[b_length];
}

/* The name that `wrong` is a typo of, or else one that it contains, as RandomHorizontalFlip
 * contains flip. NULL if there is none. */
static const char *nearest_name(const char *wrong, const char *const *names)
{
    const char *typo = NULL, *part = NULL;
    size_t best = strlen(wrong) / 4 + 2;
    for (; *names; names++) {
        size_t distance = edit_distance(wrong, *names);
        if (distance < best && distance < strlen(*names)) {
            best = distance;
            typo = *names;
        }
        if (strlen(*names) >= 4 && strcasestr(wrong, *names))
            part = *names;
    }
    return typo ? typo : part;
}

fl_status fl_text_suggest(fl_error *err, const char *wrong, const char *const *names)
{
    const char *nearest = nearest_name(wrong, names);
    if (nearest)
        return fl_error_append(err, "; did you mean '%s'?", nearest);
    for (int i = 0; names[i]; i++)
        fl_error_append(err, "%s%s", i == 0 ? "; the choices are " : ", ", names[i]);
    return err->status;
}

char *fl_text_format(fl_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = length < 0 ? NULL : fl_arena_alloc(arena, (size_t)length + 1);
    if (text) {
        va_start(args, format);
        vsnprintf(text, (size_t)length + 1, format, args);
        va_end(args);
    }
    return text;
}
