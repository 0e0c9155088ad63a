#include "stages/objects/polygon.h"

/* A shape that crosses a horizon is cut this close to it, which is far outside any image. */
#define NEAREST_DEPTH 1e-6

/* The half of the plane in which a x + b y + c is not negative. */
typedef struct {
    double a, b, c;
} half_plane;

static double depth_in(half_plane half, fl_vertex v)
{
    return half.a * v.x + half.b * v.y + half.c;
}

static double row_at(const fl_transform *map, int row, fl_vertex v)
{
    return map->m[row][0] * v.x + map->m[row][1] * v.y + map->m[row][2];
}

static fl_vertex project(const fl_transform *map, fl_vertex v)
{
    double depth = row_at(map, 2, v);
    return (fl_vertex){row_at(map, 0, v) / depth, row_at(map, 1, v) / depth};
}

static fl_vertex between(fl_vertex from, fl_vertex to, double share)
{
    return (fl_vertex){from.x + share * (to.x - from.x), from.y + share * (to.y - from.y)};
}

static fl_vertex next_vertex(fl_polygon polygon, int i)
{
    return polygon.vertices[i + 1 < polygon.count ? i + 1 : 0];
}

/* One step of Sutherland and Hodgman's clipping. `out` has room for twice the polygon's vertices.
 */
static int clip(fl_polygon polygon, half_plane half, fl_vertex *out)
{
    int count = 0;
    for (int i = 0; i < polygon.count; i++) {
        fl_vertex from = polygon.vertices[i], to = next_vertex(polygon, i);
        double start = depth_in(half, from), end = depth_in(half, to);
        if (start >= 0)
            out[count++] = from;
        if ((start > 0 && end < 0) || (start < 0 && end > 0))
            out[count++] = between(from, to, start / (start - end));
    }
    return count;
}

static int map_vertices(fl_polygon polygon, const fl_transform *map, fl_vertex *out)
{
    const double *last = map->m[2];
    int count = clip(polygon, (half_plane){last[0], last[1], last[2] - NEAREST_DEPTH}, out);
    for (int i = 0; i < count; i++)
        out[i] = project(map, out[i]);
    return count;
}

void fl_box_corners(fl_box box, fl_vertex corners[4])
{
    corners[0] = (fl_vertex){box.x1, box.y1};
    corners[1] = (fl_vertex){box.x2, box.y1};
    corners[2] = (fl_vertex){box.x2, box.y2};
    corners[3] = (fl_vertex){box.x1, box.y2};
}

fl_box fl_box_map(fl_box box, const fl_transform *map)
{
    fl_vertex corners[4], mapped[8];
    fl_box_corners(box, corners);
    int count = map_vertices((fl_polygon){4, corners}, map, mapped);
    fl_box bounds = FL_NO_BOUNDS;
    for (int i = 0; i < count; i++)
        fl_box_include(&bounds, mapped[i]);
    return bounds;
}

fl_transform fl_transform_facing(fl_transform map, fl_vertex center)
{
    double depth = row_at(&map, 2, center);
    for (int i = 0; i < 9 && depth != 0; i++)
        map.m[i / 3][i % 3] /= depth;
    return map;
}

bool fl_transform_keeps_axes(const fl_transform *map)
{
    return map->m[0][1] == 0 && map->m[1][0] == 0 && map->m[2][0] == 0 && map->m[2][1] == 0;
}

double fl_transform_area_factor(const fl_transform *map, fl_vertex at)
{
    double depth = row_at(map, 2, at);
    return fabs(fl_transform_determinant(*map) / (depth * depth * depth));
}

bool fl_vertex_map(fl_vertex *vertex, const fl_transform *map)
{
    if (!(row_at(map, 2, *vertex) >= NEAREST_DEPTH))
        return false;
    *vertex = project(map, *vertex);
    return true;
}

static fl_vertex *room_to_clip(fl_polygon polygon, fl_arena *arena)
{
    return fl_arena_alloc(arena, 2 * (size_t)polygon.count * sizeof(fl_vertex));
}

fl_status fl_polygon_map(fl_polygon *polygon, const fl_transform *map, fl_arena *arena,
                         fl_error *err)
{
    fl_vertex *out = room_to_clip(*polygon, arena);
    if (!out)
        return fl_fail_memory(err);
    *polygon = (fl_polygon){map_vertices(*polygon, map, out), out};
    return FL_OK;
}

fl_status fl_polygon_clip(fl_polygon *polygon, fl_box box, fl_arena *arena, fl_error *err)
{
    const half_plane sides[] = {{1, 0, -box.x1}, {-1, 0, box.x2}, {0, 1, -box.y1}, {0, -1, box.y2}};
    for (size_t i = 0; i < FL_COUNT(sides); i++) {
        fl_vertex *out = room_to_clip(*polygon, arena);
        if (!out)
            return fl_fail_memory(err);
        *polygon = (fl_polygon){clip(*polygon, sides[i], out), out};
    }
    return FL_OK;
}

/* Twice the area, with a sign that tells which way round the vertices go. */
static double signed_area(fl_polygon polygon)
{
    double sum = 0;
    for (int i = 0; i < polygon.count; i++) {
        fl_vertex from = polygon.vertices[i], to = next_vertex(polygon, i);
        sum += from.x * to.y - to.x * from.y;
    }
    return sum;
}

/* By the even-odd rule, as masks are drawn. */
static bool holds(fl_polygon polygon, fl_vertex v)
{
    bool inside = false;
    for (int i = 0; i < polygon.count; i++) {
        fl_vertex from = polygon.vertices[i], to = next_vertex(polygon, i);
        if ((from.y > v.y) != (to.y > v.y))
            inside ^= v.x < between(from, to, (v.y - from.y) / (to.y - from.y)).x;
    }
    return inside;
}

static void bound_edge(fl_vertex from, fl_vertex to, fl_polygon convex, double sign, fl_box *bounds)
{
    /* Clipping can leave two corners so close that the side between them has no real direction. */
    const double shortest_side = 1e-6;
    double enters = 0, leaves = 1;
    for (int i = 0; i < convex.count; i++) {
        fl_vertex p = convex.vertices[i], q = next_vertex(convex, i);
        half_plane side = {sign * (p.y - q.y), sign * (q.x - p.x), 0};
        if (fabs(side.a) + fabs(side.b) < shortest_side)
            continue;
        side.c = -depth_in(side, p);
        double start = depth_in(side, from), end = depth_in(side, to);
        if (start <= 0 && end <= 0) /* an edge along a side adds no more than its neighbors do */
            return;
        if (start < 0)
            enters = fmax(enters, start / (start - end));
        if (end < 0)
            leaves = fmin(leaves, start / (start - end));
    }
    if (enters >= leaves)
        return;
    fl_box_include(bounds, between(from, to, enters));
    fl_box_include(bounds, between(from, to, leaves));
}

/* Clipping the polygon would be wrong here: where that cuts a concave one into pieces, it joins
 * them along the border, and such a join can reach a corner that the polygon does not. */
void fl_polygon_bound_within(fl_polygon polygon, fl_polygon convex, fl_box *bounds)
{
    double area = signed_area(convex);
    if (area == 0)
        return;
    for (int i = 0; i < polygon.count; i++)
        bound_edge(polygon.vertices[i], next_vertex(polygon, i), convex, area > 0 ? 1 : -1, bounds);

    /* A corner is tried from just inside, because a polygon's edge may pass right through it. */
    fl_vertex middle = {0, 0};
    for (int i = 0; i < convex.count; i++)
        middle = between(middle, convex.vertices[i], 1.0 / (i + 1));
    for (int i = 0; i < convex.count; i++)
        if (holds(polygon, between(convex.vertices[i], middle, 1e-9)))
            fl_box_include(bounds, convex.vertices[i]);
}
