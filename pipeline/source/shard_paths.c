#include "pipeline/source/shard_paths.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pipeline/support/file.h"

typedef struct {
    const char *start, *end; /* of the braces and what they hold */
    long first, last;
    int digits; /* of the first number, which zeros may pad */
} range;

bool fl_shard_paths_is_pattern(const char *path)
{
    return strpbrk(path, "*?[{");
}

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

static fl_status add_path(const char *path, fl_arena *arena, fl_buffer *paths, fl_error *err)
{
    if (paths->size / sizeof path >= FL_MAX_SHARDS)
        return fl_fail(err, FL_ERR_VALUE, "more than %d shards", FL_MAX_SHARDS);
    const char *copy = fl_arena_text(arena, path, strlen(path));
    return copy ? fl_buffer_append(paths, &copy, sizeof copy, err) : fl_fail_memory(err);
}

/* Otherwise glob would take a folder that it has no means to open for one without matches. */
static int stop_at_failure(const char *folder, int cause)
{
    (void)folder;
    return !fl_is_wrong_path(cause);
}

static fl_status add_matches(const char *pattern, fl_arena *arena, fl_buffer *paths, fl_error *err)
{
    glob_t matches = {0};
    int result = glob(pattern, GLOB_BRACE, stop_at_failure, &matches);
    fl_status status = FL_OK;
    if (result == GLOB_NOSPACE)
        status = fl_fail_memory(err);
    else if (result == GLOB_ABORTED)
        status = fl_fail(err, FL_ERR_IO, "cannot look for shards: %m");
    else if (result != 0)
        status = fl_fail(err, FL_ERR_VALUE, "no file matches %s", pattern);
    for (size_t i = 0; i < matches.gl_pathc && status == FL_OK; i++)
        status = add_path(matches.gl_pathv[i], arena, paths, err);
    globfree(&matches);
    return status;
}

fl_status fl_shard_paths_expand(const char *pattern, fl_arena *arena, fl_buffer *paths,
                                fl_error *err)
{
    range numbers;
    if (access(pattern, F_OK) == 0)
        return add_path(pattern, arena, paths, err);
    if (!find_range(pattern, &numbers))
        return add_matches(pattern, arena, paths, err);
    if (numbers.first > numbers.last)
        return fl_fail(err, FL_ERR_VALUE, "the range runs backwards");
    for (long number = numbers.first; number <= numbers.last; number++) {
        char one[PATH_MAX];
        snprintf(one, sizeof one, "%.*s%0*ld%s", (int)(numbers.start - pattern), pattern,
                 numbers.digits, number, numbers.end);
        FL_TRY(fl_shard_paths_expand(one, arena, paths, err));
    }
    return FL_OK;
}
