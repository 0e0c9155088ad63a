#include "stages/objects/run_mask.h"

#include <stdlib.h>
#include <string.h>

static bool is_before(fl_mask_edge a, fl_mask_edge b)
{
    return a.x != b.x ? a.x < b.x : a.y < b.y;
}

static bool is_same(fl_mask_edge a, fl_mask_edge b)
{
    return a.x == b.x && a.y == b.y;
}

static int clamp_to_int(double value, int low, int high)
{
    return value >= high ? high : value > low ? (int)value : low;
}

/* Edges that grow in an arena. After a lack of memory it takes no more, and `finish` fails. */
typedef struct {
    fl_arena *arena;
    fl_mask_edge *edges;
    size_t count, capacity;
    bool has_failed;
} edge_list;

static bool reserve(edge_list *list, size_t capacity)
{
    fl_mask_edge *edges =
        list->has_failed ? NULL : fl_arena_alloc(list->arena, capacity * sizeof *edges);
    list->has_failed = !edges;
    if (!edges)
        return false;
    if (list->count > 0)
        memcpy(edges, list->edges, list->count * sizeof *edges);
    list->edges = edges;
    list->capacity = capacity;
    return true;
}

static void append(edge_list *list, fl_mask_edge edge)
{
    enum { FIRST_CAPACITY = 32 };
    if (list->count < list->capacity || reserve(list, FL_MAX(2 * list->count, FIRST_CAPACITY)))
        list->edges[list->count++] = edge;
}

/* Runs must come in the order of their tops. One that touches the last becomes part of it. */
static void append_run(edge_list *list, int x, int top, int bottom)
{
    if (top >= bottom)
        return;
    fl_mask_edge *last = list->count > 0 ? &list->edges[list->count - 1] : NULL;
    if (last && last->x == x && last->y >= top) {
        last->y = FL_MAX(last->y, bottom);
        return;
    }
    append(list, (fl_mask_edge){x, top});
    append(list, (fl_mask_edge){x, bottom});
}

static fl_status finish(const edge_list *list, fl_run_mask *mask, fl_error *err)
{
    if (list->has_failed)
        return fl_fail_memory(err);
    *mask = (fl_run_mask){list->count, list->edges};
    return FL_OK;
}

typedef enum { BY_COLUMN, BY_ROW } sort_key;

static int key_of(fl_mask_edge edge, sort_key key)
{
    return key == BY_ROW ? edge.y : edge.x;
}

/* A counting sort, which keeps the order of edges with the same key. NULL when out of memory. */
static fl_mask_edge *sort(const fl_mask_edge *edges, size_t count, sort_key key, fl_arena *arena)
{
    int low = count > 0 ? key_of(edges[0], key) : 0, high = low;
    for (size_t i = 0; i < count; i++) {
        low = FL_MIN(low, key_of(edges[i], key));
        high = FL_MAX(high, key_of(edges[i], key));
    }
    size_t *starts = fl_arena_alloc(arena, ((size_t)(high - low) + 2) * sizeof *starts);
    fl_mask_edge *sorted = fl_arena_alloc(arena, count * sizeof *sorted);
    if (!starts || !sorted)
        return NULL;
    for (size_t i = 0; i < count; i++)
        starts[key_of(edges[i], key) - low + 1]++;
    for (int i = 0; i < high - low; i++)
        starts[i + 1] += starts[i];
    for (size_t i = 0; i < count; i++)
        sorted[starts[key_of(edges[i], key) - low]++] = edges[i];
    return sorted;
}

/* Polygons
 *
 * pycocotools rounds the vertices to a grid that is five times finer than the pixels, and steps
 * along each side on that grid. Wherever a step crosses the middle of a column of pixels, it puts
 * an edge. This finds the same steps without taking the others, so a side costs only as much as the
 * columns of the image that it crosses. Points of the fine grid are whole numbers in doubles. */

enum { FINENESS = 5, MIDDLE = 2 /* column c's middle is between 5 c + 2 and 5 c + 3 */ };

static fl_vertex on_fine_grid(fl_vertex v)
{
    const double farthest = 1e12; /* whole numbers stay exact, and a NaN becomes one */
    return (fl_vertex){trunc(fmax(fmin(FINENESS * v.x + 0.5, farthest), -farthest)),
                       trunc(fmax(fmin(FINENESS * v.y + 0.5, farthest), -farthest))};
}

/* The coordinate on a side's shorter axis, after that many steps along its longer one. */
static double after_steps(double start, double slope, double steps)
{
    return (double)(int64_t)(start + slope * steps + 0.5);
}

/* The smaller y of the step from x to x + 1, on a side that starts at its left end. */
static double crossing_of_flat_side(fl_vertex start, double slope, double x)
{
    return after_steps(start.y, slope, x - start.x + (slope < 0));
}

/* The same on a side that starts at its top, and takes `length` steps. */
static double crossing_of_steep_side(fl_vertex start, double slope, double length, double x)
{
    bool rises = slope > 0;
    double steps = (double)(int64_t)((x + 0.5 - start.x) / slope);
    /* The estimate can be a step off, where rounding decides. */
    while (steps > 0 && (after_steps(start.x, slope, steps) > x) == rises)
        steps--;
    while (steps + 1 < length && (after_steps(start.x, slope, steps + 1) > x) != rises)
        steps++;
    return start.y + steps;
}

/* The first column whose middle is at or after a point of the fine grid, and so for a row. */
static int first_pixel_from(double fine, int side)
{
    return (clamp_to_int(fine, 0, FINENESS * side) + FINENESS - 1 - MIDDLE) / FINENESS;
}

static void trace_side(fl_vertex from, fl_vertex to, fl_size size, edge_list *list)
{
    bool is_flat = fabs(to.x - from.x) >= fabs(to.y - from.y);
    bool is_reversed = is_flat ? from.x > to.x : from.y > to.y;
    fl_vertex start = is_reversed ? to : from, end = is_reversed ? from : to;
    int first = first_pixel_from(FL_MIN(from.x, to.x), size.width);
    int last = first_pixel_from(FL_MAX(from.x, to.x), size.width) - 1;
    if (first > last)
        return;
    double width = end.x - start.x, height = end.y - start.y;
    double slope = is_flat ? height / width : width / height;
    for (int column = first; column <= last; column++) {
        double x = FINENESS * column + MIDDLE;
        double y = is_flat ? crossing_of_flat_side(start, slope, x)
                           : crossing_of_steep_side(start, slope, height, x);
        append(list, (fl_mask_edge){column, first_pixel_from(y, size.height)});
    }
}

int64_t fl_run_mask_outline(fl_polygon polygon, fl_size size)
{
    int64_t length = 0;
    for (int i = 0, before = polygon.count - 1; i < polygon.count; before = i++) {
        fl_vertex from = polygon.vertices[before], to = polygon.vertices[i];
        length += abs(clamp_to_int(to.x, 0, size.width) - clamp_to_int(from.x, 0, size.width)) +
                  abs(clamp_to_int(to.y, 0, size.height) - clamp_to_int(from.y, 0, size.height));
    }
    return length;
}

fl_status fl_run_mask_of_polygon(fl_polygon polygon, fl_size size, fl_arena *arena,
                                 fl_run_mask *mask, fl_error *err)
{
    assert(FL_MAX(size.height, size.width) <= FL_MAX_MASK_SIDE);
    edge_list list = {arena};
    for (int i = 0; i < polygon.count; i++)
        trace_side(on_fine_grid(polygon.vertices[i]),
                   on_fine_grid(polygon.vertices[(i + 1) % polygon.count]), size, &list);
    fl_mask_edge *edges = list.has_failed ? NULL : sort(list.edges, list.count, BY_ROW, arena);
    if (!edges || !(edges = sort(edges, list.count, BY_COLUMN, arena)))
        return fl_fail_memory(err);
    size_t kept = 0;
    for (size_t i = 0; i < list.count; i++) {
        if (kept > 0 && is_same(edges[kept - 1], edges[i])) /* two changes in a place cancel */
            kept--;
        else
            edges[kept++] = edges[i];
    }
    *mask = (fl_run_mask){kept, edges};
    return FL_OK;
}

/* Run lengths */

fl_status fl_run_mask_of_lengths(const uint32_t *lengths, int count, fl_size size, fl_arena *arena,
                                 fl_run_mask *mask, fl_error *err)
{
    edge_list list = {arena};
    int64_t at = 0, area = (int64_t)size.height * size.width;
    for (int i = 0; i < count; i++) {
        int64_t end = FL_MIN(at + lengths[i], area);
        while (i % 2 == 1 && at < end) {
            int top = (int)(at % size.height), rows = (int)FL_MIN(end - at, size.height - top);
            append_run(&list, (int)(at / size.height), top, top + rows);
            at += rows;
        }
        at = end;
    }
    return finish(&list, mask, err);
}

/* Mapping */

/* The first pixel whose center is at or after a coordinate. */
static int first_center_from(double coordinate, int side)
{
    return clamp_to_int(ceil(coordinate - 0.5), 0, side);
}

typedef struct {
    fl_run_mask mask;
    fl_rect bounds;
    size_t *starts; /* of the edges of each column of `bounds`, and of one more */
} indexed_mask;

/* The edges of the column that holds the coordinate. */
static fl_run_mask column_at(const indexed_mask *source, double x)
{
    if (!(x >= source->bounds.left && x < source->bounds.left + source->bounds.width))
        return (fl_run_mask){0};
    const size_t *start = &source->starts[(int)x - source->bounds.left];
    return (fl_run_mask){start[1] - start[0], source->mask.edges + start[0]};
}

/* Column x, for a map that keeps the axes, and so takes whole runs to runs. */
static void stretch_column(const indexed_mask *source, const fl_transform *map, int x, int height,
                           edge_list *list)
{
    const double (*m)[3] = map->m;
    fl_run_mask column = column_at(source, ((x + 0.5) * m[2][2] - m[0][2]) / m[0][0]);
    for (size_t i = 0; i < column.count; i += 2) {
        int ends[2];
        for (size_t j = 0; j < 2; j++) {
            int y = column.edges[m[1][1] > 0 ? i + j : column.count - 1 - i - j].y;
            ends[j] = first_center_from((m[1][1] * y + m[1][2]) / m[2][2], height);
        }
        append_run(list, x, ends[0], ends[1]);
    }
}

/* Column x from `top` to `bottom`, for any map. */
static void sample_column(const indexed_mask *source, const fl_transform *backwards, int x, int top,
                          int bottom, edge_list *list)
{
    for (int y = top; y < bottom; y++) {
        fl_vertex v = {x + 0.5, y + 0.5};
        if (fl_vertex_map(&v, backwards) && fl_box_holds(fl_box_of_rect(source->bounds), v) &&
            fl_run_mask_holds(column_at(source, v.x), (int)v.x, (int)v.y))
            append_run(list, x, y, y + 1);
    }
}

fl_status fl_run_mask_map(fl_run_mask *mask, const fl_transform *map, fl_size size, fl_arena *arena,
                          fl_error *err)
{
    if (mask->count == 0)
        return FL_OK;
    indexed_mask source = {*mask, fl_run_mask_bounds(*mask)};
    source.starts = fl_arena_alloc(arena, ((size_t)source.bounds.width + 1) * sizeof(size_t));
    if (!source.starts)
        return fl_fail_memory(err);
    for (size_t i = 0; i < mask->count; i++)
        source.starts[mask->edges[i].x - source.bounds.left + 1]++;
    for (int i = 0; i < source.bounds.width; i++)
        source.starts[i + 1] += source.starts[i];

    fl_transform backwards = fl_transform_adjugate(*map);
    double determinant = fl_transform_determinant(*map);
    for (int i = 0; i < 9; i++)
        backwards.m[i / 3][i % 3] /= determinant;
    fl_box reach = fl_box_map(fl_box_of_rect(fl_rect_grow(source.bounds, 1, 1)), map);
    edge_list list = {arena};
    for (int x = first_center_from(reach.x1, size.width),
             end = first_center_from(reach.x2, size.width);
         x < end; x++) {
        if (fl_transform_keeps_axes(map))
            stretch_column(&source, map, x, size.height, &list);
        else
            sample_column(&source, &backwards, x, first_center_from(reach.y1, size.height),
                          first_center_from(reach.y2, size.height), &list);
    }
    return finish(&list, mask, err);
}

/* Combining */

/* How many edges lie before the place or at it. */
static size_t count_edges_up_to(fl_run_mask mask, fl_mask_edge place)
{
    size_t passed = 0, end = mask.count;
    while (passed < end) {
        size_t middle = passed + (end - passed) / 2;
        if (is_before(place, mask.edges[middle]))
            end = middle;
        else
            passed = middle + 1;
    }
    return passed;
}

/* The part of `other` from the first column of `mask` to its last. */
static fl_run_mask within_columns_of(fl_run_mask mask, fl_run_mask other)
{
    if (mask.count == 0 || other.count == 0)
        return (fl_run_mask){0};
    size_t first = count_edges_up_to(other, (fl_mask_edge){mask.edges[0].x - 1, INT32_MAX});
    size_t end = count_edges_up_to(other, (fl_mask_edge){mask.edges[mask.count - 1].x, INT32_MAX});
    return (fl_run_mask){end - first, other.edges + first};
}

fl_status fl_run_mask_copy(fl_run_mask *mask, fl_arena *arena, fl_error *err)
{
    edge_list list = {arena, (fl_mask_edge *)mask->edges, mask->count};
    reserve(&list, mask->count);
    return finish(&list, mask, err);
}

fl_status fl_run_mask_combine(fl_run_mask *mask, fl_mask_combination how, fl_run_mask other,
                              fl_arena *arena, fl_error *err)
{
    if (how != FL_MASK_UNITE)
        other = within_columns_of(*mask, other);
    edge_list list = {arena};
    if (!reserve(&list, mask->count + other.count))
        return fl_fail_memory(err);
    /* After an odd number of a mask's edges, the place is inside it. */
    for (size_t i = 0, j = 0; i < mask->count || j < other.count;) {
        bool is_own_first =
            j == other.count || (i < mask->count && is_before(mask->edges[i], other.edges[j]));
        fl_mask_edge edge = is_own_first ? mask->edges[i] : other.edges[j];
        i += i < mask->count && is_same(mask->edges[i], edge);
        j += !is_own_first;
        bool in_own = i % 2, in_other = j % 2;
        bool inside = how == FL_MASK_UNITE       ? in_own || in_other
                      : how == FL_MASK_INTERSECT ? in_own && in_other
                                                 : in_own && !in_other;
        if (inside != list.count % 2)
            append(&list, edge);
    }
    return finish(&list, mask, err);
}

/* In pairs, so that no edge is copied more than log(count) times. */
fl_status fl_run_mask_unite(fl_run_mask *masks, int count, fl_arena *arena, fl_run_mask *united,
                            fl_error *err)
{
    for (; count > 1; count -= count / 2)
        for (int i = 0; i < count / 2; i++)
            FL_TRY(fl_run_mask_combine(&masks[i], FL_MASK_UNITE, masks[count - 1 - i], arena, err));
    *united = count > 0 ? masks[0] : (fl_run_mask){0};
    return FL_OK;
}

fl_status fl_run_mask_dilate(fl_run_mask *mask, int radius, fl_size size, fl_arena *arena,
                             fl_error *err)
{
    fl_run_mask *shifted = fl_arena_alloc(arena, (2 * (size_t)radius + 1) * sizeof *shifted);
    if (!shifted)
        return fl_fail_memory(err);
    for (int shift = -radius; shift <= radius; shift++) {
        edge_list list = {arena};
        for (size_t i = 0; i < mask->count; i += 2) {
            const fl_mask_edge *run = &mask->edges[i];
            if (run->x + shift >= 0 && run->x + shift < size.width)
                append_run(&list, run->x + shift, FL_MAX(run[0].y - radius, 0),
                           FL_MIN(run[1].y + radius, size.height));
        }
        FL_TRY(finish(&list, &shifted[shift + radius], err));
    }
    return fl_run_mask_unite(shifted, 2 * radius + 1, arena, mask, err);
}

/* Reading */

fl_rect fl_run_mask_bounds(fl_run_mask mask)
{
    if (mask.count == 0)
        return (fl_rect){0};
    int top = mask.edges[0].y, bottom = top, left = mask.edges[0].x;
    for (size_t i = 0; i < mask.count; i++) {
        top = FL_MIN(top, mask.edges[i].y);
        bottom = FL_MAX(bottom, mask.edges[i].y);
    }
    return (fl_rect){top, left, bottom - top, mask.edges[mask.count - 1].x + 1 - left};
}

bool fl_run_mask_holds(fl_run_mask mask, int x, int y)
{
    return count_edges_up_to(mask, (fl_mask_edge){x, y}) % 2;
}

/* Writing pixels. A packed mask is the number of its edges, and then the edges. */

fl_status fl_run_mask_pack(fl_run_mask mask, fl_arena *scratch, fl_buffer *out, fl_error *err)
{
    const fl_mask_edge *edges = sort(mask.edges, mask.count, BY_ROW, scratch);
    if (!edges)
        return fl_fail_memory(err);
    FL_TRY(fl_buffer_append(out, &mask.count, sizeof mask.count, err));
    return fl_buffer_append(out, edges, mask.count * sizeof *edges, err);
}

/* Each row is the one above with a few pixels changed, so every byte is written about once. */
static void write_pixels(const fl_mask_edge *by_row, size_t count, fl_rect rect, uint8_t *pixels)
{
    size_t width = (size_t)rect.width, written = 0; /* rows */
    for (size_t i = 0; i < count; i++) {
        int x = by_row[i].x - rect.left, y = by_row[i].y - rect.top;
        assert(x >= 0 && x < rect.width && y >= 0 && y <= rect.height);
        size_t needed = FL_MIN(y + 1, rect.height);
        if (i == 0) {
            memset(pixels, 0, needed * width);
            written = needed;
        }
        for (; written < needed; written++)
            memcpy(pixels + written * width, pixels + (written - 1) * width, width);
        if (y < rect.height)
            pixels[y * width + x] ^= 1;
    }
    memset(pixels + written * width, 0, (rect.height - written) * width);
}

void fl_run_mask_unpack(fl_bytes *packed, fl_size size, uint8_t *pixels)
{
    size_t count;
    assert(packed->size >= sizeof count && (uintptr_t)packed->data % sizeof(int32_t) == 0);
    memcpy(&count, packed->data, sizeof count);
    size_t bytes = sizeof count + count * sizeof(fl_mask_edge);
    assert(bytes <= packed->size);
    write_pixels((const void *)(packed->data + sizeof count), count, fl_rect_whole(size), pixels);
    *packed = (fl_bytes){packed->data + bytes, packed->size - bytes};
}

fl_status fl_run_mask_to_pixels(fl_run_mask mask, fl_arena *arena, const uint8_t **pixels,
                                fl_error *err)
{
    fl_rect bounds = fl_run_mask_bounds(mask);
    const fl_mask_edge *edges = sort(mask.edges, mask.count, BY_ROW, arena);
    uint8_t *bytes = fl_arena_alloc(arena, (size_t)bounds.height * bounds.width);
    if (!edges || !bytes)
        return fl_fail_memory(err);
    write_pixels(edges, mask.count, bounds, bytes);
    *pixels = bytes;
    return FL_OK;
}
