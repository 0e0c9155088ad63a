#include "pipeline/dataset/layouts/warnings.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/class_file.h"
#include "pipeline/dataset/layouts/labels.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/compare.h"
#include "pipeline/support/text.h"

/* With fewer samples, a class for each is no surprise. Numbers need more, since a small trial often
 * has one sample for each label. */
enum { FEWEST_UNIQUE_NAMES = 5, FEWEST_UNIQUE_NUMBERS = 20 };

static bool is_tree(const fl_builder *builder)
{
    return builder->format == FL_SOURCE_TREE;
}

/* Images that were left out */

static void warn_of_omissions(const fl_builder *builder, const fl_log *log)
{
    static const char *const remedies[FL_OMIT_KIND_COUNT] = {
        [FL_OMIT_OTHER_FORMAT] = "convert them, or choose the others with a glob in source.path",
        [FL_OMIT_OTHER_CASE] = "give source.path both spellings, as in *.{jpg,JPG}",
        [FL_OMIT_LOOSE] = "move them into class folders, or set source.label_from to none",
        [FL_OMIT_REPLACED] = "write the shards again with a name for each sample",
        [FL_OMIT_BROKEN_LINK] = "mend the links",
        [FL_OMIT_DOT_FOLDER] = "see source.columns",
        [FL_OMIT_UNREADABLE] = "write the shards again",
        [FL_OMIT_NO_LABEL] = "see source.columns, where an extension alone reads no labels",
        [FL_OMIT_NO_MASK] = "see source.mask_column and source.mask_suffix",
    };
    int64_t lost = 0, kept = (int64_t)fl_builder_size(builder);
    int commonest = -1;
    for (int kind = 0; kind < FL_OMIT_KIND_COUNT; kind++) {
        if (!remedies[kind])
            continue;
        lost += builder->omissions[kind].count;
        if (commonest < 0 || builder->omissions[kind].count > builder->omissions[commonest].count)
            commonest = kind;
    }
    if (lost >= kept)
        fl_log_warning(log, "%s: only %lld of %lld images are used; there are %s, such as %s; %s",
                       builder->opts->path, (long long)kept, (long long)lost + kept,
                       fl_omission_text(commonest), builder->omissions[commonest].example,
                       remedies[commonest]);
}

/* Images that share a file beside them */

/* A tree's names are sorted, so those that differ only in their extensions are close together. */
static void warn_of_shared_sidecars(const fl_builder *builder, const fl_column_builder *column,
                                    const fl_log *log)
{
    size_t size = fl_builder_size(builder);
    if (column->is_inline || column->ends.size != size * sizeof(uint64_t))
        return;
    for (size_t row = 0; row < size; row++) {
        const char *name = fl_builder_name(builder, row),
                   *sidecar = fl_column_builder_text(column, row);
        size_t stem = fl_name_stem_length(name);
        for (size_t other = row + 1; sidecar && other < size &&
                                     strncmp(fl_builder_name(builder, other), name, stem + 1) == 0;
             other++) {
            if (strcmp(fl_builder_name(builder, other), name) == 0)
                break;
            const char *others = fl_column_builder_text(column, other);
            if (others && strcmp(others, sidecar) == 0) {
                fl_log_warning(log,
                               "%s: %.200s and %.200s both take %.200s, which may be meant for "
                               "only one of them; give each image a name of its own before the "
                               "extension, or choose one kind with a glob in source.path",
                               builder->opts->path, name, fl_builder_name(builder, other), sidecar);
                return;
            }
        }
    }
}

/* Samples without labels */

/* Whether the images lie in several folders, which some of them share. */
static bool are_sorted_into_folders(const fl_builder *builder)
{
    enum { SAMPLES_SEEN = 4096 };
    size_t size = fl_builder_size(builder), step = size / SAMPLES_SEEN + 1, seen = 0;
    fl_classes folders = {0};
    bool all_have_one = true;
    for (size_t i = 0; i < size && all_have_one; i += step, seen++) {
        char folder[PATH_MAX];
        all_have_one = fl_class_folder_of(fl_builder_name(builder, i), false, folder) &&
                       fl_classes_meet(&folders, folder, &(int64_t){0}, &(fl_error){0}) == FL_OK;
    }
    size_t count = fl_classes_met(&folders).count;
    fl_classes_free(&folders);
    return all_have_one && count > 1 && count < seen;
}

static void warn_of_no_labels(const fl_builder *builder, const fl_log *log)
{
    if (!fl_labels_are_expected(builder->opts) || builder->annotation_column.is_inline ||
        builder->format == FL_SOURCE_COCO)
        return;
    if (builder->met_metadata)
        fl_log_warning(
            log,
            "%s: no sample has a label, and the folder's metadata file is not read; name "
            "that file in source.path, or set source.label_from to none",
            builder->opts->path);
    else if (!is_tree(builder) && are_sorted_into_folders(builder))
        fl_log_warning(
            log,
            "%s: no sample has a label, but the images lie in several folders, as %.200s "
            "does; set source.label_from to folder if those are classes, or else to none",
            builder->opts->path, fl_builder_name(builder, 0));
}

/* Classes that are something else */

static bool warn_of_splits(const fl_builder *builder, const fl_log *log)
{
    const char *names[2] = {0};
    fl_split_name first = FL_NO_SPLIT;
    for (int i = 0; i < builder->classes.count && !names[1]; i++) {
        fl_split_name split = fl_split_named(builder->classes.at[i]);
        if (split != FL_NO_SPLIT && split != first)
            names[first != FL_NO_SPLIT] = builder->classes.at[i];
        first = first ? first : split;
    }
    if (names[1])
        fl_log_warning(log,
                       "%s: '%.100s' and '%.100s' are taken for classes, but look like splits such "
                       "as train, val and test; %s, or list the classes in source.classes",
                       builder->opts->path, names[0], names[1],
                       is_tree(builder)
                           ? "name one of these folders in source.path, set "
                             "source.label_from to folder to join them"
                           : "choose the label with source.columns or source.label_from");
    return names[1];
}

/* Adds the name's parts to `tags`, and finds whether there are several, and each is a class too. */
static fl_status meet_tags(const char *name, char separator, fl_classes *classes, fl_classes *tags,
                           bool *is_combination, fl_error *err)
{
    char *rest = fl_arena_text(&tags->arena, name, strlen(name));
    if (!rest)
        return fl_fail_memory(err);
    int parts = 0, known = 0;
    for (char *part; (part = strtok_r(rest, (char[]){separator, '\0'}, &rest)); parts++) {
        int64_t number;
        part = fl_text_trim(part);
        FL_TRY(fl_classes_meet(tags, part, &number, err));
        FL_TRY(fl_classes_find(classes, part, &number, err));
        known += number >= 0;
    }
    *is_combination = parts > 1 && known == parts;
    return FL_OK;
}

/* Gives a class that shows the separator to stand between tags, or NULL. Real names have spaces and
 * commas too, so those count only if a class is made of other classes, or if there are more classes
 * than words. */
static fl_status find_combination(fl_classes *classes, char separator, const char **example,
                                  fl_error *err)
{
    fl_texts names = fl_classes_met(classes);
    *example = NULL;
    for (int i = 0; i < names.count && !*example; i++)
        *example = strchr(names.at[i], separator) ? names.at[i] : NULL;
    if (!*example || separator == '|')
        return FL_OK;
    fl_classes tags = {0};
    fl_status status = FL_OK;
    int combinations = 0;
    for (int i = 0; i < names.count && status == FL_OK; i++) {
        bool is_combination = false;
        status = meet_tags(names.at[i], separator, classes, &tags, &is_combination, err);
        *example = is_combination ? names.at[i] : *example;
        combinations += is_combination;
    }
    /* Among hundreds of classes, a lone "sea lion" beside "sea" and "lion" is chance. */
    if (10 * combinations < names.count && fl_classes_met(&tags).count >= names.count)
        *example = NULL;
    fl_classes_free(&tags);
    return status;
}

static fl_status warn_of_tags(const fl_builder *builder, const fl_log *log, bool *has_warned,
                              fl_error *err)
{
    static const char separators[] = "|;, ";
    static const char *const spellings[] = {"\"|\"", "semicolon", "comma", "space"};
    fl_classes classes = {0};
    const char *example = NULL;
    fl_status status = fl_classes_start(&classes, builder->classes, err);
    for (size_t i = 0; separators[i] && status == FL_OK && !example; i++) {
        status = find_combination(&classes, separators[i], &example, err);
        if (status == FL_OK && example)
            fl_log_warning(log,
                           "%s: '%.200s' is taken for one class, but looks like several tags; for "
                           "multi-hot rows set source.tag_separator to %s, or else set "
                           "source.label_type to name",
                           builder->opts->path, example, spellings[i]);
    }
    *has_warned = example;
    fl_classes_free(&classes);
    return status;
}

/* Too few classes, or too many */

typedef struct {
    size_t count; /* of the samples that have one */
    int64_t least, most;
} label_range;

static label_range find_range(const fl_builder *builder)
{
    label_range range = {.least = INT64_MAX, .most = INT64_MIN};
    for (size_t i = 0; i < fl_builder_size(builder); i++) {
        int64_t label = fl_builder_labels(builder)[i];
        if (label != FL_NO_LABEL)
            range = (label_range){range.count + 1, FL_MIN(range.least, label),
                                  FL_MAX(range.most, label)};
    }
    return range;
}

static void warn_of_one_class(const fl_builder *builder, int64_t label, const fl_log *log)
{
    const char *path = builder->opts->path;
    if (builder->classes.count == 0)
        fl_log_warning(log,
                       "%s: every label is %lld, so there is a single class; choose the label with "
                       "source.columns, or set source.label_type to integer if that is meant",
                       path, (long long)label);
    else
        fl_log_warning(
            log,
            "%s: every sample is of the single class '%.200s'; %s, set source.label_from "
            "to folder or none, or list all the classes in source.classes",
            path, builder->classes.at[label],
            is_tree(builder) ? "name the folder that holds the classes in source.path"
                             : "choose the label with source.columns");
}

static bool is_about_as_many(uint64_t classes, uint64_t samples)
{
    return classes >= samples - samples / 10;
}

static fl_status count_different_labels(const fl_builder *builder, size_t *count, fl_error *err)
{
    size_t size = fl_builder_size(builder);
    int64_t *labels = malloc(size * sizeof *labels);
    if (!labels)
        return fl_fail_memory(err);
    qsort(memcpy(labels, fl_builder_labels(builder), size * sizeof *labels), size, sizeof *labels,
          fl_compare_int64);
    *count = 0;
    for (size_t i = 0; i < size; i++)
        *count += labels[i] != FL_NO_LABEL && (i == 0 || labels[i] != labels[i - 1]);
    free(labels);
    return FL_OK;
}

static fl_status warn_of_many_classes(const fl_builder *builder, label_range range,
                                      const fl_log *log, fl_error *err)
{
    size_t count = builder->classes.count;
    bool are_names = count > 0;
    if (range.count < (are_names ? FEWEST_UNIQUE_NAMES : FEWEST_UNIQUE_NUMBERS) ||
        !is_about_as_many((uint64_t)range.most - (uint64_t)range.least + 1, range.count))
        return FL_OK;
    if (!are_names)
        FL_TRY(count_different_labels(builder, &count, err));
    if (is_about_as_many(count, range.count))
        fl_log_warning(log,
                       "%s: there are about as many classes as samples, %zu for %zu; choose the "
                       "label with source.columns, %s",
                       builder->opts->path, count, range.count,
                       are_names ? "set source.label_from to first_word if other values follow the "
                                   "class, declare a caption in source.fields, or set "
                                   "source.label_type to name if that is meant"
                                 : "or set source.label_type to real or integer if that is meant");
    return FL_OK;
}

/* At most one warning, since the later ones would only be the earlier's consequences. */
static fl_status warn_of_classes(const fl_builder *builder, label_range range, const fl_log *log,
                                 fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    if (warn_of_splits(builder, log) || opts->label_type != FL_LABELS_AUTO)
        return FL_OK;
    if (range.least == range.most) {
        /* A dataset with masks or fields often has its images in one folder, and needs no class. */
        if (range.count > 1 && !fl_labels_are_optional(opts))
            warn_of_one_class(builder, range.least, log);
        return FL_OK;
    }
    if (is_tree(builder) || fl_label_is_from_path(opts))
        return FL_OK;
    bool has_warned;
    FL_TRY(warn_of_tags(builder, log, &has_warned, err));
    return has_warned ? FL_OK : warn_of_many_classes(builder, range, log, err);
}

fl_status fl_warn_of_mistakes(const fl_builder *builder, const fl_log *log, fl_error *err)
{
    const fl_source_opts *opts = builder->opts;
    assert(fl_builder_size(builder) > 0);
    warn_of_omissions(builder, log);
    for (int i = 0; is_tree(builder) && i < builder->field_count; i++)
        warn_of_shared_sidecars(builder, &builder->fields[i], log);
    if (builder->met_coco && opts->format == FL_SOURCE_AUTO)
        fl_log_warning(log,
                       "%s: the objects in " FL_ROBOFLOW_FILE " are not read; name that file in "
                       "source.path, or set source.format to coco, or else to tree",
                       opts->path);
    if (builder->joins_splits)
        fl_log_warning(
            log,
            "%s: the shards hold several splits, such as train and test, which are joined "
            "into one dataset; name only one split's shards in source.path, or set "
            "source.label_from to %s if that is meant",
            opts->path, builder->classes.count > 0 ? "folder" : "none");
    label_range range = find_range(builder);
    bool has_labels = range.count > 0 || builder->label_width > 0;
    if (has_labels && !builder->has_class_names)
        fl_class_file_warn(opts, log);
    if (!has_labels)
        warn_of_no_labels(builder, log);
    if (range.count == 0 || builder->label_width > 0 || opts->classes.count > 0)
        return FL_OK;
    return warn_of_classes(builder, range, log, err);
}
