/* The plane geometry of boxes and polygons. Every map here has a last row that is positive in front
 * of its horizon, as fl_transform_facing makes it. What lies behind the horizon has no place. */
#pragma once

#include <math.h>

#include "stages/objects/annotation.h"
#include "stages/plan/transform.h"

/* Bounds no point, so that including one gives just that point. */
#define FL_NO_BOUNDS ((fl_box){INFINITY, INFINITY, -INFINITY, -INFINITY})

static inline fl_box fl_box_of_rect(fl_rect rect)
{
    return (fl_box){rect.left, rect.top, rect.left + rect.width, rect.top + rect.height};
}

static inline bool fl_box_is_empty(fl_box box)
{
    return !(box.x2 > box.x1 && box.y2 > box.y1);
}

static inline double fl_box_area(fl_box box)
{
    return fl_box_is_empty(box) ? 0 : (box.x2 - box.x1) * (box.y2 - box.y1);
}

static inline fl_vertex fl_box_center(fl_box box)
{
    return (fl_vertex){(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2};
}

static inline fl_box fl_box_intersect(fl_box a, fl_box b)
{
    return (fl_box){FL_MAX(a.x1, b.x1), FL_MAX(a.y1, b.y1), FL_MIN(a.x2, b.x2), FL_MIN(a.y2, b.y2)};
}

static inline void fl_box_include(fl_box *bounds, fl_vertex v)
{
    *bounds = (fl_box){FL_MIN(bounds->x1, v.x), FL_MIN(bounds->y1, v.y), FL_MAX(bounds->x2, v.x),
                       FL_MAX(bounds->y2, v.y)};
}

/* Its edges count as inside. */
static inline bool fl_box_holds(fl_box box, fl_vertex v)
{
    return v.x >= box.x1 && v.x <= box.x2 && v.y >= box.y1 && v.y <= box.y2;
}

void fl_box_corners(fl_box box, fl_vertex corners[4]);

/* The bounds of its mapped corners. */
fl_box fl_box_map(fl_box box, const fl_transform *map);

/* The same map, scaled so that its last row gives 1 at `center`. */
fl_transform fl_transform_facing(fl_transform map, fl_vertex center);

/* Whether it only scales, mirrors and shifts each axis. */
bool fl_transform_keeps_axes(const fl_transform *map);

/* How many times larger it makes a small area around `at`. */
double fl_transform_area_factor(const fl_transform *map, fl_vertex at);

/* False if the vertex is behind the horizon. */
bool fl_vertex_map(fl_vertex *vertex, const fl_transform *map);

/* These two replace the polygon by one in `arena`, which may have no vertices. */
fl_status fl_polygon_map(fl_polygon *polygon, const fl_transform *map, fl_arena *arena,
                         fl_error *err);
fl_status fl_polygon_clip(fl_polygon *polygon, fl_box box, fl_arena *arena, fl_error *err);

/* Widens `bounds` to hold the part of the polygon that lies within `convex`. */
void fl_polygon_bound_within(fl_polygon polygon, fl_polygon convex, fl_box *bounds);
