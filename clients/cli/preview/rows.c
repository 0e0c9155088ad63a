#include "clients/cli/preview/rows.h"

#include <assert.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "stages/objects/object_fields.h"

enum { RGB = 3, BOX_NUMBERS = 4, KEYPOINT_NUMBERS = 3 };

static int find_field(fl_shown_row row, const fl_field_type *type)
{
    return fl_schema_find(&row.job->pipeline->schema, type);
}

fl_field_set fl_row_needed_fields(const fl_schema *schema)
{
    static const fl_field_type *const types[] = {
        &fl_field_size,   &fl_field_source_size, &fl_field_boxes,         &fl_field_box_labels,
        &fl_field_crowds, &fl_field_keypoints,   &fl_field_instance_masks};
    fl_field_set set = 0;
    for (int i = 0; i < schema->count; i++) {
        bool is_needed = fl_field_is_raster(&schema->fields[i]);
        for (size_t t = 0; t < FL_COUNT(types); t++)
            is_needed |= schema->fields[i].type == types[t];
        set |= (fl_field_set)is_needed << i;
    }
    return set;
}

static fl_size size_in(fl_shown_row row, const fl_field_type *type)
{
    const int64_t *sides =
        fl_job_row(row.job, find_field(row, type), type->per_view ? row.view : 0, row.row);
    return (fl_size){(int)sides[0], (int)sides[1]};
}

fl_size fl_row_size(fl_shown_row row)
{
    return size_in(row, &fl_field_size);
}

/* Images and masks */

static float from_float16(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float magnitude = ldexpf((float)(exponent > 0 ? 1024 + fraction : 2 * fraction), exponent - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

static float from_bfloat16(uint16_t bits)
{
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits << 16}, sizeof value);
    return value;
}

static float value_at(const void *values, fl_dtype dtype, size_t index)
{
    switch (dtype) {
    case FL_FLOAT32:
        return ((const float *)values)[index];
    case FL_FLOAT16:
        return from_float16(((const uint16_t *)values)[index]);
    case FL_BFLOAT16:
        return from_bfloat16(((const uint16_t *)values)[index]);
    default:
        return ((const uint8_t *)values)[index];
    }
}

static uint8_t to_level(const fl_pack *pack, int channel, float value)
{
    if (pack->normalize)
        value = 255 * (value * pack->std[channel] + pack->mean[channel]);
    return (uint8_t)lrintf(fminf(fmaxf(value, 0), 255));
}

static void unpack_image(const fl_format *format, const fl_field *field, const void *values,
                         fl_size padded, const fl_patch *picture)
{
    bool is_main = field->type == &fl_field_image;
    const fl_pack *pack = is_main ? &format->pack : &field->pack;
    int channels = is_main ? format->decode->channels : field->pairing.channels;
    fl_patchify patchify = is_main ? format->patches.patchify : (fl_patchify){0};
    fl_size stored = patchify.side > 0 ? fl_rect_size(picture->rect) : padded;
    for (int y = 0; y < picture->rect.height; y++) {
        for (int x = 0; x < picture->rect.width; x++) {
            fl_pixel_place place =
                fl_pixel_place_of(&patchify, pack->layout, stored, channels, y, x);
            for (int color = 0; color < RGB; color++) {
                int channel = FL_MIN(color, channels - 1);
                float value = value_at(values, pack->dtype, place.first + channel * place.channel);
                fl_patch_at(picture, y, x)[color] = to_level(pack, channel, value);
            }
        }
    }
}

/* Pascal VOC's palette, which deals a label's bits to the three channels from the top down. */
static void color_of_label(int label, uint8_t color[RGB])
{
    memset(color, 0, RGB);
    for (int bit = 0; label >> bit; bit++)
        color[bit % RGB] |= (label >> bit & 1) << (CHAR_BIT - 1 - bit / RGB);
}

static void unpack_mask(const int64_t *labels, fl_size padded, const fl_patch *picture,
                        bool is_present[FL_MAX_MASK_LABEL + 1])
{
    for (int y = 0; y < picture->rect.height; y++, labels += padded.width) {
        for (int x = 0; x < picture->rect.width; x++) {
            assert(labels[x] >= 0 && labels[x] <= FL_MAX_MASK_LABEL);
            is_present[labels[x]] = true;
            color_of_label((int)labels[x], fl_patch_at(picture, y, x));
        }
    }
}

fl_status fl_row_picture(fl_shown_row row, int raster, fl_buffer *memory, fl_patch *picture,
                         bool is_present[FL_MAX_MASK_LABEL + 1], fl_error *err)
{
    const fl_pipeline *pipeline = row.job->pipeline;
    assert(row.job->rows[row.row].valid);
    const fl_field *field = &pipeline->schema.fields[pipeline->rasters[raster]];
    fl_size padded = row.job->sizes[raster * pipeline->views + row.view];
    fl_size size = field->keeps_size ? size_in(row, &fl_field_source_size) : fl_row_size(row);
    size = fl_size_enlarged(size, fl_field_scale(field));
    assert(raster == 0 || fl_size_fits(size, padded));
    FL_TRY(fl_buffer_patch(memory, fl_rect_whole(size), RGB, picture, err));
    const void *values = fl_job_row(row.job, pipeline->rasters[raster], row.view, row.row);
    if (fl_field_is_mask(field))
        unpack_mask(values, padded, picture, is_present);
    else
        unpack_image(&pipeline->recipe->format, field, values, padded, picture);
    return FL_OK;
}

/* Texts and objects */

fl_bytes fl_row_text(fl_shown_row row, int field)
{
    int64_t count;
    const uint8_t *text = fl_job_ragged_row(row.job, field, 0, row.row, &count);
    return (fl_bytes){text, (size_t)count};
}

/* NULL if the schema has no such field. */
static const void *objects_in(fl_shown_row row, const fl_field_type *type, int64_t *count)
{
    int field = find_field(row, type);
    *count = 0;
    return field < 0 ? NULL : fl_job_ragged_row(row.job, field, row.view, row.row, count);
}

int fl_row_object_count(fl_shown_row row)
{
    int64_t count;
    objects_in(row, &fl_field_boxes, &count);
    return (int)count;
}

static fl_box box_of(const float numbers[BOX_NUMBERS], fl_box_format format, fl_vertex unit)
{
    fl_box box = {numbers[0] * unit.x, numbers[1] * unit.y, numbers[2] * unit.x,
                  numbers[3] * unit.y};
    if (format == FL_BOX_XYXY)
        return box;
    double width = box.x2, height = box.y2, before = format == FL_BOX_CXCYWH ? 0.5 : 0;
    double left = box.x1 - before * width, top = box.y1 - before * height;
    return (fl_box){left, top, left + width, top + height};
}

fl_shown_object fl_row_object(fl_shown_row row, int object)
{
    assert(object >= 0 && object < fl_row_object_count(row));
    const fl_pipeline *pipeline = row.job->pipeline;
    const fl_format *format = &pipeline->recipe->format;
    fl_size size = fl_row_size(row), padded = row.job->sizes[row.view];
    fl_size unit = format->coordinates == FL_IN_SHARES          ? size
                   : format->coordinates == FL_IN_PADDED_SHARES ? padded
                                                                : (fl_size){1, 1};
    int64_t count;
    const float *boxes = objects_in(row, &fl_field_boxes, &count);
    const int64_t *labels = objects_in(row, &fl_field_box_labels, &count);
    const uint8_t *crowds = objects_in(row, &fl_field_crowds, &count);
    const float *keypoints = objects_in(row, &fl_field_keypoints, &count);
    const uint8_t *masks = objects_in(row, &fl_field_instance_masks, &count);
    assert(boxes && labels);

    fl_shown_object shown = {.label = labels[object],
                             .is_crowd = crowds && crowds[object],
                             .unit = {unit.width, unit.height}};
    shown.box = box_of(boxes + (size_t)object * BOX_NUMBERS, format->box_format, shown.unit);
    int points = fl_dataset_annotations(pipeline->dataset)->format.keypoint_count;
    if (keypoints)
        shown.keypoints = keypoints + (size_t)object * points * KEYPOINT_NUMBERS;
    if (masks)
        shown.mask = (fl_patch){(uint8_t *)masks + (size_t)object * padded.height * padded.width,
                                padded.width, 1, fl_rect_whole(size)};
    return shown;
}

bool fl_row_repeats_class(fl_shown_row row, int object)
{
    int64_t count;
    const int64_t *labels = objects_in(row, &fl_field_box_labels, &count);
    assert(labels && object < count);
    for (int earlier = 0; earlier < object; earlier++)
        if (labels[earlier] == labels[object])
            return true;
    return false;
}
