/* Masks as runs, against the same work done pixel by pixel. */
#include "testing.h"

#include <stdlib.h>

#include "stages/objects/run_mask.h"
#include "stages/random/rng.h"

enum { HEIGHT = 23, WIDTH = 31, MAX_VERTICES = 9 };

typedef struct {
    uint8_t at[HEIGHT][WIDTH];
} bitmap;

static const fl_size size = {HEIGHT, WIDTH};
static fl_arena arena;
static fl_rng rng;
static fl_error err;

static bitmap pixels_of(fl_run_mask mask)
{
    fl_buffer packed = {0};
    assert_ok(fl_run_mask_pack(mask, &arena, &packed, &err));
    fl_bytes rest = fl_buffer_bytes(&packed);
    bitmap pixels;
    memset(&pixels, 0xee, sizeof pixels);
    fl_run_mask_unpack(&rest, size, pixels.at[0]);
    assert_int_equal(rest.size, 0);
    fl_buffer_free(&packed);
    return pixels;
}

static void assert_is(fl_run_mask mask, const bitmap *expected)
{
    bitmap pixels = pixels_of(mask);
    assert_memory_equal(&pixels, expected, sizeof pixels);
    size_t edges = 0;
    for (int x = 0; x < WIDTH; x++)
        for (int y = 0; y < HEIGHT; y++) {
            assert_int_equal(fl_run_mask_holds(mask, x, y), expected->at[y][x]);
            edges += expected->at[y][x] && (y == 0 || !expected->at[y - 1][x]) ? 2 : 0;
        }
    assert_int_equal(mask.count, edges); /* so an empty mask has none */
}

/* Whole and half coordinates are where rounding decides. */
static double coordinate(int side)
{
    double value = fl_rng_uniform(&rng, (fl_range){-0.4 * side, 1.4 * side});
    return fl_rng_chance(&rng, 0.5) ? value : rint(2 * value) / 2;
}

static fl_polygon random_polygon(fl_vertex vertices[MAX_VERTICES])
{
    int count = (int)fl_rng_int(&rng, 1, MAX_VERTICES);
    for (int i = 0; i < count; i++) {
        vertices[i].x = coordinate(WIDTH);
        vertices[i].y = coordinate(HEIGHT);
    }
    return (fl_polygon){count, vertices};
}

static fl_run_mask random_mask(void)
{
    fl_vertex vertices[MAX_VERTICES];
    fl_run_mask mask;
    assert_ok(fl_run_mask_of_polygon(random_polygon(vertices), size, &arena, &mask, &err));
    return mask;
}

/* pycocotools' rule, taking every step. */
static bitmap step_by_step(fl_polygon polygon)
{
    bool marks[HEIGHT * WIDTH + 1] = {0};
    for (int i = 0; i < polygon.count; i++) {
        fl_vertex a = polygon.vertices[i], b = polygon.vertices[(i + 1) % polygon.count];
        int ends[2][2] = {{(int)(5 * a.x + 0.5), (int)(5 * a.y + 0.5)},
                          {(int)(5 * b.x + 0.5), (int)(5 * b.y + 0.5)}};
        int longer = abs(ends[0][0] - ends[1][0]) < abs(ends[0][1] - ends[1][1]);
        const int *low = ends[ends[0][longer] > ends[1][longer]];
        const int *high = ends[ends[0][longer] <= ends[1][longer]];
        int length = high[longer] - low[longer], last[2] = {0}, point[2];
        for (int step = 0; length > 0 && step <= length; step++) {
            double slope = (double)(high[!longer] - low[!longer]) / length;
            point[longer] = low[longer] + step;
            point[!longer] = (int)(low[!longer] + slope * step + 0.5);
            int u = FL_MIN(point[0], last[0]), v = FL_MIN(point[1], last[1]);
            if (step > 0 && point[0] != last[0] && u % 5 == 2 && u / 5 < WIDTH)
                marks[u / 5 * HEIGHT + (int)fmin(fmax(ceil((v - 2) / 5.0), 0), HEIGHT)] ^= true;
            memcpy(last, point, sizeof last);
        }
    }
    bitmap pixels;
    bool value = false;
    for (int i = 0; i < HEIGHT * WIDTH; i++)
        pixels.at[i % HEIGHT][i / HEIGHT] = value ^= marks[i];
    return pixels;
}

static void polygons_follow_the_rule_of_pycocotools(void **state)
{
    (void)state;
    for (int i = 0; i < 3000; i++, fl_arena_reset(&arena)) {
        fl_vertex vertices[MAX_VERTICES];
        fl_polygon polygon = random_polygon(vertices);
        fl_run_mask mask;
        assert_ok(fl_run_mask_of_polygon(polygon, size, &arena, &mask, &err));
        bitmap expected = step_by_step(polygon);
        assert_is(mask, &expected);
    }
}

static void a_polygon_far_outside_costs_only_the_columns_of_the_image(void **state)
{
    (void)state;
    const fl_vertex vertices[] = {{-1e300, -1e15}, {1e300, -1e15}, {3, 1e300}, {-1e13, 1e11}};
    fl_run_mask mask;
    assert_ok(fl_run_mask_of_polygon((fl_polygon){4, vertices}, size, &arena, &mask, &err));
    bitmap full;
    memset(&full, 1, sizeof full);
    assert_is(mask, &full);
}

static void run_lengths_go_down_the_columns(void **state)
{
    (void)state;
    const uint32_t lengths[] = {0, 2, 0, 1, HEIGHT - 5, HEIGHT + 4, (WIDTH - 2) * HEIGHT - 3, 1};
    bitmap expected = {0};
    for (int i = 0, at = 0; i < (int)FL_COUNT(lengths); i++)
        for (uint32_t j = 0; j < lengths[i]; j++, at++)
            expected.at[at % HEIGHT][at / HEIGHT] = i % 2;
    fl_run_mask mask;
    assert_ok(fl_run_mask_of_lengths(lengths, FL_COUNT(lengths), size, &arena, &mask, &err));
    assert_is(mask, &expected);
    fl_rect bounds = fl_run_mask_bounds(mask);
    assert_true(fl_rect_equal(bounds, fl_rect_whole(size)));
}

static void masks_combine(void **state)
{
    (void)state;
    for (int i = 0; i < 300; i++, fl_arena_reset(&arena)) {
        fl_run_mask mask = random_mask(), other = random_mask();
        bitmap expected = pixels_of(mask), b = pixels_of(other);
        fl_mask_combination how = i % 3;
        for (int y = 0; y < HEIGHT; y++)
            for (int x = 0; x < WIDTH; x++)
                expected.at[y][x] = how == FL_MASK_UNITE       ? expected.at[y][x] | b.at[y][x]
                                    : how == FL_MASK_INTERSECT ? expected.at[y][x] & b.at[y][x]
                                                               : expected.at[y][x] > b.at[y][x];
        assert_ok(fl_run_mask_combine(&mask, how, other, &arena, &err));
        assert_is(mask, &expected);
    }
}

static void dilating_reaches_a_square_around_each_pixel(void **state)
{
    (void)state;
    for (int i = 0; i < 100; i++, fl_arena_reset(&arena)) {
        fl_run_mask mask = random_mask();
        bitmap before = pixels_of(mask), expected = {0};
        int radius = i % 4, side = 2 * radius + 1;
        for (int at = 0; at < HEIGHT * WIDTH * side * side; at++) {
            int y = at % HEIGHT, x = at / HEIGHT % WIDTH, offset = at / (HEIGHT * WIDTH);
            int from_y = y + offset % side - radius, from_x = x + offset / side - radius;
            if (fl_rect_holds(fl_rect_whole(size), from_y, from_x))
                expected.at[y][x] |= before.at[from_y][from_x];
        }
        assert_ok(fl_run_mask_dilate(&mask, radius, size, &arena, &err));
        assert_is(mask, &expected);
    }
}

static void a_mapped_pixel_has_the_value_under_its_center(void **state)
{
    (void)state;
    for (int i = 0; i < 300; i++, fl_arena_reset(&arena)) {
        fl_transform map = fl_transform_scale(1, 1);
        for (int axis = 0; axis < 2; axis++) {
            double scale = fl_rng_uniform(&rng, (fl_range){0.3, 3});
            map.m[axis][axis] = scale *= fl_rng_sign(&rng);
            map.m[axis][!axis] = i % 3 > 0 ? fl_rng_uniform(&rng, (fl_range){-0.25, 0.25}) : 0;
            map.m[2][axis] = i % 3 > 1 ? fl_rng_uniform(&rng, (fl_range){-0.01, 0.01}) : 0;
            map.m[axis][2] = 12 - 12 * scale + fl_rng_uniform(&rng, (fl_range){-5, 5});
        }
        fl_run_mask mask = random_mask();
        bitmap before = pixels_of(mask), expected = {0};
        fl_transform back = fl_transform_adjugate(map);
        for (int at = 0; at < HEIGHT * WIDTH; at++) {
            int y = at % HEIGHT, x = at / HEIGHT;
            double p[3];
            for (int row = 0; row < 3; row++)
                p[row] = back.m[row][0] * (x + 0.5) + back.m[row][1] * (y + 0.5) + back.m[row][2];
            double from_x = p[0] / p[2], from_y = p[1] / p[2];
            if (from_x >= 0 && from_x < WIDTH && from_y >= 0 && from_y < HEIGHT)
                expected.at[y][x] = before.at[(int)from_y][(int)from_x];
        }
        assert_ok(fl_run_mask_map(&mask, &map, size, &arena, &err));
        assert_is(mask, &expected);
    }
}

int main(void)
{
    rng = fl_rng_at((fl_draw_key){0}, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(polygons_follow_the_rule_of_pycocotools),
        cmocka_unit_test(a_polygon_far_outside_costs_only_the_columns_of_the_image),
        cmocka_unit_test(run_lengths_go_down_the_columns),
        cmocka_unit_test(masks_combine),
        cmocka_unit_test(dilating_reaches_a_square_around_each_pixel),
        cmocka_unit_test(a_mapped_pixel_has_the_value_under_its_center),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    fl_arena_free(&arena);
    return failed;
}
