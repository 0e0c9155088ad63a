/* The annotations of several parts as one column. Classes are united by name, as labels are, unless
 * the parts keep their categories' own ids. */
#include <stdio.h>
#include <string.h>

#include "pipeline/dataset/parts/parts.h"

typedef struct {
    const fl_open_part *parts;
    int count;
    fl_builder *builder;
    const int64_t *maps[FL_MAX_PARTS]; /* from each part's labels to those of the whole */
    fl_arena scratch;
    fl_buffer encoded;
} uniter;

static const fl_annotations *annotations_of(const fl_open_part *part)
{
    return fl_dataset_annotations(part->dataset);
}

static bool keeps_ids(const fl_open_part *part)
{
    return fl_source_recorded(fl_dataset_listing(part->dataset)->options, "keep_class_ids");
}

static bool is_placeholder(const char *name)
{
    return strcmp(name, FL_UNUSED_CLASS) == 0;
}

/* The format */

static bool do_keypoints_agree(const fl_annotations *a, const fl_annotations *b)
{
    int count = a->format.keypoint_count;
    const int *of_a = a->format.flip_order, *of_b = b->format.flip_order;
    if (count != b->format.keypoint_count ||
        (of_a && of_b && memcmp(of_a, of_b, count * sizeof *of_a) != 0))
        return false;
    for (int i = 0; i < FL_MIN(a->keypoint_names.count, b->keypoint_names.count); i++)
        if (strcasecmp(a->keypoint_names.at[i], b->keypoint_names.at[i]) != 0)
            return false;
    return true;
}

static fl_status check_pair(const fl_open_part *a, const fl_open_part *b, fl_error *err)
{
    const fl_annotations *of_a = annotations_of(a), *of_b = annotations_of(b);
    if (!of_a != !of_b)
        return fl_fail(err, FL_ERR_VALUE,
                       "%s has annotated objects, but %s has none; give every part annotations, if "
                       "only a COCO file that lists its images",
                       (of_a ? a : b)->opts.path, (of_a ? b : a)->opts.path);
    if (!of_a)
        return FL_OK;
    if (keeps_ids(a) != keeps_ids(b))
        return fl_fail(err, FL_ERR_VALUE,
                       "only one of %s and %s keeps its class ids; set keep_class_ids in source, "
                       "for all the parts",
                       a->opts.path, b->opts.path);
    if (of_a->format.keypoint_count > 0 && of_b->format.keypoint_count > 0 &&
        !do_keypoints_agree(of_a, of_b))
        return fl_fail(err, FL_ERR_VALUE,
                       "the %d keypoints of %s and the %d of %s differ in number, names or flip "
                       "order, so the parts cannot be united",
                       of_a->format.keypoint_count, a->opts.path, of_b->format.keypoint_count,
                       b->opts.path);
    return FL_OK;
}

/* A part without keypoints has them all unlabelled. Nothing says the same of a mask, so an empty
 * one is probably a mistake. */
static void unite_formats(uniter *u, const fl_log *log)
{
    fl_annotations *united = &u->builder->annotations;
    fl_annotation_format *format = &united->format;
    const fl_open_part *masked = NULL, *unmasked = NULL;
    bool is_flip_known = true;
    for (const fl_open_part *part = u->parts; part < u->parts + u->count; part++) {
        const fl_annotations *own = annotations_of(part);
        masked = own->format.has_masks ? part : masked;
        unmasked = !own->format.has_masks && own->object_count > 0 ? part : unmasked;
        format->has_text_ids |= own->format.has_text_ids;
        united->has_text_class_ids |= own->has_text_class_ids;
        if (own->format.keypoint_count == 0)
            continue;
        format->keypoint_count = own->format.keypoint_count;
        format->flip_order = own->format.flip_order;
        is_flip_known &= own->format.flip_order != NULL;
        if (own->keypoint_names.count > 0)
            united->keypoint_names = own->keypoint_names;
    }
    format->has_masks = masked;
    format->flip_order = is_flip_known ? format->flip_order : NULL;
    if (masked && unmasked)
        fl_log_warning(log,
                       "source.parts: %s has masks, but %s has only boxes, so its objects have "
                       "empty masks; leave it out if you train on instance_masks",
                       masked->opts.path, unmasked->opts.path);
}

/* Classes */

static fl_status keep_labels(uniter *u, fl_error *err)
{
    int count = 0;
    for (int i = 0; i < u->count; i++)
        count = FL_MAX(count, fl_dataset_classes(u->parts[i].dataset).count);
    const char **names = fl_arena_alloc(&u->builder->arena, count * sizeof *names);
    int64_t *same = fl_arena_alloc(&u->builder->arena, count * sizeof *same);
    if (!names || !same)
        return fl_fail_memory(err);
    for (int label = 0; label < count; label++) {
        same[label] = label;
        names[label] = FL_UNUSED_CLASS;
    }
    for (int i = 0; i < u->count; i++) {
        fl_texts own = fl_dataset_classes(u->parts[i].dataset);
        u->maps[i] = same;
        for (int label = 0; label < own.count; label++) {
            if (is_placeholder(own.at[label]))
                continue;
            if (!is_placeholder(names[label]) && strcmp(names[label], own.at[label]) != 0)
                return fl_fail(
                    err, FL_ERR_VALUE,
                    "the class id %d is '%.100s' in %s, but '%.100s' in an earlier part; "
                    "leave source.keep_class_ids out, to unite the classes by name",
                    label, own.at[label], u->parts[i].opts.path, names[label]);
            names[label] = own.at[label];
        }
    }
    u->builder->classes = (fl_texts){count, names};
    return FL_OK;
}

/* A class has an id only if all the parts that give it one agree. */
static fl_status unite_class_ids(uniter *u, fl_error *err)
{
    int count = u->builder->classes.count;
    const char **ids = fl_arena_alloc(&u->builder->arena, count * sizeof *ids);
    if (!ids)
        return fl_fail_memory(err);
    bool has_ids = false;
    for (int i = 0; i < u->count; i++) {
        fl_texts own = annotations_of(&u->parts[i])->class_ids;
        for (int k = 0; k < own.count; k++) {
            int64_t label = u->maps[i][k];
            if (label >= 0 && *own.at[k])
                ids[label] = !ids[label] || strcmp(ids[label], own.at[k]) == 0 ? own.at[k] : "";
        }
        has_ids |= own.count > 0;
    }
    for (int label = 0; label < count; label++)
        ids[label] = ids[label] ? ids[label] : "";
    u->builder->annotations.class_ids = (fl_texts){has_ids ? count : 0, ids};
    u->builder->annotations.format.class_count = count;
    return FL_OK;
}

/* Copying */

static fl_status copy_annotation(uniter *u, int position, int64_t index, fl_error *err)
{
    const fl_open_part *part = &u->parts[position];
    const fl_annotations *own = annotations_of(part);
    fl_annotations *united = &u->builder->annotations;
    fl_annotation annotation;
    fl_arena_reset(&u->scratch);
    FL_TRY(fl_annotation_decode(fl_dataset_value(part->dataset, own->column, index), &own->format,
                                true, &u->scratch, &annotation, err));
    for (int i = 0; i < annotation.count; i++) {
        int64_t label = annotation.objects[i].label;
        if (label >= own->format.class_count)
            return fl_fail(err, FL_ERR_MISMATCH, "%s has objects but no classes", part->opts.path);
        if (u->maps[position][label] < 0)
            return fl_fail(err, FL_ERR_VALUE,
                           "%s has objects of the class '%.100s', which is not in source.classes; "
                           "list it there, or leave it out of the part's own classes or listing",
                           part->opts.path, fl_dataset_classes(part->dataset).at[label]);
    }
    char digits[24];
    if (united->format.has_text_ids && !own->format.has_text_ids) {
        int length = snprintf(digits, sizeof digits, "%lld", (long long)annotation.image_id);
        annotation.text_id = (fl_bytes){(const uint8_t *)digits, (size_t)length};
    }
    u->encoded.size = 0;
    FL_TRY(fl_annotation_encode(&annotation, &united->format, &u->encoded, err));
    fl_annotation_relabel(u->encoded.data, u->encoded.size, u->maps[position]);
    united->object_count += annotation.count;
    return fl_column_builder_add_bytes(&u->builder->annotation_column, fl_buffer_bytes(&u->encoded),
                                       err);
}

static fl_status unite_problems(uniter *u, fl_problem_kind kind, fl_error *err)
{
    fl_problems *united = &u->builder->annotations.problems[kind];
    const char **examples =
        fl_arena_alloc(&u->builder->arena, FL_MAX_PROBLEM_EXAMPLES * sizeof *examples);
    if (!(united->examples.at = examples))
        return fl_fail_memory(err);
    for (int i = 0; i < u->count; i++) {
        const fl_problems *own = &annotations_of(&u->parts[i])->problems[kind];
        united->count += own->count;
        for (int k = 0; k < own->examples.count && united->examples.count < FL_MAX_PROBLEM_EXAMPLES;
             k++)
            examples[united->examples.count++] = own->examples.at[k];
    }
    return FL_OK;
}

static fl_status unite(uniter *u, const fl_log *log, fl_error *err)
{
    unite_formats(u, log);
    FL_TRY(keeps_ids(u->parts)
               ? keep_labels(u, err)
               : fl_parts_unite_classes(u->parts, u->count, u->builder, u->maps, err));
    FL_TRY(unite_class_ids(u, err));
    u->builder->annotation_column.is_inline = true;
    for (int i = 0; i < u->count; i++)
        for (int64_t index = 0; index < fl_dataset_size(u->parts[i].dataset); index++)
            FL_TRY(copy_annotation(u, i, index, err));
    for (fl_problem_kind kind = 0; kind < FL_PROBLEM_KIND_COUNT; kind++)
        FL_TRY(unite_problems(u, kind, err));
    return FL_OK;
}

fl_status fl_parts_unite_annotations(const fl_open_part *parts, int count, fl_builder *builder,
                                     const fl_log *log, fl_error *err)
{
    for (int i = 0; i < count; i++)
        for (int k = 0; k < i; k++)
            FL_TRY(check_pair(&parts[k], &parts[i], err));
    if (!annotations_of(parts))
        return FL_OK;
    uniter u = {.parts = parts, .count = count, .builder = builder};
    fl_status status = unite(&u, log, err);
    fl_arena_free(&u.scratch);
    fl_buffer_free(&u.encoded);
    return status;
}
