#include "pipeline/storage/remote/s3/folders.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/storage/names.h"
#include "pipeline/storage/pattern.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"

enum { MAX_ALTERNATIVES = 10000 };

/* Listing */

typedef struct {
    fl_s3_store store;
    fl_location location;
    char prefix[PATH_MAX];            /* the folder's key, which is empty or ends in a slash */
    const char *name_start;           /* only names that start so are wanted */
    const fl_folder_visitor *visitor; /* NULL just to see whether the folder exists */
    bool exists;
    uint64_t last_folder; /* the key of the subfolder that was visited last */
} folder_listing;

static uint64_t key_in_bucket(const folder_listing *l, const char *key)
{
    return fl_s3_object_key(fl_s3_endpoint(l->store.s3), l->location.bucket, key);
}

static char *add_parameter(const char *name, const char *value, char *at, const char *end)
{
    at = fl_percent_encode(name, strlen(name), "/?&=", at, end);
    return fl_percent_encode(value, strlen(value), "", at, end);
}

/* The parameters are in the order of their names, as Signature V4 wants them. */
static fl_status write_query(folder_listing *l, const char *token, fl_error *err)
{
    char *at = l->location.target, *end = at + sizeof l->location.target;
    at = add_parameter(token ? "/?continuation-token=" : "/?", token ? token : "", at, end);
    at = add_parameter(token ? "&delimiter=" : "delimiter=", "/", at, end);
    at = add_parameter("&encoding-type=url&list-type=2&max-keys=", l->visitor ? "1000" : "1", at,
                       end);
    at = add_parameter("&prefix=", l->prefix, at, end);
    return add_parameter("", l->name_start, at, end)
               ? FL_OK
               : fl_fail(err, FL_ERR_VALUE, "the URL is too long");
}

static fl_status visit_entry(folder_listing *l, const fl_s3_entry *found, fl_error *err)
{
    size_t skipped = strlen(l->prefix), length = strlen(found->key);
    if (strncmp(found->key, l->prefix, skipped) != 0 || length >= PATH_MAX)
        return fl_fail(err, FL_ERR_VALUE, "the server lists '%.200s', which is not in this folder",
                       found->key);
    l->exists = true;
    if (length == skipped || !l->visitor) /* consoles mark a folder by an empty object */
        return FL_OK;
    bool is_folder = found->key[length - 1] == '/';
    if (is_folder) { /* some stores repeat a subfolder that a page's end falls into */
        uint64_t before = l->last_folder;
        if ((l->last_folder = key_in_bucket(l, found->key)) == before)
            return FL_OK;
    }
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%.*s", (int)(length - skipped - is_folder), found->key + skipped);
    fl_folder_entry entry = {name, is_folder ? FL_OBJECT_FOLDER : FL_OBJECT_FILE};
    /* No path leads to what lies under an empty name, . or .. */
    if (strchr(name, '/') || (strlen(name) <= 2 && !name[strspn(name, ".")]))
        entry = (fl_folder_entry){found->key + skipped, FL_OBJECT_OTHER};
    else if (is_folder || *found->etag)
        fl_objects_note(l->store.objects, key_in_bucket(l, found->key), found->size, found->etag);
    return l->visitor->visit(l->visitor->context, &entry, err);
}

/* Replaces the page by the next. A page may be empty without being the last. */
static fl_status visit_next_page(folder_listing *l, fl_s3_page *page, fl_error *err)
{
    FL_TRY(write_query(l, page->next_token, err));
    fl_s3_page next = {0};
    fl_buffer xml = {0};
    fl_status status = fl_objects_get_whole(l->store.objects, l->store.s3, &l->location, &xml, err);
    if (status == FL_ERR_MISSING && page->next_token) /* a later page cannot be absent */
        status = err->status = FL_ERR_REFUSED;
    if (status == FL_OK)
        status = fl_s3_page_parse(fl_buffer_bytes(&xml), &next, err);
    else if (status == FL_ERR_REFUSED)
        fl_error_context(err, "cannot list the bucket");
    if (status == FL_OK && next.next_token && page->next_token &&
        strcmp(next.next_token, page->next_token) == 0)
        status = fl_fail(err, FL_ERR_VALUE, "the server's listing repeats a page");
    fl_buffer_free(&xml);
    fl_s3_page_free(page);
    *page = next;
    const fl_s3_entry *entries = (const fl_s3_entry *)next.entries.data;
    for (size_t i = 0; status == FL_OK && i < next.entries.size / sizeof *entries; i++)
        status = visit_entry(l, &entries[i], err);
    return status;
}

static fl_status start_listing(folder_listing *l, const char *url, fl_error *err)
{
    FL_TRY(fl_location_of_s3(fl_s3_endpoint(l->store.s3), url, l->prefix, &l->location, err));
    l->exists = !*l->prefix; /* a bucket may be empty */
    if (*l->prefix)
        memcpy(strchr(l->prefix, '\0'), "/", 2);
    return FL_OK;
}

static fl_status visit_pages(folder_listing *l, fl_error *err)
{
    fl_s3_page page = {0};
    fl_status status;
    do
        status = visit_next_page(l, &page, err);
    while (status == FL_OK && page.next_token && (l->visitor || !l->exists));
    fl_s3_page_free(&page);
    if (status == FL_OK && !l->exists)
        return fl_fail(err, FL_ERR_MISSING, "the bucket has no such object or folder");
    return status;
}

fl_status fl_s3_list(fl_s3_store store, const char *url, const fl_folder_visitor *visitor,
                     fl_error *err)
{
    folder_listing l = {.store = store, .name_start = "", .visitor = visitor};
    FL_TRY(start_listing(&l, url, err));
    return visit_pages(&l, err);
}

/* Describing */

static fl_status describe_object(const folder_listing *l, fl_object_info *info, fl_error *err)
{
    fl_remote_object *object;
    FL_TRY(fl_remote_object_open(l->store.objects, l->store.s3, &l->location, &object, err));
    fl_status status = fl_remote_object_describe(object, 1, info, err);
    fl_remote_object_close(&object);
    return status;
}

fl_status fl_s3_describe(fl_s3_store store, const char *url, fl_object_info *info, fl_error *err)
{
    folder_listing l = {.store = store, .name_start = ""};
    FL_TRY(start_listing(&l, url, err));
    uint64_t folder_key = key_in_bucket(&l, l.prefix);
    bool is_known_folder = fl_objects_is_known(store.objects, folder_key);
    fl_error as_object = {FL_ERR_MISSING};
    /* A policy that covers what a folder holds denies the folder's own key, so a denial settles
     * nothing yet. */
    if (*l.prefix && *fl_name_base(url) && !is_known_folder &&
        describe_object(&l, info, &as_object) == FL_OK)
        return FL_OK;
    bool may_be_folder = as_object.status == FL_ERR_MISSING || as_object.status == FL_ERR_REFUSED;
    if (!may_be_folder || (!is_known_folder && visit_pages(&l, err) != FL_OK)) {
        if (!may_be_folder || (as_object.status == FL_ERR_REFUSED && err->status != FL_ERR_IO))
            *err = as_object;
        return err->status;
    }
    fl_objects_note(store.objects, folder_key, 0, "");
    *info = (fl_object_info){.kind = FL_OBJECT_FOLDER, .identity = folder_key};
    return FL_OK;
}

/* Matching a pattern, as glob does on a disk */

typedef struct {
    fl_s3_store store;
    fl_buffer paths; /* of const char * */
    fl_arena arena;
    int alternatives;
} matching;

typedef struct {
    matching *matching;
    const char *folder, *part;
    const char *rest; /* of the pattern, from the slash after `part` */
} level;

static fl_status match_from(matching *m, const char *folder, const char *pattern, fl_error *err);

static fl_status keep_path(matching *m, const char *path, fl_error *err)
{
    const char *copy = fl_arena_text(&m->arena, path, strlen(path));
    return copy ? fl_buffer_append(&m->paths, &copy, sizeof copy, err) : fl_fail_memory(err);
}

static fl_status match_entry(void *context, const fl_folder_entry *entry, fl_error *err)
{
    const level *at = context;
    if (entry->kind == FL_OBJECT_OTHER || (*at->rest && entry->kind != FL_OBJECT_FOLDER) ||
        fnmatch(at->part, entry->name, FNM_PERIOD) != 0)
        return FL_OK;
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", at->folder, entry->name) >= PATH_MAX)
        return fl_fail(err, FL_ERR_VALUE, "the URL is too long");
    return *at->rest ? match_from(at->matching, path, at->rest, err)
                     : keep_path(at->matching, path, err);
}

static fl_status match_part(level *at, fl_error *err)
{
    char *name_start = fl_arena_text(&at->matching->arena, at->part, strcspn(at->part, "*?[\\"));
    folder_listing *l = name_start ? malloc(sizeof *l) : NULL; /* too large for a recursion */
    if (!l)
        return fl_fail_memory(err);
    *l = (folder_listing){.store = at->matching->store,
                          .name_start = name_start,
                          .visitor = &(fl_folder_visitor){.visit = match_entry, .context = at}};
    fl_status status = start_listing(l, at->folder, err);
    if (status == FL_OK)
        status = visit_pages(l, err);
    free(l);
    return status;
}

/* `pattern` starts with a slash. */
static fl_status match_from(matching *m, const char *folder, const char *pattern, fl_error *err)
{
    const char *wildcard = strpbrk(pattern, "*?[\\");
    const char *slash =
        wildcard ? memrchr(pattern, '/', wildcard - pattern) : strchr(pattern, '\0');
    const char *rest = wildcard ? strchrnul(wildcard, '/') : NULL;
    level at = {m, fl_text_format(&m->arena, "%s%.*s", folder, (int)(slash - pattern), pattern),
                wildcard ? fl_arena_text(&m->arena, slash + 1, rest - slash - 1) : "", rest};
    if (!at.folder || !at.part)
        return fl_fail_memory(err);
    fl_status status = wildcard ? match_part(&at, err)
                                : fl_s3_describe(m->store, at.folder, &(fl_object_info){0}, err);
    if (status == FL_OK && !wildcard)
        return keep_path(m, at.folder, err);
    return status == FL_ERR_MISSING ? FL_OK : status;
}

static fl_status match_sorted(matching *m, const char *pattern, fl_error *err)
{
    const char *path = strchrnul(strchr(pattern, ':') + strlen("://"), '/');
    const char *bucket = fl_arena_text(&m->arena, pattern, path - pattern);
    size_t first = m->paths.size;
    FL_TRY(bucket ? match_from(m, bucket, path, err) : fl_fail_memory(err));
    if (m->paths.size > first)
        qsort(m->paths.data + first, (m->paths.size - first) / sizeof(char *), sizeof(char *),
              fl_compare_texts);
    return FL_OK;
}

/* Each of {a,b} is matched and sorted on its own. */
static fl_status match_alternatives(matching *m, const char *pattern, fl_error *err)
{
    if (++m->alternatives > MAX_ALTERNATIVES)
        return fl_fail(err, FL_ERR_VALUE, "more than %d alternatives", MAX_ALTERNATIVES);
    const char *open = strchr(pattern, '{'), *close = open;
    while (close && *(close = fl_pattern_alternative_end(close + 1)) == ',')
        continue;
    if (!close || *close != '}')
        return match_sorted(m, pattern, err);
    for (const char *start = open + 1, *end; start <= close; start = end + 1) {
        end = fl_pattern_alternative_end(start);
        const char *one = fl_text_format(&m->arena, "%.*s%.*s%s", (int)(open - pattern), pattern,
                                         (int)(end - start), start, close + 1);
        FL_TRY(one ? match_alternatives(m, one, err) : fl_fail_memory(err));
    }
    return FL_OK;
}

fl_status fl_s3_match(fl_s3_store store, const char *pattern, fl_path_visitor *visit, void *context,
                      fl_error *err)
{
    matching m = {.store = store};
    fl_status status = match_alternatives(&m, pattern, err);
    if (status != FL_OK)
        fl_error_context(err, "cannot look for %s", pattern);
    else if (m.paths.size == 0)
        status = fl_fail(err, FL_ERR_VALUE, "no object matches %s", pattern);
    for (size_t i = 0; status == FL_OK && i < m.paths.size / sizeof(char *); i++)
        status = visit(context, ((const char **)m.paths.data)[i], err);
    fl_buffer_free(&m.paths);
    fl_arena_free(&m.arena);
    return status;
}
