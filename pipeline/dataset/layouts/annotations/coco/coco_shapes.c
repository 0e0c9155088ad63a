#include "pipeline/dataset/layouts/annotations/coco/coco.h"
#include "stages/objects/polygon.h"

/* Each function that reads a part fails only for lack of memory, and else sets a problem. */

static bool read_number(const fl_json_value *value, double *number)
{
    *number = value->kind == FL_JSON_REAL      ? value->real
              : value->kind == FL_JSON_INTEGER ? (double)value->integer
                                               : NAN;
    return !isnan(*number);
}

static bool read_coordinates(const fl_json_value *values, int count, double *numbers)
{
    bool are_coordinates = true;
    for (int i = 0; i < count; i++)
        are_coordinates &= read_number(&values[i], &numbers[i]) && fl_is_coordinate(numbers[i]);
    return are_coordinates;
}

static bool read_whole(const fl_json_value *value, double least, double most, double *number)
{
    return value && read_number(value, number) && *number >= least && *number <= most &&
           *number == floor(*number);
}

bool fl_coco_read_side(const fl_json_value *value, int *side)
{
    double number;
    bool is_side = read_whole(value, 1, FL_MAX_COORDINATE, &number);
    *side = is_side ? (int)number : 0;
    return is_side;
}

static bool has_items(const fl_json_value *value)
{
    return value && !(value->kind >= FL_JSON_TEXT && value->size == 0);
}

/* Masks */

static fl_status add_polygon(const fl_json_value *list, fl_arena *arena, fl_polygon *polygons,
                             fl_coco_shape *shape, fl_error *err)
{
    if (!has_items(list))
        return FL_OK;
    if (list->kind != FL_JSON_LIST || list->size % 2 != 0) {
        shape->mask_problem = "a polygon is not a list of x, y pairs";
        return FL_OK;
    }
    fl_vertex *vertices = fl_arena_alloc(arena, list->size * sizeof(double));
    if (!vertices)
        return fl_fail_memory(err);
    if (read_coordinates(list + 1, list->size, (double *)vertices))
        polygons[shape->object.polygon_count++] = (fl_polygon){list->size / 2, vertices};
    else
        shape->mask_problem = "a polygon has a value that is no coordinate";
    return FL_OK;
}

static fl_status read_polygons(const fl_json_value *list, fl_arena *arena, fl_coco_shape *shape,
                               fl_error *err)
{
    bool is_flat = list[1].kind != FL_JSON_LIST; /* one polygon, without the list around it */
    size_t count = 0;
    FL_JSON_EACH (polygon, list) {
        count++;
    }
    fl_polygon *polygons = fl_arena_alloc(arena, (is_flat ? 1 : count) * sizeof *polygons);
    if (!(shape->object.polygons = polygons))
        return fl_fail_memory(err);
    if (is_flat)
        return add_polygon(list, arena, polygons, shape, err);
    FL_JSON_EACH (polygon, list) {
        FL_TRY(add_polygon(polygon, arena, polygons, shape, err));
    }
    return FL_OK;
}

/* Each returns the number of runs, or -1. */

static int read_listed_runs(const fl_json_value *list, uint32_t *runs)
{
    for (int i = 0; i < list->size; i++) {
        double run;
        if (!read_whole(&list[1 + i], 0, UINT32_MAX, &run))
            return -1;
        runs[i] = (uint32_t)run;
    }
    return list->size;
}

/* A character minus '0' holds five bits of a signed number, lowest first, and a sixth that says
 * whether more follow. From the fourth run on, the number is the difference from two runs before.
 */
static int read_packed_runs(const fl_json_value *text, uint32_t *runs)
{
    enum { BITS = 5, SIGN = 1 << (BITS - 1), MORE = 1 << BITS, MAX_BITS = 7 * BITS };
    int count = 0, shift = 0;
    int64_t run = 0;
    for (int i = 0; i < text->size; i++) {
        int digit = (uint8_t)text->text[i] - '0';
        if (digit < 0 || digit >= 2 * MORE || shift == MAX_BITS)
            return -1;
        run |= (int64_t)(digit & (MORE - 1)) << shift;
        shift += BITS;
        if (digit & MORE)
            continue;
        run += (count > 2 ? runs[count - 2] : 0) - (digit & SIGN ? (int64_t)1 << shift : 0);
        if (run < 0 || run > UINT32_MAX)
            return -1;
        runs[count++] = (uint32_t)run;
        run = shift = 0;
    }
    return shift == 0 ? count : -1;
}

static fl_status read_runs(const fl_json_value *map, fl_arena *arena, fl_coco_shape *shape,
                           fl_error *err)
{
    const fl_json_value *counts = fl_json_get(map, "counts"), *sides = fl_json_get(map, "size");
    bool is_packed = fl_json_is(counts, FL_JSON_TEXT);
    fl_size size;
    if (!(is_packed || fl_json_is(counts, FL_JSON_LIST)) || !fl_json_is(sides, FL_JSON_LIST) ||
        sides->size != 2 || !fl_coco_read_side(&sides[1], &size.height) ||
        !fl_coco_read_side(&sides[2], &size.width)) {
        shape->mask_problem = "run lengths need counts, and a size of [height, width]";
        return FL_OK;
    }
    uint32_t *runs = fl_arena_alloc(arena, counts->size * sizeof *runs);
    if (!runs)
        return fl_fail_memory(err);
    int count = is_packed ? read_packed_runs(counts, runs) : read_listed_runs(counts, runs);
    int64_t pixels = 0;
    for (int i = 0; i < count; i++)
        pixels += runs[i];
    if (pixels != (int64_t)size.width * size.height) {
        shape->mask_problem = count < 0 ? "counts does not hold run lengths"
                                        : "the run lengths do not add up to their size";
        return FL_OK;
    }
    shape->object.run_count = count;
    shape->object.runs = runs;
    shape->mask_size = size;
    return FL_OK;
}

static fl_status read_mask(const fl_json_value *mask, fl_arena *arena, fl_coco_shape *shape,
                           fl_error *err)
{
    if (!has_items(mask))
        return FL_OK;
    if (mask->kind == FL_JSON_LIST && mask[1].kind == FL_JSON_MAP &&
        fl_json_next(mask + 1) == fl_json_next(mask))
        mask++;
    if (mask->kind == FL_JSON_MAP)
        return read_runs(mask, arena, shape, err);
    if (mask->kind == FL_JSON_LIST)
        return read_polygons(mask, arena, shape, err);
    shape->mask_problem = "segmentation holds neither polygons nor run lengths";
    return FL_OK;
}

/* Keypoints */

static fl_status read_keypoints(const fl_json_value *list, fl_arena *arena, fl_coco_shape *shape,
                                fl_error *err)
{
    if (!has_items(list))
        return FL_OK;
    static const char problem[] = "keypoints is not a list of x, y, v with v as 0, 1 or 2";
    if (list->kind != FL_JSON_LIST || list->size % 3 != 0) {
        shape->problem = problem;
        return FL_OK;
    }
    if ((shape->keypoint_count = list->size / 3) > FL_MAX_KEYPOINTS)
        return fl_fail(err, FL_ERR_VALUE, "%d keypoints for an object are over the limit of %d",
                       shape->keypoint_count, FL_MAX_KEYPOINTS);
    fl_keypoint *points = fl_arena_alloc(arena, shape->keypoint_count * sizeof *points);
    if (!(shape->object.keypoints = points))
        return fl_fail_memory(err);
    for (const fl_json_value *at = list + 1; at < fl_json_next(list); at += 3, points++) {
        double xy[2], v;
        if (at[0].kind == FL_JSON_NULL || at[1].kind == FL_JSON_NULL || at[2].kind == FL_JSON_NULL)
            continue; /* NaN, which some tools write for a point that is not labelled */
        if (read_coordinates(at, 2, xy) && read_whole(at + 2, 0, FL_POINT_VISIBLE, &v))
            *points = (fl_keypoint){xy[0], xy[1], (fl_visibility)v};
        else
            shape->problem = problem;
    }
    return FL_OK;
}

/* Boxes */

static void include_runs(fl_box *box, const fl_coco_shape *shape)
{
    int64_t start = 0, height = shape->mask_size.height;
    for (int i = 0; i < shape->object.run_count; start += shape->object.runs[i++]) {
        int64_t last = start + shape->object.runs[i] - 1;
        if (i % 2 == 0 || last < start)
            continue;
        int64_t left = start / height, right = last / height;
        fl_box_include(box,
                       (fl_vertex){(double)left, (double)(left == right ? start % height : 0)});
        fl_box_include(box, (fl_vertex){(double)right + 1,
                                        (double)(left == right ? last % height + 1 : height)});
    }
}

/* For an annotation without a box: the bounds of its mask, or else of its keypoints. */
static void find_box(fl_coco_shape *shape)
{
    fl_annotated_object *object = &shape->object;
    fl_box box = FL_NO_BOUNDS;
    for (int i = 0; i < object->polygon_count; i++)
        for (int k = 0; k < object->polygons[i].count; k++)
            fl_box_include(&box, object->polygons[i].vertices[k]);
    include_runs(&box, shape);
    bool has_mask = box.x1 <= box.x2;
    for (int i = 0; !has_mask && object->keypoints && i < shape->keypoint_count; i++)
        if (object->keypoints[i].visibility != FL_POINT_UNLABELLED)
            fl_box_include(&box, (fl_vertex){object->keypoints[i].x, object->keypoints[i].y});
    object->box = box;
    if (box.x1 > box.x2 && !shape->problem)
        shape->problem = "it has no bbox, and no mask or keypoints that could give one";
}

static void read_box(const fl_json_value *list, fl_coco_shape *shape)
{
    double n[4];
    bool is_read =
        list->kind == FL_JSON_LIST && list->size == 4 && read_coordinates(list + 1, 4, n);
    if (is_read)
        shape->object.box = (fl_box){n[0], n[1], n[0] + n[2], n[1] + n[3]};
    if (!is_read || !fl_box_has_coordinates(shape->object.box))
        shape->problem = "bbox is not four numbers: x, y, width and height in pixels";
}

fl_status fl_coco_read_shape(const fl_json_value *record, fl_arena *arena, fl_coco_shape *shape,
                             fl_error *err)
{
    *shape = (fl_coco_shape){0};
    const fl_json_value *crowd = fl_json_get(record, "iscrowd"), *box = fl_json_get(record, "bbox");
    double is_crowd = 0;
    if (crowd && !read_whole(crowd, 0, 1, &is_crowd))
        shape->problem = "iscrowd is neither 0 nor 1";
    shape->object.is_crowd = is_crowd == 1;
    FL_TRY(read_mask(fl_json_get(record, "segmentation"), arena, shape, err));
    FL_TRY(read_keypoints(fl_json_get(record, "keypoints"), arena, shape, err));
    if (has_items(box))
        read_box(box, shape);
    else
        find_box(shape);
    return FL_OK;
}
