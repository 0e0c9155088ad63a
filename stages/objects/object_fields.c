#include "stages/objects/object_fields.h"

#include <string.h>

#include "stages/objects/objects.h"

/* Coordinates. A row keeps them in doubles until the padded size is known. */

enum { BOX_NUMBERS = 4, KEYPOINT_NUMBERS = 3 };

static fl_vertex unit_of(bool is_in_shares, fl_size size)
{
    return is_in_shares ? (fl_vertex){size.width, size.height} : (fl_vertex){1, 1};
}

static fl_vertex row_unit(const fl_field_input *input)
{
    return unit_of(input->format->coordinates == FL_IN_SHARES, input->plan->objects->size);
}

/* Each `period` numbers start with an x and a y. */
static void write_coordinates(const fl_format *format, fl_bytes compact, fl_size padded,
                              size_t period, float *out)
{
    fl_vertex unit = unit_of(format->coordinates == FL_IN_PADDED_SHARES, padded);
    const double divisors[] = {unit.x, unit.y, 1}, *numbers = (const void *)compact.data;
    for (size_t i = 0; i < compact.size / sizeof *numbers; i++)
        out[i] = (float)(numbers[i] / divisors[i % period]);
}

/* boxes */

static fl_status attach(const fl_field *field, const fl_field_input *input, fl_plan *plan,
                        fl_error *err)
{
    fl_annotated_image image = {input->value, field->annotations, &input->format->objects,
                                input->orientation, input->format->decode->exif};
    return fl_objects_attach(plan, &image, err);
}

static fl_shape boxes_shape(const fl_field *field, const fl_format *format, int64_t count,
                            fl_size size, fl_dtype *dtype)
{
    (void)field, (void)format, (void)size;
    *dtype = FL_FLOAT32;
    return (fl_shape){2, {count, BOX_NUMBERS}};
}

static fl_status read_boxes(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                            fl_error *err)
{
    (void)field;
    const fl_objects *objects = input->plan->objects;
    fl_box_format format = input->format->box_format;
    fl_vertex unit = row_unit(input);
    for (int i = 0; i < objects->count; i++) {
        fl_box box = objects->at[i].box;
        fl_vertex first =
            format == FL_BOX_CXCYWH ? fl_box_center(box) : (fl_vertex){box.x1, box.y1};
        fl_vertex second = format == FL_BOX_XYXY ? (fl_vertex){box.x2, box.y2}
                                                 : (fl_vertex){box.x2 - box.x1, box.y2 - box.y1};
        const double numbers[BOX_NUMBERS] = {first.x / unit.x, first.y / unit.y, second.x / unit.x,
                                             second.y / unit.y};
        FL_TRY(fl_buffer_append(row, numbers, sizeof numbers, err));
    }
    return FL_OK;
}

static int64_t count_boxes(const fl_field *field, fl_bytes compact)
{
    (void)field;
    return (int64_t)(compact.size / sizeof(double[BOX_NUMBERS]));
}

static void expand_boxes(const fl_field *field, const fl_format *format, fl_bytes compact,
                         fl_size padded, void *row)
{
    (void)field;
    write_coordinates(format, compact, padded, 2, row);
}

const fl_field_type fl_field_boxes = {
    .name = "float32",
    .per_view = true,
    .is_ragged = true,
    .shape = boxes_shape,
    .attach = attach,
    .read = read_boxes,
    .expand = expand_boxes,
    .count_items = count_boxes,
};

/* box_labels and crowds, which have one element of the type's dtype for each object */

static fl_shape element_shape(const fl_field *field, const fl_format *format, int64_t count,
                              fl_size size, fl_dtype *dtype)
{
    (void)format, (void)size;
    *dtype = field->dtype;
    return (fl_shape){1, {count}};
}

static int64_t count_elements(const fl_field *field, fl_bytes compact)
{
    return (int64_t)(compact.size / fl_dtype_size(field->dtype));
}

static fl_status read_labels(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                             fl_error *err)
{
    (void)field;
    const fl_objects *objects = input->plan->objects;
    for (int i = 0; i < objects->count; i++)
        FL_TRY(fl_buffer_append(row, &objects->at[i].label, sizeof(int64_t), err));
    return FL_OK;
}

static fl_status read_crowds(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                             fl_error *err)
{
    (void)field;
    const fl_objects *objects = input->plan->objects;
    for (int i = 0; i < objects->count; i++)
        FL_TRY(fl_buffer_append(row, &(uint8_t){objects->at[i].is_crowd}, 1, err));
    return FL_OK;
}

const fl_field_type fl_field_box_labels = {
    .name = "int64",
    .dtype = FL_INT64,
    .per_view = true,
    .is_ragged = true,
    .shape = element_shape,
    .read = read_labels,
    .count_items = count_elements,
};

const fl_field_type fl_field_crowds = {
    .name = "bool",
    .dtype = FL_BOOL,
    .per_view = true,
    .is_ragged = true,
    .shape = element_shape,
    .read = read_crowds,
    .count_items = count_elements,
};

/* keypoints */

static fl_shape keypoints_shape(const fl_field *field, const fl_format *format, int64_t count,
                                fl_size size, fl_dtype *dtype)
{
    (void)format, (void)size;
    *dtype = FL_FLOAT32;
    return (fl_shape){3, {count, field->annotations->keypoint_count, KEYPOINT_NUMBERS}};
}

static fl_status read_keypoints(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                                fl_error *err)
{
    const fl_objects *objects = input->plan->objects;
    fl_vertex unit = row_unit(input);
    for (int i = 0; i < objects->count; i++) {
        for (int k = 0; k < field->annotations->keypoint_count; k++) {
            fl_keypoint point = objects->at[i].keypoints[k];
            const double numbers[KEYPOINT_NUMBERS] = {point.x / unit.x, point.y / unit.y,
                                                      point.visibility};
            FL_TRY(fl_buffer_append(row, numbers, sizeof numbers, err));
        }
    }
    return FL_OK;
}

static int64_t count_poses(const fl_field *field, fl_bytes compact)
{
    return (int64_t)(compact.size / sizeof(double[KEYPOINT_NUMBERS])) /
           field->annotations->keypoint_count;
}

static void expand_keypoints(const fl_field *field, const fl_format *format, fl_bytes compact,
                             fl_size padded, void *row)
{
    (void)field;
    write_coordinates(format, compact, padded, KEYPOINT_NUMBERS, row);
}

const fl_field_type fl_field_keypoints = {
    .name = "float32",
    .per_view = true,
    .is_ragged = true,
    .shape = keypoints_shape,
    .read = read_keypoints,
    .expand = expand_keypoints,
    .count_items = count_poses,
};

/* instance_masks. A row keeps their number, and then each one packed. */

static fl_shape masks_shape(const fl_field *field, const fl_format *format, int64_t count,
                            fl_size size, fl_dtype *dtype)
{
    (void)field, (void)format;
    *dtype = FL_UINT8;
    return (fl_shape){3, {count, size.height, size.width}};
}

static fl_status pack_masks(fl_objects *objects, fl_arena *scratch, fl_buffer *row, fl_error *err)
{
    FL_TRY(fl_buffer_append(row, &(int64_t){objects->count}, sizeof(int64_t), err));
    for (int i = 0; i < objects->count; i++) {
        fl_run_mask mask;
        FL_TRY(fl_instance_mask(objects, &objects->at[i], scratch, &mask, err));
        FL_TRY(fl_run_mask_pack(mask, scratch, row, err));
        fl_arena_reset(scratch);
    }
    return FL_OK;
}

static fl_status read_masks(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                            fl_error *err)
{
    (void)field;
    fl_arena scratch = {0};
    fl_status status = pack_masks(input->plan->objects, &scratch, row, err);
    fl_arena_free(&scratch);
    return status;
}

static int64_t count_masks(const fl_field *field, fl_bytes compact)
{
    (void)field;
    int64_t count;
    memcpy(&count, compact.data, sizeof count);
    return count;
}

static void expand_masks(const fl_field *field, const fl_format *format, fl_bytes compact,
                         fl_size padded, void *row)
{
    (void)format;
    int64_t count = count_masks(field, compact);
    fl_bytes packed = {compact.data + sizeof count, compact.size - sizeof count};
    for (int64_t i = 0; i < count; i++)
        fl_run_mask_unpack(&packed, padded, (uint8_t *)row + i * padded.height * padded.width);
}

const fl_field_type fl_field_instance_masks = {
    .name = "mask",
    .per_view = true,
    .is_ragged = true,
    .shape = masks_shape,
    .read = read_masks,
    .expand = expand_masks,
    .count_items = count_masks,
};

/* image_ids */

static fl_status read_id(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                         fl_error *err)
{
    (void)field;
    return fl_buffer_append(row, &input->plan->objects->image_id, sizeof(int64_t), err);
}

/* 0 is an id that many files use. */
static void blank_id(const fl_field *field, void *row, size_t bytes)
{
    (void)field;
    memcpy(row, &(int64_t){-1}, bytes);
}

static fl_status read_text_id(const fl_field *field, const fl_field_input *input, fl_buffer *row,
                              fl_error *err)
{
    (void)field;
    fl_bytes id = input->plan->objects->text_id;
    return fl_buffer_append(row, id.data, id.size, err);
}

const fl_field_type fl_field_image_id = {
    .name = "int64",
    .dtype = FL_INT64,
    .read = read_id,
    .blank = blank_id,
};

const fl_field_type fl_field_image_text_id = {
    .name = "text",
    .is_ragged = true,
    .read = read_text_id,
};
