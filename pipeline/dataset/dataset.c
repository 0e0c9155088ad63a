#include "pipeline/dataset/dataset.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <xxhash.h>

#include "pipeline/dataset/classes.h"
#include "pipeline/dataset/fingerprint.h"
#include "pipeline/dataset/layouts/list.h"
#include "pipeline/dataset/layouts/shard_paths.h"
#include "pipeline/dataset/layouts/shards.h"
#include "pipeline/dataset/layouts/tree.h"
#include "pipeline/dataset/masks.h"
#include "pipeline/dataset/names.h"
#include "pipeline/dataset/subset.h"
#include "pipeline/storage/storage.h"
#include "pipeline/support/file.h"
#include "pipeline/support/text.h"

static const char *const label_type_names[] = {
    [FL_LABELS_AUTO] = "auto",
    [FL_LABELS_INTEGER] = "integer",
    [FL_LABELS_REAL] = "real",
    [FL_LABELS_NAME] = "name",
    NULL,
};

const fl_option fl_source_options[] = {
    FL_OPT(fl_source_opts, path, PATH, .no_fingerprint = true,
           .help = "a folder, a label list, or tar shards by path, glob or {000..146} range"),
    FL_OPT(fl_source_opts, classes, LINES,
           .help = "the class names in the order of their labels; without it, those found, sorted"),
    FL_OPT(fl_source_opts, columns, TEXTS,
           .help = "a list's path column and then its label columns, by heading or by number from "
                   "1; for shards, the image's extension and then the label's"),
    FL_OPT(fl_source_opts, label_type, ENUM, .def = "auto", .names = label_type_names,
           .help = "what the labels of a list or of shards are; auto goes by their values"),
    FL_OPT(fl_source_opts, root, PATH, .no_fingerprint = true,
           .help = "the folder that a list's paths start from; without it, the list's own"),
    FL_OPT(fl_source_opts, pattern, TEXT, .no_fingerprint = true,
           .help = "turns a list's ids into paths, such as \"{id}.jpg\""),
    FL_OPT(fl_source_opts, delimiter, TEXT,
           .help = "between a list's cells: one character, or tab, comma, semicolon or space; "
                   "without it, the one that splits every row alike"),
    FL_OPT(fl_source_opts, skip_rows, INT, .def = "0", .max = INT_MAX,
           .help = "lines to pass over at the top of a list"),
    FL_OPT(fl_source_opts, masks, PATH, .no_fingerprint = true,
           .help = "the folder of segmentation masks, laid out as the images are"),
    FL_OPT(fl_source_opts, mask_suffix, TEXT, .def = ".png",
           .help = "what takes the place of an image's extension in its mask's name"),
    FL_OPT(fl_source_opts, mask_column, TEXT,
           .help = "a list's column of mask paths, by heading or by number from 1; for shards, the "
                   "mask's extension, such as seg.png"),
    FL_OPT(fl_source_opts, limit, INT, .min = 1, .max = INT_MAX, .no_fingerprint = true,
           .help = "use only this many samples, spread over the classes, for a smoke test"),
    FL_OPT(fl_source_opts, allow_missing, BOOL, .def = "false",
           .help = "treat a missing file as a bad sample instead of failing its batch"),
    FL_OPT(fl_source_opts, max_file_size, BYTES, .def = "256M", .min = 1, .max = INT_MAX,
           .no_fingerprint = true, .help = "a larger file is a bad sample"),
    FL_OPT(fl_source_opts, index_cache, PATH, .no_fingerprint = true,
           .help = "the folder that keeps shards' indexes; without it, ~/.cache/feedline/index"),
    {0},
};

enum { FIRST_FIELD_COLUMN = FL_COLUMN_MASK + 1 };

struct fl_dataset {
    fl_listing listing;
    uint64_t fingerprint, former_fingerprint;
    int64_t listed_size, largest_label; /* of the whole source */
    fl_buffer origins;
};

/* An option that the source would ignore is more likely a misunderstanding. */
static fl_status refuse_list_options(const fl_source_opts *opts, bool is_folder, fl_error *err)
{
    const struct {
        bool given;
        const char *name;
    } options[] = {
        {opts->root, "root"},
        {opts->pattern, "pattern"},
        {opts->delimiter, "delimiter"},
        {opts->skip_rows > 0, "skip_rows"},
        {is_folder && opts->columns.count > 0, "columns"},
        {is_folder && opts->label_type != FL_LABELS_AUTO, "label_type"},
    };
    for (size_t i = 0; i < FL_COUNT(options); i++)
        if (options[i].given)
            return fl_fail(err, FL_ERR_VALUE, "source.%s is for label lists, but source.path is %s",
                           options[i].name, is_folder ? "a folder" : "tar shards");
    return FL_OK;
}

static fl_status list_by_kind(fl_listing *listing, const fl_log *log, fl_error *err)
{
    const char *path = listing->opts->path;
    struct stat about;
    bool is_tar = true;
    if (stat(path, &about) != 0) {
        if (!fl_shard_paths_is_pattern(path))
            return fl_fail_on_path(err, "%m");
    } else if (S_ISDIR(about.st_mode)) {
        FL_TRY(refuse_list_options(listing->opts, true, err));
        return fl_tree_list(listing, log, err);
    } else {
        FL_TRY(fl_tar_recognise(path, &is_tar, err));
    }
    if (!is_tar)
        return fl_list_read(listing, &about, log, err);
    FL_TRY(refuse_list_options(listing->opts, false, err));
    return fl_shards_list(listing, log, err);
}

static fl_status note_empty_classes(fl_listing *listing, fl_error *err)
{
    if (listing->classes.count == 0 || listing->columns > 0)
        return FL_OK;
    bool *is_used = calloc(listing->classes.count, sizeof *is_used), is_labelled = false;
    if (!is_used)
        return fl_fail_memory(err);
    for (size_t i = 0; i < fl_listing_size(listing); i++)
        if (fl_listing_entry(listing, i)->label != FL_NO_LABEL)
            is_used[fl_listing_entry(listing, i)->label] = is_labelled = true;
    for (int label = 0; is_labelled && label < listing->classes.count; label++)
        if (!is_used[label])
            fl_listing_omit(listing, FL_OMIT_EMPTY_CLASS, listing->classes.at[label]);
    free(is_used);
    return FL_OK;
}

static fl_status note_twin_classes(fl_listing *listing, fl_error *err)
{
    fl_classes plain_names = {0};
    fl_status status = FL_OK;
    for (int label = 0; label < listing->classes.count && status == FL_OK; label++) {
        int64_t twin = -1;
        status = fl_classes_meet_twin(&plain_names, listing->classes.at[label], &twin, err);
        if (twin >= 0)
            fl_listing_omit(listing, FL_OMIT_TWIN_CLASS, listing->classes.at[label]);
    }
    fl_classes_free(&plain_names);
    return status;
}

static fl_status refuse_empty(const fl_listing *listing, fl_error *err)
{
    fl_error_set(err, FL_ERR_VALUE, "no images found");
    if (!listing->met_tar)
        return FL_ERR_VALUE;
    return fl_error_append(err, "; to read the shards in a folder, name them as FOLDER/*.tar, and "
                                "unpack a tar of tars into a folder first");
}

static fl_status list(fl_listing *listing, const fl_log *log, fl_error *err)
{
    FL_TRY(list_by_kind(listing, log, err));
    FL_TRY(note_empty_classes(listing, err));
    if (listing->opts->classes.count == 0)
        FL_TRY(note_twin_classes(listing, err));
    fl_listing_report(listing, log);
    if (listing->damaged_shards > 0 && listing->classes.count > listing->opts->classes.count)
        fl_log_line(log,
                    "%s: if a damaged shard held all of a class, the later classes' labels have "
                    "shifted; source.classes keeps them in place",
                    listing->opts->path);
    if (fl_listing_size(listing) == 0)
        return refuse_empty(listing, err);
    return fl_listing_check_masks(listing, err);
}

/* What describes the classes is settled first, so that every part of a split agrees on it. */
static fl_status fill(fl_dataset *dataset, const fl_log *log, fl_error *err)
{
    fl_listing *listing = &dataset->listing;
    FL_TRY(list(listing, log, err));
    dataset->listed_size = fl_dataset_size(dataset);
    dataset->largest_label = listing->classes.count - 1;
    for (size_t i = 0; listing->columns == 0 && i < fl_listing_size(listing); i++)
        dataset->largest_label =
            FL_MAX(dataset->largest_label, fl_listing_entry(listing, i)->label);
    FL_TRY(fl_listing_take_subset(listing, &dataset->origins, err));
    dataset->fingerprint = dataset->former_fingerprint = fl_fingerprint_names(listing);
    for (int k = 0; k < listing->field_count; k++)
        for (size_t i = 0; listing->fields[k].number > 0 && i < fl_listing_size(listing); i++) {
            fl_bytes value = fl_dataset_value(dataset, FIRST_FIELD_COLUMN + k, (int64_t)i);
            dataset->fingerprint = dataset->former_fingerprint =
                XXH3_64bits_withSeed(value.data, value.size, dataset->fingerprint);
        }
    if (listing->has_twin_shards)
        return fl_fingerprint_add_contents(listing, &dataset->fingerprint, err);
    return FL_OK;
}

fl_status fl_dataset_open(const fl_source_opts *opts, const fl_log *log, fl_dataset **dataset,
                          fl_error *err)
{
    *dataset = calloc(1, sizeof **dataset);
    if (!*dataset)
        return fl_fail_memory(err);
    (*dataset)->listing = (fl_listing){.opts = opts, .classes = opts->classes};
    if (fill(*dataset, log, err) == FL_OK)
        return FL_OK;
    fl_dataset_destroy(dataset);
    return fl_error_context(err, "%s", opts->path);
}

void fl_dataset_destroy(fl_dataset **dataset)
{
    if (!*dataset)
        return;
    fl_listing_free(&(*dataset)->listing);
    fl_buffer_free(&(*dataset)->origins);
    free(*dataset);
    *dataset = NULL;
}

int64_t fl_dataset_size(const fl_dataset *dataset)
{
    return (int64_t)fl_listing_size(&dataset->listing);
}

int64_t fl_dataset_listed_size(const fl_dataset *dataset)
{
    return dataset->listed_size;
}

int64_t fl_dataset_listed_index(const fl_dataset *dataset, int64_t index)
{
    return dataset->origins.size > 0 ? ((const int64_t *)dataset->origins.data)[index] : index;
}

int64_t fl_dataset_faults(const fl_dataset *dataset)
{
    return fl_listing_faults(&dataset->listing);
}

uint64_t fl_dataset_fingerprint(const fl_dataset *dataset)
{
    return dataset->fingerprint;
}

uint64_t fl_dataset_former_fingerprint(const fl_dataset *dataset)
{
    return dataset->former_fingerprint;
}

const char *fl_dataset_correction(const fl_dataset *dataset)
{
    return dataset->listing.correction;
}

fl_texts fl_dataset_classes(const fl_dataset *dataset)
{
    return dataset->listing.classes;
}

fl_status fl_dataset_class_count(const fl_dataset *dataset, int64_t *count, fl_error *err)
{
    enum { MAX_CLASSES = 1 << 24 };
    int64_t largest = dataset->largest_label;
    if (largest >= MAX_CLASSES)
        return fl_fail(err, FL_ERR_VALUE, "the label %lld is over the limit of %d classes",
                       (long long)largest, MAX_CLASSES);
    *count = largest + 1;
    return FL_OK;
}

/* NULL if the sample is a file of its own. */
static const fl_extent *extent_of(const fl_listing *listing, int64_t index)
{
    return listing->extents.size > 0 ? (const fl_extent *)listing->extents.data + index : NULL;
}

char *fl_dataset_path(const fl_dataset *dataset, int64_t index, char *out, size_t out_size)
{
    const fl_listing *listing = &dataset->listing;
    const fl_extent *extent = extent_of(listing, index);
    const char *name = fl_listing_name(listing, index);
    if (extent)
        snprintf(out, out_size, "%s:%s%s", extent->shard->path, listing->root, name);
    else
        fl_name_join(listing->root, name, out, out_size);
    return out;
}

fl_label_format fl_dataset_label_format(const fl_dataset *dataset)
{
    int columns = dataset->listing.columns;
    return (fl_label_format){columns > 0 ? FL_FLOAT32 : FL_INT64, columns};
}

void fl_dataset_label(const fl_dataset *dataset, int64_t index, void *label)
{
    const fl_listing *listing = &dataset->listing;
    if (listing->columns > 0)
        memcpy(label, fl_listing_values(listing, index), listing->columns * sizeof(float));
    else
        memcpy(label, &fl_listing_entry(listing, index)->label, sizeof(int64_t));
}

static fl_status check_size(const fl_dataset *dataset, int64_t size, fl_error *err)
{
    int64_t max_size = dataset->listing.opts->max_file_size;
    if (size > max_size)
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "%lld bytes, over source.max_file_size (%lld)",
                       (long long)size, (long long)max_size);
    return FL_OK;
}

static fl_status read_member(const fl_dataset *dataset, const fl_extent *extent, fl_buffer *bytes,
                             fl_error *err)
{
    FL_TRY(check_size(dataset, extent->size, err));
    return fl_shard_file_read(extent->shard, extent->offset, extent->size, bytes, err);
}

static fl_status read_whole(const fl_dataset *dataset, int file, fl_buffer *bytes, fl_error *err)
{
    struct stat about;
    if (fstat(file, &about) != 0)
        return fl_fail(err, FL_ERR_IO, "%m");
    if (!S_ISREG(about.st_mode))
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "not a regular file");
    FL_TRY(check_size(dataset, about.st_size, err));
    return fl_storage_read(file, 0, about.st_size, bytes, err);
}

static fl_status read_file(const fl_dataset *dataset, const char *path, fl_buffer *bytes,
                           fl_error *err)
{
    int file;
    FL_TRY(fl_storage_open(path, &file, err));
    fl_status status = read_whole(dataset, file, bytes, err);
    close(file);
    return status;
}

fl_status fl_dataset_read(const fl_dataset *dataset, int64_t index, fl_buffer *bytes, fl_error *err)
{
    const fl_extent *extent = extent_of(&dataset->listing, index);
    if (extent)
        return read_member(dataset, extent, bytes, err);
    char path[PATH_MAX + 1]; /* a path cut to fit is still one that open refuses */
    return read_file(dataset, fl_dataset_path(dataset, index, path, sizeof path), bytes, err);
}

bool fl_dataset_has_masks(const fl_dataset *dataset)
{
    return fl_listing_has_masks(&dataset->listing);
}

fl_status fl_dataset_add_mask_path(const fl_dataset *dataset, int64_t index, fl_error *err)
{
    char path[PATH_MAX];
    return fl_error_context(err, "its mask %s",
                            fl_listing_mask_path(&dataset->listing, index, path, sizeof path));
}

fl_status fl_dataset_read_mask(const fl_dataset *dataset, int64_t index, fl_buffer *bytes,
                               fl_error *err)
{
    const fl_listing *listing = &dataset->listing;
    const fl_extent *extent = fl_listing_mask_extent(listing, index);
    char path[PATH_MAX + 1];
    fl_status status =
        extent ? read_member(dataset, extent, bytes, err)
               : read_file(dataset, fl_listing_mask_path(listing, index, path, sizeof path), bytes,
                           err);
    return status == FL_OK ? FL_OK : fl_dataset_add_mask_path(dataset, index, err);
}

int fl_dataset_find_column(const fl_dataset *dataset, fl_column_role role)
{
    return role != FL_COLUMN_MASK || fl_dataset_has_masks(dataset) ? (int)role : FL_NO_COLUMN;
}

fl_column fl_dataset_column(const fl_dataset *dataset, int column)
{
    if (column >= FIRST_FIELD_COLUMN) {
        const fl_field_column *field = &dataset->listing.fields[column - FIRST_FIELD_COLUMN];
        return (fl_column){field->name, .is_reference = field->number == 0};
    }
    if (column == FL_COLUMN_LABEL)
        return (fl_column){"label", .is_numeric = true, .format = fl_dataset_label_format(dataset)};
    return (fl_column){column == FL_COLUMN_MASK ? "mask" : "image", .is_reference = true};
}

fl_field_source fl_dataset_field_source(const fl_dataset *dataset, int field)
{
    const fl_listing *listing = &dataset->listing;
    const char *from = listing->opts->fields[field].from;
    fl_field_source source = {FL_NO_COLUMN};
    size_t longest = 0;
    int64_t number = 0;
    fl_text_to_count(from, &number);
    for (int i = 0; i < listing->field_count; i++) {
        const fl_field_column *column = &listing->fields[i];
        size_t length = strlen(column->name);
        if (strcasecmp(column->name, from) == 0)
            return (fl_field_source){FIRST_FIELD_COLUMN + i};
        if (column->number > 0 && column->number == number)
            source.column = FIRST_FIELD_COLUMN + i;
        if (column->number == 0 && length > longest && strncmp(column->name, from, length) == 0 &&
            from[length] == '.') {
            source = (fl_field_source){FIRST_FIELD_COLUMN + i, from + length + 1};
            longest = length;
        }
    }
    return source;
}

fl_bytes fl_dataset_value(const fl_dataset *dataset, int column, int64_t index)
{
    const fl_listing *listing = &dataset->listing;
    if (column >= FIRST_FIELD_COLUMN)
        return fl_field_column_text(&listing->fields[column - FIRST_FIELD_COLUMN],
                                    fl_dataset_listed_index(dataset, index));
    if (listing->columns > 0)
        return (fl_bytes){(const uint8_t *)fl_listing_values(listing, index),
                          listing->columns * sizeof(float)};
    return (fl_bytes){(const uint8_t *)&fl_listing_entry(listing, index)->label, sizeof(int64_t)};
}

fl_status fl_dataset_read_value(const fl_dataset *dataset, int column, int64_t index,
                                fl_buffer *bytes, bool *is_present, fl_error *err)
{
    *is_present = true;
    if (column == FL_COLUMN_IMAGE)
        return fl_dataset_read(dataset, index, bytes, err);
    const fl_extent *extent = fl_listing_mask_extent(&dataset->listing, index);
    if (column >= FIRST_FIELD_COLUMN) {
        const fl_buffer *extents = &dataset->listing.fields[column - FIRST_FIELD_COLUMN].extents;
        extent = extents->size > 0
                     ? (const fl_extent *)extents->data + fl_dataset_listed_index(dataset, index)
                     : NULL;
        if (!(*is_present = fl_dataset_value(dataset, column, index).size > 0))
            return fl_buffer_resize(bytes, 0, err);
    }
    char path[PATH_MAX + 1];
    return extent ? read_member(dataset, extent, bytes, err)
                  : read_file(dataset, fl_dataset_locate(dataset, column, index, path, sizeof path),
                              bytes, err);
}

char *fl_dataset_locate(const fl_dataset *dataset, int column, int64_t index, char *out,
                        size_t out_size)
{
    fl_bytes name =
        column >= FIRST_FIELD_COLUMN ? fl_dataset_value(dataset, column, index) : (fl_bytes){0};
    if (name.size > 0) {
        char text[PATH_MAX];
        snprintf(text, sizeof text, "%.*s", (int)name.size, name.data);
        const fl_extent *image = extent_of(&dataset->listing, index);
        if (image)
            snprintf(out, out_size, "%s:%s", image->shard->path, text);
        else
            fl_name_join(dataset->listing.root, text, out, out_size);
        return out;
    }
    return column == FL_COLUMN_MASK ? fl_listing_mask_path(&dataset->listing, index, out, out_size)
                                    : fl_dataset_path(dataset, index, out, out_size);
}
