#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/coco/coco_reader.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"

/* `is_found` is false unless the value is a whole number or a text. */
static fl_status read_id(fl_coco_reader *r, const fl_json_value *value, fl_coco_id *id,
                         bool *is_found, fl_error *err)
{
    *id = (fl_coco_id){0};
    bool is_whole = fl_json_is(value, FL_JSON_REAL) && fabs(value->real) < 0x1p53 &&
                    value->real == floor(value->real);
    *is_found = is_whole || fl_json_is(value, FL_JSON_INTEGER) || fl_json_is(value, FL_JSON_TEXT);
    if (*is_found && value->kind != FL_JSON_TEXT)
        id->number = is_whole ? (int64_t)value->real : value->integer;
    if (!fl_json_is(value, FL_JSON_TEXT))
        return FL_OK;
    char digits[FL_COCO_ID_SIZE];
    id->number = strtoll(value->text, NULL, 10);
    if (strcmp(fl_coco_spell_id(*id, digits), value->text) == 0)
        return FL_OK;
    *id = (fl_coco_id){.text = fl_arena_text(&r->kept, value->text, value->size)};
    return id->text ? FL_OK : fl_fail_memory(err);
}

static fl_status keep_text(fl_coco_reader *r, const fl_json_value *value, char **text,
                           fl_error *err)
{
    *text = NULL;
    if (!fl_json_is(value, FL_JSON_TEXT) || value->size == 0 || memchr(value->text, 0, value->size))
        return FL_OK;
    return (*text = fl_arena_text(&r->kept, value->text, value->size)) ? FL_OK
                                                                       : fl_fail_memory(err);
}

/* LVIS names an image only by its URL, which ends in COCO's folder and file. */
static fl_status read_names(fl_coco_reader *r, const fl_json_value *record, fl_coco_image *image,
                            fl_error *err)
{
    char *name;
    FL_TRY(keep_text(r, fl_json_get(record, "file_name"), &name, err));
    if (name)
        fl_name_use_slashes(name);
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

static fl_status read_values(fl_coco_reader *r, const fl_json_value *record, fl_coco_image *image,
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

static fl_status read_image(fl_coco_reader *r, const fl_json_value *record, fl_error *err)
{
    fl_coco_image image = {0};
    bool has_id;
    const fl_json_value *id = fl_json_get(record, "id");
    FL_TRY(read_id(r, id, &image.id, &has_id, err));
    FL_TRY(read_names(r, record, &image, err));
    if (!has_id || !image.name)
        return fl_fail(err, FL_ERR_VALUE, "item %zu of 'images' has no %s",
                       FL_BUFFER_COUNT(r->images, fl_coco_image) + 1,
                       has_id ? "file_name or coco_url" : "id that is a whole number or a text");
    r->format.has_text_ids |= fl_json_is(id, FL_JSON_TEXT);
    if (!fl_coco_read_side(fl_json_get(record, "width"), &image.size.width) ||
        !fl_coco_read_side(fl_json_get(record, "height"), &image.size.height))
        image.size = (fl_size){0};
    FL_TRY(read_values(r, record, &image, err));
    return fl_buffer_append(&r->images, &image, sizeof image, err);
}

static fl_status read_keypoint_names(fl_coco_reader *r, const fl_json_value *list, fl_texts *names,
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

static fl_status read_category(fl_coco_reader *r, const fl_json_value *record, fl_error *err)
{
    fl_coco_category category = {0};
    bool has_id;
    char *name, *parent;
    const fl_json_value *id = fl_json_get(record, "id"), *named = fl_json_get(record, "name");
    FL_TRY(read_id(r, id, &category.id, &has_id, err));
    if (!has_id)
        return fl_fail(err, FL_ERR_VALUE,
                       "item %zu of 'categories' has no id that is a whole number or a text",
                       FL_BUFFER_COUNT(r->categories, fl_coco_category) + 1);
    r->has_text_category_ids |= fl_json_is(id, FL_JSON_TEXT);
    FL_TRY(keep_text(r, named, &name, err));
    FL_TRY(keep_text(r, fl_json_get(record, "supercategory"), &parent, err));
    fl_coco_id number =
        fl_json_is(named, FL_JSON_INTEGER) ? (fl_coco_id){named->integer} : category.id;
    category.name =
        name ? name
             : fl_text_format(&r->kept, "%s", fl_coco_spell_id(number, (char[FL_COCO_ID_SIZE]){0}));
    category.parent = parent ? parent : "";
    if (!category.name)
        return fl_fail_memory(err);
    FL_TRY(read_keypoint_names(r, fl_json_get(record, "keypoints"), &category.keypoint_names, err));
    return fl_buffer_append(&r->categories, &category, sizeof category, err);
}

static fl_status keep_annotation(fl_coco_reader *r, const fl_coco_annotation *head, fl_bytes bytes,
                                 fl_error *err)
{
    fl_coco_annotation *kept = fl_arena_alloc(&r->kept, sizeof *kept + bytes.size);
    if (!kept)
        return fl_fail_memory(err);
    *kept = *head;
    kept->size = (uint32_t)bytes.size;
    memcpy(kept->bytes, bytes.data, bytes.size);
    return fl_buffer_append(&r->annotations, &(fl_coco_entry){kept, -1}, sizeof(fl_coco_entry),
                            err);
}

static bool is_set(const fl_json_value *map, const char *key)
{
    const fl_json_value *value = fl_json_get(map, key);
    return fl_json_is(value, FL_JSON_INTEGER) && value->integer != 0;
}

static fl_status read_object(fl_coco_reader *r, const fl_json_value *record,
                             fl_coco_annotation *head, fl_error *err)
{
    if (fl_json_get(record, "segments_info"))
        return fl_fail(err, FL_ERR_VALUE,
                       "these are panoptic annotations, whose masks are PNG files; name a file of "
                       "instances, or read the folder of images with source.masks");
    fl_coco_shape shape;
    bool has_category;
    fl_annotation_place place = fl_coco_place_of(r, head);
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
    bool has_mask = shape.object.polygon_count > 0 || shape.object.run_count > 0;
    bool is_left_out = shape.object.is_crowd && !r->builder->opts->keep_crowds;
    r->format.has_masks |= has_mask;
    if (!has_mask && !shape.mask_problem && !is_left_out && r->unmasked_count++ == 0)
        r->first_unmasked = place;
    head->keypoint_count = (uint16_t)shape.keypoint_count;
    /* Converters from Pascal VOC and CVAT each keep the mark in a place of their own. */
    head->is_difficult = is_set(record, "difficult") || is_set(record, "ignore") ||
                         is_set(fl_json_get(record, "attributes"), "difficult");
    fl_annotation alone = {.size = shape.mask_size, .count = 1, .objects = &shape.object};
    fl_annotation_format format = fl_coco_format_of(head);
    r->bytes.size = 0;
    FL_TRY(fl_annotation_encode(&alone, &format, &r->bytes, err));
    r->object_bytes += r->bytes.size;
    return keep_annotation(r, head, fl_buffer_bytes(&r->bytes), err);
}

static fl_status read_annotation(fl_coco_reader *r, const fl_json_value *record, fl_error *err)
{
    fl_coco_annotation head = {0};
    bool has_id, has_image;
    r->annotation_count++;
    FL_TRY(read_id(r, fl_json_get(record, "id"), &head.id, &has_id, err));
    FL_TRY(read_id(r, fl_json_get(record, "image_id"), &head.image, &has_image, err));
    head.has_id = has_id;
    head.id.number = has_id ? head.id.number : r->annotation_count;
    if (!has_image)
        return fl_annotator_report(r->annotator, FL_PROBLEM_NO_IMAGE, fl_coco_place_of(r, &head),
                                   err, "it has no image_id");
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

fl_status fl_coco_read_records(fl_coco_reader *r, fl_error *err)
{
    return fl_json_read_records(r->builder->opts->storage, r->file, read_record, r, r->log, err);
}
