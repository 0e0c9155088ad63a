#include "pipeline/dataset/listing/source.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/storage/local.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"

static const char *const format_names[] = {
    [FL_SOURCE_AUTO] = "auto",
    [FL_SOURCE_TREE] = "tree",
    [FL_SOURCE_LIST] = "list",
    [FL_SOURCE_WEBDATASET] = "webdataset",
    [FL_SOURCE_LISTING] = "listing",
    [FL_SOURCE_COCO] = "coco",
    [FL_SOURCE_YOLO] = "yolo",
    [FL_SOURCE_VOC] = "voc",
    [FL_SOURCE_PARQUET] = "parquet",
    [FL_SOURCE_ARROW] = "arrow",
    [FL_SOURCE_JSONL] = "jsonl",
    [FL_SOURCE_IMAGEFOLDER] = "imagefolder",
    NULL,
};

static const char *const label_type_names[] = {
    [FL_LABELS_AUTO] = "auto",
    [FL_LABELS_INTEGER] = "integer",
    [FL_LABELS_REAL] = "real",
    [FL_LABELS_NAME] = "name",
    NULL,
};

static const char *const label_origin_names[] = {
    [FL_FROM_AUTO] = "auto",     [FL_FROM_FIRST_WORD] = "first_word",
    [FL_FROM_FOLDER] = "folder", [FL_FROM_TOP_FOLDER] = "top_folder",
    [FL_FROM_NOWHERE] = "none",  NULL,
};

static const char *const object_order_names[] = {
    [FL_OBJECTS_AS_IN_FILE] = "file",
    [FL_OBJECTS_LARGEST_FIRST] = "largest_first",
    [FL_OBJECTS_SMALLEST_FIRST] = "smallest_first",
    NULL,
};

static const char *const box_format_names[] = {
    [FL_BOXES_NONE] = "none",
    [FL_BOXES_XYWH] = "xywh",
    [FL_BOXES_XYXY] = "xyxy",
    [FL_BOXES_CXCYWH] = "cxcywh",
    NULL,
};

static const char *const box_unit_names[] = {
    [FL_BOXES_UNSTATED] = "auto",
    [FL_BOXES_IN_PIXELS] = "pixels",
    [FL_BOXES_IN_SHARES] = "shares",
    NULL,
};

const fl_option fl_source_options[] = {
    FL_OPT(fl_source_opts, path, PATH, .no_fingerprint = true,
           .help = "a folder, a glob of images, a label list, a table, an annotation file, a zip "
                   "file or a path inside one, a saved listing, or tar shards as a path, a glob or "
                   "a range like {000..146}; it may be an s3:// or http(s):// URL"),
    FL_OPT(fl_source_opts, format, ENUM, .def = "auto", .names = format_names,
           .no_fingerprint = true,
           .help = "the dataset's format; auto detects it, and tree means class folders, which may "
                   "also be inside tar files"),
    FL_OPT(fl_source_opts, classes, LINES,
           .help = "the class names, in the order of their labels; by default, the names in the "
                   "dataset, sorted; annotated objects of other classes are dropped"),
    FL_OPT(fl_source_opts, class_columns, TEXTS, .max_count = 2,
           .help = "if the class file is a table: its id column and name column, or only its name "
                   "column, as headings or numbers from 1; line takes each whole line as a name"),
    FL_OPT(fl_source_opts, columns, TEXTS,
           .help =
               "the image column and then the label columns, as headings or numbers from 1; for "
               "shards, the image's extension and then the label's, such as cls or json.KEY"),
    FL_OPT(fl_source_opts, label_type, ENUM, .def = "auto", .names = label_type_names,
           .help =
               "the type of the labels in a list or in shards; auto infers it from their values"),
    FL_OPT(fl_source_opts, label_from, ENUM, .def = "auto", .names = label_origin_names,
           .help = "take the label from the first word of its cell, from the image's folder, or "
                   "from the first folder of its path; none gives no labels"),
    FL_OPT(fl_source_opts, tag_separator, TEXT,
           .help = "the separator between the tags in one cell, which become a multi-hot vector: "
                   "one character, or tab, comma, semicolon or space"),
    FL_OPT(fl_source_opts, blank_label, TEXT,
           .help = "the label for an empty cell, such as 0, a class name, or -100 for no label"),
    FL_OPT(fl_source_opts, root, PATH, .no_fingerprint = true,
           .help =
               "the folder that the paths in a list or an annotation file are relative to; by "
               "default, the list's folder, or the folder where the annotated images are found"),
    FL_OPT(fl_source_opts, pattern, TEXT, .no_fingerprint = true,
           .help = "a template that turns a list's ids into paths, such as \"{id}.jpg\""),
    FL_OPT(fl_source_opts, delimiter, TEXT,
           .help = "the separator between a list's columns: one character, or tab, comma, "
                   "semicolon or space; by default, it is detected"),
    FL_OPT(fl_source_opts, skip_rows, INT, .def = "0", .max = INT_MAX,
           .help = "the number of lines to skip at the top of a list"),
    FL_OPT(fl_source_opts, masks, PATH, .no_fingerprint = true,
           .help = "the folder of segmentation masks, which has the same structure as the image "
                   "folder; set it to path if the masks are beside the images"),
    FL_OPT(fl_source_opts, mask_suffix, TEXT, .def = ".png",
           .help = "the text that replaces an image's extension, or image_suffix, in the name of "
                   "its mask"),
    FL_OPT(fl_source_opts, image_suffix, TEXT,
           .help = "the ending of every image's name, with or without the extension, such as "
                   "_leftImg8bit; in a folder, other files are not samples"),
    FL_OPT(fl_source_opts, mask_column, TEXT,
           .help = "the column of mask paths, as a heading or a number from 1; for shards, the "
                   "mask's extension, such as seg.png"),
    FL_OPT(fl_source_opts, subset, TEXT, .no_fingerprint = true,
           .help = "for YOLO: train (the default), val or test; for Pascal VOC: a name in "
                   "ImageSets/Main, a folder, or all (the default)"),
    FL_OPT(fl_source_opts, one_based_corners, BOOL, .def = "false",
           .help = "subtract 1 from Pascal VOC's xmin and ymin, which count pixels from 1"),
    FL_OPT(fl_source_opts, box_format, ENUM, .def = "none", .names = box_format_names,
           .help = "the format of the boxes in a table; none reads no boxes"),
    FL_OPT(fl_source_opts, box_coordinates, ENUM, .def = "auto", .names = box_unit_names,
           .help = "the unit of a table's boxes; shares means normalized to 0-1, and auto means "
                   "pixels but rejects numbers that look normalized"),
    FL_OPT(fl_source_opts, box_columns, TEXTS, .max_count = 2,
           .help = "a table's column of boxes and then its column of classes, such as "
                   "[objects.bbox, objects.category]; by default, they are detected"),
    FL_OPT(fl_source_opts, size_columns, TEXTS, .max_count = 2, .no_fingerprint = true,
           .help = "the columns that hold each image's height and width, such as [json.height, "
                   "json.width]; buckets and aspect groups then need not read the image headers"),
    FL_OPT(fl_source_opts, keep_crowds, BOOL, .def = "false",
           .help = "keep the annotated objects that are marked as crowds"),
    FL_OPT(fl_source_opts, drop_difficult, BOOL, .def = "false",
           .help = "drop the annotated objects that are marked as difficult"),
    FL_OPT(fl_source_opts, drop_empty, BOOL, .def = "false",
           .help =
               "drop annotated images that have no box that is more than one pixel wide and high"),
    FL_OPT(fl_source_opts, min_keypoints, INT, .def = "0", .max = INT_MAX,
           .help = "drop images that have fewer labeled keypoints than this in total"),
    FL_OPT(fl_source_opts, keep_class_ids, BOOL, .def = "false",
           .help = "use the annotations' category ids as the labels, instead of numbering the "
                   "classes from 0"),
    FL_OPT(fl_source_opts, object_order, ENUM, .def = "file", .names = object_order_names,
           .help = "the order of an image's objects: as in the file, or sorted by box area"),
    FL_OPT(fl_source_opts, flip_order, INTS, .max = INT_MAX,
           .help = "for each keypoint, the index of the keypoint that a flip turns it into; by "
                   "default, it comes from the annotations or from the keypoints' names"),
    FL_OPT(fl_source_opts, limit, INT, .min = 1, .max = INT_MAX, .no_fingerprint = true,
           .help = "use only this many samples, spread over the classes, for a smoke test"),
    FL_OPT(fl_source_opts, allow_missing, BOOL, .def = "false",
           .help = "treat a missing file as a bad sample instead of failing its batch"),
    FL_OPT(fl_source_opts, max_file_size, BYTES, .def = "256M", .min = 1, .max = INT_MAX,
           .no_fingerprint = true,
           .help = "a larger file is a bad sample; for a TIFF or .npy file, only the part that is "
                   "read counts"),
    FL_OPT(
        fl_source_opts, index_cache, PATH, .no_fingerprint = true,
        .help =
            "the folder for shard indexes and seek indexes; by default, ~/.cache/feedline/index"),
    FL_OPT(fl_source_opts, index_cache_size, BYTES, .max = 0x1p40, .no_fingerprint = true,
           .help = "the disk space that seek indexes may take, or 0 to save none; by default, the "
                   "existing cache's limit, or 10G for a new cache"),
    {0},
};

const fl_option fl_source_part_options[] = {
    FL_OPT(fl_source_opts, weight, REAL, .max = 1e15,
           .help = "how often samples are drawn from this part, relative to the other parts; "
                   "without weights, the parts are concatenated"),
    {0},
};

const char *const fl_part_names[] = {
    [FL_PART_TRAIN] = "train", [FL_PART_VALIDATION] = "validation", NULL};

/* The dataset's fingerprint covers the samples that these choose. */
const fl_option fl_split_options[] = {
    FL_OPT(fl_split_opts, part, ENUM, .required = true, .names = fl_part_names,
           .no_fingerprint = true,
           .help =
               "validation gives the samples of the held-out fold, and train gives all the others"),
    FL_OPT(fl_split_opts, folds, INT, .def = "5", .min = 2, .max = 1000000, .no_fingerprint = true,
           .help = "the number of folds"),
    FL_OPT(fl_split_opts, fold, INT, .def = "0", .max = 999999, .no_fingerprint = true,
           .help = "the fold to hold out, counted from 0"),
    FL_OPT(fl_split_opts, seed, INT64, .def = "0", .max = 0x1p63, .no_fingerprint = true,
           .help =
               "the seed for assigning samples to folds; the recipe's seed does not affect that"),
    FL_OPT(fl_split_opts, group, TEXT, .no_fingerprint = true,
           .help = "a column, such as patient; samples that have the same value in it go into the "
                   "same fold"),
    {0},
};

/* Every other option shapes the listing, so a new one is recorded unless it is added here. */
static const char *const applied_later[] = {"limit",       "allow_missing",    "max_file_size",
                                            "index_cache", "index_cache_size", NULL};

/* NULL when out of memory. */
static const char *join_numbers(fl_ints numbers, fl_arena *arena)
{
    char *joined = fl_arena_alloc(arena, numbers.count * sizeof "\n-2147483648"), *end = joined;
    for (int i = 0; joined && i < numbers.count; i++)
        end += sprintf(end, "%s%d", i > 0 ? "\n" : "", numbers.at[i]);
    return joined;
}

/* Gives the option's value as text, or NULL if it is not set or has its default. */
static fl_status spell(const fl_source_opts *opts, const fl_option *option, fl_arena *arena,
                       const char **text, fl_error *err)
{
    const void *value = (const char *)opts + option->offset;
    if (option->type == FL_OPTION_TEXT || option->type == FL_OPTION_PATH) {
        *text = *(const char *const *)value;
    } else if (option->type == FL_OPTION_ENUM) {
        *text = option->names[*(const int *)value];
    } else if (option->type == FL_OPTION_INT) {
        if (!(*text = fl_text_format(arena, "%d", *(const int *)value)))
            return fl_fail_memory(err);
    } else if (option->type == FL_OPTION_BOOL) {
        *text = *(const bool *)value ? "true" : "false";
    } else if (option->type == FL_OPTION_INTS) {
        const fl_ints *numbers = value;
        *text = NULL;
        if (numbers->count > 0 && !(*text = join_numbers(*numbers, arena)))
            return fl_fail_memory(err);
    } else {
        assert(option->type == FL_OPTION_TEXTS || option->type == FL_OPTION_LINES);
        const fl_texts *texts = value;
        *text = NULL;
        if (texts->count > 0 && !(*text = fl_texts_join(*texts, "\n", arena)))
            return fl_fail_memory(err);
    }
    if (*text && option->def && strcmp(*text, option->def) == 0)
        *text = NULL;
    return FL_OK;
}

/* Where a pair's partners lie. Other fields need no record, as `from` names their columns. */
enum { PAIR_KEYS = 3 };
static const char *const pair_keys[PAIR_KEYS] = {"from", "folder", "suffix"};

static fl_status record_pair(const fl_field_opts *field, bool makes_paths_absolute, fl_arena *arena,
                             const char **texts, int *count, fl_error *err)
{
    const char *from = strcmp(field->from, field->name) != 0 ? field->from : NULL;
    const char *values[PAIR_KEYS] = {from, field->folder, field->suffix};
    if (field->folder && makes_paths_absolute)
        FL_TRY(fl_local_make_absolute(&values[1], arena, err));
    for (int i = 0; i < PAIR_KEYS; i++) {
        if (!values[i])
            continue;
        if (!(texts[(*count)++] = fl_text_format(arena, "fields.%s.%s", field->name, pair_keys[i])))
            return fl_fail_memory(err);
        texts[(*count)++] = values[i];
    }
    return FL_OK;
}

fl_status fl_source_record(const fl_source_opts *opts, bool makes_paths_absolute, fl_arena *arena,
                           fl_texts *record, fl_error *err)
{
    size_t most = FL_COUNT(fl_source_options) + PAIR_KEYS * opts->field_count;
    const char **texts = fl_arena_alloc(arena, 2 * most * sizeof *texts);
    if (!texts)
        return fl_fail_memory(err);
    *record = (fl_texts){0, texts};
    for (const fl_option *option = fl_source_options; option->name; option++) {
        const char *text = NULL;
        if (fl_text_find(option->name, applied_later) < 0)
            FL_TRY(spell(opts, option, arena, &text, err));
        if (!text)
            continue;
        if (option->type == FL_OPTION_PATH && makes_paths_absolute)
            FL_TRY(fl_local_make_absolute(&text, arena, err));
        texts[record->count++] = option->name;
        texts[record->count++] = text;
    }
    for (int i = 0; i < opts->field_count; i++)
        if (opts->fields[i].is_pair && opts->fields[i].from)
            FL_TRY(record_pair(&opts->fields[i], makes_paths_absolute, arena, texts, &record->count,
                               err));
    return FL_OK;
}

const char *fl_source_recorded(fl_texts record, const char *name)
{
    for (int i = 0; i + 1 < record.count; i += 2)
        if (strcmp(record.at[i], name) == 0)
            return record.at[i + 1];
    return NULL;
}

bool fl_source_is_same_object(const fl_storage *storage, const char *path, const char *other_path)
{
    fl_object_info one, other;
    fl_error ignored;
    return fl_storage_describe(storage, path, &one, &ignored) == FL_OK &&
           fl_storage_describe(storage, other_path, &other, &ignored) == FL_OK &&
           one.identity == other.identity;
}

static fl_status refuse_option(const char *name, const char *made_with, fl_error *err)
{
    fl_error_set(err, FL_ERR_VALUE, "the recipe sets source.%s, but the listing was made %s", name,
                 made_with ? "with another value, '" : "without it");
    for (int i = 0; made_with && made_with[i] && i < 200; i++)
        fl_error_append(err, "%c", made_with[i] == '\n' ? ',' : made_with[i]);
    return fl_error_append(
        err, "%s; leave the option out, or make the listing again with `feedline index`",
        made_with ? "'" : "");
}

static fl_status compare_records(const fl_source_opts *opts, fl_texts record, fl_texts classes,
                                 fl_arena *arena, fl_error *err)
{
    fl_texts given;
    FL_TRY(fl_source_record(opts, true, arena, &given, err));
    /* Naming the classes that were found anyway changes nothing. */
    const char *found_classes = fl_texts_join(classes, "\n", arena);
    if (!found_classes)
        return fl_fail_memory(err);
    for (const fl_option *option = fl_source_options; option->name; option++) {
        const char *name = option->name, *value = fl_source_recorded(given, name);
        const char *made_with = fl_source_recorded(record, name);
        if (!value || strcmp(name, "path") == 0 ||
            (strcmp(name, "format") == 0 && opts->format == FL_SOURCE_LISTING) ||
            (strcmp(name, "classes") == 0 && strcmp(value, found_classes) == 0))
            continue;
        if (!made_with || !(strcmp(value, made_with) == 0 ||
                            (option->type == FL_OPTION_PATH &&
                             fl_source_is_same_object(opts->storage, value, made_with))))
            return refuse_option(name, made_with, err);
    }
    for (int i = 0; i < given.count; i += 2) {
        const char *name = given.at[i], *value = given.at[i + 1];
        const char *made_with = fl_source_recorded(record, name);
        if (strncmp(name, "fields.", strlen("fields.")) == 0 &&
            !(made_with && (strcmp(value, made_with) == 0 ||
                            (strcmp(strrchr(name, '.'), ".folder") == 0 &&
                             fl_source_is_same_object(opts->storage, value, made_with)))))
            return refuse_option(name, made_with, err);
    }
    return FL_OK;
}

fl_status fl_source_check_record(const fl_source_opts *opts, fl_texts record, fl_texts classes,
                                 fl_error *err)
{
    fl_arena arena = {0};
    fl_status status = compare_records(opts, record, classes, &arena, err);
    fl_arena_free(&arena);
    return status;
}
