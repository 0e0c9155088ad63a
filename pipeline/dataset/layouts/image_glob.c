#include "pipeline/dataset/layouts/image_glob.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"

/* Each file is tried against every alternative, and matching has a bit for each part. */
enum { MAX_ALTERNATIVES = 1024, MAX_BRACES = 16, MAX_PARTS = 63 };

/* Telling images from shards */

typedef struct {
    const fl_storage *storage;
    bool has_image;
    bool has_shard; /* or another file that may be one, since a shard needs no extension */
} matches_seen;

static fl_status note_match(void *context, const char *path, fl_error *err)
{
    matches_seen *seen = context;
    fl_object_info info;
    seen->has_image |= fl_name_is_image(path);
    if (!seen->has_image && !seen->has_shard) {
        FL_TRY(fl_storage_describe(seen->storage, path, &info, err));
        seen->has_shard = info.kind == FL_OBJECT_FILE &&
                          (fl_name_may_be_folder(path) || fl_name_has_extension(path, "tar"));
    }
    return FL_OK;
}

/* Whether the pattern ends in an image's extension, or in braces whose last alternative does. */
static bool ends_in_image_extension(const char *pattern)
{
    size_t end = strlen(pattern), start;
    while (end > 0 && pattern[end - 1] == '}')
        end--;
    for (start = end; start > 0 && !strchr("./{,", pattern[start - 1]);)
        start--;
    char name[16];
    snprintf(name, sizeof name, "a.%.*s", (int)(end - start), pattern + start);
    return strchr(fl_name_base(pattern), '.') &&
           (fl_name_is_image(name) || fl_name_is_other_image(name) || fl_name_is_array(name));
}

bool fl_is_image_glob(const fl_source_opts *opts)
{
    if (opts->format == FL_SOURCE_WEBDATASET || fl_name_has_extension(opts->path, "tar"))
        return false;
    if (ends_in_image_extension(opts->path))
        return true;
    /* A failure recurs when the shards are looked for, and is reported then. To storage two stars
     * are one, so they may match nothing but the folders that hold the images. */
    matches_seen seen = {opts->storage};
    if (fl_storage_match(opts->storage, opts->path, note_match, &seen, &(fl_error){0}) != FL_OK)
        return false;
    return !seen.has_shard && (seen.has_image || strstr(opts->path, "**"));
}

/* Reading the pattern */

static fl_status add_pattern(fl_image_glob *glob, const char *text, fl_arena *arena, fl_error *err)
{
    if (glob->patterns.size / sizeof(fl_texts) == MAX_ALTERNATIVES)
        return fl_fail(err, FL_ERR_VALUE, "the braces give over %d alternatives", MAX_ALTERNATIVES);
    char *rest = fl_arena_text(arena, text, strlen(text));
    const char **parts = fl_arena_alloc(arena, MAX_PARTS * sizeof *parts);
    if (!rest || !parts)
        return fl_fail_memory(err);
    fl_texts pattern = {0, parts};
    for (const char *part; (part = strtok_r(rest, "/", &rest));) {
        if (pattern.count == MAX_PARTS)
            return fl_fail(err, FL_ERR_VALUE, "the glob has over %d parts", MAX_PARTS);
        if (strcmp(part, ".") != 0)
            parts[pattern.count++] = part;
    }
    return fl_buffer_append(&glob->patterns, &pattern, sizeof pattern, err);
}

/* The innermost braces come first, so their alternatives hold no others. `pattern` is shorter than
 * PATH_MAX. */
static fl_status add_alternatives(fl_image_glob *glob, const char *pattern, int depth,
                                  fl_arena *arena, fl_error *err)
{
    const char *open = strrchr(pattern, '{'), *close = open ? strchr(open, '}') : NULL;
    if (!close)
        return add_pattern(glob, pattern, arena, err);
    if (depth == MAX_BRACES)
        return fl_fail(err, FL_ERR_VALUE, "the glob has over %d pairs of braces", MAX_BRACES);
    if (!memchr(open, ',', close - open) && memmem(open, close - open, "..", 2))
        return fl_fail(err, FL_ERR_VALUE,
                       "a range such as {000..146} is for shards; for images, use *, ? or [0-9]");
    for (const char *start = open + 1, *end; start <= close; start = end + 1) {
        end = start + strcspn(start, ",}");
        char one[PATH_MAX];
        snprintf(one, sizeof one, "%.*s%.*s%s", (int)(open - pattern), pattern, (int)(end - start),
                 start, close + 1);
        FL_TRY(add_alternatives(glob, one, depth + 1, arena, err));
    }
    return FL_OK;
}

/* The folders before the first wildcard. One that exists, such as "scans [2020]", has none. */
static size_t root_length(const fl_source_opts *opts)
{
    const char *path = opts->path, *start = path;
    for (const char *slash; (slash = strchr(start, '/')); start = slash + 1) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (start + strcspn(start, "*?[{") < slash &&
            fl_storage_describe(opts->storage, folder, &(fl_object_info){0}, &(fl_error){0}) !=
                FL_OK)
            break;
    }
    return start - path;
}

fl_status fl_image_glob_split(const fl_source_opts *opts, fl_arena *arena, const char **root,
                              const char **pattern, fl_error *err)
{
    *root = opts->path;
    *pattern = NULL;
    if (!strpbrk(opts->path, "*?[{"))
        return FL_OK;
    fl_status status = fl_storage_describe(opts->storage, opts->path, &(fl_object_info){0}, err);
    if (status == FL_OK || status == FL_ERR_IO)
        return status;
    if (strlen(opts->path) >= PATH_MAX)
        return fl_fail(err, FL_ERR_VALUE, "the glob is over %d bytes long", PATH_MAX - 1);
    size_t length = root_length(opts);
    *root = length > 0 ? fl_arena_text(arena, opts->path, length) : ".";
    *pattern = opts->path + length;
    return *root ? FL_OK : fl_fail_memory(err);
}

fl_status fl_image_glob_open(fl_builder *builder, fl_image_glob *glob, fl_error *err)
{
    const char *pattern;
    FL_TRY(fl_image_glob_split(builder->opts, &builder->arena, &builder->root, &pattern, err));
    return pattern ? add_alternatives(glob, pattern, 0, &builder->arena, err) : FL_OK;
}

/* Matching. Bit i of a set of states says that the first i parts can match the names so far. Going
 * through all states at once keeps the time linear, however many parts stand for any folders. */

static bool is_any_folders(const char *part)
{
    return strcmp(part, "**") == 0;
}

/* Two stars may also stand for no folder. */
static uint64_t skip_any_folders(fl_texts pattern, uint64_t states)
{
    for (int i = 0; i < pattern.count; i++)
        if (states >> i & 1 && is_any_folders(pattern.at[i]))
            states |= UINT64_C(2) << i;
    return states;
}

static uint64_t take_name(fl_texts pattern, uint64_t states, const char *name, int flags)
{
    uint64_t next = 0;
    for (int i = 0; i < pattern.count; i++) {
        if (states >> i & 1 && is_any_folders(pattern.at[i]))
            next |= UINT64_C(1) << i;
        else if (states >> i & 1 && fnmatch(pattern.at[i], name, flags) == 0)
            next |= UINT64_C(2) << i;
    }
    return skip_any_folders(pattern, next);
}

static bool matches(fl_texts pattern, const char *folder, const char *name, bool is_folder,
                    int flags)
{
    uint64_t states = skip_any_folders(pattern, 1), end = UINT64_C(1) << pattern.count;
    for (size_t length; *folder && states; folder += length + (folder[length] == '/')) {
        char part[PATH_MAX];
        length = strcspn(folder, "/");
        *(char *)mempcpy(part, folder, length) = '\0';
        states = take_name(pattern, states, part, 0);
    }
    return take_name(pattern, states, name, flags) & (is_folder ? ~end : end);
}

fl_glob_match fl_image_glob_match(const fl_image_glob *glob, const char *folder, const char *name,
                                  bool is_folder)
{
    const fl_texts *patterns = (const fl_texts *)glob->patterns.data;
    size_t count = glob->patterns.size / sizeof *patterns;
    for (size_t i = 0; i < count; i++)
        if (matches(patterns[i], folder, name, is_folder, 0))
            return FL_GLOB_MATCH;
    for (size_t i = 0; i < count; i++)
        if (!is_folder && matches(patterns[i], folder, name, false, FNM_CASEFOLD))
            return FL_GLOB_OTHER_CASE;
    return count == 0 ? FL_GLOB_MATCH : FL_GLOB_NO_MATCH;
}
