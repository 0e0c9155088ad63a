#include "pipeline/dataset/layouts/shard_paths.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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

/* glob takes a folder that it cannot read, or a file that it cannot look at, for one that does not
 * match. It is given the calls below, which note such a failure here, since they get no context. */
static _Thread_local fl_error *glob_failure;

static void note_failure(const char *path)
{
    int cause = errno;
    bool is_absent = cause == ENOENT || cause == ENOTDIR || cause == ENAMETOOLONG;
    /* Only root may open a disk's lost+found, which holds no shards. */
    if (!is_absent && !strstr(path, "lost+found") && glob_failure->status == FL_OK)
        (void)fl_fail_on_path(glob_failure, "cannot look for shards in %s: %m", path);
    errno = cause;
}

static void *open_folder(const char *path)
{
    DIR *stream = opendir(path);
    if (!stream)
        note_failure(path);
    return stream;
}

static struct dirent *read_folder(void *stream)
{
    errno = 0;
    struct dirent *entry = readdir(stream);
    if (!entry && errno)
        note_failure("a folder");
    return entry;
}

static void close_folder(void *stream)
{
    closedir(stream);
}

static int look_at(const char *path, struct stat *about, int flags)
{
    int result = fstatat(AT_FDCWD, path, about, flags);
    if (result != 0)
        note_failure(path);
    return result;
}

static int look_at_target(const char *path, struct stat *about)
{
    return look_at(path, about, 0);
}

static int look_at_link(const char *path, struct stat *about)
{
    return look_at(path, about, AT_SYMLINK_NOFOLLOW);
}

static fl_status add_matches(const char *pattern, fl_arena *arena, fl_buffer *paths, fl_error *err)
{
    glob_t matches = {.gl_opendir = open_folder,
                      .gl_readdir = read_folder,
                      .gl_closedir = close_folder,
                      .gl_stat = look_at_target,
                      .gl_lstat = look_at_link};
    err->status = FL_OK;
    glob_failure = err;
    int result = glob(pattern, GLOB_BRACE | GLOB_ALTDIRFUNC, NULL, &matches);
    glob_failure = NULL;
    fl_status status = FL_OK;
    if (err->status != FL_OK)
        status = err->status;
    else if (result == GLOB_NOSPACE)
        status = fl_fail_memory(err);
    else if (result != 0)
        status = fl_fail(err, FL_ERR_VALUE, "no file matches %s", pattern);
    for (size_t i = 0; i < matches.gl_pathc && status == FL_OK; i++)
        status = add_path(matches.gl_pathv[i], arena, paths, err);
    globfree(&matches);
    return status;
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

static fl_status add_alternatives(const char *pattern, fl_arena *arena, fl_buffer *paths,
                                  fl_error *err)
{
    const char *open, *close;
    if (!find_alternatives(pattern, &open, &close))
        return add_matches(pattern, arena, paths, err);
    for (const char *start = open + 1, *end; start <= close; start = end + 1) {
        end = alternative_end(start);
        char *one;
        if (asprintf(&one, "%.*s%.*s%s", (int)(open - pattern), pattern, (int)(end - start), start,
                     close + 1) < 0)
            return fl_fail_memory(err);
        fl_status status = add_alternatives(one, arena, paths, err);
        free(one);
        FL_TRY(status);
    }
    return FL_OK;
}

fl_status fl_shard_paths_expand(const char *pattern, fl_arena *arena, fl_buffer *paths,
                                fl_error *err)
{
    range numbers;
    if (access(pattern, F_OK) == 0)
        return add_path(pattern, arena, paths, err);
    if (!find_range(pattern, &numbers))
        return add_alternatives(pattern, arena, paths, err);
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
