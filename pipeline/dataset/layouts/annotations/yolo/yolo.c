#include "pipeline/dataset/layouts/annotations/yolo/yolo.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/yolo/yolo_files.h"
#include "pipeline/dataset/layouts/annotations/yolo/yolo_rows.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"

typedef struct {
    fl_annotator *annotator;
    fl_yolo_files files;
    bool has_text_ids;
    bool *is_listed_label_used;
    size_t missing, repeats;
    const char *box_file, *polygon_file; /* the first of each kind, or NULL */
    fl_buffer objects;                   /* of fl_parsed_object, for one image */
} yolo_layout;

bool fl_yolo_recognise(const fl_source_opts *opts, fl_bytes start)
{
    (void)start;
    return fl_yolo_names_config(opts->path);
}

static fl_status choose_subset(const yolo_layout *layout, int *subset, fl_error *err)
{
    const char *name = layout->files.builder->opts->subset;
    const fl_texts *subsets = layout->files.config.subsets;
    if (name && (strcmp(name, "valid") == 0 || strcmp(name, "validation") == 0))
        name = "val";
    *subset = name ? fl_text_find(name, fl_yolo_subset_names) : FL_YOLO_TRAIN;
    if (*subset >= 0 && subsets[*subset].count > 0)
        return FL_OK;
    fl_error_set(err, FL_ERR_VALUE, "it has no subset '%.40s'", name ? name : "train");
    int count = 0;
    for (int i = 0; i < FL_YOLO_SUBSET_COUNT; i++)
        if (subsets[i].count > 0)
            fl_error_append(err, "%s%s", count++ > 0 ? " or " : "; set source.subset to ",
                            fl_yolo_subset_names[i]);
    return count > 0 ? FL_ERR_VALUE : fl_error_append(err, "; a key such as `train` names images");
}

/* An image's id is its file's stem, which COCO's evaluation needs as a number. */
static fl_bytes stem_of(const char *path)
{
    const char *name = fl_name_base(path);
    return (fl_bytes){(const uint8_t *)name, fl_name_stem_length(name)};
}

static bool find_numeric_id(const char *path, int64_t *id)
{
    char digits[24];
    fl_bytes stem = stem_of(path);
    snprintf(digits, sizeof digits, "%.*s", (int)stem.size, (const char *)stem.data);
    return stem.size < sizeof digits && fl_text_to_count(digits, id);
}

/* Whether there are masks is known only when every file has been read. */
static fl_status start(yolo_layout *layout, fl_error *err)
{
    const fl_yolo_config *config = &layout->files.config;
    const fl_paths *images = &layout->files.images;
    for (size_t i = 0; i < fl_paths_count(images); i++)
        layout->has_text_ids |= !find_numeric_id(fl_paths_at(images)[i], &(int64_t){0});
    fl_annotation_format format = {.has_masks = true,
                                   .has_text_ids = layout->has_text_ids,
                                   .keypoint_count = config->keypoint_count,
                                   .flip_order = config->flip_order};
    FL_TRY(fl_annotator_set_format(layout->annotator, format, (fl_texts){0}, err));
    for (int i = 0; i < config->names.count; i++) {
        fl_category category = {.name = config->names.at[i], .has_id = true, .id = config->ids[i]};
        FL_TRY(fl_annotator_add_category(layout->annotator, category, &(int64_t){0}, err));
    }
    const fl_source_opts *opts = layout->files.builder->opts;
    if (config->ids[config->names.count - 1] >= config->names.count && !opts->keep_class_ids &&
        opts->classes.count == 0)
        fl_log_line(layout->files.log,
                    "%s: the classes' numbers have gaps, so labels are positions among them; "
                    "source.keep_class_ids keeps the numbers",
                    opts->path);
    return fl_paths_set_root(images, layout->files.builder, err);
}

static fl_status copy_without_masks(const fl_builder *builder, fl_column_builder *copy,
                                    fl_buffer *encoded, fl_arena *arena, fl_error *err)
{
    const fl_column_builder *column = &builder->annotation_column;
    const uint64_t *ends = (const uint64_t *)column->ends.data;
    fl_annotation_format plain = builder->annotations.format;
    plain.has_masks = false;
    for (size_t row = 0, first = 0; row < fl_builder_size(builder); first = ends[row++]) {
        fl_annotation annotation;
        fl_bytes stored = {column->texts.data + first, ends[row] - first - 1};
        fl_arena_reset(arena);
        encoded->size = 0;
        FL_TRY(fl_annotation_decode(stored, &builder->annotations.format, false, arena, &annotation,
                                    err));
        FL_TRY(fl_annotation_encode(&annotation, &plain, encoded, err));
        FL_TRY(fl_column_builder_add_bytes(copy, fl_buffer_bytes(encoded), err));
    }
    return FL_OK;
}

/* An object that has only a box would get an empty mask, which is a wrong one. */
static fl_status keep_masks_if_complete(const yolo_layout *layout, fl_error *err)
{
    fl_builder *builder = layout->files.builder;
    if (layout->polygon_file && !layout->box_file)
        return FL_OK;
    if (layout->polygon_file)
        fl_log_warning(layout->files.log,
                       "%s: there are no masks, and every polygon counts as its box, since %s has "
                       "polygons but %s has boxes",
                       builder->opts->path, layout->polygon_file, layout->box_file);
    fl_column_builder copy = {.is_inline = true};
    fl_buffer encoded = {0};
    fl_arena arena = {0};
    fl_status status = copy_without_masks(builder, &copy, &encoded, &arena, err);
    fl_buffer_free(&encoded);
    fl_arena_free(&arena);
    fl_column_builder_free(&builder->annotation_column);
    builder->annotation_column = copy;
    builder->annotations.format.has_masks = false;
    return status;
}

/* Label files */

static int compare_without_case(const void *a, const void *b)
{
    return strcasecmp(*(const char *const *)a, *(const char *const *)b);
}

/* Marks the listed files that have this path in any letter case. Gives one of them, or NULL. */
static const char *use_listed_label(yolo_layout *layout, const char *path)
{
    const char **listed = fl_paths_at(&layout->files.listed_labels), **found = NULL;
    size_t count = fl_paths_count(&layout->files.listed_labels);
    if (count > 0)
        found = bsearch(&path, listed, count, sizeof *listed, compare_without_case);
    while (found && found > listed && strcasecmp(found[-1], path) == 0)
        found--;
    for (const char **at = found; at && at < listed + count && strcasecmp(*at, path) == 0; at++)
        layout->is_listed_label_used[at - listed] = true;
    return found ? *found : NULL;
}

static fl_status parse_file(void *context, fl_bytes text, fl_arena *arena, void *rows,
                            fl_error *err)
{
    return fl_yolo_rows_parse(text, &((const yolo_layout *)context)->files.config, arena, rows,
                              err);
}

static fl_status add_image(yolo_layout *layout, const char *path, const char *label,
                           const fl_yolo_rows *rows, fl_error *err)
{
    layout->objects.size = 0;
    layout->repeats += rows->repeats;
    for (int i = 0; i < rows->count; i++) {
        fl_parsed_object object = {rows->objects[i], .place = {label, "line", rows->lines[i]}};
        FL_TRY(fl_buffer_append(&layout->objects, &object, sizeof object, err));
        const char **first =
            object.object.polygon_count > 0 ? &layout->polygon_file : &layout->box_file;
        *first = *first ? *first : label;
    }
    fl_parsed_image image = {.name = fl_path_from_root(layout->files.builder, path),
                             .annotation = {.is_in_shares = true, .count = rows->count},
                             .objects = (const fl_parsed_object *)layout->objects.data};
    if (layout->has_text_ids)
        image.annotation.text_id = stem_of(path);
    else
        find_numeric_id(path, &image.annotation.image_id);
    return fl_annotator_add_image(layout->annotator, &image, &(bool){0}, err);
}

static fl_status take_file(void *context, size_t index, void *rows, const fl_error *failure,
                           fl_error *err)
{
    yolo_layout *layout = context;
    const char *image = fl_paths_at(&layout->files.images)[index];
    const char *label = fl_paths_at(&layout->files.labels)[index];
    const char *listed = use_listed_label(layout, label);
    if (failure && failure->status != FL_ERR_MISSING)
        return fl_annotator_report(layout->annotator, FL_PROBLEM_BAD_IMAGE,
                                   (fl_annotation_place){label}, err, "%s", failure->message);
    if (failure && listed)
        return fl_annotator_report(
            layout->annotator, FL_PROBLEM_BAD_IMAGE, (fl_annotation_place){listed}, err, "%s %s",
            strcmp(listed, label) ? "its name differs in letter case from that of"
                                  : "it is a broken link, which should have the labels of",
            image);
    if (failure) {
        layout->missing++;
        FL_TRY(fl_annotator_report(
            layout->annotator, FL_PROBLEM_MISSING_FILE, (fl_annotation_place){label}, err,
            "there is no such file, so %s has no objects", fl_name_base(image)));
    }
    return add_image(layout, image, label, rows, err);
}

static fl_status read_labels(yolo_layout *layout, fl_error *err)
{
    fl_yolo_files *files = &layout->files;
    const char **listed = fl_paths_at(&files->listed_labels);
    size_t count = fl_paths_count(&files->listed_labels);
    if (!(layout->is_listed_label_used = fl_arena_alloc(&files->arena, count * sizeof(bool))))
        return fl_fail_memory(err);
    if (count > 0)
        qsort(listed, count, sizeof *listed, compare_without_case);
    fl_label_reading reading = {.storage = files->builder->opts->storage,
                                .log = files->log,
                                .paths = &files->labels,
                                .result_size = sizeof(fl_yolo_rows),
                                .parse = parse_file,
                                .take = take_file,
                                .context = layout};
    FL_TRY(fl_label_files_read(&reading, err));
    for (size_t i = 0; i < count; i++)
        if (!layout->is_listed_label_used[i])
            FL_TRY(fl_annotator_report(layout->annotator, FL_PROBLEM_NO_IMAGE,
                                       (fl_annotation_place){listed[i]}, err,
                                       "no image has its name"));
    return FL_OK;
}

/* Training on nothing but backgrounds is never meant, but a test set may be without labels. */
static fl_status check_for_labels(const yolo_layout *layout, int subset, fl_error *err)
{
    const fl_yolo_files *files = &layout->files;
    if (layout->missing < fl_paths_count(&files->images))
        return FL_OK;
    fl_error_set(err, FL_ERR_VALUE,
                 "no image has a label file; that of %.300s would be %.300s, since the last folder "
                 "named images stands for one named labels",
                 *fl_paths_at(&files->images), *fl_paths_at(&files->labels));
    if (subset != FL_YOLO_TEST)
        return FL_ERR_VALUE;
    fl_log_warning(files->log, "%s: %s", files->builder->opts->path, err->message);
    return FL_OK;
}

static fl_status list(yolo_layout *layout, fl_error *err)
{
    fl_yolo_files *files = &layout->files;
    int subset;
    FL_TRY(fl_yolo_files_read_config(files, err));
    FL_TRY(choose_subset(layout, &subset, err));
    FL_TRY(fl_yolo_files_find(files, subset, err));
    if (fl_paths_count(&files->images) == 0)
        return fl_fail(err, FL_ERR_VALUE, "`%s` names %.300s, which has no images that are read",
                       fl_yolo_subset_names[subset], *files->config.subsets[subset].at);
    FL_TRY(start(layout, err));
    FL_TRY(read_labels(layout, err));
    FL_TRY(check_for_labels(layout, subset, err));
    if (layout->repeats > 0)
        fl_log_line(files->log, "%s: rows left out for repeating an earlier one: %zu",
                    files->builder->opts->path, layout->repeats);
    FL_TRY(fl_annotator_refuse_if_all_wrong(layout->annotator, err));
    return keep_masks_if_complete(layout, err);
}

fl_status fl_yolo_list(fl_annotator *annotator, const fl_log *log, fl_error *err)
{
    yolo_layout layout = {annotator, .files = {.builder = annotator->builder, .log = log}};
    fl_status status = list(&layout, err);
    fl_yolo_files_free(&layout.files);
    fl_buffer_free(&layout.objects);
    return status;
}
