#include "pipeline/dataset/layouts/annotations/annotator.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/flip_order.h"
#include "pipeline/support/compare.h"
#include "pipeline/support/text.h"
#include "stages/objects/polygon.h"

/* With source.keep_class_ids, every number below the largest id is a class. */
enum { MAX_KEPT_ID = (1 << 20) - 1 };

typedef struct {
    fl_category given;
    int64_t number;
    int64_t listed; /* its position in source.classes, or -1 */
    bool is_kept;
} category;

static size_t category_count(const fl_annotator *annotator)
{
    return annotator->categories.size / sizeof(category);
}

static const char *copy_text(fl_annotator *annotator, const char *text)
{
    return fl_arena_text(&annotator->builder->arena, text, strlen(text));
}

fl_status fl_annotator_start(fl_annotator *annotator, fl_builder *builder, fl_error *err)
{
    annotator->builder = builder;
    return fl_classes_start(&annotator->listed, builder->opts->classes, err);
}

fl_status fl_annotator_set_format(fl_annotator *annotator, fl_annotation_format format,
                                  fl_texts keypoint_names, fl_error *err)
{
    fl_builder *builder = annotator->builder;
    const fl_source_opts *opts = builder->opts;
    int count = format.keypoint_count;
    assert(builder->annotation_column.ends.size == 0);
    assert(keypoint_names.count == 0 || keypoint_names.count == count);
    if (count > FL_MAX_KEYPOINTS)
        return fl_fail(err, FL_ERR_VALUE, "%d keypoints for an object are over the limit of %d",
                       count, FL_MAX_KEYPOINTS);
    if (count == 0 && opts->min_keypoints > 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.min_keypoints is set, but the annotations have no keypoints; COCO "
                       "keeps them in files such as person_keypoints_train2017.json");
    const char **names = fl_arena_alloc(&builder->arena, keypoint_names.count * sizeof *names);
    int *order = fl_arena_alloc(&builder->arena, count * sizeof *order);
    if (!names || !order)
        return fl_fail_memory(err);
    for (int i = 0; i < keypoint_names.count; i++)
        if (!(names[i] = copy_text(annotator, keypoint_names.at[i])))
            return fl_fail_memory(err);

    bool is_given = opts->flip_order.count > 0;
    fl_ints given = is_given ? opts->flip_order : (fl_ints){count, format.flip_order};
    if (is_given || (format.flip_order && count > 0)) {
        if (fl_flip_order_check(given, count, err) != FL_OK)
            return fl_error_context(err, "%s", is_given ? "source.flip_order" : "the flip order");
        format.flip_order = memcpy(order, given.at, count * sizeof *order);
    } else {
        format.flip_order = fl_flip_order_find(keypoint_names, order) ? order : NULL;
    }
    format.class_count = 0;
    builder->annotations.format = format;
    builder->annotations.keypoint_names = (fl_texts){keypoint_names.count, names};
    builder->annotation_column.is_inline = true;
    return FL_OK;
}

fl_status fl_annotator_add_category(fl_annotator *annotator, fl_category given, int64_t *number,
                                    fl_error *err)
{
    category added = {.given = given, .number = (int64_t)category_count(annotator)};
    if (!(added.given.name = copy_text(annotator, given.name)) ||
        (given.text_id && !(added.given.text_id = copy_text(annotator, given.text_id))))
        return fl_fail_memory(err);
    FL_TRY(fl_classes_find(&annotator->listed, given.name, &added.listed, err));
    added.is_kept = added.listed >= 0 || !annotator->listed.is_closed;
    *number = added.number;
    return fl_buffer_append(&annotator->categories, &added, sizeof added, err);
}

fl_status fl_annotator_report(fl_annotator *annotator, fl_problem_kind kind,
                              fl_annotation_place place, fl_error *err, const char *format, ...)
{
    fl_builder *builder = annotator->builder;
    if (builder->annotations.problems[kind].count++ >= FL_MAX_PROBLEM_EXAMPLES)
        return FL_OK;
    char what[400], where[128] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    if (place.unit && place.text)
        snprintf(where, sizeof where, ", %s '%.80s'", place.unit, place.text);
    else if (place.unit)
        snprintf(where, sizeof where, ", %s %lld", place.unit, (long long)place.number);
    const char *text = fl_text_format(&builder->arena, "%s%s: %s", place.file, where, what);
    return text ? fl_buffer_append(&annotator->examples[kind], &text, sizeof text, err)
                : fl_fail_memory(err);
}

fl_status fl_annotator_refuse_if_all_wrong(const fl_annotator *annotator, fl_error *err)
{
    if (annotator->builder->annotation_column.ends.size > 0 ||
        annotator->empty_images + annotator->few_keypoints > 0)
        return FL_OK;
    for (fl_problem_kind kind = FL_PROBLEM_BAD_IMAGE; kind <= FL_PROBLEM_NO_IMAGE; kind++)
        if (annotator->examples[kind].size > 0)
            return fl_fail(err, FL_ERR_VALUE, "no image can be used; the first fault is in %s",
                           *(const char *const *)annotator->examples[kind].data);
    return FL_OK;
}

/* Objects */

static fl_status check_box(fl_annotator *annotator, const fl_parsed_image *image,
                           const fl_parsed_object *parsed, fl_error *err)
{
    const fl_annotation *annotation = &image->annotation;
    fl_box box = parsed->object.box;
    bool in_shares = annotation->is_in_shares, has_size = in_shares || annotation->size.width > 0;
    double width = in_shares ? 1 : annotation->size.width;
    double height = in_shares ? 1 : annotation->size.height;
    double slack = in_shares ? 1e-4 : FL_BOX_SLACK;
    bool is_empty = fl_box_is_empty(box);
    bool overhangs = box.x1 < -slack || box.y1 < -slack ||
                     (has_size && (box.x2 > width + slack || box.y2 > height + slack));
    if (!is_empty && !overhangs)
        return FL_OK;
    char size[64] = "";
    if (has_size && !is_empty)
        snprintf(size, sizeof size, ", which ends at (%g, %g)", width, height);
    return fl_annotator_report(
        annotator, is_empty ? FL_PROBLEM_EMPTY_BOX : FL_PROBLEM_OVERHANG, parsed->place, err,
        "the box from (%g, %g) to (%g, %g) %s %.200s%s", box.x1, box.y1, box.x2, box.y2,
        is_empty ? "is empty, in" : "overhangs", image->name ? image->name : "its image", size);
}

static bool is_usable(const fl_polygon *polygon)
{
    bool are_coordinates = true;
    for (const fl_vertex *v = polygon->vertices; v < polygon->vertices + polygon->count; v++)
        are_coordinates &= fl_is_coordinate(v->x) && fl_is_coordinate(v->y);
    return are_coordinates;
}

static fl_status check_mask(fl_annotator *annotator, fl_size size, fl_annotation_place place,
                            fl_annotated_object *object, fl_error *err)
{
    int64_t pixels = 0;
    for (int i = 0; i < object->run_count; i++)
        pixels += object->runs[i];
    if (object->run_count > 0 && pixels != (int64_t)size.width * size.height) {
        object->run_count = 0;
        FL_TRY(fl_annotator_report(annotator, FL_PROBLEM_BAD_MASK, place, err,
                                   "the runs cover %lld pixels, but the image has %d x %d",
                                   (long long)pixels, size.width, size.height));
    }
    fl_polygon *usable =
        fl_arena_alloc(&annotator->scratch, object->polygon_count * sizeof *usable);
    if (!usable)
        return fl_fail_memory(err);
    int count = 0;
    for (int i = 0; i < object->polygon_count; i++)
        if (object->polygons[i].count > 0 && is_usable(&object->polygons[i]))
            usable[count++] = object->polygons[i];
        else if (object->polygons[i].count > 0)
            FL_TRY(fl_annotator_report(annotator, FL_PROBLEM_BAD_MASK, place, err,
                                       "a polygon has a number that is no coordinate"));
    object->polygons = usable;
    object->polygon_count = count;
    return FL_OK;
}

/* Some tools write NaN for a point that is not labelled. */
static fl_status check_keypoints(fl_annotator *annotator, fl_annotated_object *object,
                                 int64_t *labelled, fl_error *err)
{
    int count = annotator->builder->annotations.format.keypoint_count;
    fl_keypoint *points = fl_arena_alloc(&annotator->scratch, count * sizeof *points);
    if (!points)
        return fl_fail_memory(err);
    bool are_all_blank = true;
    for (int i = 0; i < count; i++) {
        fl_keypoint point = object->keypoints[i];
        if (fl_is_coordinate(point.x) && fl_is_coordinate(point.y))
            points[i] = point;
        *labelled += points[i].visibility != FL_POINT_UNLABELLED;
        are_all_blank &=
            points[i].visibility == FL_POINT_UNLABELLED && points[i].x == 0 && points[i].y == 0;
    }
    object->keypoints = are_all_blank ? NULL : points;
    return FL_OK;
}

/* The count to which an object that the options leave out belongs, or NULL. */
static int64_t *find_reason_to_drop(fl_annotator *annotator, const fl_parsed_object *parsed)
{
    const fl_source_opts *opts = annotator->builder->opts;
    int64_t number = parsed->object.label;
    assert(number >= 0 && (size_t)number < category_count(annotator));
    if (!((const category *)annotator->categories.data)[number].is_kept)
        return &annotator->unlisted;
    if (parsed->object.is_crowd && !opts->keep_crowds)
        return &annotator->crowds;
    return parsed->is_difficult && opts->drop_difficult ? &annotator->difficult : NULL;
}

static fl_status take_object(fl_annotator *annotator, const fl_parsed_image *image,
                             const fl_parsed_object *parsed, int64_t *keypoints, fl_error *err)
{
    int64_t *dropped = find_reason_to_drop(annotator, parsed);
    if (dropped) {
        ++*dropped;
        return FL_OK;
    }
    fl_annotated_object object = parsed->object;
    if (!fl_box_has_coordinates(object.box))
        return fl_annotator_report(annotator, FL_PROBLEM_BAD_OBJECT, parsed->place, err,
                                   "the box from (%g, %g) to (%g, %g) cannot lie in an image",
                                   object.box.x1, object.box.y1, object.box.x2, object.box.y2);
    FL_TRY(check_box(annotator, image, parsed, err));
    FL_TRY(check_mask(annotator, image->annotation.size, parsed->place, &object, err));
    if (object.keypoints)
        FL_TRY(check_keypoints(annotator, &object, keypoints, err));
    return fl_buffer_append(&annotator->kept, &object, sizeof object, err);
}

typedef struct {
    double key;
    int position;
    fl_annotated_object object;
} sorted_object;

static int compare_objects(const void *one, const void *other)
{
    const sorted_object *a = one, *b = other;
    return a->key != b->key ? FL_COMPARE(a->key, b->key) : a->position - b->position;
}

static fl_status sort_objects(fl_annotator *annotator, int count, fl_error *err)
{
    fl_annotated_object *objects = (fl_annotated_object *)annotator->kept.data;
    double sign = annotator->builder->opts->object_order == FL_OBJECTS_LARGEST_FIRST ? -1 : 1;
    sorted_object *sorted = fl_arena_alloc(&annotator->scratch, count * sizeof *sorted);
    if (!sorted)
        return fl_fail_memory(err);
    for (int i = 0; i < count; i++)
        sorted[i] = (sorted_object){sign * fl_box_area(objects[i].box), i, objects[i]};
    qsort(sorted, count, sizeof *sorted, compare_objects);
    for (int i = 0; i < count; i++)
        objects[i] = sorted[i].object;
    return FL_OK;
}

/* As in torchvision's training, a box counts only if it is over one pixel each way. */
static bool has_visible_box(const fl_annotation *annotation)
{
    double least = annotation->is_in_shares ? 0 : 1;
    for (int i = 0; i < annotation->count; i++) {
        fl_box box = annotation->objects[i].box;
        if (box.x2 > box.x1 + least && box.y2 > box.y1 + least)
            return true;
    }
    return false;
}

fl_status fl_annotator_add_image(fl_annotator *annotator, const fl_parsed_image *image,
                                 bool *is_kept, fl_error *err)
{
    fl_builder *builder = annotator->builder;
    const fl_source_opts *opts = builder->opts;
    assert(builder->annotation_column.is_inline);
    *is_kept = false;
    fl_arena_reset(&annotator->scratch);
    annotator->kept.size = annotator->encoded.size = 0;
    int64_t keypoints = 0;
    for (int i = 0; i < image->annotation.count; i++)
        FL_TRY(take_object(annotator, image, &image->objects[i], &keypoints, err));
    fl_annotation annotation = image->annotation;
    annotation.count = (int)(annotator->kept.size / sizeof(fl_annotated_object));
    annotation.objects = (const fl_annotated_object *)annotator->kept.data;
    bool is_empty = opts->drop_empty && !has_visible_box(&annotation);
    if (is_empty || keypoints < opts->min_keypoints) {
        ++*(is_empty ? &annotator->empty_images : &annotator->few_keypoints);
        return FL_OK;
    }
    if (opts->object_order != FL_OBJECTS_AS_IN_FILE)
        FL_TRY(sort_objects(annotator, annotation.count, err));
    FL_TRY(
        fl_annotation_encode(&annotation, &builder->annotations.format, &annotator->encoded, err));
    FL_TRY(fl_column_builder_add_bytes(&builder->annotation_column,
                                       fl_buffer_bytes(&annotator->encoded), err));
    builder->annotations.object_count += annotation.count;
    *is_kept = true;
    return image->name ? fl_builder_add(builder, image->name, FL_NO_LABEL, err) : FL_OK;
}

/* Labels */

static int compare_categories(const void *one, const void *other)
{
    const category *a = one, *b = other;
    int order = a->given.text_id || b->given.text_id ? 0
                : a->given.has_id                    ? FL_COMPARE(a->given.id, b->given.id)
                                  : fl_text_compare(a->given.name, b->given.name);
    return order ? order : FL_COMPARE(a->number, b->number);
}

static fl_status check_id_as_label(fl_category given, fl_error *err)
{
    if (!given.has_id || given.text_id)
        return fl_fail(
            err, FL_ERR_VALUE,
            "source.keep_class_ids is set, but the class '%.100s' has no id that is a "
            "number; set it to false, and give the order of the labels in source.classes",
            given.name);
    if (given.id < 0 || given.id > MAX_KEPT_ID)
        return fl_fail(err, FL_ERR_VALUE,
                       "source.keep_class_ids is set, but the class '%.100s' has the id %lld, and "
                       "only 0 to %d can be labels; leave the option out, and map labels back "
                       "through the loader's class_ids",
                       given.name, (long long)given.id, MAX_KEPT_ID);
    return FL_OK;
}

/* With source.keep_class_ids, classes that have only names are numbered from 1, as torchvision does
 * with Pascal VOC's. The models that take ids keep 0 for the background. */
static int first_label(const fl_annotator *annotator)
{
    const category *first = (const category *)annotator->categories.data;
    return annotator->builder->opts->keep_class_ids && first && !first->given.has_id &&
           !first->given.text_id;
}

/* Gives each category's label, by number, and the number of classes. Sorts the categories. */
static fl_status choose_labels(fl_annotator *annotator, int64_t *labels, int *count, fl_error *err)
{
    const fl_source_opts *opts = annotator->builder->opts;
    category *categories = (category *)annotator->categories.data;
    if (categories)
        qsort(categories, category_count(annotator), sizeof *categories, compare_categories);
    int first = first_label(annotator);
    bool keeps_ids = opts->keep_class_ids && first == 0;
    *count = keeps_ids ? 0 : first + opts->classes.count;
    for (size_t i = 0; categories && i < category_count(annotator); i++) {
        const category *c = &categories[i];
        if (c->is_kept && keeps_ids)
            FL_TRY(check_id_as_label(c->given, err));
        labels[c->number] = !c->is_kept      ? -1
                            : keeps_ids      ? c->given.id
                            : c->listed >= 0 ? first + c->listed
                                             : first + (int64_t)i;
        *count = FL_MAX(*count, (int)labels[c->number] + 1);
    }
    return FL_OK;
}

static fl_status name_classes(fl_annotator *annotator, const int64_t *labels, int count,
                              fl_error *err)
{
    fl_builder *builder = annotator->builder;
    int first = first_label(annotator);
    bool keeps_ids = builder->opts->keep_class_ids && first == 0, has_ids = false;
    bool is_listed = annotator->listed.is_closed && !keeps_ids;
    const char **names = fl_arena_alloc(&builder->arena, count * sizeof *names);
    const char **ids = fl_arena_alloc(&builder->arena, count * sizeof *ids);
    if (!names || !ids)
        return fl_fail_memory(err);
    for (int i = 0; i < count; i++) {
        names[i] = is_listed && i >= first ? builder->opts->classes.at[i - first] : FL_UNUSED_CLASS;
        if (!(ids[i] = keeps_ids ? fl_text_format(&builder->arena, "%d", i) : ""))
            return fl_fail_memory(err);
    }
    for (size_t i = 0; i < category_count(annotator); i++) {
        const category *c = (const category *)annotator->categories.data + i;
        int64_t label = labels[c->number];
        if (label < 0)
            continue;
        names[label] = is_listed ? names[label] : c->given.name;
        has_ids |= c->given.has_id;
        builder->annotations.has_text_class_ids |= c->given.text_id != NULL;
        if (c->given.has_id && !*ids[label])
            ids[label] = c->given.text_id
                             ? c->given.text_id
                             : fl_text_format(&builder->arena, "%lld", (long long)c->given.id);
        if (!ids[label])
            return fl_fail_memory(err);
    }
    builder->classes = (fl_texts){count, names};
    builder->has_class_names = true;
    builder->annotations.class_ids = (fl_texts){has_ids ? count : 0, ids};
    builder->annotations.format.class_count = count;
    return FL_OK;
}

/* A listed class may be absent from one split, but it may also be misspelled. */
static fl_status check_listed_classes(fl_annotator *annotator, const fl_log *log, fl_error *err)
{
    const fl_source_opts *opts = annotator->builder->opts;
    size_t count = category_count(annotator), found = 0;
    bool *is_found = fl_arena_alloc(&annotator->scratch, opts->classes.count * sizeof *is_found);
    const char **unlisted = fl_arena_alloc(&annotator->scratch, (count + 1) * sizeof *unlisted);
    if (!is_found || !unlisted)
        return fl_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        const category *c = (const category *)annotator->categories.data + i;
        if (c->listed >= 0)
            is_found[c->listed] = true;
        else
            unlisted[i - found] = c->given.name;
        found += c->listed >= 0;
    }
    for (int i = 0; i < opts->classes.count && found < count; i++) {
        if (is_found[i])
            continue;
        fl_error text;
        fl_error_set(&text, FL_ERR_VALUE,
                     "source.classes lists '%.100s', but the annotations have no such class",
                     opts->classes.at[i]);
        fl_text_suggest(&text, opts->classes.at[i], unlisted);
        if (found == 0)
            return (*err = text).status;
        fl_log_warning(log, "%s: %s", opts->path, text.message);
        break;
    }
    return FL_OK;
}

static fl_status assign_labels(fl_annotator *annotator, const fl_log *log, fl_error *err)
{
    fl_column_builder *column = &annotator->builder->annotation_column;
    int count;
    int64_t *labels =
        fl_arena_alloc(&annotator->scratch, category_count(annotator) * sizeof *labels);
    if (!labels)
        return fl_fail_memory(err);
    FL_TRY(check_listed_classes(annotator, log, err));
    FL_TRY(choose_labels(annotator, labels, &count, err));
    FL_TRY(name_classes(annotator, labels, count, err));
    const uint64_t *ends = (const uint64_t *)column->ends.data;
    for (size_t row = 0, start = 0; row < column->ends.size / sizeof *ends; start = ends[row++])
        fl_annotation_relabel(column->texts.data + start, ends[row] - start, labels);
    return FL_OK;
}

/* The log */

static fl_status keep_problems(fl_annotator *annotator, const fl_log *log, fl_error *err)
{
    fl_builder *builder = annotator->builder;
    for (fl_problem_kind kind = 0; kind < FL_PROBLEM_KIND_COUNT; kind++) {
        fl_problems *problems = &builder->annotations.problems[kind];
        const fl_buffer *examples = &annotator->examples[kind];
        if (problems->count == 0)
            continue;
        const char **kept = fl_arena_alloc(&builder->arena, examples->size);
        if (!kept)
            return fl_fail_memory(err);
        memcpy(kept, examples->data, examples->size);
        problems->examples = (fl_texts){(int)(examples->size / sizeof *kept), kept};
        (fl_problem_is_fault(kind) ? fl_log_warning : fl_log_line)(
            log, "%s: %s: %lld, %s %s", builder->opts->path, fl_problem_text(kind),
            (long long)problems->count, problems->count > 1 ? "such as" : "namely", kept[0]);
    }
    return FL_OK;
}

fl_status fl_annotator_finish(fl_annotator *annotator, const fl_log *log, fl_error *err)
{
    fl_builder *builder = annotator->builder;
    const struct {
        int64_t count;
        const char *text;
    } dropped[] = {
        {annotator->crowds, "crowds left out (source.keep_crowds keeps them)"},
        {annotator->difficult, "difficult objects left out by source.drop_difficult"},
        {annotator->unlisted, "objects left out for a class that is not in source.classes"},
        {annotator->empty_images, "images without objects left out by source.drop_empty"},
        {annotator->few_keypoints, "images left out by source.min_keypoints"},
    };
    if (builder->annotation_column.is_inline)
        FL_TRY(assign_labels(annotator, log, err));
    for (size_t i = 0; i < FL_COUNT(dropped); i++)
        if (dropped[i].count > 0)
            fl_log_line(log, "%s: %s: %lld", builder->opts->path, dropped[i].text,
                        (long long)dropped[i].count);
    FL_TRY(keep_problems(annotator, log, err));
    if (builder->annotation_column.ends.size == 0 &&
        annotator->empty_images + annotator->few_keypoints > 0)
        return fl_fail(err, FL_ERR_VALUE, "source.%s leaves no image",
                       annotator->few_keypoints > 0 ? "min_keypoints" : "drop_empty");
    return FL_OK;
}

void fl_annotator_free(fl_annotator *annotator)
{
    fl_classes_free(&annotator->listed);
    fl_buffer_free(&annotator->categories);
    for (int kind = 0; kind < FL_PROBLEM_KIND_COUNT; kind++)
        fl_buffer_free(&annotator->examples[kind]);
    fl_buffer_free(&annotator->kept);
    fl_buffer_free(&annotator->encoded);
    fl_arena_free(&annotator->scratch);
}
