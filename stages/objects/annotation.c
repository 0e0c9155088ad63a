/* The stored form of an annotation. It is part of the listing's format and of a dataset's
 * fingerprint, so neither the form nor the encoder's choices may change:
 * docs/internals/listing.md describes both. */
#include "stages/objects/annotation.h"

#include <assert.h>
#include <string.h>

_Static_assert(sizeof(fl_vertex) == 2 * sizeof(double), "vertices are read as an array of numbers");

enum { MAX_VARINT_BYTES = 10 };
enum { IS_IN_SHARES = 1 };
enum { IS_CROWD = 1, HAS_KEYPOINTS = 2, BOX_HAS_SIDES = 4 };

/* Numbers are stored as whole multiples of one over a scale, if that gives them back exactly. Both
 * are exact as doubles, so their quotient is what strtod makes of the decimal number. */
static const double scales[] = {1e2, 1e3, 1e6};
enum { AS_DOUBLES = FL_COUNT(scales) };

static uint64_t zigzag(int64_t value)
{
    return ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0);
}

static int64_t unzigzag(uint64_t value)
{
    return (int64_t)((value >> 1) ^ -(value & 1));
}

/* Encoding. Room is made first, so these only advance a pointer. */

static uint8_t *put_varint(uint8_t *at, uint64_t value)
{
    if (value < 1 << 14) { /* without a branch, since one byte and two are about equally common */
        unsigned is_long = value >= 0x80;
        at[0] = (uint8_t)(value | is_long << 7);
        at[1] = (uint8_t)(value >> 7);
        return at + 1 + is_long;
    }
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

static int64_t nearest_multiple(double value, double scale)
{
    return (int64_t)(value * scale + copysign(0.5, value));
}

/* NULL if some number is no multiple. Each is stored as its difference from the one two before. */
static uint8_t *put_multiples(uint8_t *at, const double *numbers, size_t count, double scale)
{
    int64_t last = 0, before_last = 0;
    for (size_t i = 0; i < count; i++) {
        assert(fl_is_coordinate(numbers[i]));
        int64_t multiple = nearest_multiple(numbers[i], scale);
        if ((double)multiple / scale != numbers[i])
            return NULL;
        at = put_varint(at, zigzag(multiple - before_last));
        before_last = last;
        last = multiple;
    }
    return at;
}

static uint8_t *put_numbers(uint8_t *at, const double *numbers, size_t count)
{
    for (*at = 0; *at < AS_DOUBLES; ++*at) {
        uint8_t *end = put_multiples(at + 1, numbers, count, scales[*at]);
        if (end)
            return end;
    }
    return mempcpy(at + 1, numbers, count * sizeof *numbers);
}

/* COCO's far corner is x + w, which is often no short decimal although w is. */
static bool find_side(double low, double high, double *side)
{
    double scale = scales[AS_DOUBLES - 1];
    *side = (double)nearest_multiple(high - low, scale) / scale;
    return low + *side == high && fl_is_coordinate(*side);
}

static uint8_t *put_object(uint8_t *at, const fl_annotated_object *object, int keypoint_count)
{
    fl_box box = object->box;
    double width, height;
    assert(fl_box_has_coordinates(box));
    bool has_sides = find_side(box.x1, box.x2, &width) && find_side(box.y1, box.y2, &height);
    bool has_keypoints = object->keypoints && keypoint_count > 0;
    *at++ = (object->is_crowd ? IS_CROWD : 0) | (has_keypoints ? HAS_KEYPOINTS : 0) |
            (has_sides ? BOX_HAS_SIDES : 0);
    at = put_numbers(
        at, (double[]){box.x1, box.y1, has_sides ? width : box.x2, has_sides ? height : box.y2}, 4);
    if (!has_keypoints)
        return at;
    double numbers[2 * FL_MAX_KEYPOINTS];
    for (size_t i = 0; i < (size_t)keypoint_count; i++) {
        *at++ = (uint8_t)object->keypoints[i].visibility;
        numbers[2 * i] = object->keypoints[i].x;
        numbers[2 * i + 1] = object->keypoints[i].y;
    }
    return put_numbers(at, numbers, 2 * (size_t)keypoint_count);
}

static uint8_t *put_mask(uint8_t *at, const fl_annotated_object *object)
{
    if (object->stored_mask.size > 0)
        return mempcpy(at, object->stored_mask.data, object->stored_mask.size);
    at = put_varint(at, object->polygon_count);
    for (int i = 0; i < object->polygon_count; i++) {
        const fl_polygon *polygon = &object->polygons[i];
        at = put_varint(at, polygon->count);
        at = put_numbers(at, (const double *)polygon->vertices, 2 * (size_t)polygon->count);
    }
    if (object->polygon_count > 0)
        return at;
    at = put_varint(at, object->run_count);
    for (int i = 0; i < object->run_count; i++)
        at = put_varint(at, object->runs[i]);
    return at;
}

static size_t largest_size(const fl_annotation *annotation, const fl_annotation_format *format)
{
    size_t items = 5, bytes = annotation->text_id.size;
    for (int i = 0; i < annotation->count; i++) {
        const fl_annotated_object *object = &annotation->objects[i];
        bytes += object->stored_mask.size;
        items += 10 + 3 * (size_t)format->keypoint_count + object->run_count;
        for (int k = 0; k < object->polygon_count; k++)
            items += 2 + 2 * (size_t)object->polygons[k].count;
    }
    return items * MAX_VARINT_BYTES + bytes;
}

fl_status fl_annotation_encode(const fl_annotation *annotation, const fl_annotation_format *format,
                               fl_buffer *out, fl_error *err)
{
    assert(format->keypoint_count <= FL_MAX_KEYPOINTS);
    assert(annotation->size.width >= 0 && annotation->size.height >= 0);
    FL_TRY(fl_buffer_reserve(out, out->size + largest_size(annotation, format), err));
    uint8_t *at = put_varint(out->data + out->size, annotation->size.width);
    at = put_varint(at, annotation->size.height);
    *at++ = annotation->is_in_shares ? IS_IN_SHARES : 0;
    at = put_varint(at, annotation->count);
    for (int i = 0; i < annotation->count; i++) {
        assert(annotation->objects[i].label >= 0 && annotation->objects[i].label <= UINT32_MAX);
        at = mempcpy(at, &(uint32_t){(uint32_t)annotation->objects[i].label}, sizeof(uint32_t));
    }
    fl_bytes text = annotation->text_id;
    at = put_varint(at, format->has_text_ids ? text.size : zigzag(annotation->image_id));
    if (format->has_text_ids && text.size > 0)
        at = mempcpy(at, text.data, text.size);
    for (int i = 0; i < annotation->count; i++)
        at = put_object(at, &annotation->objects[i], format->keypoint_count);
    for (int i = 0; format->has_masks && i < annotation->count; i++)
        at = put_mask(at, &annotation->objects[i]);
    out->size = (size_t)(at - out->data);
    return FL_OK;
}

/* Decoding */

/* Once `is_wrong` or `lacks_memory` is set, what it gives is harmless but meaningless. */
typedef struct {
    const uint8_t *at, *end;
    fl_arena *arena;
    bool is_wrong, lacks_memory;
} reader;

static reader start_reading(fl_bytes stored, fl_arena *arena)
{
    return (reader){stored.data, stored.size > 0 ? stored.data + stored.size : stored.data, arena};
}

static inline uint64_t take_varint(reader *in, uint64_t max)
{
    uint64_t value = 0;
    for (int shift = 0; in->at != in->end && shift < 64; shift += 7) {
        uint8_t byte = *in->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80 && value > max)
            break;
        if (byte < 0x80)
            return value;
    }
    in->is_wrong = true;
    return 0;
}

/* Each item takes at least `stored_size` bytes, so a wrong count cannot ask for much memory. */
static int take_count(reader *in, size_t stored_size)
{
    int count = (int)take_varint(in, INT32_MAX);
    in->is_wrong |= (size_t)count * stored_size > (size_t)(in->end - in->at);
    return in->is_wrong ? 0 : count;
}

/* Sets the count to 0 on failure. */
static void *allocate(reader *in, int *count, size_t item_size)
{
    void *items = *count > 0 ? fl_arena_alloc(in->arena, *count * item_size) : NULL;
    in->lacks_memory |= *count > 0 && !items;
    *count = items ? *count : 0;
    return items;
}

static void take_numbers(reader *in, double *numbers, size_t count)
{
    size_t form = take_varint(in, AS_DOUBLES);
    bool are_coordinates = true;
    if (form == AS_DOUBLES) {
        in->is_wrong |= count * sizeof *numbers > (size_t)(in->end - in->at);
        if (in->is_wrong || count == 0)
            return;
        memcpy(numbers, in->at, count * sizeof *numbers);
        in->at += count * sizeof *numbers;
    } else {
        reader local = *in; /* which can stay in registers */
        uint64_t multiples[2] = {0};
        for (size_t i = 0; i < count; i++) {
            multiples[i % 2] += (uint64_t)unzigzag(take_varint(&local, UINT64_MAX));
            numbers[i] = (double)(int64_t)multiples[i % 2] / scales[form];
        }
        *in = local;
    }
    for (size_t i = 0; i < count; i++)
        are_coordinates &= fl_is_coordinate(numbers[i]);
    in->is_wrong |= !are_coordinates;
}

static const fl_keypoint *take_keypoints(reader *in, int count)
{
    fl_keypoint *keypoints = allocate(in, &count, sizeof *keypoints);
    double numbers[2 * FL_MAX_KEYPOINTS];
    for (int i = 0; i < count; i++)
        keypoints[i].visibility = (fl_visibility)take_varint(in, FL_POINT_VISIBLE);
    take_numbers(in, numbers, 2 * (size_t)count);
    for (size_t i = 0; i < (size_t)count && !in->is_wrong; i++) {
        keypoints[i].x = numbers[2 * i];
        keypoints[i].y = numbers[2 * i + 1];
    }
    return keypoints;
}

static void take_object(reader *in, fl_annotated_object *object, int keypoint_count)
{
    uint64_t flags = take_varint(in, IS_CROWD | HAS_KEYPOINTS | BOX_HAS_SIDES);
    double n[4] = {0};
    take_numbers(in, n, FL_COUNT(n));
    object->is_crowd = flags & IS_CROWD;
    object->box = flags & BOX_HAS_SIDES ? (fl_box){n[0], n[1], n[0] + n[2], n[1] + n[3]}
                                        : (fl_box){n[0], n[1], n[2], n[3]};
    in->is_wrong |= !fl_box_has_coordinates(object->box);
    if (flags & HAS_KEYPOINTS)
        object->keypoints = take_keypoints(in, keypoint_count);
}

static void take_runs(reader *in, fl_annotated_object *object, fl_size size)
{
    object->run_count = take_count(in, 1);
    uint32_t *runs = allocate(in, &object->run_count, sizeof *runs);
    int64_t pixels = 0;
    for (int i = 0; i < object->run_count; i++)
        pixels += runs[i] = (uint32_t)take_varint(in, UINT32_MAX);
    object->runs = runs;
    in->is_wrong |= runs && pixels != (int64_t)size.width * size.height;
}

static void take_mask(reader *in, fl_annotated_object *object, fl_size size)
{
    object->polygon_count = take_count(in, 2);
    fl_polygon *polygons = allocate(in, &object->polygon_count, sizeof *polygons);
    object->polygons = polygons;
    for (int i = 0; i < object->polygon_count; i++) {
        polygons[i].count = take_count(in, 2);
        fl_vertex *vertices = allocate(in, &polygons[i].count, sizeof *vertices);
        take_numbers(in, (double *)vertices, 2 * (size_t)polygons[i].count);
        polygons[i].vertices = vertices;
    }
    if (!polygons)
        take_runs(in, object, size);
}

/* Leaves the reader at the labels. */
static fl_annotation take_head(reader *in)
{
    fl_annotation head = {0};
    head.size.width = (int)take_varint(in, INT32_MAX);
    head.size.height = (int)take_varint(in, INT32_MAX);
    head.is_in_shares = take_varint(in, IS_IN_SHARES);
    head.count = take_count(in, sizeof(uint32_t));
    return head;
}

fl_status fl_annotation_decode(fl_bytes stored, const fl_annotation_format *format, bool with_masks,
                               fl_arena *arena, fl_annotation *annotation, fl_error *err)
{
    assert(format->keypoint_count <= FL_MAX_KEYPOINTS);
    reader in = start_reading(stored, arena);
    fl_annotation found = take_head(&in);
    fl_annotated_object *objects = allocate(&in, &found.count, sizeof *objects);
    found.objects = objects;
    for (int i = 0; i < found.count; i++, in.at += sizeof(uint32_t)) {
        uint32_t label;
        memcpy(&label, in.at, sizeof label);
        objects[i].label = label;
        in.is_wrong |= format->class_count > 0 && objects[i].label >= format->class_count;
    }
    if (format->has_text_ids) {
        found.text_id.size = take_count(&in, 1);
        found.text_id.data = in.at;
        in.at = in.is_wrong ? in.at : in.at + found.text_id.size;
    } else {
        found.image_id = unzigzag(take_varint(&in, UINT64_MAX));
    }
    for (int i = 0; i < found.count && !in.is_wrong; i++)
        take_object(&in, &objects[i], format->keypoint_count);
    for (int i = 0; format->has_masks && with_masks && i < found.count && !in.is_wrong; i++)
        take_mask(&in, &objects[i], found.size);
    *annotation = (fl_annotation){0};
    if (in.lacks_memory)
        return fl_fail_memory(err);
    if (in.is_wrong || (in.at != in.end && (with_masks || !format->has_masks)))
        return fl_fail(err, FL_ERR_MISMATCH, "the listing holds a damaged annotation");
    found.stored_masks = (fl_bytes){in.at, (size_t)(in.end - in.at)};
    *annotation = found;
    return FL_OK;
}

fl_size fl_annotation_size(fl_bytes stored)
{
    reader in = start_reading(stored, NULL);
    fl_size size = take_head(&in).size;
    return in.is_wrong ? (fl_size){0} : size;
}

void fl_annotation_relabel(uint8_t *stored, size_t size, const int64_t *labels)
{
    reader in = start_reading((fl_bytes){stored, size}, NULL);
    int count = take_head(&in).count;
    assert(!in.is_wrong);
    for (uint8_t *at = stored + (in.at - stored); count-- > 0; at += sizeof(uint32_t)) {
        uint32_t label;
        memcpy(&label, at, sizeof label);
        assert(labels[label] >= 0 && labels[label] <= UINT32_MAX);
        memcpy(at, &(uint32_t){(uint32_t)labels[label]}, sizeof label);
    }
}
