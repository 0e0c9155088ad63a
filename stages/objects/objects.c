#include "stages/objects/objects.h"

/* The image that some of the objects came from, and what has become of it since. */
struct fl_instance_origin {
    fl_transform map;   /* from the coordinates of its masks to those of the image so far */
    fl_polygon visible; /* the convex part of the image so far that still shows it */

    /* Either a stage has replaced the mask of its only object, */
    bool is_replaced;
    fl_run_mask mask;
    /* or its objects' masks are those of an annotation. */
    fl_bytes stored;
    fl_annotation annotation;
    bool has_shapes; /* `annotation` has been decoded with its polygons and runs */

    fl_instance_origin *next;
};

/* In pixels. A few megabytes of zigzags could otherwise take many gigabytes to draw. */
enum { MAX_OUTLINE = 1 << 22 };

static const fl_transform identity = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};

static fl_status find_shape(const fl_objects *objects, const fl_instance *object,
                            const fl_annotated_object **shape, fl_error *err)
{
    fl_instance_origin *origin = object->origin;
    assert(!origin->is_replaced);
    if (!origin->has_shapes)
        FL_TRY(fl_annotation_decode(origin->stored, objects->format, true, objects->arena,
                                    &origin->annotation, err));
    origin->has_shapes = true;
    if (object->index >= origin->annotation.count)
        return fl_fail(err, FL_ERR_MISMATCH, "the listing changed while it was being read");
    *shape = &origin->annotation.objects[object->index];
    return FL_OK;
}

/* Moving */

typedef struct {
    fl_transform map;
    fl_box kept;
    bool mirrors;
} movement;

/* Leaves the box alone if the object has no polygon. */
static fl_status bound_polygons(const fl_objects *objects, fl_instance *object, fl_error *err)
{
    const fl_instance_origin *origin = object->origin;
    if (origin->is_replaced || !objects->format->has_masks)
        return FL_OK;
    const fl_annotated_object *shape;
    FL_TRY(find_shape(objects, object, &shape, err));
    if (shape->polygon_count > 0)
        object->box = FL_NO_BOUNDS;
    for (int i = 0; i < shape->polygon_count; i++) {
        fl_polygon polygon = shape->polygons[i];
        FL_TRY(fl_polygon_map(&polygon, &origin->map, objects->arena, err));
        fl_polygon_bound_within(polygon, origin->visible, &object->box);
    }
    return FL_OK;
}

static fl_status move_box(const fl_objects *objects, fl_instance *object, const movement *move,
                          fl_error *err)
{
    object->uncut_area *= fl_transform_area_factor(&move->map, fl_box_center(object->box));
    fl_box box = object->box = fl_box_map(object->box, &move->map);
    if (objects->opts->boxes_from == FL_BOXES_FROM_POLYGONS) {
        const double rounding =
            1e-6; /* a resize may put an edge this far outside, which is no cut */
        fl_box kept = move->kept;
        bool is_cut = box.x1 < kept.x1 - rounding || box.y1 < kept.y1 - rounding ||
                      box.x2 > kept.x2 + rounding || box.y2 > kept.y2 + rounding;
        if (is_cut || !fl_transform_keeps_axes(&move->map))
            FL_TRY(bound_polygons(objects, object, err));
    }
    object->box = fl_box_intersect(object->box, move->kept);
    return FL_OK;
}

static fl_keypoint moved_keypoint(fl_keypoint point, const movement *move)
{
    const double rounding = 1e-6; /* a point on the border stays inside through a resize */
    fl_vertex v = {point.x, point.y};
    if (point.visibility == FL_POINT_UNLABELLED || !fl_vertex_map(&v, &move->map))
        return (fl_keypoint){0};
    fl_vertex inside = {fmin(fmax(v.x, move->kept.x1), move->kept.x2),
                        fmin(fmax(v.y, move->kept.y1), move->kept.y2)};
    return fabs(v.x - inside.x) + fabs(v.y - inside.y) <= rounding
               ? (fl_keypoint){inside.x, inside.y, point.visibility}
               : (fl_keypoint){0};
}

/* Every mirror swaps left and right, also a vertical one: it is a horizontal one and a half turn.
 */
static fl_status move_keypoints(const fl_objects *objects, const fl_keypoint *from,
                                const movement *move, fl_keypoint **to, fl_error *err)
{
    const fl_annotation_format *format = objects->format;
    if (format->keypoint_count == 0)
        return FL_OK;
    if (move->mirrors && !format->flip_order)
        return fl_fail(err, FL_ERR_VALUE, "the image is mirrored, but " FL_NO_FLIP_ORDER);
    fl_keypoint *points = fl_arena_alloc(objects->arena, format->keypoint_count * sizeof *points);
    if (!points)
        return fl_fail_memory(err);
    for (int i = 0; from && i < format->keypoint_count; i++)
        points[move->mirrors ? format->flip_order[i] : i] = moved_keypoint(from[i], move);
    *to = points;
    return FL_OK;
}

static movement movement_of(fl_transform map, fl_size size)
{
    return (movement){map, fl_box_of_rect(fl_rect_whole(size)), fl_transform_determinant(map) < 0};
}

fl_status fl_objects_move(fl_objects *objects, fl_transform map, fl_size size, fl_error *err)
{
    fl_vertex center = fl_box_center(fl_box_of_rect(fl_rect_whole(objects->size)));
    movement move = movement_of(fl_transform_facing(map, center), size);
    objects->size = size;
    for (fl_instance_origin *origin = objects->origins; origin; origin = origin->next) {
        origin->map = fl_transform_product(move.map, origin->map);
        FL_TRY(fl_polygon_map(&origin->visible, &move.map, objects->arena, err));
        FL_TRY(fl_polygon_clip(&origin->visible, move.kept, objects->arena, err));
    }
    for (fl_instance *object = objects->at; object < objects->at + objects->count; object++) {
        FL_TRY(move_box(objects, object, &move, err));
        FL_TRY(move_keypoints(objects, object->keypoints, &move, &object->keypoints, err));
    }
    fl_objects_remove_empty(objects);
    return FL_OK;
}

static bool is_identity(const fl_transform *map)
{
    for (int i = 0; i < 9; i++)
        if (map->m[i / 3][i % 3] != identity.m[i / 3][i % 3])
            return false;
    return true;
}

fl_status fl_objects_follow(fl_objects *objects, const fl_op *op, fl_error *err)
{
    assert(fl_size_equal(op->in, objects->size));
    fl_transform map;
    /* Stages that never have a map were refused at the start. What is left is a chance draw, such
     * as a perspective that flattens a tiny image, and that must not end a run. */
    if (!fl_op_class_of(op)->map_points(op, &map))
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "boxes cannot follow this %s of an image of %s",
                       fl_op_class_of(op)->name, fl_size_describe(op->in).text);
    if (is_identity(&map) && fl_size_equal(op->in, op->out))
        return FL_OK;
    return fl_objects_move(objects, map, op->out, err);
}

/* A box that only touches the border can keep a sliver of rounding error. */
void fl_objects_remove_empty(fl_objects *objects)
{
    const double thinnest = 1e-3; /* float32 still tells its sides apart at the largest size */
    int kept = 0;
    for (const fl_instance *object = objects->at; object < objects->at + objects->count; object++)
        if (object->box.x2 - object->box.x1 > thinnest &&
            object->box.y2 - object->box.y1 > thinnest)
            objects->at[kept++] = *object;
    objects->count = kept;
}

/* Attaching and joining */

/* An origin that shows in all of the image. NULL when out of memory. */
static fl_instance_origin *add_origin(fl_objects *objects)
{
    fl_instance_origin *origin = fl_arena_alloc(objects->arena, sizeof *origin);
    fl_vertex *corners = fl_arena_alloc(objects->arena, 4 * sizeof *corners);
    if (!origin || !corners)
        return NULL;
    fl_box_corners(fl_box_of_rect(fl_rect_whole(objects->size)), corners);
    *origin = (fl_instance_origin){identity, {4, corners}, .next = objects->origins};
    return objects->origins = origin;
}

fl_status fl_objects_attach(fl_plan *plan, const fl_annotated_image *image, fl_error *err)
{
    assert(plan->count == 0 && !plan->objects);
    fl_objects *objects = fl_arena_alloc(&plan->arena, sizeof *objects);
    if (!objects)
        return fl_fail_memory(err);
    *objects = (fl_objects){image->format, image->opts, &plan->arena, .size = plan->source};
    fl_instance_origin *origin = add_origin(objects);
    if (!origin)
        return fl_fail_memory(err);
    fl_annotation *annotation = &origin->annotation;
    origin->stored = image->stored;
    FL_TRY(
        fl_annotation_decode(image->stored, image->format, false, &plan->arena, annotation, err));
    FL_TRY(fl_annotation_place(annotation, image, plan->source, &origin->map, err));
    objects->image_id = annotation->image_id;
    objects->text_id = annotation->text_id;
    if (!(objects->at = fl_arena_alloc(&plan->arena, annotation->count * sizeof *objects->at)))
        return fl_fail_memory(err);

    movement move = movement_of(origin->map, plan->source);
    for (int i = 0; i < annotation->count; i++) {
        const fl_annotated_object *given = &annotation->objects[i];
        if (fl_box_is_empty(given->box)) /* mapping would put its corners in order */
            continue;
        fl_box box = fl_box_intersect(fl_box_map(given->box, &move.map), move.kept);
        fl_instance *object = &objects->at[objects->count++];
        *object = (fl_instance){given->label,     box,       given->is_crowd, fl_box_area(box),
                                .origin = origin, .index = i};
        FL_TRY(move_keypoints(objects, given->keypoints, &move, &object->keypoints, err));
    }
    fl_objects_remove_empty(objects);
    plan->objects = objects;
    return FL_OK;
}

fl_status fl_objects_join(fl_objects *objects, fl_objects *other, fl_error *err)
{
    assert(fl_size_equal(objects->size, other->size) && objects->format == other->format);
    size_t own = objects->count, all = own + other->count;
    fl_instance *joined = fl_arena_alloc(objects->arena, all * sizeof *joined);
    if (!joined)
        return fl_fail_memory(err);
    for (size_t i = 0; i < all; i++) {
        joined[i] = i < own ? objects->at[i] : other->at[i - own];
        joined[i].uncut_area = fl_box_area(joined[i].box);
    }
    objects->at = joined;
    objects->count = (int)all;

    fl_instance_origin **end = &objects->origins;
    while (*end)
        end = &(*end)->next;
    *end = other->origins;
    other->origins = NULL;
    other->count = 0;
    return FL_OK;
}

/* Masks */

static fl_status draw_polygons(const fl_annotated_object *shape, const fl_transform *map,
                               fl_size size, fl_arena *arena, fl_run_mask *mask, fl_error *err)
{
    fl_run_mask *parts = fl_arena_alloc(arena, shape->polygon_count * sizeof *parts);
    if (!parts)
        return fl_fail_memory(err);
    int64_t outline = 0;
    for (int i = 0; i < shape->polygon_count; i++) {
        fl_polygon polygon = shape->polygons[i];
        FL_TRY(fl_polygon_map(&polygon, map, arena, err));
        if ((outline += fl_run_mask_outline(polygon, size)) > MAX_OUTLINE)
            return fl_fail(err, FL_ERR_VALUE, "an object's outline is over the limit of %d pixels",
                           MAX_OUTLINE);
        FL_TRY(fl_run_mask_of_polygon(polygon, size, arena, &parts[i], err));
    }
    return fl_run_mask_unite(parts, shape->polygon_count, arena, mask, err);
}

/* Without regard to what has been cut off. */
static fl_status draw_shape(const fl_objects *objects, const fl_instance *object, fl_arena *arena,
                            fl_run_mask *mask, fl_error *err)
{
    const fl_instance_origin *origin = object->origin;
    fl_transform map = origin->map;
    if (origin->is_replaced) {
        *mask = origin->mask;
        return fl_run_mask_map(mask, &map, objects->size, arena, err);
    }
    const fl_annotated_object *shape;
    FL_TRY(find_shape(objects, object, &shape, err));
    fl_size grid = origin->annotation.size;
    if (shape->polygon_count > 0 || shape->run_count == 0)
        return draw_polygons(shape, &map, objects->size, arena, mask, err);
    if (origin->annotation.is_in_shares)
        map = fl_transform_product(map, fl_transform_scale(1.0 / grid.width, 1.0 / grid.height));
    FL_TRY(fl_run_mask_of_lengths(shape->runs, shape->run_count, grid, arena, mask, err));
    return fl_run_mask_map(mask, &map, objects->size, arena, err);
}

fl_status fl_instance_mask(fl_objects *objects, const fl_instance *object, fl_arena *arena,
                           fl_run_mask *mask, fl_error *err)
{
    fl_size size = objects->size;
    if (FL_MAX(size.height, size.width) > FL_MAX_MASK_SIDE)
        return fl_fail(err, FL_ERR_VALUE, "masks would grow to %s, over the limit of %d a side",
                       fl_size_describe(size).text, FL_MAX_MASK_SIDE);
    FL_TRY(draw_shape(objects, object, arena, mask, err));
    fl_run_mask visible;
    FL_TRY(fl_run_mask_of_polygon(object->origin->visible, size, arena, &visible, err));
    return fl_run_mask_combine(mask, FL_MASK_INTERSECT, visible, arena, err);
}

fl_status fl_instance_has_mask(fl_objects *objects, const fl_instance *object, bool *has_mask,
                               fl_error *err)
{
    const fl_annotated_object *shape = NULL;
    if (!object->origin->is_replaced)
        FL_TRY(find_shape(objects, object, &shape, err));
    *has_mask = !shape || shape->polygon_count > 0 || shape->run_count > 0;
    return FL_OK;
}

fl_status fl_instance_replace_mask(fl_objects *objects, fl_instance *object, fl_run_mask mask,
                                   fl_error *err)
{
    fl_instance_origin *origin = add_origin(objects);
    if (!origin)
        return fl_fail_memory(err);
    origin->is_replaced = true;
    origin->mask = mask;
    object->origin = origin;
    return fl_run_mask_copy(&origin->mask, objects->arena, err);
}
