#include "clients/cli/preview/rows.h"

#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/formulas/deep.h"
#include "kernels/formulas/mixing.h"
#include "pipeline/support/compare.h"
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

static float value_at(const void *values, fl_dtype dtype, size_t index)
{
    switch (dtype) {
    case FL_FLOAT16:
        return fl_from_float16(((const uint16_t *)values)[index]);
    case FL_BFLOAT16:
        return fl_from_bfloat16(((const uint16_t *)values)[index]);
    default:
        return fl_deep_load(values, dtype, (int64_t)index);
    }
}

/* An image in the batch. */
typedef struct {
    const void *values;
    const fl_decode_opts *decode;
    const fl_pack *pack;
    fl_patchify patchify;
    fl_size stored;
    int bands[RGB]; /* the channel that shows as each color */
} packed_image;

/* As it was before packing. */
static float decoded_value(const packed_image *image, int y, int x, int color)
{
    const fl_pack *pack = image->pack;
    int channel = image->bands[color];
    fl_pixel_place place = fl_pixel_place_of(&image->patchify, pack->layout, image->stored,
                                             image->decode->channels, y, x);
    float value = value_at(image->values, pack->dtype, place.first + channel * place.channel);
    if (!pack->normalize)
        return value;
    return fl_full_scale(image->decode->dtype) * (value * pack->std[channel] + pack->mean[channel]);
}

static int compare_floats(const void *a, const void *b)
{
    return FL_COMPARE(*(const float *)a, *(const float *)b);
}

/* The values that show as black and as white. Deep values seldom fill their type, so unless the
 * recipe has a range, these are the 2nd and 98th percentiles on a grid over the image. */
static fl_range shown_range(const packed_image *image, fl_size size)
{
    enum { GRID = 64, CLIPPED_PERCENT = 2 };
    if (image->decode->dtype == FL_UINT8 || image->decode->range.count > 0)
        return (fl_range){0, fl_full_scale(image->decode->dtype)};
    float values[GRID * GRID * RGB];
    int count = 0;
    for (int i = 0; i < GRID * GRID * RGB; i++) {
        int y = i / RGB / GRID * size.height / GRID, x = i / RGB % GRID * size.width / GRID;
        values[count] = decoded_value(image, y, x, i % RGB);
        count += isfinite(values[count]) != 0;
    }
    if (count == 0)
        return (fl_range){0, 1};
    qsort(values, count, sizeof *values, compare_floats);
    int clipped = count * CLIPPED_PERCENT / 100;
    if (values[clipped] == values[count - 1 - clipped]) /* a few bright spots, as of stars */
        clipped = 0;
    return (fl_range){values[clipped], values[count - 1 - clipped]};
}

/* NaN is black. In an empty range, all that lies above it is white. */
static uint8_t to_level(float value, fl_range range)
{
    double level = (value - range.low) * UINT8_MAX / (range.high - range.low);
    return (uint8_t)lrint(fmin(fmax(level, 0), UINT8_MAX));
}

static void unpack_image(fl_shown_row row, const fl_field *field, const void *values,
                         fl_size padded, const fl_patch *rgb)
{
    const fl_format *format = &row.job->pipeline->recipe->format;
    fl_size size = fl_rect_size(rgb->rect);
    packed_image image = {values, &field->decode, &field->pack, .stored = padded};
    if (field->type == &fl_field_image) {
        fl_patchify patchify = format->patches.patchify;
        image = (packed_image){values, format->decode, &format->pack, patchify,
                               .stored = patchify.side > 0 ? size : padded};
    }
    for (int color = 0; color < RGB; color++)
        image.bands[color] = row.bands && field->type == &fl_field_image
                                 ? row.bands[color]
                                 : FL_MIN(color, image.decode->channels - 1);
    fl_range range = shown_range(&image, size);
    for (int y = 0; y < size.height; y++)
        for (int x = 0; x < size.width; x++)
            for (int color = 0; color < RGB; color++)
                fl_patch_at(rgb, y, x)[color] = to_level(decoded_value(&image, y, x, color), range);
}

/* Pascal VOC's palette, which deals a label's bits to the three channels from the top down. */
static void color_of_label(int label, uint8_t color[RGB])
{
    memset(color, 0, RGB);
    for (int bit = 0; label >> bit; bit++)
        color[bit % RGB] |= (label >> bit & 1) << (CHAR_BIT - 1 - bit / RGB);
}

static void unpack_mask(const int64_t *labels, fl_size padded, const fl_patch *rgb,
                        bool is_present[FL_MAX_MASK_LABEL + 1])
{
    for (int y = 0; y < rgb->rect.height; y++, labels += padded.width) {
        for (int x = 0; x < rgb->rect.width; x++) {
            assert(labels[x] >= 0 && labels[x] <= FL_MAX_MASK_LABEL);
            is_present[labels[x]] = true;
            color_of_label((int)labels[x], fl_patch_at(rgb, y, x));
        }
    }
}

fl_status fl_row_image(fl_shown_row row, int raster, fl_buffer *memory, fl_patch *rgb,
                       bool is_present[FL_MAX_MASK_LABEL + 1], fl_error *err)
{
    const fl_pipeline *pipeline = row.job->pipeline;
    assert(row.job->rows[row.row].valid);
    const fl_field *field = &pipeline->schema.fields[pipeline->rasters[raster]];
    fl_size padded = row.job->sizes[raster * pipeline->views + row.view];
    fl_size size = field->keeps_size ? size_in(row, &fl_field_source_size) : fl_row_size(row);
    size = fl_size_enlarged(size, fl_field_scale(field));
    assert(raster == 0 || fl_size_fits(size, padded));
    FL_TRY(fl_buffer_patch(memory, fl_rect_whole(size), RGB, rgb, err));
    const void *values = fl_job_row(row.job, pipeline->rasters[raster], row.view, row.row);
    if (fl_field_is_mask(field))
        unpack_mask(values, padded, rgb, is_present);
    else
        unpack_image(row, field, values, padded, rgb);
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
