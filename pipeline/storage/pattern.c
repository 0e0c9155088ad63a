#include "pipeline/storage/pattern.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILES = 1000000 };

typedef struct {
    const fl_storage *storage;
    fl_buffer paths; /* of const char * */
    fl_arena *arena; /* holds their texts */
} path_list;

typedef struct {
    const char *start, *end; /* of the braces and what they hold */
    long first, last;
    int digits; /* of the first number, which zeros may pad */
} range;

static bool find_range(const char *pattern, range *found)
{
    for (const char *brace = pattern; (brace = strchr(brace, '{')); brace++) {
        char first[10], last[10];
        int length = 0;
        sscanf(brace, "{%9[0-9]..%9[0-9]}%n", first, last, &length);
        if (length > 0) {
            *found = (range){brace, brace + length, strtol(first, NULL, 10), strtol(last, NULL, 10),
                             (int)strlen(first)};
            return true;
        }
    }
    return false;
}

static fl_status add_path(void *context, const char *path, fl_error *err)
{
    path_list *list = context;
    if (list->paths.size / sizeof path >= MAX_FILES)
        return fl_fail(err, FL_ERR_VALUE, "more than %d shards or files", MAX_FILES);
    const char *copy = fl_arena_text(list->arena, path, strlen(path));
    return copy ? fl_buffer_append(&list->paths, &copy, sizeof copy, err) : fl_fail_memory(err);
}

/* The end of the alternative that starts at `at`: its comma, its closing brace, or the NUL. */
static const char *alternative_end(const char *at)
{
    for (int depth = 0; *at && (depth > 0 || (*at != ',' && *at != '}')); at++)
        depth += (*at == '{') - (*at == '}');
    return at;
}

/* Finds braces such as those of {cat,dog}.tar, whose every alternative must match; glob would pass
 * over one that does not. After a wildcard, as in *.{tar,TAR}, that is what is meant. */
static bool find_alternatives(const char *pattern, const char **open, const char **close)
{
    *open = *close = strpbrk(pattern, "*?[{");
    if (!*open || **open != '{' || strchr(pattern, '\\'))
        return false;
    do
        *close = alternative_end(*close + 1);
    while (**close == ',');
    return **close == '}';
}

static fl_status add_alternatives(const char *pattern, path_list *list, fl_error *err)
{
    const char *open, *close;
    if (!find_alternatives(pattern, &open, &close))
        return fl_storage_match(list->storage, pattern, add_path, list, err);
    for (const char *start = open + 1, *end; start <= close; start = end + 1) {
        end = alternative_end(start);
        char *one;
        if (asprintf(&one, "%.*s%.*s%s", (int)(open - pattern), pattern, (int)(end - start), start,
                     close + 1) < 0)
            return fl_fail_memory(err);
        fl_status status = add_alternatives(one, list, err);
        free(one);
        FL_TRY(status);
    }
    return FL_OK;
}

/* Adds ranges in their order, and a glob's matches sorted. The name of an existing file is taken as
 * it is. Refuses a part of a range that matches nothing, since that is how a lost shard shows. */
static fl_status expand(const char *pattern, path_list *list, fl_error *err)
{
    range numbers;
    if (fl_storage_describe(list->storage, pattern, &(fl_object_info){0}, err) == FL_OK)
        return add_path(list, pattern, err);
    if (!find_range(pattern, &numbers))
        return add_alternatives(pattern, list, err);
    if (numbers.first > numbers.last)
        return fl_fail(err, FL_ERR_VALUE, "the range runs backwards");
    for (long number = numbers.first; number <= numbers.last; number++) {
        char one[PATH_MAX];
        snprintf(one, sizeof one, "%.*s%0*ld%s", (int)(numbers.start - pattern), pattern,
                 numbers.digits, number, numbers.end);
        FL_TRY(expand(one, list, err));
    }
    return FL_OK;
}

fl_status fl_pattern_expand(const fl_storage *storage, const char *pattern, fl_arena *arena,
                            fl_buffer *paths, fl_error *err)
{
    path_list list = {.storage = storage, .paths = *paths, .arena = arena};
    fl_status status = expand(pattern, &list, err);
    *paths = list.paths;
    return status;
}
