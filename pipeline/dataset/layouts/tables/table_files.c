#include "pipeline/dataset/layouts/tables/table_files.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/classes.h"
#include "pipeline/storage/names.h"
#include "pipeline/storage/pattern.h"
#include "pipeline/support/parallel.h"
#include "pipeline/support/tables.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"

/* Links could make a walk endless. Partitions nest a few folders deep. */
enum { MAX_DEPTH = 12, MAX_FOLDERS = 1000000 };

/* A class tree shows itself in its first folders, and the search for a table then ends. */
enum { MAX_FOLDERS_WITHOUT_TABLES = 64 };

static const char *const metadata_names[] = {"metadata.jsonl", "metadata.csv", "metadata.parquet",
                                             NULL};

static fl_source_format format_by_extension(const char *name)
{
    static const struct {
        const char *extension;
        fl_source_format format;
    } known[] = {
        {"parquet", FL_SOURCE_PARQUET}, {"pq", FL_SOURCE_PARQUET},   {"parq", FL_SOURCE_PARQUET},
        {"arrow", FL_SOURCE_ARROW},     {"arrows", FL_SOURCE_ARROW}, {"feather", FL_SOURCE_ARROW},
        {"jsonl", FL_SOURCE_JSONL},     {"ndjson", FL_SOURCE_JSONL},
    };
    for (size_t i = 0; i < FL_COUNT(known); i++)
        if (fl_name_has_extension(name, known[i].extension))
            return known[i].format;
    return FL_SOURCE_AUTO;
}

static bool starts_with(fl_bytes bytes, const char *start)
{
    return bytes.size >= strlen(start) && memcmp(bytes.data, start, strlen(start)) == 0;
}

static fl_source_format format_by_content(fl_bytes start)
{
    /* A Parquet page's header starts with \x15, so a list whose first id is PAR1 is no Parquet. */
    if (starts_with(start, "PAR1\x15"))
        return FL_SOURCE_PARQUET;
    if (starts_with(start, "\xff\xff\xff\xff") ||
        (start.size >= sizeof "ARROW1" && memcmp(start.data, "ARROW1", sizeof "ARROW1") == 0))
        return FL_SOURCE_ARROW;
    size_t at = fl_text_mark_length((const char *)start.data, start.size);
    for (const char *expected = "{\""; *expected; expected++, at++) {
        while (at < start.size && isspace(start.data[at]))
            at++;
        if (at == start.size || start.data[at] != (uint8_t)*expected)
            return FL_SOURCE_AUTO;
    }
    return FL_SOURCE_JSONL;
}

/* Walking a folder */

typedef struct {
    const fl_source_opts *opts;
    fl_source_format format; /* whose files to collect; FL_SOURCE_AUTO for those of any table */
    fl_arena *arena;
    fl_buffer folders, paths; /* of const char * */
    const char *folder;       /* that is being listed */
    bool is_versioned;        /* it has the log of a Delta or Iceberg table */
} folder_walk;

static size_t count_of(const fl_buffer *paths)
{
    return paths->size / sizeof(const char *);
}

static const char *path_at(const fl_buffer *paths, size_t position)
{
    return ((const char *const *)paths->data)[position];
}

static fl_status add_path(folder_walk *walk, const char *name, fl_buffer *paths, fl_error *err)
{
    char path[PATH_MAX];
    FL_TRY(fl_name_path(walk->folder, name, path, err));
    const char *copy = fl_arena_text(walk->arena, path, strlen(path));
    return copy ? fl_buffer_append(paths, &copy, sizeof copy, err) : fl_fail_memory(err);
}

/* Spark's own files start with an underscore. `datasets` keeps the results of map and filter beside
 * a dataset's files. */
static bool is_aside(const char *name)
{
    return fl_name_is_hidden(name) || (*name == '_' && !strchr(name, '=')) ||
           (strncmp(name, "cache-", strlen("cache-")) == 0 && fl_name_has_extension(name, "arrow"));
}

static bool is_wanted(const folder_walk *walk, const char *name)
{
    fl_source_format format = format_by_extension(name);
    if (walk->format == FL_SOURCE_IMAGEFOLDER)
        return fl_text_find(name, metadata_names) >= 0;
    return format != FL_SOURCE_AUTO && (walk->format == FL_SOURCE_AUTO || format == walk->format);
}

static fl_status take_entry(void *context, const fl_folder_entry *entry, fl_error *err)
{
    folder_walk *walk = context;
    const char *name = entry->name;
    walk->is_versioned |= strcmp(name, "_delta_log") == 0 || strstr(name, ".metadata.json");
    if (fl_name_is_hidden(name))
        return FL_OK;
    if (entry->failure && entry->failure->status == FL_ERR_IO)
        return fl_fail(err, FL_ERR_IO, "%s: %s", name, entry->failure->message);
    if (walk->format == FL_SOURCE_AUTO && entry->kind != FL_OBJECT_FOLDER && fl_name_is_image(name))
        return fl_fail(err, FL_ERR_VALUE, "it is a folder of images");
    if (entry->kind == FL_OBJECT_FOLDER && (walk->format == FL_SOURCE_AUTO || !is_aside(name)))
        return add_path(walk, name, &walk->folders, err);
    /* A broken link is kept, to be reported when it is opened. */
    return !is_aside(name) && is_wanted(walk, name) ? add_path(walk, name, &walk->paths, err)
                                                    : FL_OK;
}

static fl_status walk_folder(folder_walk *walk, const char *folder, int depth, size_t *visits,
                             fl_error *err)
{
    bool is_search = walk->format == FL_SOURCE_AUTO && walk->paths.size == 0;
    if (depth > MAX_DEPTH || ++*visits > (is_search ? MAX_FOLDERS_WITHOUT_TABLES : MAX_FOLDERS))
        return fl_fail(
            err, FL_ERR_VALUE,
            "%s lies over %d folders deep, or among over %d; name the table's files with "
            "a pattern, such as FOLDER/*.parquet",
            folder, MAX_DEPTH, MAX_FOLDERS);
    size_t first = count_of(&walk->folders), found = walk->paths.size;
    walk->folder = folder;
    fl_folder_visitor visitor = {
        .is_ignored = fl_name_is_hidden, .visit = take_entry, .context = walk};
    if (fl_storage_list(walk->opts->storage, folder, &visitor, err) != FL_OK)
        return fl_error_context(err, "cannot list %s", folder);
    size_t end = count_of(&walk->folders);
    /* Metadata speaks for all that lies below it. */
    if (walk->format == FL_SOURCE_IMAGEFOLDER && walk->paths.size > found)
        end = first;
    if (end > first)
        qsort((const char **)walk->folders.data + first, end - first, sizeof(char *),
              fl_compare_file_names);
    for (size_t i = first; i < end; i++)
        FL_TRY(walk_folder(walk, path_at(&walk->folders, i), depth + 1, visits, err));
    return FL_OK;
}

static fl_status find_in_folder(folder_walk *walk, fl_error *err)
{
    fl_status status = walk_folder(walk, walk->opts->path, 0, &(size_t){0}, err);
    fl_buffer_free(&walk->folders);
    if (walk->paths.size > 0)
        qsort(walk->paths.data, count_of(&walk->paths), sizeof(char *), fl_compare_file_names);
    return status;
}

/* Recognising */

static fl_source_format given_format(const fl_source_opts *opts)
{
    return opts->format >= FL_SOURCE_PARQUET ? opts->format : FL_SOURCE_AUTO;
}

static bool is_in_name(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '-' || byte == '.';
}

static bool has_name(const char *text, size_t size, const char *name)
{
    const char *end = text + size;
    size_t length = strlen(name);
    for (const char *at = text; (at = memmem(at, end - at, name, length)); at++)
        if ((at == text || !is_in_name(at[-1])) && (at + length == end || !is_in_name(at[length])))
            return true;
    return false;
}

/* Whether the file has the column of paths, which a file that only shares the name would lack. */
static bool is_metadata(const fl_storage *storage, const char *path)
{
    char block[64 << 10];
    size_t size = 0;
    fl_error ignored;
    fl_object file;
    fl_object_info info;
    if (fl_storage_describe(storage, path, &info, &ignored) != FL_OK ||
        fl_storage_open(storage, path, &file, &ignored) != FL_OK)
        return false;
    bool is_parquet = format_by_extension(path) == FL_SOURCE_PARQUET;
    int64_t start = is_parquet ? FL_MAX(info.size - (int64_t)sizeof block, 0) : 0;
    if (fl_object_read(file, start, block, sizeof block, &size, &ignored) != FL_OK)
        size = 0;
    fl_object_close(file);
    return has_name(block, size, FL_METADATA_PATHS);
}

static const char *find_metadata(const fl_storage *storage, const char *folder)
{
    char path[PATH_MAX];
    for (const char *const *name = metadata_names; *name; name++)
        if (fl_name_join(folder, *name, path, sizeof path) && is_metadata(storage, path))
            return *name;
    return NULL;
}

static fl_status count_subfolder(void *context, const fl_folder_entry *entry, fl_error *err)
{
    int *count = context;
    if (fl_name_is_hidden(entry->name) || entry->kind != FL_OBJECT_FOLDER)
        return FL_OK;
    return ++*count > 1 ? fl_fail(err, FL_ERR_VALUE, "it has several folders") : FL_OK;
}

/* Several folders may be classes, which metadata beside them does not overrule. */
static bool is_image_folder(const fl_source_opts *opts)
{
    char train[PATH_MAX];
    bool is_at_top = find_metadata(opts->storage, opts->path);
    if (!is_at_top && !(fl_name_join(opts->path, "train", train, sizeof train) &&
                        find_metadata(opts->storage, train)))
        return false;
    fl_folder_visitor visitor = {
        .is_ignored = fl_name_is_hidden, .visit = count_subfolder, .context = &(int){0}};
    return fl_storage_list(opts->storage, opts->path, &visitor, &(fl_error){0}) == FL_OK;
}

/* A folder is a table only if it has no image at all. Parquet and Arrow come before JSON Lines,
 * which often lies beside them. */
fl_source_format fl_table_recognise_folder(const fl_source_opts *opts)
{
    if (opts->format != FL_SOURCE_AUTO)
        return given_format(opts);
    if (is_image_folder(opts))
        return FL_SOURCE_IMAGEFOLDER;
    fl_arena arena = {0};
    folder_walk walk = {.opts = opts, .arena = &arena};
    fl_source_format format = FL_SOURCE_AUTO;
    if (find_in_folder(&walk, &(fl_error){0}) == FL_OK)
        for (size_t i = 0; i < count_of(&walk.paths); i++) {
            fl_source_format found = format_by_extension(path_at(&walk.paths, i));
            format = format == FL_SOURCE_AUTO ? found : FL_MIN(format, found);
        }
    fl_buffer_free(&walk.paths);
    fl_arena_free(&arena);
    return format;
}

fl_source_format fl_table_recognise_file(const fl_source_opts *opts, fl_bytes start)
{
    if (strcmp(opts->path, FL_TABLE_IN_MEMORY) == 0)
        return FL_SOURCE_ARROW;
    /* A label list with boxes has JSON in its cells, so it is read as a table. */
    if (opts->box_format != FL_BOXES_NONE &&
        (opts->format == FL_SOURCE_LIST || fl_name_has_extension(opts->path, "csv") ||
         fl_name_has_extension(opts->path, "tsv")))
        return FL_SOURCE_LIST;
    if (opts->format != FL_SOURCE_AUTO)
        return given_format(opts);
    fl_source_format format = format_by_content(start);
    return format != FL_SOURCE_AUTO ? format : format_by_extension(opts->path);
}

static fl_status note_first_match(void *format, const char *path, fl_error *err)
{
    *(fl_source_format *)format = format_by_extension(path);
    return fl_fail(err, FL_ERR_VALUE, "one match is enough");
}

fl_source_format fl_table_recognise_pattern(const fl_source_opts *opts)
{
    if (opts->format != FL_SOURCE_AUTO)
        return given_format(opts);
    fl_source_format format = format_by_extension(opts->path);
    if (format == FL_SOURCE_AUTO && !strchr(fl_name_base(opts->path), '.'))
        fl_storage_match(opts->storage, opts->path, note_first_match, &format, &(fl_error){0});
    return format;
}

void fl_table_warn_of_tree(const fl_builder *builder, const fl_log *log)
{
    const fl_source_opts *opts = builder->opts;
    if (opts->format != FL_SOURCE_AUTO)
        return;
    char folder[PATH_MAX];
    bool has_classes = builder->classes.count > 0;
    const char *metadata = has_classes ? find_metadata(opts->storage, opts->path) : NULL;
    if (!metadata && has_classes &&
        fl_name_join(opts->path, builder->classes.at[0], folder, sizeof folder))
        metadata = find_metadata(opts->storage, folder);
    if (metadata)
        fl_log_warning(
            log,
            "%s: the labels are the folders' names, and %s is not read; set source.format "
            "to imagefolder to read it, or to tree to keep these labels",
            opts->path, metadata);
    else if (builder->table_files >= (int64_t)fl_builder_size(builder))
        fl_log_warning(log,
                       "%s: it is read as a folder of %zu images, though it has %lld Parquet or "
                       "Arrow files; set source.format to parquet or arrow to read those",
                       opts->path, fl_builder_size(builder), (long long)builder->table_files);
}

/* What would give a dataset other than the one meant */

static unsigned splits_named_in(const char *name)
{
    unsigned splits = 0;
    for (size_t length; *name; name += FL_MAX(length, 1)) {
        for (length = 0; isalpha((unsigned char)name[length]);)
            length++;
        char word[16];
        if (length > 0 && length < sizeof word) {
            *(char *)mempcpy(word, name, length) = '\0';
            splits |= fl_split_named(word);
        }
    }
    return splits;
}

/* Gives a file of another split than the first file that has one. */
static const fl_table_file *find_other_split(const fl_table_file *files, size_t count,
                                             const fl_table_file **first)
{
    *first = NULL;
    for (const fl_table_file *file = files; file < files + count; file++) {
        unsigned splits = splits_named_in(file->name);
        if (splits && *first && splits != splits_named_in((*first)->name))
            return file;
        if (splits && !*first)
            *first = file;
    }
    return NULL;
}

/* Whether source.where chooses among folders such as split=train. */
static bool is_split_chosen(const fl_source_opts *opts, const char *name)
{
    for (int i = 0; i < opts->field_count; i++) {
        const fl_field_opts *field = &opts->fields[i];
        size_t length = strlen(field->from);
        if (!field->selector_of || strcmp(field->selector_of, "where") != 0)
            continue;
        for (const char *at = name, *end; (end = strchr(at, '/')); at = end + 1) {
            char folder[PATH_MAX];
            snprintf(folder, sizeof folder, "%.*s", (int)(end - at), at);
            if (strncasecmp(folder, field->from, length) == 0 && folder[length] == '=' &&
                splits_named_in(folder + length))
                return true;
        }
    }
    return false;
}

/* Hugging Face names its files like train-00002-of-00014, perhaps with a hash after that. */
static fl_status check_all_are_there(const fl_table_file *files, size_t count, fl_error *err)
{
    for (size_t start = 0, end; start < count; start = end) {
        const char *name = files[start].name, *of = strstr(fl_name_base(name), "-of-"),
                   *number = of;
        end = start + 1;
        while (of && number > name && isdigit((unsigned char)number[-1]))
            number--;
        if (number == of || !isdigit((unsigned char)of[strlen("-of-")]))
            continue;
        while (end < count && strncmp(files[end].name, name, number - name) == 0 &&
               isdigit((unsigned char)files[end].name[number - name]))
            end++;
        size_t expected = strtoull(of + strlen("-of-"), NULL, 10);
        if (end - start != expected)
            return fl_fail(err, FL_ERR_VALUE,
                           "%s is one of %zu files, but %zu are there; mend the download, or name "
                           "the files to use with a pattern",
                           name, expected, end - start);
    }
    return FL_OK;
}

static fl_status check_files(const fl_table *table, const fl_table_file *files, size_t count,
                             bool is_folder, fl_error *err)
{
    const char *path = table->builder->opts->path;
    const fl_table_file *first, *other = find_other_split(files, count, &first);
    if (other && is_split_chosen(table->builder->opts, other->name))
        other = NULL;
    if (other && is_folder)
        return fl_fail(
            err, FL_ERR_VALUE,
            "it holds several splits, such as %s and %s; name one, by its folder or with "
            "a pattern such as FOLDER/train-*.parquet",
            first->name, other->name);
    if (other && !strchr(path, '{'))
        fl_log_warning(table->log,
                       "%s matches several splits, such as %s and %s; name one, or write "
                       "{train,test} in source.path to join them",
                       path, first->name, other->name);
    return is_folder ? check_all_are_there(files, count, err) : FL_OK;
}

/* Reading */

typedef struct {
    const fl_storage *storage;
    fl_table_file *files;
} describing;

static fl_status describe_file(void *context, size_t position, int thread, fl_error *err)
{
    (void)thread;
    const describing *job = context;
    fl_table_file *file = &job->files[position];
    if (fl_storage_describe(job->storage, file->path, &file->info, err) != FL_OK)
        return fl_error_context(err, "%s", file->path);
    if (file->info.kind != FL_OBJECT_FILE)
        return fl_fail(err, FL_ERR_VALUE, "%s is not a regular file", file->path);
    fl_object_await_next_tick(&file->info);
    return FL_OK;
}

/* A file that is still being written may end in the middle of its rows. */
static fl_status check_unchanged(void *context, size_t position, int thread, fl_error *err)
{
    const fl_table_file *file = &((const describing *)context)->files[position];
    uint64_t version = file->info.version;
    FL_TRY(describe_file(context, position, thread, err));
    if (file->info.version != version)
        return fl_fail(err, FL_ERR_IO, "%s changed while it was being read", file->path);
    return FL_OK;
}

static fl_status read_text_files(fl_table *table, const fl_table_file *files, size_t count,
                                 fl_error *err)
{
    bool is_metadata = table->builder->format == FL_SOURCE_IMAGEFOLDER;
    for (const fl_table_file *file = files; file < files + count; file++) {
        FL_TRY(fl_table_start_part(table, file->name, err));
        bool is_csv = table->builder->format == FL_SOURCE_LIST ||
                      (is_metadata && fl_name_has_extension(file->path, "csv"));
        fl_status status = is_csv ? fl_table_read_csv(table, file->path,
                                                      is_metadata ? FL_METADATA_PATHS : NULL, err)
                                  : fl_table_read_json_lines(table, file->path, err);
        if (status != FL_OK)
            return count > 1 || is_metadata ? fl_error_context(err, "%s", file->name) : status;
    }
    return FL_OK;
}

static fl_status read_files(fl_table *table, fl_table_file *files, size_t count, fl_error *err)
{
    fl_source_format format = table->builder->format;
    if (format == FL_SOURCE_IMAGEFOLDER) {
        for (size_t i = 1; i < count; i++)
            if (strcmp(fl_name_base(files[i].name), fl_name_base(files->name)) != 0)
                return fl_fail(err, FL_ERR_VALUE,
                               "it has both %s and %s; keep one kind of metadata", files->name,
                               files[i].name);
        format = format_by_extension(files->name);
    }
    fl_parallel_work each = {.count = count,
                             .run = describe_file,
                             .context = &(describing){table->builder->opts->storage, files},
                             .threads = FL_LISTING_THREADS};
    FL_TRY(fl_parallel_run(&each, err));
    fl_status status = format == FL_SOURCE_PARQUET || format == FL_SOURCE_ARROW
                           ? fl_table_read_with_pyarrow(table, format, files, count, err)
                           : read_text_files(table, files, count, err);
    each.run = check_unchanged;
    fl_error change;
    return fl_parallel_run(&each, &change) == FL_OK ? status : (*err = change).status;
}

static fl_status find_paths(folder_walk *walk, bool is_folder, fl_error *err)
{
    if (!is_folder && walk->format == FL_SOURCE_IMAGEFOLDER)
        return fl_fail(err, FL_ERR_VALUE, "source.format is imagefolder, but this is no folder");
    if (!is_folder)
        return fl_pattern_expand(walk->opts->storage, walk->opts->path, walk->arena, &walk->paths,
                                 err);
    FL_TRY(find_in_folder(walk, err));
    if (walk->is_versioned)
        return fl_fail(err, FL_ERR_VALUE,
                       "it is a Delta or Iceberg table, whose files also hold deleted rows; export "
                       "it as plain Parquet");
    if (walk->paths.size == 0)
        return fl_fail(err, FL_ERR_VALUE, "it has no %s",
                       walk->format == FL_SOURCE_IMAGEFOLDER
                           ? "metadata.jsonl, metadata.csv or metadata.parquet"
                           : "file with the extension of source.format");
    return FL_OK;
}

/* The length of the start of `source.path` that names a folder, with the slash after it. */
static size_t folder_length(const char *path, bool is_folder, const char *first_match)
{
    if (is_folder)
        return strlen(path) + (path[strlen(path) - 1] != '/');
    size_t length = 0;
    while (path[length] && path[length] == first_match[length])
        length++;
    while (length > 0 && path[length - 1] != '/')
        length--;
    return length;
}

static fl_status read_paths(fl_table *table, const fl_buffer *paths, bool is_folder,
                            const char **folder, fl_error *err)
{
    fl_builder *builder = table->builder;
    size_t count = count_of(paths);
    size_t length = folder_length(builder->opts->path, is_folder, path_at(paths, 0));
    fl_table_file *files = fl_arena_alloc(&builder->arena, count * sizeof *files);
    if (!files || !(*folder = fl_arena_text(&builder->arena, path_at(paths, 0), length)))
        return fl_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        files[i].path = path_at(paths, i);
        files[i].name = files[i].path + strnlen(files[i].path, length);
    }
    FL_TRY(check_files(table, files, count, is_folder, err));
    return read_files(table, files, count, err);
}

fl_status fl_table_read(fl_table *table, const char **folder, fl_error *err)
{
    fl_builder *builder = table->builder;
    const fl_source_opts *opts = builder->opts;
    fl_status status;
    if (strcmp(opts->path, FL_TABLE_IN_MEMORY) == 0) {
        fl_object file;
        *folder = "";
        FL_TRY(fl_storage_open(NULL, opts->path, &file, err));
        status = fl_table_read_column_file(table, file, NULL, 0, err);
        fl_object_close(file);
        return status;
    }
    fl_object_info info;
    bool is_folder = fl_storage_describe(opts->storage, opts->path, &info, err) == FL_OK &&
                     info.kind == FL_OBJECT_FOLDER;
    folder_walk walk = {.opts = opts, .format = builder->format, .arena = &builder->arena};
    status = find_paths(&walk, is_folder, err);
    if (status == FL_OK)
        status = read_paths(table, &walk.paths, is_folder, folder, err);
    fl_buffer_free(&walk.paths);
    return status;
}
