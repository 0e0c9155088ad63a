#include "pipeline/dataset/layouts/annotations/yolo/yolo_rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/label_text.h"
#include "pipeline/support/compare.h"
#include "pipeline/support/text.h"

/* Converters round, so a share may lie this far outside 0 to 1. */
#define TOLERANCE 0.01

enum { BOX_CELLS = 5, FEWEST_POLYGON_CELLS = 7 };

typedef struct {
    const double *cells;
    int count, line;
    bool is_repeat;
} row;

static fl_status read_cells(char *line, fl_buffer *cells, fl_error *err)
{
    for (char *at = line; (at = strstr(at, FL_NO_BREAK_SPACE));)
        at[0] = at[1] = ' ';
    cells->size = 0;
    for (char *cell, *rest = line; (cell = strtok_r(NULL, " \t", &rest));) {
        double value;
        FL_TRY(fl_label_number(cell, &value, err));
        FL_TRY(fl_buffer_append(cells, &value, sizeof value, err));
    }
    return FL_OK;
}

static fl_status check_shares(const double *values, int count, fl_error *err)
{
    for (int i = 0; i < count; i++)
        if (values[i] < -TOLERANCE || values[i] > 1 + TOLERANCE)
            return fl_fail(err, FL_ERR_VALUE,
                           "%g is outside 0 to 1; coordinates are shares of the image's sides",
                           values[i]);
    return FL_OK;
}

static int compare_number_with_id(const void *number, const void *id)
{
    double a = *(const double *)number, b = (double)*(const int64_t *)id;
    return FL_COMPARE(a, b);
}

static fl_status read_class(double number, const fl_yolo_config *config, int64_t *label,
                            fl_error *err)
{
    const int64_t *ids = config->ids, *found = bsearch(&number, ids, config->names.count,
                                                       sizeof *ids, compare_number_with_id);
    if (!found)
        return fl_fail(err, FL_ERR_VALUE,
                       "the class %g is unknown; `names` has %d, with numbers from %lld to %lld",
                       number, config->names.count, (long long)ids[0],
                       (long long)ids[config->names.count - 1]);
    *label = found - ids;
    return FL_OK;
}

static fl_status read_box(const double *values, fl_box *box, fl_error *err)
{
    double x = values[0], y = values[1], width = values[2], height = values[3];
    *box = (fl_box){x - width / 2, y - height / 2, x + width / 2, y + height / 2};
    return check_shares(values, 4, err);
}

static fl_status read_polygon(const double *values, int count, fl_arena *arena,
                              fl_annotated_object *object, fl_error *err)
{
    FL_TRY(check_shares(values, 2 * count, err));
    fl_polygon *polygon = fl_arena_alloc(arena, sizeof *polygon);
    fl_vertex *vertices = fl_arena_alloc(arena, count * sizeof *vertices);
    if (!polygon || !vertices)
        return fl_fail_memory(err);
    fl_box box = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (int i = 0; i < count; i++, values += 2) {
        double x = values[0], y = values[1];
        vertices[i] = (fl_vertex){x, y};
        box = (fl_box){fmin(box.x1, x), fmin(box.y1, y), fmax(box.x2, x), fmax(box.y2, y)};
    }
    *polygon = (fl_polygon){count, vertices};
    object->box = box;
    object->polygon_count = 1;
    object->polygons = polygon;
    return FL_OK;
}

static fl_status read_keypoint(const double *values, int width, fl_keypoint *point, fl_error *err)
{
    double visibility = width == 3 ? values[2] : values[0] < 0 || values[1] < 0 ? 0 : 2;
    if (visibility < 0 || visibility > 2)
        return fl_fail(err, FL_ERR_VALUE, "a keypoint's visibility is %g, and not 0, 1 or 2",
                       visibility);
    if (visibility == 0)
        return FL_OK;
    *point =
        (fl_keypoint){values[0], values[1], visibility == 1 ? FL_POINT_HIDDEN : FL_POINT_VISIBLE};
    return check_shares(values, 2, err);
}

static fl_status read_pose(const row *from, const fl_yolo_config *config, fl_arena *arena,
                           fl_annotated_object *object, fl_error *err)
{
    int count = config->keypoint_count, width = config->keypoint_width;
    if (from->count != BOX_CELLS + count * width)
        return fl_fail(err, FL_ERR_VALUE, "it has %d values, but `kpt_shape` [%d, %d] needs %d",
                       from->count, count, width, BOX_CELLS + count * width);
    fl_keypoint *points = fl_arena_alloc(arena, count * sizeof *points);
    if (!(object->keypoints = points))
        return fl_fail_memory(err);
    const double *values = from->cells + BOX_CELLS;
    for (int i = 0; i < count; i++, values += width)
        FL_TRY(read_keypoint(values, width, &points[i], err));
    return read_box(from->cells + 1, &object->box, err);
}

static fl_status read_object(const row *from, const row *first, const fl_yolo_config *config,
                             fl_arena *arena, fl_annotated_object *object, fl_error *err)
{
    FL_TRY(read_class(from->cells[0], config, &object->label, err));
    if (config->keypoint_count > 0)
        return read_pose(from, config, arena, object, err);
    bool is_box = from->count == BOX_CELLS;
    if (!is_box && (from->count < FEWEST_POLYGON_CELLS || from->count % 2 == 0))
        return fl_fail(err, FL_ERR_VALUE,
                       "it has %d values; a box has 5, a polygon an odd number from 7, and a pose "
                       "needs `kpt_shape`",
                       from->count);
    if (is_box != (first->count == BOX_CELLS))
        return fl_fail(err, FL_ERR_VALUE, "it is a %s, but line %d is a %s",
                       is_box ? "box" : "polygon", first->line, is_box ? "polygon" : "box");
    return is_box ? read_box(from->cells + 1, &object->box, err)
                  : read_polygon(from->cells + 1, from->count / 2, arena, object, err);
}

static int compare_cells(const row *a, const row *b)
{
    return a->count != b->count ? a->count - b->count
                                : memcmp(a->cells, b->cells, a->count * sizeof *a->cells);
}

static int compare_lines(const void *a, const void *b)
{
    return ((const row *)a)->line - ((const row *)b)->line;
}

static int compare_rows(const void *a, const void *b)
{
    int order = compare_cells(a, b);
    return order ? order : compare_lines(a, b);
}

static void mark_repeats(row *rows, size_t count)
{
    qsort(rows, count, sizeof *rows, compare_rows);
    for (size_t i = 1; i < count; i++)
        rows[i].is_repeat = compare_cells(&rows[i - 1], &rows[i]) == 0;
    qsort(rows, count, sizeof *rows, compare_lines);
}

static fl_status read_rows(fl_bytes text, fl_arena *arena, fl_buffer *cells, fl_buffer *rows,
                           fl_error *err)
{
    fl_lines lines;
    FL_TRY(fl_lines_start(&lines, text, arena, err));
    for (char *line; (line = fl_lines_next(&lines));) {
        if (read_cells(line, cells, err) != FL_OK)
            return fl_error_context(err, "line %d", lines.number);
        if (cells->size == 0)
            continue;
        void *copy = fl_arena_alloc(arena, cells->size);
        if (!copy)
            return fl_fail_memory(err);
        row added = {memcpy(copy, cells->data, cells->size), (int)(cells->size / sizeof(double)),
                     lines.number};
        FL_TRY(fl_buffer_append(rows, &added, sizeof added, err));
    }
    return FL_OK;
}

static fl_status read_objects(row *rows, size_t count, const fl_yolo_config *config,
                              fl_arena *arena, fl_yolo_rows *result, fl_error *err)
{
    result->objects = fl_arena_alloc(arena, count * sizeof *result->objects);
    result->lines = fl_arena_alloc(arena, count * sizeof *result->lines);
    if (!result->objects || !result->lines)
        return fl_fail_memory(err);
    mark_repeats(rows, count);
    for (const row *from = rows; from < rows + count; from++) {
        result->repeats += from->is_repeat;
        if (from->is_repeat)
            continue;
        if (read_object(from, rows, config, arena, &result->objects[result->count], err) != FL_OK)
            return fl_error_context(err, "line %d", from->line);
        result->lines[result->count++] = from->line;
    }
    return FL_OK;
}

fl_status fl_yolo_rows_parse(fl_bytes text, const fl_yolo_config *config, fl_arena *arena,
                             fl_yolo_rows *rows, fl_error *err)
{
    *rows = (fl_yolo_rows){0};
    fl_buffer cells = {0}, found = {0};
    fl_status status = read_rows(text, arena, &cells, &found, err);
    if (status == FL_OK && found.size > 0)
        status =
            read_objects((row *)found.data, found.size / sizeof(row), config, arena, rows, err);
    fl_buffer_free(&cells);
    fl_buffer_free(&found);
    return status;
}
