#include "pipeline/storage/pattern.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/support/parallel.h"
#include "pipeline/support/url.h"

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

const char *fl_pattern_alternative_end(const char *at)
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
        *close = fl_pattern_alternative_end(*close + 1);
    while (**close == ',');
    return **close == '}';
}

static fl_status add_alternatives(const char *pattern, path_list *list, fl_error *err)
{
    const char *open, *close;
    if (!find_alternatives(pattern, &open, &close))
        return fl_storage_match(list->storage, pattern, add_path, list, err);
    for (const char *start = open + 1, *end; start <= close; start = end + 1) {
        end = fl_pattern_alternative_end(start);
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

static void write_numbered(const char *pattern, range numbers, long number, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%.*s%0*ld%s", (int)(numbers.start - pattern), pattern, numbers.digits,
             number, numbers.end);
}

typedef struct {
    const fl_storage *storage;
    const char *pattern;
    range numbers;
} numbered_objects;

static fl_status describe_numbered(void *context, size_t index, int thread, fl_error *err)
{
    (void)thread;
    const numbered_objects *objects = context;
    char path[PATH_MAX];
    write_numbered(objects->pattern, objects->numbers, objects->numbers.first + (long)index, path);
    return fl_storage_describe(objects->storage, path, &(fl_object_info){0}, err);
}

/* Remote storage remembers its answers, so this saves a round trip for each object in turn. A
 * failure ends it, and recurs when that object's turn comes. */
static void describe_in_parallel(numbered_objects objects)
{
    enum { THREADS = 64 };
    long count = FL_MIN(objects.numbers.last - objects.numbers.first + 1, MAX_FILES);
    fl_parallel_run(&(fl_parallel_work){count, describe_numbered, &objects, THREADS},
                    &(fl_error){0});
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
    if (fl_is_url(pattern))
        describe_in_parallel((numbered_objects){list->storage, pattern, numbers});
    for (long number = numbers.first; number <= numbers.last; number++) {
        char one[PATH_MAX];
        write_numbered(pattern, numbers, number, one);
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
