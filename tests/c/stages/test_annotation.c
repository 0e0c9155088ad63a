#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "stages/objects/annotation.h"

static const fl_annotation_format format = {
    .has_masks = true, .keypoint_count = 2, .class_count = 4};
static const fl_vertex hundredths[] = {{1, 2}, {1.01, 0.5}, {200, 2}}, thirds[] = {{1 / 3.0, -2}};
static const fl_polygon polygons[] = {{3, hundredths}, {1, thirds}};
static const uint32_t runs[] = {200, 400};
static const fl_keypoint keypoints[] = {{0.125, 3, FL_POINT_VISIBLE}, {0, 0, FL_POINT_UNLABELLED}};
static const fl_annotated_object objects[] = {
    {.label = 3, .box = {102.49, 1, 102.49 + 7.9, 2}, .polygon_count = 2, .polygons = polygons},
    {.label = 1, .is_crowd = true, .run_count = 2, .runs = runs, .keypoints = keypoints},
};
static const fl_annotation example = {
    .image_id = -2, .size = {.height = 3, .width = 200}, .count = 2, .objects = objects};

/* Written out from docs/internals/listing.md. Stored listings and states depend on these bytes. */
// clang-format off
static const uint8_t stored[] = {
    0xc8, 0x01, 3, 0, 2, 3, 0, 0, 0, 1, 0, 0, 0, 3,          /* size, flags, labels and id */
    4, 0, 0x92, 0xa0, 0x01, 0xc8, 0x01, 0xe5, 0x93, 0x01, 0, /* a box */
    7, 0, 0, 0, 0, 0,                                        /* an empty one */
    2, 0, 1, 0xfa, 0x01, 0xf0, 0x2e, 0xf9, 0x01, 0xef, 0x2e, /* and its keypoints */
    2, 3, 0, 0xc8, 0x01, 0x90, 0x03, 2, 0xab, 0x02, 0xf6, 0xb6, 0x02, 0xac, 0x02, /* a polygon */
    1, 3, 0x55, 0x55, 0x55, 0x55, 0x55, 0x55, 0xd5, 0x3f, 0, 0, 0, 0, 0, 0, 0, 0xc0, /* another */
    0, 2, 0xc8, 0x01, 0x90, 0x03, /* runs */
};
// clang-format on

static fl_status decode(fl_bytes bytes, const fl_annotation_format *how, bool with_masks,
                        fl_arena *arena, fl_annotation *annotation)
{
    return fl_annotation_decode(bytes, how, with_masks, arena, annotation, &(fl_error){0});
}

static void the_stored_form_is_as_documented(void **state)
{
    (void)state;
    fl_buffer bytes = {0};
    assert_int_equal(fl_annotation_encode(&example, &format, &bytes, &(fl_error){0}), FL_OK);
    assert_int_equal(bytes.size, sizeof stored);
    assert_memory_equal(bytes.data, stored, sizeof stored);
    assert_int_equal(fl_annotation_size(fl_buffer_bytes(&bytes)).width, 200);

    fl_arena arena = {0};
    fl_annotation found;
    fl_annotation_relabel(bytes.data, bytes.size, (int64_t[]){-1, 2, -1, 0});
    assert_int_equal(decode(fl_buffer_bytes(&bytes), &format, false, &arena, &found), FL_OK);
    assert_true(found.image_id == -2 && found.count == 2 && found.objects[1].is_crowd);
    assert_true(found.objects[0].label == 0 && found.objects[1].label == 2);
    assert_true(found.objects[0].polygon_count == 0 && found.objects[1].run_count == 0);
    assert_true(!found.objects[0].keypoints && found.objects[1].keypoints[0].x == 0.125);
    fl_arena_free(&arena);
    fl_buffer_free(&bytes);
}

static double draw_number(double scale)
{
    double value = (drand48() - 0.25) * exp2(drand48() * 23);
    return scale > 0 ? round(value * scale) / scale : value;
}

static void numbers_come_back_exactly(void **state)
{
    (void)state;
    static const double scales[] = {1, 1e2, 1e3, 1e4, 1e6, 1e7, 0};
    fl_buffer bytes = {0};
    fl_arena arena = {0};
    srand48(1);
    for (size_t trial = 0; trial < 20000; trial++) {
        double scale = scales[trial % FL_COUNT(scales)];
        fl_vertex v[] = {{draw_number(scale), draw_number(scale)},
                         {draw_number(scale), draw_number(scale)}};
        fl_annotated_object object = {.box = {v[0].x, v[0].y, v[1].x, v[1].y},
                                      .polygon_count = 1,
                                      .polygons = &(fl_polygon){2, v}};
        if (trial % 2)
            object.box = (fl_box){v[0].x, v[0].y, v[0].x + v[1].x, v[0].y + v[1].y};
        fl_annotation found, given = {.count = 1, .objects = &object};
        bytes.size = 0;
        fl_arena_reset(&arena);
        assert_int_equal(fl_annotation_encode(&given, &format, &bytes, &(fl_error){0}), FL_OK);
        assert_int_equal(decode(fl_buffer_bytes(&bytes), &format, true, &arena, &found), FL_OK);
        fl_box box = found.objects->box;
        const fl_vertex *back = found.objects->polygons->vertices;
        assert_true(box.x1 == object.box.x1 && box.y1 == object.box.y1 && box.x2 == object.box.x2 &&
                    box.y2 == object.box.y2);
        for (size_t i = 0; i < FL_COUNT(v); i++)
            assert_true(back[i].x == v[i].x && back[i].y == v[i].y);
    }
    fl_arena_free(&arena);
    fl_buffer_free(&bytes);
}

static void wrong_bytes_are_refused(void **state)
{
    (void)state;
    fl_arena arena = {0};
    fl_annotation found;
    for (size_t size = 0; size < sizeof stored; size++)
        assert_int_equal(decode((fl_bytes){stored, size}, &format, true, &arena, &found),
                         FL_ERR_MISMATCH);
    /* A label beyond the classes, a number beyond any image, and runs that do not cover it. */
    const size_t places[] = {5, sizeof stored - 7, sizeof stored - 1};
    for (size_t i = 0; i < FL_COUNT(places); i++) {
        uint8_t changed[sizeof stored];
        memcpy(changed, stored, sizeof stored);
        changed[places[i]] = 0x7f;
        assert_int_equal(decode((fl_bytes){changed, sizeof changed}, &format, true, &arena, &found),
                         FL_ERR_MISMATCH);
    }
    assert_int_equal(fl_annotation_size((fl_bytes){stored, 1}).width, 0);
    fl_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stored_form_is_as_documented),
        cmocka_unit_test(numbers_come_back_exactly),
        cmocka_unit_test(wrong_bytes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
