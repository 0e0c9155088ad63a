#include "pipeline/dataset/layouts/annotations/coco.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/lists/list_head.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"
#include "stages/fields/text_list.h"

#define CAPTION_COLUMN "caption"

/* Enough that a few missing images do not hide their folder. */
enum { IMAGES_LOOKED_FOR = 8 };

/* Annotations lie far apart in memory, so each is fetched this many before it is used. */
enum { LOOKAHEAD = 4, USUAL_OBJECT_BYTES = 256 };

/* 7, 7.0 and "7" are one id, since tools that merge files mix them. */
typedef struct {
    int64_t number;
    const char *text; /* NULL unless it is no number */
} coco_id;

/* An annotation, until its image is added. */
typedef struct {
    coco_id id, image;
    union {
        coco_id id;
        int64_t position; /* in its list, once the records have been joined */
    } category;
    uint32_t size;
    uint16_t keypoint_count;
    bool has_id : 1, is_caption : 1, is_difficult : 1;
    uint8_t bytes[]; /* the caption, or the object as an annotation of its own */
} pending;

typedef struct {
    pending *annotation;
    int64_t image; /* its position, once the records have been joined; -1 if it is left out */
} pending_entry;

typedef struct {
    coco_id id;
    const char *name;     /* NULL if the image is left out */
    const char *url_name; /* NULL, or the other name that its coco_url gives it */
    fl_size size;
    const fl_bytes *values; /* for each of the builder's fields */
} coco_image;

typedef struct {
    coco_id id;
    const char *name, *parent;
    fl_texts keypoint_names;
    bool is_used;
    int64_t number; /* for the annotator */
} coco_category;

/* Finds a record by its id. */
typedef struct {
    coco_id id;
    void *record;
} index_entry;

typedef struct {
    fl_annotator *annotator;
    fl_builder *builder;
    const fl_log *log;
    const char *file;
    fl_arena kept;    /* holds what the records below point to */
    fl_arena scratch; /* for one record, or one image */
    fl_buffer bytes, objects;

    fl_buffer images, categories;          /* of coco_image and coco_category, as in the file */
    fl_buffer image_index, category_index; /* of index_entry, sorted */
    fl_buffer annotations;                 /* of pending_entry, as in the file */
    /* Once they are joined: the annotations image by image, and where each image's start. */
    const pending **sorted;
    size_t *starts;
    size_t object_bytes;
    int64_t annotation_count, object_count, caption_count;
    bool has_text_category_ids;
    fl_annotation_format format;
    bool is_field_found[FL_MAX_DECLARED_FIELDS];
    char image_keys[300]; /* of the first image, for a message */
} coco_reader;

#define COUNT_OF(buffer, type) ((buffer).size / sizeof(type))
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments make a declaration
#define FL_BUFFER_EACH(type, item, buffer)   \
    for (type *item = (type *)(buffer).data; \
         item && item < (type *)((buffer).data + (buffer).size); item++)
// NOLINTEND(bugprone-macro-parentheses)

/* Ids */

enum { ID_TEXT_SIZE = 24 };

static const char *spell_id(coco_id id, char digits[ID_TEXT_SIZE])
{
    snprintf(digits, ID_TEXT_SIZE, "%lld", (long long)id.number);
    return id.text ? id.text : digits;
}

/* `is_found` is false unless the value is a whole number or a text. */
static fl_status read_id(coco_reader *r, const fl_json_value *value, coco_id *id, bool *is_found,
                         fl_error *err)
{
    *id = (coco_id){0};
    bool is_whole = fl_json_is(value, FL_JSON_REAL) && fabs(value->real) < 0x1p53 &&
                    value->real == floor(value->real);
    *is_found = is_whole || fl_json_is(value, FL_JSON_INTEGER) || fl_json_is(value, FL_JSON_TEXT);
    if (*is_found && value->kind != FL_JSON_TEXT)
        id->number = is_whole ? (int64_t)value->real : value->integer;
    if (!fl_json_is(value, FL_JSON_TEXT))
        return FL_OK;
    char digits[ID_TEXT_SIZE];
    id->number = strtoll(value->text, NULL, 10);
    if (strcmp(spell_id(*id, digits), value->text) == 0)
        return FL_OK;
    *id = (coco_id){.text = fl_arena_text(&r->kept, value->text, value->size)};
    return id->text ? FL_OK : fl_fail_memory(err);
}

static int compare_ids(const void *one, const void *other)
{
    const coco_id *a = one, *b = other;
    if (a->text || b->text)
        return a->text && b->text ? strcmp(a->text, b->text) : a->text ? 1 : -1;
    return (a->number > b->number) - (a->number < b->number);
}

static int compare_entries(const void *one, const void *other)
{
    const index_entry *a = one, *b = other;
    int order = compare_ids(&a->id, &b->id);
    return order ? order : (a->record > b->record) - (a->record < b->record);
}

/* Each record starts with its id. */
static fl_status make_index(const fl_buffer *records, size_t record_size, fl_buffer *index,
                            fl_error *err)
{
    size_t count = records->size / record_size;
    FL_TRY(fl_buffer_resize(index, count * sizeof(index_entry), err));
    for (size_t i = 0; i < count; i++) {
        coco_id *record = (coco_id *)(records->data + i * record_size);
        ((index_entry *)index->data)[i] = (index_entry){*record, record};
    }
    qsort(index->data, count, sizeof(index_entry), compare_entries);
    return FL_OK;
}

static void *find_record(const fl_buffer *index, coco_id id)
{
    const index_entry *found =
        bsearch(&id, index->data, COUNT_OF(*index, index_entry), sizeof *found, compare_ids);
    return found ? found->record : NULL;
}

/* Without an id of its own, an annotation is known by its position. */
static fl_annotation_place place_of(const coco_reader *r, const pending *annotation)
{
    return (fl_annotation_place){r->file, annotation->has_id ? "id" : "annotation",
                                 annotation->id.number, annotation->id.text};
}

/* Reading the records */

static fl_status keep_text(coco_reader *r, const fl_json_value *value, char **text, fl_error *err)
{
    *text = NULL;
    if (!fl_json_is(value, FL_JSON_TEXT) || value->size == 0 || memchr(value->text, 0, value->size))
        return FL_OK;
    return (*text = fl_arena_text(&r->kept, value->text, value->size)) ? FL_OK
                                                                       : fl_fail_memory(err);
}

/* LVIS names an image only by its URL, which ends in COCO's folder and file. */
static fl_status read_names(coco_reader *r, const fl_json_value *record, coco_image *image,
                            fl_error *err)
{
    char *name;
    FL_TRY(keep_text(r, fl_json_get(record, "file_name"), &name, err));
    for (char *at = name; at && (at = strchr(at, '\\'));)
        *at = '/';
    image->name = name;
    const fl_json_value *url = fl_json_get(record, "coco_url");
    const char *base = fl_json_is(url, FL_JSON_TEXT) ? fl_name_base(url->text) : "";
    if (!fl_name_is_image(base) || (name && strcmp(fl_name_base(name), base) == 0))
        return FL_OK;
    const char *slash = base > url->text ? memrchr(url->text, '/', base - 1 - url->text) : NULL;
    const char *end = slash ? slash + 1 : url->text;
    const char **kept = name ? &image->url_name : &image->name;
    return (*kept = fl_arena_text(&r->kept, end, strlen(end))) ? FL_OK : fl_fail_memory(err);
}

static fl_status read_values(coco_reader *r, const fl_json_value *record, coco_image *image,
                             fl_error *err)
{
    const fl_builder *builder = r->builder;
    fl_bytes *values = fl_arena_alloc(&r->kept, builder->field_count * sizeof *values);
    if (!(image->values = values))
        return fl_fail_memory(err);
    for (int i = 0; i < builder->field_count; i++) {
        FL_TRY(fl_coco_read_field(record, builder->fields[i].name, &r->kept, &values[i], err));
        r->is_field_found[i] |= values[i].data != NULL;
    }
    for (const fl_json_value *key = record + 1; r->images.size == 0 && key < fl_json_next(record);
         key = fl_json_next(key + 1)) {
        size_t used = strlen(r->image_keys);
        snprintf(r->image_keys + used, sizeof r->image_keys - used, "%s'%.40s'", used ? ", " : "",
                 key->text);
    }
    return FL_OK;
}

static fl_status read_image(coco_reader *r, const fl_json_value *record, fl_error *err)
{
    coco_image image = {0};
    bool has_id;
    const fl_json_value *id = fl_json_get(record, "id");
    FL_TRY(read_id(r, id, &image.id, &has_id, err));
    FL_TRY(read_names(r, record, &image, err));
    if (!has_id || !image.name)
        return fl_fail(err, FL_ERR_VALUE, "item %zu of 'images' has no %s",
                       COUNT_OF(r->images, coco_image) + 1,
                       has_id ? "file_name or coco_url" : "id that is a whole number or a text");
    r->format.has_text_ids |= fl_json_is(id, FL_JSON_TEXT);
    if (!fl_coco_read_side(fl_json_get(record, "width"), &image.size.width) ||
        !fl_coco_read_side(fl_json_get(record, "height"), &image.size.height))
        image.size = (fl_size){0};
    FL_TRY(read_values(r, record, &image, err));
    return fl_buffer_append(&r->images, &image, sizeof image, err);
}

static fl_status read_keypoint_names(coco_reader *r, const fl_json_value *list, fl_texts *names,
                                     fl_error *err)
{
    if (!fl_json_is(list, FL_JSON_LIST))
        return FL_OK;
    const char **texts = fl_arena_alloc(&r->kept, list->size * sizeof *texts);
    if (!(names->at = texts))
        return fl_fail_memory(err);
    FL_JSON_EACH (item, list) {
        char *name;
        FL_TRY(keep_text(r, item, &name, err));
        texts[names->count++] = name ? name : "";
    }
    return FL_OK;
}

static fl_status read_category(coco_reader *r, const fl_json_value *record, fl_error *err)
{
    coco_category category = {0};
    bool has_id;
    char *name, *parent;
    const fl_json_value *id = fl_json_get(record, "id"), *named = fl_json_get(record, "name");
    FL_TRY(read_id(r, id, &category.id, &has_id, err));
    if (!has_id)
        return fl_fail(err, FL_ERR_VALUE,
                       "item %zu of 'categories' has no id that is a whole number or a text",
                       COUNT_OF(r->categories, coco_category) + 1);
    r->has_text_category_ids |= fl_json_is(id, FL_JSON_TEXT);
    FL_TRY(keep_text(r, named, &name, err));
    FL_TRY(keep_text(r, fl_json_get(record, "supercategory"), &parent, err));
    coco_id number = fl_json_is(named, FL_JSON_INTEGER) ? (coco_id){named->integer} : category.id;
    category.name =
        name ? name : fl_text_format(&r->kept, "%s", spell_id(number, (char[ID_TEXT_SIZE]){0}));
    category.parent = parent ? parent : "";
    if (!category.name)
        return fl_fail_memory(err);
    FL_TRY(read_keypoint_names(r, fl_json_get(record, "keypoints"), &category.keypoint_names, err));
    return fl_buffer_append(&r->categories, &category, sizeof category, err);
}

static fl_status keep_annotation(coco_reader *r, const pending *head, fl_bytes bytes, fl_error *err)
{
    pending *kept = fl_arena_alloc(&r->kept, sizeof *kept + bytes.size);
    if (!kept)
        return fl_fail_memory(err);
    *kept = *head;
    kept->size = (uint32_t)bytes.size;
    memcpy(kept->bytes, bytes.data, bytes.size);
    return fl_buffer_append(&r->annotations, &(pending_entry){kept, -1}, sizeof(pending_entry),
                            err);
}

static fl_annotation_format format_of(const pending *object)
{
    return (fl_annotation_format){.has_masks = true, .keypoint_count = object->keypoint_count};
}

static bool is_set(const fl_json_value *map, const char *key)
{
    const fl_json_value *value = fl_json_get(map, key);
    return fl_json_is(value, FL_JSON_INTEGER) && value->integer != 0;
}

static fl_status read_object(coco_reader *r, const fl_json_value *record, pending *head,
                             fl_error *err)
{
    if (fl_json_get(record, "segments_info"))
        return fl_fail(err, FL_ERR_VALUE,
                       "these are panoptic annotations, whose masks are PNG files; name a file of "
                       "instances, or read the folder of images with source.masks");
    fl_coco_shape shape;
    bool has_category;
    fl_annotation_place place = place_of(r, head);
    r->object_count++;
    fl_arena_reset(&r->scratch);
    FL_TRY(fl_coco_read_shape(record, &r->scratch, &shape, err));
    FL_TRY(read_id(r, fl_json_get(record, "category_id"), &head->category.id, &has_category, err));
    if (shape.problem || !has_category)
        return fl_annotator_report(r->annotator, FL_PROBLEM_BAD_OBJECT, place, err, "%s",
                                   shape.problem ? shape.problem : "it has no category_id");
    if (shape.mask_problem)
        FL_TRY(fl_annotator_report(r->annotator, FL_PROBLEM_BAD_MASK, place, err, "%s",
                                   shape.mask_problem));
    r->format.has_masks |= shape.object.polygon_count > 0 || shape.object.run_count > 0;
    head->keypoint_count = (uint16_t)shape.keypoint_count;
    /* Converters from Pascal VOC and CVAT each keep the mark in a place of their own. */
    head->is_difficult = is_set(record, "difficult") || is_set(record, "ignore") ||
                         is_set(fl_json_get(record, "attributes"), "difficult");
    fl_annotation alone = {.size = shape.mask_size, .count = 1, .objects = &shape.object};
    fl_annotation_format format = format_of(head);
    r->bytes.size = 0;
    FL_TRY(fl_annotation_encode(&alone, &format, &r->bytes, err));
    r->object_bytes += r->bytes.size;
    return keep_annotation(r, head, fl_buffer_bytes(&r->bytes), err);
}

static fl_status read_annotation(coco_reader *r, const fl_json_value *record, fl_error *err)
{
    pending head = {0};
    bool has_id, has_image;
    r->annotation_count++;
    FL_TRY(read_id(r, fl_json_get(record, "id"), &head.id, &has_id, err));
    FL_TRY(read_id(r, fl_json_get(record, "image_id"), &head.image, &has_image, err));
    head.has_id = has_id;
    head.id.number = has_id ? head.id.number : r->annotation_count;
    if (!has_image)
        return fl_annotator_report(r->annotator, FL_PROBLEM_NO_IMAGE, place_of(r, &head), err,
                                   "it has no image_id");
    const fl_json_value *caption = fl_json_get(record, "caption");
    if (!fl_json_is(caption, FL_JSON_TEXT) || fl_json_get(record, "bbox") ||
        fl_json_get(record, "segmentation"))
        return read_object(r, record, &head, err);
    head.is_caption = true;
    r->caption_count++;
    return keep_annotation(r, &head, (fl_bytes){(const uint8_t *)caption->text, caption->size},
                           err);
}

static fl_status read_record(void *reader, const char *list, const fl_json_value *record,
                             fl_error *err)
{
    return strcmp(list, "annotations") == 0  ? read_annotation(reader, record, err)
           : strcmp(list, "images") == 0     ? read_image(reader, record, err)
           : strcmp(list, "categories") == 0 ? read_category(reader, record, err)
                                             : FL_OK;
}

/* Joining them */

/* Always inlined, since the compiler drops a call that has no other effect. */
__attribute__((always_inline)) static inline void prefetch(const pending *annotation, size_t size)
{
    enum { CACHE_LINE = 64 };
    for (size_t offset = 0; offset <= size; offset += CACHE_LINE)
        __builtin_prefetch((const char *)annotation + offset);
}

static fl_status refuse_repeated_id(const char *list, coco_id id, const char *one,
                                    const char *other, fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE,
                   "the %s '%.200s' and '%.200s' both have the id %.80s, so its annotations could "
                   "belong to either; give each an id of its own",
                   list, one, other, spell_id(id, (char[ID_TEXT_SIZE]){0}));
}

/* A record that is merely listed twice counts once. */
static fl_status index_records(coco_reader *r, fl_error *err)
{
    FL_TRY(make_index(&r->images, sizeof(coco_image), &r->image_index, err));
    FL_TRY(make_index(&r->categories, sizeof(coco_category), &r->category_index, err));
    index_entry *images = (index_entry *)r->image_index.data;
    for (size_t i = 1; i < COUNT_OF(r->image_index, index_entry); i++) {
        coco_image *first = images[i - 1].record, *again = images[i].record;
        if (compare_ids(&first->id, &again->id) != 0)
            continue;
        if (strcmp(first->name, again->name) != 0)
            return refuse_repeated_id("images", first->id, first->name, again->name, err);
        again->name = NULL;
        images[i].record = first;
    }
    index_entry *categories = (index_entry *)r->category_index.data;
    for (size_t i = 1; i < COUNT_OF(r->category_index, index_entry); i++) {
        coco_category *first = categories[i - 1].record, *again = categories[i].record;
        if (compare_ids(&first->id, &again->id) != 0)
            continue;
        if (strcmp(first->name, again->name) != 0)
            return refuse_repeated_id("categories", first->id, first->name, again->name, err);
        categories[i].record = first;
    }
    return FL_OK;
}

/* `category` is NULL if the object is left out. */
static fl_status find_category(coco_reader *r, const pending *object, coco_category **category,
                               fl_error *err)
{
    char digits[ID_TEXT_SIZE];
    if (!(*category = find_record(&r->category_index, object->category.id)))
        return fl_annotator_report(r->annotator, FL_PROBLEM_UNKNOWN_CLASS, place_of(r, object), err,
                                   "no category has the id %.80s",
                                   spell_id(object->category.id, digits));
    int named = (*category)->keypoint_names.count;
    if (object->keypoint_count == 0 || named == 0 || object->keypoint_count == named)
        return FL_OK;
    *category = NULL;
    return fl_annotator_report(r->annotator, FL_PROBLEM_BAD_OBJECT, place_of(r, object), err,
                               "it has %d keypoints, but its category names %d",
                               object->keypoint_count, named);
}

/* Turns the annotation's ids into positions. */
static fl_status join(coco_reader *r, pending_entry *entry, bool *are_keypoints_named,
                      fl_error *err)
{
    pending *annotation = entry->annotation;
    const coco_image *image = find_record(&r->image_index, annotation->image);
    if (!image)
        return fl_annotator_report(r->annotator, FL_PROBLEM_NO_IMAGE, place_of(r, annotation), err,
                                   "no image has the id %.80s",
                                   spell_id(annotation->image, (char[ID_TEXT_SIZE]){0}));
    if (!annotation->is_caption) {
        coco_category *category;
        FL_TRY(find_category(r, annotation, &category, err));
        if (!category)
            return FL_OK;
        annotation->category.position = category - (coco_category *)r->categories.data;
        category->is_used = true;
        r->format.keypoint_count = FL_MAX(r->format.keypoint_count, annotation->keypoint_count);
        *are_keypoints_named &= annotation->keypoint_count <= category->keypoint_names.count;
    }
    entry->image = image - (const coco_image *)r->images.data;
    return FL_OK;
}

/* A counting sort, which keeps the file's order within an image. */
static fl_status join_annotations(coco_reader *r, bool *are_keypoints_named, fl_error *err)
{
    size_t images = COUNT_OF(r->images, coco_image);
    r->starts = fl_arena_alloc(&r->kept, (images + 2) * sizeof *r->starts);
    r->sorted = fl_arena_alloc(&r->kept, (r->annotation_count + LOOKAHEAD) * sizeof(pending *));
    if (!r->starts || !r->sorted)
        return fl_fail_memory(err);
    *are_keypoints_named = true;
    pending_entry *entries = (pending_entry *)r->annotations.data;
    size_t count = COUNT_OF(r->annotations, pending_entry);
    for (size_t i = 0; i < count; i++) {
        prefetch(entries[FL_MIN(i + LOOKAHEAD, count - 1)].annotation, sizeof(pending));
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
static const coco_category *find_mere_parent(const coco_reader *r)
{
    const coco_category *parent = find_record(&r->category_index, (coco_id){0});
    if (!parent || strcmp(parent->parent, "none") != 0 ||
        COUNT_OF(r->categories, coco_category) < 2)
        return NULL;
    FL_BUFFER_EACH (const coco_category, category, r->categories) {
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

static fl_status add_categories(coco_reader *r, fl_error *err)
{
    const coco_category *parent = find_mere_parent(r);
    FL_BUFFER_EACH (index_entry, entry, r->category_index) {
        coco_category *category = entry->record;
        char digits[ID_TEXT_SIZE];
        if (category == parent ||
            (entry > (index_entry *)r->category_index.data && entry[-1].record == category))
            continue;
        fl_category added = {category->name, true, category->id.number,
                             r->has_text_category_ids ? spell_id(category->id, digits) : NULL};
        FL_TRY(fl_annotator_add_category(r->annotator, added, &category->number, err));
    }
    return FL_OK;
}

static bool are_equal(fl_texts a, fl_texts b)
{
    for (int i = 0; a.count == b.count && i < a.count; i++)
        if (strcmp(a.at[i], b.at[i]) != 0)
            return false;
    return a.count == b.count;
}

/* The keypoints have names only if all the categories that have keypoints agree on them. */
static fl_status set_format(coco_reader *r, bool are_keypoints_named, fl_error *err)
{
    fl_texts names = {0};
    FL_BUFFER_EACH (const coco_category, category, r->categories) {
        if (category->keypoint_names.count == 0)
            continue;
        are_keypoints_named &= names.count == 0 || are_equal(names, category->keypoint_names);
        names = category->keypoint_names;
        r->format.keypoint_count = FL_MAX(r->format.keypoint_count, names.count);
    }
    return fl_annotator_set_format(r->annotator, r->format,
                                   are_keypoints_named ? names : (fl_texts){0}, err);
}

/* The images' folder */

static fl_status look_for_images(coco_reader *r, bool by_url, const char **root, fl_error *err)
{
    const char *names[IMAGES_LOOKED_FOR];
    size_t size = COUNT_OF(r->images, coco_image), tried = FL_MIN(size, FL_COUNT(names));
    int count = 0;
    for (size_t i = 0; i < tried; i++) {
        const coco_image *image = (const coco_image *)r->images.data + i * size / tried;
        if ((names[count] = by_url ? image->url_name : image->name))
            count++;
    }
    return fl_coco_find_root(r->builder, r->file, (fl_texts){count, names}, root, err);
}

static fl_status find_images(coco_reader *r, fl_error *err)
{
    const fl_source_opts *opts = r->builder->opts;
    const char *root;
    FL_TRY(look_for_images(r, false, &root, err));
    if (!root) {
        FL_TRY(look_for_images(r, true, &root, err));
        if (root)
            fl_log_line(r->log, "%s: the images are found by their coco_url, and not by file_name",
                        opts->path);
        FL_BUFFER_EACH (coco_image, image, r->images) {
            image->name = root && image->name && image->url_name ? image->url_name : image->name;
        }
    }
    if (!(r->builder->root = opts->root ? opts->root : root))
        return fl_fail(
            err, FL_ERR_VALUE,
            "its images, such as %.300s, are not beside it or in a usual folder near it; "
            "name their folder or zip file in source.root",
            ((const coco_image *)r->images.data)->name);
    if (!opts->root)
        fl_log_line(r->log, "%s: the images are in %s", opts->path, *root ? root : ".");
    return FL_OK;
}

/* Columns */

static int find_column(const fl_builder *builder, const char *name)
{
    for (int i = 0; i < builder->field_count; i++)
        if (strcmp(builder->fields[i].name, name) == 0)
            return i;
    return -1;
}

static fl_status add_field_columns(fl_builder *builder, fl_error *err)
{
    for (int i = 0; i < builder->opts->field_count; i++)
        if (find_column(builder, builder->opts->fields[i].from) < 0)
            FL_TRY(fl_builder_add_inline(builder, builder->opts->fields[i].from,
                                         &(fl_column_builder *){0}, err));
    return FL_OK;
}

/* Gives the position of the captions' column, or -1. */
static fl_status complete_columns(coco_reader *r, int *captions, fl_error *err)
{
    fl_builder *builder = r->builder;
    *captions = r->caption_count > 0 ? find_column(builder, CAPTION_COLUMN) : -1;
    for (int i = 0; i < builder->opts->field_count; i++) {
        int column = find_column(builder, builder->opts->fields[i].from);
        if (r->is_field_found[column] || column == *captions)
            continue;
        fl_error_name_field(err, &builder->opts->fields[i]);
        return fl_error_append(err, ", but no image has that key; the first has %s%s",
                               r->image_keys,
                               r->caption_count > 0 ? ", and its captions are 'caption'" : "");
    }
    if (r->caption_count == 0)
        return FL_OK;
    if (*captions < 0) {
        *captions = builder->field_count;
        FL_TRY(fl_builder_add_inline(builder, CAPTION_COLUMN, &(fl_column_builder *){0}, err));
        builder->fields[*captions].is_undeclared = true;
    }
    builder->fields[*captions].type = "text";
    return FL_OK;
}

static fl_status add_values(coco_reader *r, size_t position, int captions, fl_error *err)
{
    const coco_image *image = (const coco_image *)r->images.data + position;
    r->bytes.size = 0;
    for (size_t i = r->starts[position]; captions >= 0 && i < r->starts[position + 1]; i++) {
        const pending *text = r->sorted[i];
        if (text->is_caption)
            FL_TRY(fl_text_list_add(&r->bytes, (fl_bytes){text->bytes, text->size}, err));
    }
    fl_bytes texts = r->bytes.size > 0 ? fl_buffer_bytes(&r->bytes) : (fl_bytes){0};
    for (int i = 0; i < r->builder->field_count; i++)
        FL_TRY(fl_column_builder_add_bytes(&r->builder->fields[i],
                                           i == captions ? texts : image->values[i], err));
    return FL_OK;
}

/* Adding the images */

/* An image without a size takes that of its first run lengths. */
static fl_status take_object(coco_reader *r, const pending *kept, fl_size *size, fl_error *err)
{
    fl_annotation alone;
    fl_annotation_format format = format_of(kept);
    FL_TRY(fl_annotation_decode((fl_bytes){kept->bytes, kept->size}, &format, true, &r->scratch,
                                &alone, err));
    fl_parsed_object parsed = {alone.objects[0], kept->is_difficult, place_of(r, kept)};
    fl_annotated_object *object = &parsed.object;
    object->label = ((const coco_category *)r->categories.data)[kept->category.position].number;
    *size = size->width > 0 ? *size : alone.size;
    if (object->run_count > 0 &&
        (alone.size.width != size->width || alone.size.height != size->height)) {
        object->run_count = 0;
        FL_TRY(fl_annotator_report(r->annotator, FL_PROBLEM_BAD_MASK, parsed.place, err,
                                   "the run lengths have the size [%d, %d], but the image's height "
                                   "and width are %d and %d",
                                   alone.size.height, alone.size.width, size->height, size->width));
    }
    if (object->keypoints && kept->keypoint_count < r->format.keypoint_count) {
        fl_keypoint *padded =
            fl_arena_alloc(&r->scratch, r->format.keypoint_count * sizeof *padded);
        if (!padded)
            return fl_fail_memory(err);
        object->keypoints =
            memcpy(padded, object->keypoints, kept->keypoint_count * sizeof *padded);
    }
    return fl_buffer_append(&r->objects, &parsed, sizeof parsed, err);
}

static fl_status add_annotated(coco_reader *r, size_t position, bool *is_kept, fl_error *err)
{
    const coco_image *image = (const coco_image *)r->images.data + position;
    char digits[ID_TEXT_SIZE];
    const char *id = r->format.has_text_ids ? spell_id(image->id, digits) : "";
    fl_parsed_image parsed = {.name = image->name,
                              .annotation = {.image_id = image->id.number,
                                             .text_id = {(const uint8_t *)id, strlen(id)},
                                             .size = image->size}};
    fl_arena_reset(&r->scratch);
    r->objects.size = 0;
    for (size_t i = r->starts[position]; i < r->starts[position + 1]; i++) {
        if (r->sorted[i + LOOKAHEAD])
            prefetch(r->sorted[i + LOOKAHEAD], USUAL_OBJECT_BYTES);
        if (!r->sorted[i]->is_caption)
            FL_TRY(take_object(r, r->sorted[i], &parsed.annotation.size, err));
    }
    parsed.annotation.count = (int)COUNT_OF(r->objects, fl_parsed_object);
    parsed.objects = (const fl_parsed_object *)r->objects.data;
    return fl_annotator_add_image(r->annotator, &parsed, is_kept, err);
}

static fl_status add_images(coco_reader *r, bool has_objects, fl_error *err)
{
    int captions;
    FL_TRY(complete_columns(r, &captions, err));
    /* The column gets about as long, and growing it would hold it twice. */
    size_t bytes = r->object_bytes + r->images.size;
    if (has_objects)
        FL_TRY(fl_buffer_reserve(&r->builder->annotation_column.texts, bytes, err));
    for (size_t i = 0; i < COUNT_OF(r->images, coco_image); i++) {
        const char *name = ((const coco_image *)r->images.data)[i].name;
        bool is_kept = name;
        if (is_kept)
            FL_TRY(has_objects ? add_annotated(r, i, &is_kept, err)
                               : fl_builder_add(r->builder, name, FL_NO_LABEL, err));
        if (is_kept)
            FL_TRY(add_values(r, i, captions, err));
    }
    return FL_OK;
}

static fl_status list_file(coco_reader *r, fl_error *err)
{
    fl_builder *builder = r->builder;
    FL_TRY(add_field_columns(builder, err));
    FL_TRY(fl_json_read_records(builder->opts->storage, r->file, read_record, r, r->log, err));
    if (r->images.size == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "it lists no images; a COCO file is a map with the lists images, "
                       "annotations and categories");
    bool are_keypoints_named, has_objects = r->object_count > 0 || r->caption_count == 0;
    FL_TRY(index_records(r, err));
    FL_TRY(join_annotations(r, &are_keypoints_named, err));
    if (has_objects) {
        FL_TRY(add_categories(r, err));
        FL_TRY(set_format(r, are_keypoints_named, err));
    }
    FL_TRY(find_images(r, err));
    FL_TRY(add_images(r, has_objects, err));
    return fl_builder_size(builder) > 0 ? fl_list_find_files(builder, r->log, err) : FL_OK;
}

fl_status fl_coco_list(fl_annotator *annotator, const fl_log *log, fl_error *err)
{
    coco_reader r = {.annotator = annotator, .builder = annotator->builder, .log = log};
    FL_TRY(fl_coco_find_file(r.builder, &r.file, err));
    fl_status status = list_file(&r, err);
    if (status != FL_OK && r.file != r.builder->opts->path)
        fl_error_context(err, "%s", fl_name_base(r.file));
    fl_buffer *buffers[] = {&r.bytes,      &r.annotations, &r.objects,       &r.images,
                            &r.categories, &r.image_index, &r.category_index};
    for (size_t i = 0; i < FL_COUNT(buffers); i++)
        fl_buffer_free(buffers[i]);
    fl_arena_free(&r.kept);
    fl_arena_free(&r.scratch);
    malloc_trim(0); /* the arena's blocks are small, so the daemon would keep them for good */
    return status;
}
