#include "pipeline/dataset/layouts/pairs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/containers/zip/zip.h"
#include "pipeline/dataset/layouts/annotations/label_files.h"
#include "pipeline/dataset/layouts/lists/list_head.h"
#include "pipeline/dataset/layouts/masks.h"
#include "pipeline/dataset/listing/pair_columns.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/parallel.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"
#include "pipeline/support/url.h"

/* Before listing */

static fl_status find_identity(const fl_source_opts *opts, const fl_field_opts *field,
                               uint64_t *identity, fl_error *err)
{
    fl_object_info info;
    if (!fl_folder_can_be_listed(field->folder))
        return FL_OK;
    fl_status status = fl_storage_describe(opts->storage, field->folder, &info, err);
    if (status == FL_OK && info.kind != FL_OBJECT_FOLDER)
        status = fl_fail(err, FL_ERR_VALUE, "it is not a folder");
    if (status != FL_OK)
        return fl_error_context(err, "source.fields.%s.folder, %s", field->name, field->folder);
    *identity = info.identity;
    return FL_OK;
}

static fl_status check_place(const fl_source_opts *opts, const fl_field_opts *field,
                             fl_path_kind kind, fl_error *err)
{
    if (!field->is_by_name && kind != FL_PATH_TEXT && kind != FL_PATH_TABLE)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.fields.%s has `from` and `folder`, which go together only for a "
                       "column of paths; give the ending of the names in the folder as `suffix`",
                       field->name);
    if (field->suffix && kind == FL_PATH_FOLDER &&
        fl_source_is_same_object(opts->storage, opts->path, field->folder))
        return fl_fail(err, FL_ERR_VALUE,
                       "source.fields.%s.folder is the source itself; for partners beside their "
                       "images, leave it out and give their ending as `from`",
                       field->name);
    return FL_OK;
}

fl_status fl_pairs_start(fl_builder *builder, fl_path_kind kind, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    fl_source_opts *shown = fl_arena_alloc(&builder->arena, sizeof *shown);
    fl_field_opts *fields = fl_arena_alloc(&builder->arena, opts->field_count * sizeof *fields);
    if (!shown || !fields)
        return fl_fail_memory(err);
    *shown = *opts;
    shown->fields = fields;
    shown->field_count = 0;
    for (int i = 0; i < opts->field_count; i++) {
        const fl_field_opts *field = &opts->fields[i];
        uint64_t identity = 0;
        if (field->folder) {
            FL_TRY(check_place(opts, field, kind, err));
            FL_TRY(find_identity(opts, field, &identity, err));
        }
        if (field->is_by_name)
            builder->pair_identities[shown->pairs_by_name++] = identity;
        else
            fields[shown->field_count++] = *field;
    }
    builder->opts = shown;
    return FL_OK;
}

void fl_pairs_explain_empty(const fl_builder *builder, fl_error *err)
{
    for (int i = 0; i < builder->opts->field_count; i++) {
        const fl_field_opts *field = &builder->opts->fields[i];
        if (field->is_pair)
            fl_error_append(err, "; names that end in '%s' are taken for source.fields.%s",
                            field->from, field->name);
    }
}

/* The paths in a list's column */

static bool is_column_of(const fl_column_builder *column, const fl_field_opts *field)
{
    int64_t number;
    return column->is_inline &&
           (strcasecmp(column->name, field->from) == 0 ||
            (fl_text_to_count(field->from, &number) && number == column->number));
}

/* Whether a field other than the pairs up to `done` still needs the column. */
static bool is_needed(const fl_source_opts *opts, const fl_column_builder *column,
                      const fl_field_opts *done)
{
    for (const fl_field_opts *f = opts->fields; f < opts->fields + opts->field_count; f++)
        if ((!f->is_pair || (f > done && !f->is_by_name)) && is_column_of(column, f))
            return true;
    return false;
}

static fl_status copy_paths(const fl_builder *builder, const fl_column_builder *cells,
                            fl_column_builder *paths, fl_error *err)
{
    for (size_t row = 0; row < fl_builder_size(builder); row++) {
        char name[PATH_MAX];
        const char *cell = fl_column_builder_text(cells, row);
        if (fl_csv_check_one_line(cell, err) != FL_OK ||
            fl_list_sample_name(&(fl_source_opts){0}, cell, name, err) != FL_OK)
            return fl_error_context(err, "the '%s' of %s", cells->name,
                                    fl_builder_name(builder, row));
        const char *trimmed = fl_text_trim(name);
        FL_TRY(fl_column_builder_add(paths, *trimmed ? trimmed : NULL, err));
    }
    return FL_OK;
}

/* The cells make way for the paths, so that the most fields that can be declared have room. */
static fl_status add_from_list(fl_builder *builder, const fl_field_opts *field, fl_error *err)
{
    fl_column_builder *cells = builder->fields, *paths;
    while (cells < builder->fields + builder->field_count && !is_column_of(cells, field))
        cells++;
    if (cells == builder->fields + builder->field_count) /* opening refuses the field */
        return FL_OK;
    FL_TRY(fl_pair_column_add(builder, field->name, true, &paths, err));
    paths->root = field->folder;
    FL_TRY(copy_paths(builder, cells, paths, err));
    if (!is_needed(builder->opts, cells, field)) {
        fl_column_builder_free(cells);
        *cells = builder->fields[--builder->field_count];
    }
    return FL_OK;
}

/* Pairing by name */

typedef struct {
    const char *place;   /* the image's name, as far as it counts in the field's folder */
    const char *partner; /* the file's own name, in the folder of `place`; or NULL */
    size_t row;
} pairing;

/* The images whose partners lie in one folder. */
typedef struct {
    pairing *first;
    size_t count;
    fl_buffer names; /* of the folder's files, each ending in a NUL */
} subfolder;

typedef struct {
    fl_builder *builder;
    const fl_field_opts *field;
    pairing *pairings;    /* one for each sample */
    fl_buffer subfolders; /* of subfolder */
    size_t found;
} search;

static int folder_length(const char *place)
{
    return (int)(fl_name_base(place) - place);
}

static int compare_folders(const pairing *a, const pairing *b)
{
    int a_length = folder_length(a->place), b_length = folder_length(b->place);
    return a_length != b_length ? a_length - b_length : memcmp(a->place, b->place, a_length);
}

static int compare_places(const void *a, const void *b)
{
    int order = compare_folders(a, b);
    return order ? order : strcmp(((const pairing *)a)->place, ((const pairing *)b)->place);
}

static int compare_rows(const void *a, const void *b)
{
    return ((const pairing *)a)->row < ((const pairing *)b)->row ? -1 : 1;
}

/* Writes the name that the image's partner would have, and gives whether the field's suffix has set
 * its extension. Otherwise that is the image's. */
static bool name_partner(const search *s, const char *image, bool keeps_image_suffix,
                         char name[PATH_MAX])
{
    const char *suffix = s->field->suffix ? s->field->suffix : "";
    size_t stem = fl_name_stem_length(image);
    ptrdiff_t replaced = fl_image_suffix_length(s->builder->opts, image);
    size_t kept = keeps_image_suffix || replaced < 0 ? stem : strlen(image) - replaced;
    bool sets_extension = strchr(suffix, '.');
    snprintf(name, PATH_MAX, "%.*s%s%s", (int)kept, image, suffix,
             sets_extension ? "" : image + stem);
    return sets_extension;
}

/* Among sorted names: the one that is wanted, or else the only one that differs in its extension.
 * An image goes before a .npy file. */
static fl_status find_name(const search *s, const char *const *names, size_t count,
                           const char *wanted, bool needs_extension, const char **found,
                           fl_error *err)
{
    char start[PATH_MAX + 1];
    size_t stem = fl_name_stem_length(wanted), low = 0, high = count;
    snprintf(start, sizeof start, "%.*s.", (int)stem, wanted);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(names[middle], start) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    const char *rival = NULL, *array = NULL;
    for (; low < count && strncmp(names[low], start, stem + 1) == 0; low++) {
        const char *name = names[low];
        if (strcmp(name, wanted) == 0) {
            *found = name;
            return FL_OK;
        }
        if (fl_name_stem_length(name) != stem)
            continue;
        if (needs_extension ? strcasecmp(name, wanted) == 0 : fl_name_is_image(name)) {
            rival = *found;
            *found = name;
        } else if (!needs_extension && fl_name_is_array(name)) {
            array = name;
        }
    }
    *found = *found ? *found : array;
    if (rival)
        return fl_fail(err, FL_ERR_VALUE,
                       "both %s and %s could be an image's partner; give the extension in "
                       "source.fields.%s.suffix",
                       rival, *found, s->field->name);
    return FL_OK;
}

static fl_status refuse_shared_partner(const search *s, const pairing *one, const pairing *other,
                                       const char *remedy, fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE,
                   "two images, %s and %s, would get the same partner from "
                   "source.fields.%s.folder; %s, or give each image its own partner in a column or "
                   "a member",
                   fl_builder_name(s->builder, one->row), fl_builder_name(s->builder, other->row),
                   s->field->name, remedy);
}

static bool has_partners_extension(const search *s, const pairing *p)
{
    return !(s->field->suffix && strchr(s->field->suffix, '.')) &&
           strcmp(p->place + fl_name_stem_length(p->place),
                  p->partner + fl_name_stem_length(p->partner)) == 0;
}

/* 1.jpg and 1.png may both have found 1.png, which then belongs to the second alone. Such names are
 * close to each other, since the pairings are sorted. */
static fl_status resolve_shared_partners(const search *s, const subfolder *folder, fl_error *err)
{
    pairing *end = folder->first + folder->count;
    for (pairing *p = folder->first, *next; p < end; p = next) {
        pairing *owner = p, *rival = NULL;
        for (next = p + 1; next < end && strcmp(next->place, p->place) == 0;)
            next++; /* a list may name one file many times */
        size_t stem = fl_name_stem_length(p->place);
        pairing *last = next;
        for (; p->partner && last < end && strncmp(last->place, p->place, stem + 1) == 0; last++) {
            if (last->partner != p->partner)
                continue;
            rival = last;
            owner = has_partners_extension(s, last) ? last : owner;
        }
        if (rival && !has_partners_extension(s, owner))
            return refuse_shared_partner(s, p, rival, "rename one of them", err);
        for (pairing *q = p; rival && q < last; q++)
            if (q->partner == owner->partner && strcmp(q->place, owner->place) != 0)
                q->partner = NULL;
    }
    return FL_OK;
}

static fl_status find_partners(const search *s, const subfolder *folder, fl_buffer *sorted,
                               fl_error *err)
{
    for (size_t at = 0; at < folder->names.size;) {
        const char *name = (const char *)folder->names.data + at;
        FL_TRY(fl_buffer_append(sorted, &name, sizeof name, err));
        at += strlen(name) + 1;
    }
    const char **names = (const char **)sorted->data;
    size_t count = sorted->size / sizeof *names;
    if (count == 0)
        return FL_OK;
    qsort(names, count, sizeof *names, fl_compare_texts);
    /* source.image_suffix may be meant for the masks or for another field. */
    int tries = s->builder->opts->image_suffix ? 2 : 1;
    for (pairing *p = folder->first; p < folder->first + folder->count; p++) {
        for (int attempt = 0; attempt < tries && !p->partner; attempt++) {
            char wanted[PATH_MAX];
            bool needs_extension = name_partner(s, fl_name_base(p->place), attempt > 0, wanted);
            FL_TRY(find_name(s, names, count, wanted, needs_extension, &p->partner, err));
        }
    }
    return resolve_shared_partners(s, folder, err);
}

/* A broken link stays a partner, to be reported when it is read. */
static fl_status take_entry(void *names, const fl_folder_entry *entry, fl_error *err)
{
    if (fl_name_is_hidden(entry->name) || (!entry->failure && entry->kind != FL_OBJECT_FILE))
        return FL_OK;
    return fl_buffer_append(names, entry->name, strlen(entry->name) + 1, err);
}

static fl_status search_subfolder(void *context, size_t index, int thread, fl_error *err)
{
    (void)thread;
    const search *s = context;
    subfolder *folder = (subfolder *)s->subfolders.data + index;
    char within[PATH_MAX], path[PATH_MAX];
    const char *place = folder->first->place;
    snprintf(within, sizeof within, "%.*s", FL_MAX(folder_length(place) - 1, 0), place);
    FL_TRY(fl_name_path(s->field->folder, within, path, err));
    fl_folder_visitor visitor = {
        .is_ignored = fl_name_is_hidden, .visit = take_entry, .context = &folder->names};
    fl_status status = fl_storage_list(s->builder->opts->storage, *within ? path : s->field->folder,
                                       &visitor, err);
    if (status == FL_ERR_MISSING && *within)
        return FL_OK;
    fl_buffer sorted = {0};
    if (status == FL_OK)
        status = find_partners(s, folder, &sorted, err);
    fl_buffer_free(&sorted);
    return status == FL_OK ? FL_OK : fl_error_context(err, "%.300s", path);
}

static void forget_subfolders(search *s)
{
    for (size_t i = 0; i < s->subfolders.size / sizeof(subfolder); i++)
        fl_buffer_free(&((subfolder *)s->subfolders.data)[i].names);
    fl_buffer_free(&s->subfolders);
}

/* The pairings are sorted by their places. */
static fl_status search_folder(search *s, const fl_log *log, fl_error *err)
{
    pairing *end = s->pairings + fl_builder_size(s->builder);
    forget_subfolders(s);
    for (pairing *first = s->pairings, *next = first; first < end; first = next) {
        while (next < end && compare_folders(first, next) == 0)
            next++;
        subfolder folder = {.first = first, .count = (size_t)(next - first)};
        FL_TRY(fl_buffer_append(&s->subfolders, &folder, sizeof folder, err));
    }
    fl_parallel_work work = {.count = s->subfolders.size / sizeof(subfolder),
                             .run = search_subfolder,
                             .context = s,
                             .threads = FL_LISTING_THREADS,
                             .log = log,
                             .what = "finding partners"};
    FL_TRY(fl_parallel_run(&work, err));
    for (const pairing *p = s->pairings; p < end; p++)
        s->found += p->partner != NULL;
    return FL_OK;
}

/* Sorts the pairings by their places, and refuses two images that have the same. A list that names
 * one file twice has only one image. */
static fl_status place_images(search *s, bool keeps_folders, fl_error *err)
{
    fl_builder *builder = s->builder;
    size_t count = fl_builder_size(builder);
    for (size_t row = 0; row < count; row++) {
        const char *name = fl_builder_name(builder, row);
        /* A query is no part of the name, and may hold a secret. */
        if (fl_is_http_url(name) && strchr(name, '?') &&
            !(name = fl_arena_text(&builder->arena, name, strcspn(name, "?"))))
            return fl_fail_memory(err);
        name = keeps_folders ? fl_name_within_folder(name) : fl_name_base(name);
        s->pairings[row] = (pairing){.place = name, .row = row};
    }
    qsort(s->pairings, count, sizeof *s->pairings, compare_places);
    for (const pairing *p = s->pairings + 1; p < s->pairings + count; p++) {
        const char *one = fl_builder_name(builder, p[-1].row);
        const char *other = fl_builder_name(builder, p->row);
        if (compare_places(p - 1, p) == 0 &&
            (builder->images.extents.size > 0 || strcmp(one, other) != 0))
            return refuse_shared_partner(s, p - 1, p, "give it the images' subfolders", err);
    }
    return FL_OK;
}

static fl_status refuse_without_partners(const search *s, fl_error *err)
{
    const fl_buffer *names = &((const subfolder *)s->subfolders.data)->names;
    char wanted[PATH_MAX];
    name_partner(s, s->pairings->place, false, wanted);
    fl_error_set(err, FL_ERR_VALUE,
                 "no image has a partner in source.fields.%s.folder, %.200s: that of %.200s would "
                 "be %.200s",
                 s->field->name, s->field->folder, s->pairings->place, wanted);
    if (names->size > 0)
        fl_error_append(err, ", while there are names such as %.200s", (const char *)names->data);
    return fl_error_append(err, "; give the ending that only the images have in "
                                "source.image_suffix, and the partners' in the field's `suffix`");
}

/* By the images' paths, or, if that finds nothing at all, by their own names in a flat folder. */
static fl_status search_by_name(search *s, const fl_log *log, fl_error *err)
{
    FL_TRY(search_folder(s, log, err));
    if (s->found > 0)
        return FL_OK;
    fl_error refusal;
    refuse_without_partners(s, &refusal);
    if (folder_length(s->pairings[fl_builder_size(s->builder) - 1].place) > 0) {
        FL_TRY(place_images(s, false, err));
        FL_TRY(search_folder(s, log, err));
    }
    return s->found > 0 ? FL_OK : fl_fail(err, FL_ERR_VALUE, "%s", refusal.message);
}

static fl_status add_partners(search *s, const fl_log *log, fl_error *err)
{
    fl_builder *builder = s->builder;
    size_t count = fl_builder_size(builder);
    bool is_unchecked = !fl_folder_can_be_listed(s->field->folder);
    FL_TRY(place_images(s, true, err));
    if (!is_unchecked)
        FL_TRY(search_by_name(s, log, err));
    qsort(s->pairings, count, sizeof *s->pairings, compare_rows);
    fl_column_builder *column;
    FL_TRY(fl_pair_column_add(builder, s->field->name, is_unchecked, &column, err));
    column->root = s->field->folder;
    const pairing *lonely = NULL;
    for (const pairing *p = s->pairings; p < s->pairings + count; p++) {
        char name[PATH_MAX];
        if (is_unchecked)
            name_partner(s, p->place, false, name);
        else if (p->partner)
            snprintf(name, sizeof name, "%.*s%s", folder_length(p->place), p->place, p->partner);
        else if (!lonely)
            lonely = p;
        FL_TRY(fl_column_builder_add(column, is_unchecked || p->partner ? name : NULL, err));
    }
    if (lonely)
        fl_log_line(log, "%s: images without a partner in %s: %zu, such as %s", builder->opts->path,
                    s->field->folder, count - s->found, lonely->place);
    return FL_OK;
}

static fl_status add_by_name(fl_builder *builder, const fl_field_opts *field, const fl_log *log,
                             fl_error *err)
{
    search s = {.builder = builder,
                .field = field,
                .pairings = malloc(fl_builder_size(builder) * sizeof(pairing))};
    fl_status status = s.pairings ? add_partners(&s, log, err) : fl_fail_memory(err);
    forget_subfolders(&s);
    free(s.pairings);
    return status;
}

fl_status fl_pairs_finish(fl_builder *builder, fl_path_kind kind, const fl_log *log, fl_error *err)
{
    for (int i = 0; i < builder->opts->field_count; i++) {
        const fl_field_opts *field = &builder->opts->fields[i];
        if (field->is_by_name)
            FL_TRY(add_by_name(builder, field, log, err));
        else if (field->is_pair && kind == FL_PATH_TEXT)
            FL_TRY(add_from_list(builder, field, err));
    }
    return FL_OK;
}
