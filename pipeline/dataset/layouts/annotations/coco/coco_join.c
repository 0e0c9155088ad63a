#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/coco/coco_reader.h"
#include "pipeline/support/compare.h"
#include "pipeline/support/texts.h"

/* Finds a record by its id. */
typedef struct {
    fl_coco_id id;
    void *record;
} index_entry;

static int compare_ids(const fl_coco_id *a, const fl_coco_id *b)
{
    if (a->text || b->text)
        return a->text && b->text ? strcmp(a->text, b->text) : a->text ? 1 : -1;
    return FL_COMPARE(a->number, b->number);
}

static int compare_entries(const void *one, const void *other)
{
    const index_entry *a = one, *b = other;
    int order = compare_ids(&a->id, &b->id);
    return order ? order : FL_COMPARE(a->record, b->record);
}

/* Each record starts with its id. */
static fl_status make_index(const fl_buffer *records, size_t record_size, fl_buffer *index,
                            fl_error *err)
{
    size_t count = records->size / record_size;
    FL_TRY(fl_buffer_resize(index, count * sizeof(index_entry), err));
    for (size_t i = 0; i < count; i++) {
        fl_coco_id *record = (fl_coco_id *)(records->data + i * record_size);
        ((index_entry *)index->data)[i] = (index_entry){*record, record};
    }
    qsort(index->data, count, sizeof(index_entry), compare_entries);
    return FL_OK;
}

/* Unlike bsearch, it has no branch that the processor would guess wrong half of the time. */
static void *find_record(const fl_buffer *index, fl_coco_id id)
{
    const index_entry *entry = (const index_entry *)index->data;
    size_t count = FL_BUFFER_COUNT(*index, index_entry);
    for (; count > 1; count -= count / 2)
        entry += count / 2 * (compare_ids(&entry[count / 2].id, &id) <= 0);
    return count > 0 && compare_ids(&entry->id, &id) == 0 ? entry->record : NULL;
}

static fl_status refuse_repeated_id(const char *list, fl_coco_id id, const char *one,
                                    const char *other, fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE,
                   "the %s '%.200s' and '%.200s' both have the id %.80s, so its annotations could "
                   "belong to either; give each an id of its own",
                   list, one, other, fl_coco_spell_id(id, (char[FL_COCO_ID_SIZE]){0}));
}

/* A record that is merely listed twice counts once. */
static fl_status index_records(fl_coco_reader *r, fl_error *err)
{
    FL_TRY(make_index(&r->images, sizeof(fl_coco_image), &r->image_index, err));
    FL_TRY(make_index(&r->categories, sizeof(fl_coco_category), &r->category_index, err));
    index_entry *images = (index_entry *)r->image_index.data;
    for (size_t i = 1; i < FL_BUFFER_COUNT(r->image_index, index_entry); i++) {
        fl_coco_image *first = images[i - 1].record, *again = images[i].record;
        if (compare_ids(&first->id, &again->id) != 0)
            continue;
        if (strcmp(first->name, again->name) != 0)
            return refuse_repeated_id("images", first->id, first->name, again->name, err);
        again->name = NULL;
        images[i].record = first;
    }
    index_entry *categories = (index_entry *)r->category_index.data;
    for (size_t i = 1; i < FL_BUFFER_COUNT(r->category_index, index_entry); i++) {
        fl_coco_category *first = categories[i - 1].record, *again = categories[i].record;
        if (compare_ids(&first->id, &again->id) != 0)
            continue;
        if (strcmp(first->name, again->name) != 0)
            return refuse_repeated_id("categories", first->id, first->name, again->name, err);
        categories[i].record = first;
    }
    return FL_OK;
}

/* `category` is NULL if the object is left out. */
static fl_status find_category(fl_coco_reader *r, const fl_coco_annotation *object,
                               fl_coco_category **category, fl_error *err)
{
    char digits[FL_COCO_ID_SIZE];
    if (!(*category = find_record(&r->category_index, object->category.id)))
        return fl_annotator_report(r->annotator, FL_PROBLEM_UNKNOWN_CLASS,
                                   fl_coco_place_of(r, object), err, "no category has the id %.80s",
                                   fl_coco_spell_id(object->category.id, digits));
    int named = (*category)->keypoint_names.count;
    if (object->keypoint_count == 0 || named == 0 || object->keypoint_count == named)
        return FL_OK;
    *category = NULL;
    return fl_annotator_report(r->annotator, FL_PROBLEM_BAD_OBJECT, fl_coco_place_of(r, object),
                               err, "it has %d keypoints, but its category names %d",
                               object->keypoint_count, named);
}

/* Turns the annotation's ids into positions. */
static fl_status join(fl_coco_reader *r, fl_coco_entry *entry, bool *are_keypoints_named,
                      fl_error *err)
{
    fl_coco_annotation *annotation = entry->annotation;
    const fl_coco_image *image = find_record(&r->image_index, annotation->image);
    if (!image)
        return fl_annotator_report(r->annotator, FL_PROBLEM_NO_IMAGE,
                                   fl_coco_place_of(r, annotation), err,
                                   "no image has the id %.80s",
                                   fl_coco_spell_id(annotation->image, (char[FL_COCO_ID_SIZE]){0}));
    if (!annotation->is_caption) {
        fl_coco_category *category;
        FL_TRY(find_category(r, annotation, &category, err));
        if (!category)
            return FL_OK;
        annotation->category.position = category - (fl_coco_category *)r->categories.data;
        category->is_used = true;
        r->format.keypoint_count = FL_MAX(r->format.keypoint_count, annotation->keypoint_count);
        *are_keypoints_named &= annotation->keypoint_count <= category->keypoint_names.count;
    }
    entry->image = image - (const fl_coco_image *)r->images.data;
    return FL_OK;
}

/* A counting sort, which keeps the file's order within an image. */
static fl_status join_annotations(fl_coco_reader *r, bool *are_keypoints_named, fl_error *err)
{
    size_t images = FL_BUFFER_COUNT(r->images, fl_coco_image);
    r->starts = fl_arena_alloc(&r->kept, (images + 2) * sizeof *r->starts);
    r->sorted = fl_arena_alloc(&r->kept, (r->annotation_count + FL_COCO_LOOKAHEAD) *
                                             sizeof(fl_coco_annotation *));
    if (!r->starts || !r->sorted)
        return fl_fail_memory(err);
    *are_keypoints_named = true;
    fl_coco_entry *entries = (fl_coco_entry *)r->annotations.data;
    size_t count = FL_BUFFER_COUNT(r->annotations, fl_coco_entry);
    for (size_t i = 0; i < count; i++) {
        fl_coco_prefetch(entries[FL_MIN(i + FL_COCO_LOOKAHEAD, count - 1)].annotation,
                         sizeof(fl_coco_annotation));
        FL_TRY(join(r, &entries[i], are_keypoints_named, err));
        r->starts[entries[i].image + 2] += entries[i].image >= 0;
    }
    for (size_t i = 0; i < images; i++)
        r->starts[i + 2] += r->starts[i + 1];
    for (size_t i = 0; i < count; i++)
        if (entries[i].image >= 0)
            r->sorted[r->starts[entries[i].image + 1]++] = entries[i].annotation;
    fl_buffer_free(&r->annotations);
    size_t joined = r->starts[images];
    for (int kind = FL_PROBLEM_KIND_COUNT; joined == 0 && kind-- > 0;)
        if (r->annotator->examples[kind].size > 0 && kind != FL_PROBLEM_BAD_MASK)
            return fl_fail(
                err, FL_ERR_VALUE, "none of the %lld annotations can be used, such as %s",
                (long long)r->annotation_count, *(const char **)r->annotator->examples[kind].data);
    return FL_OK;
}

/* Roboflow adds a category 0, named after the project, as the parent of all the real ones. */
static const fl_coco_category *find_mere_parent(const fl_coco_reader *r)
{
    const fl_coco_category *parent = find_record(&r->category_index, (fl_coco_id){0});
    if (!parent || strcmp(parent->parent, "none") != 0 ||
        FL_BUFFER_COUNT(r->categories, fl_coco_category) < 2)
        return NULL;
    FL_BUFFER_EACH (const fl_coco_category, category, r->categories) {
        if (category != parent && strcmp(category->parent, parent->name) != 0)
            return NULL;
    }
    const fl_source_opts *opts = r->builder->opts;
    if (parent->is_used && !opts->keep_class_ids && opts->classes.count == 0)
        fl_log_warning(
            r->log,
            "%s: the category 0, '%.100s', is the parent of all the others, but it has "
            "objects and so is a class. In a split where it has none, the labels are one "
            "lower; set source.keep_class_ids or source.classes to keep them alike",
            opts->path, parent->name);
    return parent->is_used ? NULL : parent;
}

static fl_status add_categories(fl_coco_reader *r, fl_error *err)
{
    const fl_coco_category *parent = find_mere_parent(r);
    FL_BUFFER_EACH (index_entry, entry, r->category_index) {
        fl_coco_category *category = entry->record;
        char digits[FL_COCO_ID_SIZE];
        if (category == parent ||
            (entry > (index_entry *)r->category_index.data && entry[-1].record == category))
            continue;
        fl_category added = {category->name, true, category->id.number,
                             r->has_text_category_ids ? fl_coco_spell_id(category->id, digits)
                                                      : NULL};
        FL_TRY(fl_annotator_add_category(r->annotator, added, &category->number, err));
    }
    return FL_OK;
}

/* The keypoints have names only if all the categories that have keypoints agree on them. */
static fl_status set_format(fl_coco_reader *r, bool are_keypoints_named, fl_error *err)
{
    fl_texts names = {0};
    FL_BUFFER_EACH (const fl_coco_category, category, r->categories) {
        if (category->keypoint_names.count == 0)
            continue;
        are_keypoints_named &= names.count == 0 || fl_texts_equal(names, category->keypoint_names);
        names = category->keypoint_names;
        r->format.keypoint_count = FL_MAX(r->format.keypoint_count, names.count);
    }
    return fl_annotator_set_format(r->annotator, r->format,
                                   are_keypoints_named ? names : (fl_texts){0}, err);
}

fl_status fl_coco_join(fl_coco_reader *r, bool has_objects, fl_error *err)
{
    bool are_keypoints_named;
    FL_TRY(index_records(r, err));
    FL_TRY(join_annotations(r, &are_keypoints_named, err));
    if (!has_objects)
        return FL_OK;
    FL_TRY(add_categories(r, err));
    return set_format(r, are_keypoints_named, err);
}
