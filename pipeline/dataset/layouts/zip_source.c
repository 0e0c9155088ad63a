/* Finds what a path to a zip file stands for, and has it listed. */
#include "pipeline/dataset/layouts/zip_source.h"

#include <string.h>

#include "pipeline/dataset/layouts/annotations/formats.h"
#include "pipeline/dataset/layouts/labels.h"
#include "pipeline/dataset/layouts/tables/table_files.h"
#include "pipeline/storage/names.h"

/* More text files than this are captions or annotations. */
enum { MAX_LISTS = 8 };

/* The way from the top of a zip file to the folder that holds all its images. */
typedef struct {
    const char *path; /* of that folder */
    int depth;
    /* The files on the way that may be label lists. */
    const char *lists[MAX_LISTS];
    int64_t list_count;
    bool has_list_above; /* and not only within that folder */
    const char *nested;  /* NULL, or a container in a zip file that has no images */
} descent;

typedef struct {
    fl_builder *builder;
    const fl_log *log;
    fl_source_opts opts; /* as the layout sees them */
    fl_field_opts fields[FL_MAX_DECLARED_FIELDS];
    fl_zip_storage zips;
    fl_classes given_classes;
    descent images; /* zeroed unless source.path is a zip file's own */
} zip_source;

static bool may_be_list(const fl_zip_entry *entry)
{
    static const char *const extensions[] = {"csv", "tsv", "txt", "jsonl", "parquet"};
    if (entry->kind != FL_ZIP_FILE || fl_name_is_hidden(entry->name) ||
        strncasecmp(entry->name, "readme", 6) == 0 || strncasecmp(entry->name, "licen", 5) == 0)
        return false;
    for (size_t i = 0; i < FL_COUNT(extensions); i++)
        if (fl_name_has_extension(entry->name, extensions[i]))
            return true;
    return false;
}

static fl_status join(zip_source *source, const char *folder, const char *name, const char **joined,
                      fl_error *err)
{
    char path[PATH_MAX];
    FL_TRY(fl_name_path(folder, name, path, err));
    *joined = fl_arena_text(&source->builder->arena, path, strlen(path));
    return *joined ? FL_OK : fl_fail_memory(err);
}

/* Whether it would be read by its metadata file if it were unpacked. */
static bool is_image_folder(const zip_source *source, const char *path)
{
    fl_source_opts opts = source->opts;
    opts.path = path;
    return fl_table_recognise_folder(&opts) == FL_SOURCE_IMAGEFOLDER;
}

/* As in tar files, folders that hold all the images are no classes, unless source.classes names
 * them. `way` stays zeroed unless the path is a zip file's own. */
static fl_status descend(zip_source *source, const char *path, descent *way, fl_error *err)
{
    fl_mounted_zip *zip;
    const char *within;
    FL_TRY(fl_zip_storage_find(&source->zips, path, &zip, &within, err));
    if (!zip || *within)
        return FL_OK;
    way->path = path;
    for (uint32_t i = 1; !fl_zip_entry_at(&zip->index, 0)->holds_images && !way->nested &&
                         i < fl_zip_index_size(&zip->index);
         i++) {
        const char *name = fl_zip_entry_at(&zip->index, i)->name;
        way->nested = fl_zip_names_container(name) && !fl_name_is_hidden(name) ? name : NULL;
    }
    for (const fl_zip_entry *folder = fl_zip_entry_at(&zip->index, 0);; way->depth++) {
        const fl_zip_entry *entry, *holder = NULL;
        size_t holders = 0;
        bool has_metadata = false;
        for (uint32_t i = folder->first_child; i; i = entry->next_sibling) {
            entry = fl_zip_entry_at(&zip->index, i);
            holders += entry->holds_images;
            has_metadata |= fl_name_is_metadata(entry->name);
            holder = entry->holds_images ? entry : holder;
            if (may_be_list(entry) && way->list_count++ < MAX_LISTS)
                FL_TRY(join(source, way->path, entry->name, &way->lists[way->list_count - 1], err));
        }
        if (holders != 1 || holder->kind != FL_ZIP_FOLDER ||
            (has_metadata && is_image_folder(source, way->path)))
            return FL_OK;
        int64_t label;
        FL_TRY(fl_classes_find(&source->given_classes, holder->name, &label, err));
        if (label >= 0)
            return FL_OK;
        way->has_list_above = way->list_count > 0;
        FL_TRY(join(source, way->path, holder->name, &way->path, err));
        folder = holder;
    }
}

static bool has_lists(const descent *way)
{
    return way->list_count > 0 && way->list_count <= MAX_LISTS;
}

/* Ends a message. */
static fl_status name_lists(const descent *way, fl_error *err)
{
    fl_error_append(err,
                    "; to read a label list within the zip file, give its path as source.path");
    for (int64_t i = FL_MIN(way->list_count, MAX_LISTS); i-- > 0;)
        fl_error_append(err, "%s%.200s",
                        i + 1 == FL_MIN(way->list_count, MAX_LISTS) ? ": " : " or ", way->lists[i]);
    return err->status;
}

/* A list is never chosen unasked, since it may be a sample submission with made-up labels. */
static fl_status choose_path(zip_source *source, fl_error *err)
{
    fl_source_opts *opts = &source->opts;
    descent *images = &source->images, masks = {0};
    if (fl_format_has_annotations(opts->format))
        return FL_OK; /* they lie beside the folder of images, and say where that is */
    FL_TRY(fl_classes_start(&source->given_classes, opts->classes, err));
    FL_TRY(descend(source, opts->path, images, err));
    if (!images->path)
        return FL_OK;
    if (opts->format == FL_SOURCE_LIST) {
        if (images->list_count != 1) {
            fl_error_set(err, FL_ERR_VALUE, "source.format is list, but there is %s",
                         images->list_count > 1 ? "more than one" : "none in sight");
            return name_lists(images, err);
        }
        opts->path = images->lists[0];
        return FL_OK;
    }
    if (images->depth > 0)
        fl_log_line(source->log, "%s: all images lie in %s, which is read as the dataset",
                    opts->path, images->path);
    opts->path = images->path;
    if (opts->masks)
        FL_TRY(descend(source, opts->masks, &masks, err));
    opts->masks = masks.path ? masks.path : opts->masks;
    return FL_OK;
}

static fl_status recognise_within(zip_source *source, fl_path_kind *kind, fl_error *err)
{
    FL_TRY(fl_zip_storage_mount(&source->zips, source->opts.path, err));
    FL_TRY(choose_path(source, err));
    FL_TRY(fl_layouts_recognise_format(&source->opts, kind, &source->builder->format, err));
    if (*kind == FL_PATH_ZIP || *kind == FL_PATH_LISTING)
        return fl_zip_refuse_nested("it", err);
    /* Shards cannot be read here, so a pattern that does not ask for them is one of images. */
    const fl_source_opts *opts = &source->opts;
    if (*kind == FL_PATH_SHARDS && opts->format != FL_SOURCE_WEBDATASET &&
        !fl_zip_names_container(opts->path) &&
        fl_storage_describe(opts->storage, opts->path, &(fl_object_info){0}, &(fl_error){0}) !=
            FL_OK)
        *kind = FL_PATH_FOLDER;
    return FL_OK;
}

static void warn_of_unread_lists(const zip_source *source)
{
    const fl_source_opts *opts = &source->opts;
    bool lacks_targets = source->builder->classes.count == 0 && !fl_labels_are_optional(opts);
    if (!has_lists(&source->images) || opts->format != FL_SOURCE_AUTO ||
        opts->label_from != FL_FROM_AUTO || source->builder->format != FL_SOURCE_TREE ||
        !(lacks_targets || source->images.has_list_above))
        return;
    fl_error text;
    fl_error_set(&text, FL_ERR_VALUE, "%s",
                 source->builder->classes.count > 0 ? "the labels come from the folders' names"
                                                    : "the images have no labels");
    name_lists(&source->images, &text);
    fl_log_warning(source->log, "%s: %s; otherwise set source.format to tree", source->zips.subject,
                   text.message);
}

static void note_code_pages(const zip_source *source)
{
    for (const fl_mounted_zip *zip = source->zips.zips; zip; zip = zip->next)
        if (zip->index.cp437_name)
            fl_log_line(source->log,
                        "%s: names such as %s are not in UTF-8, and are read as code page 437; if "
                        "they look wrong, make the zip file again with UTF-8 names",
                        zip->container.path, zip->index.cp437_name);
}

/* A zip file of partners is read as one of images is, from the folder that holds them all. */
static fl_status mount_pair_folders(zip_source *source, fl_error *err)
{
    for (int i = 0; i < source->opts.field_count; i++) {
        fl_field_opts *field = &source->fields[i];
        *field = source->opts.fields[i];
        descent way = {0};
        if (field->folder)
            FL_TRY(fl_zip_storage_mount(&source->zips, field->folder, err));
        if (field->is_by_name)
            FL_TRY(descend(source, field->folder, &way, err));
        field->folder = way.path ? way.path : field->folder;
    }
    source->opts.fields = source->fields;
    return FL_OK;
}

static fl_status list_within(zip_source *source, fl_path_kind kind, fl_layout_lister *list,
                             fl_error *err)
{
    fl_builder *builder = source->builder;
    const char *folders[] = {source->opts.root, source->opts.masks};
    for (size_t i = 0; i < FL_COUNT(folders); i++)
        if (folders[i])
            FL_TRY(fl_zip_storage_mount(&source->zips, folders[i], err));
    if (kind == FL_PATH_ZIP)
        FL_TRY(recognise_within(source, &kind, err));
    FL_TRY(mount_pair_folders(source, err));
    /* Without a zip file so far, only a list, a table or annotations could lead into one. */
    if (!source->zips.zips && (kind == FL_PATH_FOLDER || kind == FL_PATH_SHARDS))
        return list(builder, kind, source->log, err);

    builder->opts = &source->opts;
    fl_status status = list(builder, kind, source->log, err);
    note_code_pages(source);
    if (status == FL_ERR_VALUE && source->images.nested && kind != FL_PATH_TEXT)
        return fl_zip_refuse_nested(source->images.nested, err);
    if (status == FL_ERR_VALUE && kind == FL_PATH_FOLDER && has_lists(&source->images))
        return name_lists(&source->images, err);
    FL_TRY(status);
    if (kind == FL_PATH_FOLDER)
        warn_of_unread_lists(source);
    return fl_zip_members_find(builder, &source->zips, source->log, err);
}

fl_status fl_zip_source_list(fl_builder *builder, fl_path_kind kind, fl_layout_lister *list,
                             const fl_log *log, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    zip_source source = {.builder = builder, .log = log, .opts = *opts};
    fl_zip_storage_init(&source.zips, opts->storage, opts->path);
    source.opts.storage = &source.zips.storage;
    fl_status status = list_within(&source, kind, list, err);
    builder->opts = opts;
    fl_zip_storage_free(&source.zips);
    fl_classes_free(&source.given_classes);
    return status;
}
