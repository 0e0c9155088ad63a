/* What is kept of a COCO file between reading its records and adding its images. */
#pragma once

#include <stdio.h>

#include "pipeline/dataset/layouts/annotations/coco/coco.h"

/* Annotations lie far apart in memory, so each is fetched this many before it is used. */
enum { FL_COCO_LOOKAHEAD = 4 };

enum { FL_COCO_ID_SIZE = 24 };

/* 7, 7.0 and "7" are one id, since tools that merge files mix them. */
typedef struct {
    int64_t number;
    const char *text; /* NULL unless it is no number */
} fl_coco_id;

/* An annotation, until its image is added. */
typedef struct {
    fl_coco_id id, image;
    union {
        fl_coco_id id;
        int64_t position; /* in its list, once the records have been joined */
    } category;
    uint32_t size;
    uint16_t keypoint_count;
    bool has_id : 1, is_caption : 1, is_difficult : 1;
    uint8_t bytes[]; /* the caption, or the object as an annotation of its own */
} fl_coco_annotation;

typedef struct {
    fl_coco_annotation *annotation;
    int64_t image; /* its position, once the records have been joined; -1 if it is left out */
} fl_coco_entry;

typedef struct {
    fl_coco_id id;
    const char *name;     /* NULL if the image is left out */
    const char *url_name; /* NULL, or the other name that its coco_url gives it */
    fl_size size;
    const fl_bytes *values; /* for each of the builder's fields */
} fl_coco_image;

typedef struct {
    fl_coco_id id;
    const char *name, *parent;
    fl_texts keypoint_names;
    bool is_used;
    int64_t number; /* for the annotator */
} fl_coco_category;

typedef struct {
    fl_annotator *annotator;
    fl_builder *builder;
    const fl_log *log;
    const char *file;
    fl_arena kept;    /* holds what the records below point to */
    fl_arena scratch; /* for one record, or one image */
    fl_buffer bytes, objects;

    fl_buffer images, categories; /* of fl_coco_image and fl_coco_category, as in the file */
    fl_buffer image_index, category_index; /* for finding them by id */
    fl_buffer annotations;                 /* of fl_coco_entry, as in the file */
    /* Once they are joined: the annotations image by image, and where each image's start. */
    const fl_coco_annotation **sorted;
    size_t *starts;
    size_t object_bytes;
    int64_t annotation_count, object_count, caption_count;
    int64_t unmasked_count; /* objects without a segmentation, but for crowds that are left out */
    fl_annotation_place first_unmasked;
    bool has_text_category_ids;
    fl_annotation_format format;
    bool is_field_found[FL_MAX_DECLARED_FIELDS];
    char image_keys[300]; /* of the first image, for a message */
} fl_coco_reader;

#define FL_BUFFER_COUNT(buffer, type) ((buffer).size / sizeof(type))
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments make a declaration
#define FL_BUFFER_EACH(type, item, buffer)   \
    for (type *item = (type *)(buffer).data; \
         item && item < (type *)((buffer).data + (buffer).size); item++)
// NOLINTEND(bugprone-macro-parentheses)

/* Fills the lists of images, categories and annotations. */
fl_status fl_coco_read_records(fl_coco_reader *r, fl_error *err);

/* Fills `sorted` and `starts`. With `has_objects`, the annotator gets the classes and the format.
 */
fl_status fl_coco_join(fl_coco_reader *r, bool has_objects, fl_error *err);

static inline const char *fl_coco_spell_id(fl_coco_id id, char digits[FL_COCO_ID_SIZE])
{
    snprintf(digits, FL_COCO_ID_SIZE, "%lld", (long long)id.number);
    return id.text ? id.text : digits;
}

/* Without an id of its own, an annotation is known by its position. */
static inline fl_annotation_place fl_coco_place_of(const fl_coco_reader *r,
                                                   const fl_coco_annotation *annotation)
{
    return (fl_annotation_place){r->file, annotation->has_id ? "id" : "annotation",
                                 annotation->id.number, annotation->id.text};
}

static inline fl_annotation_format fl_coco_format_of(const fl_coco_annotation *object)
{
    return (fl_annotation_format){.has_masks = true, .keypoint_count = object->keypoint_count};
}

/* Always inlined, since the compiler drops a call that has no other effect. */
__attribute__((always_inline)) static inline void
fl_coco_prefetch(const fl_coco_annotation *annotation, size_t size)
{
    enum { CACHE_LINE = 64 };
    for (size_t offset = 0; offset <= size; offset += CACHE_LINE)
        __builtin_prefetch((const char *)annotation + offset);
}
