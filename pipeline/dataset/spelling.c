#include "pipeline/dataset/spelling.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include <utf8proc.h>

static char *map(const char *name, utf8proc_option_t options, fl_arena *arena)
{
    utf8proc_uint8_t *mapped;
    options |= UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE;
    if (utf8proc_map((const utf8proc_uint8_t *)name, 0, &mapped, options) == UTF8PROC_ERROR_NOMEM)
        return NULL;
    const char *text = mapped ? (const char *)mapped : name;
    char *copy = fl_arena_text(arena, text, strlen(text));
    free(mapped);
    return copy;
}

const char *fl_spelling_composed(const char *name, fl_arena *arena)
{
    return map(name, 0, arena);
}

const char *fl_spelling_plain(const char *name, fl_arena *arena)
{
    char *plain = map(name, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE, arena);
    if (!plain)
        return NULL;
    char *end = plain;
    for (const char *at = plain; *at; at++)
        if (*at != ' ' && *at != '.')
            *end++ = (char)tolower((unsigned char)*at);
    *end = '\0';
    return plain;
}
