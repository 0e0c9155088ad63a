/* Objects that follow a plan. Whole recipes are tested against torchvision, in Python. */
#include "testing.h"

#include "stages/objects/objects.h"

enum { HEIGHT = 40, WIDTH = 60, POINTS = 3 };

static const int flip_order[POINTS] = {0, 2, 1};
static const fl_annotation_format format = {
    .class_count = 5, .has_masks = true, .keypoint_count = POINTS, .flip_order = flip_order};

/* An L whose corner is at the bottom left. */
static const fl_vertex corner[] = {{10, 5}, {14, 5}, {14, 21}, {30, 21}, {30, 25}, {10, 25}};
static const fl_polygon polygon = {FL_COUNT(corner), corner};
static const fl_keypoint points[POINTS] = {
    {12, 6, FL_POINT_VISIBLE}, {29, 24, FL_POINT_HIDDEN}, {3, 3, FL_POINT_UNLABELLED}};
/* Rows 30 to 33 of columns 50 and 51. */
static const uint32_t runs[] = {50 * HEIGHT + 30, 4, HEIGHT - 4, 4, 8 * HEIGHT + 6};

static const fl_annotated_object given[] = {
    {.label = 1, .box = {5, 5, 5, 9}},
    {.label = 2, {10, 5, 30, 25}, .polygon_count = 1, .polygons = &polygon, .keypoints = points},
    {.label = 3, .box = {50, 30, 70, 34}, .run_count = FL_COUNT(runs), .runs = runs},
    {.label = 4, .box = {9, 9, 2, 2}},
};

static fl_plan plan;
static fl_buffer stored;
static fl_object_opts opts;
static fl_annotation annotation;
static fl_error err;

static int reset(void **state)
{
    (void)state;
    opts = (fl_object_opts){-1, -1};
    annotation =
        (fl_annotation){.size = {HEIGHT, WIDTH}, .count = FL_COUNT(given), .objects = given};
    return 0;
}

static fl_status attach_to(fl_size source, fl_orientation orientation, bool is_turned_upright)
{
    stored.size = 0;
    assert_ok(fl_annotation_encode(&annotation, &format, &stored, &err));
    fl_plan_start(&plan, source, FL_UINT8, 3);
    fl_annotated_image image = {fl_buffer_bytes(&stored), &format, &opts, orientation,
                                is_turned_upright};
    return fl_objects_attach(&plan, &image, &err);
}

static void attach(void)
{
    assert_ok(attach_to((fl_size){HEIGHT, WIDTH}, (fl_orientation){0}, true));
}

static void crop(int top, int left, int height, int width)
{
    fl_op op = {.kind = FL_OP_CROP, .out = {height, width}, .crop = {top, left}};
    assert_ok(fl_plan_add(&plan, op, &err));
}

static void flip(fl_axis axis)
{
    fl_op op = {.kind = FL_OP_FLIP, .out = fl_plan_size(&plan), .flip = axis};
    assert_ok(fl_plan_add(&plan, op, &err));
}

static void resize(int height, int width)
{
    fl_resample resample = {{FL_BILINEAR, .antialias = true}, fl_plan_size(&plan), {height, width}};
    fl_op op = {.kind = FL_OP_RESAMPLE, .out = resample.out, .resample = resample};
    assert_ok(fl_plan_add(&plan, op, &err));
}

static void assert_box(int index, int label, fl_box box)
{
    assert_true(index < plan.objects->count);
    const fl_instance *object = &plan.objects->at[index];
    assert_int_equal(object->label, label);
    assert_float_equal(object->box.x1, box.x1, 1e-4);
    assert_float_equal(object->box.y1, box.y1, 1e-4);
    assert_float_equal(object->box.x2, box.x2, 1e-4);
    assert_float_equal(object->box.y2, box.y2, 1e-4);
}

static void assert_point(int index, fl_keypoint point)
{
    fl_keypoint found = plan.objects->at[0].keypoints[index];
    assert_int_equal(found.visibility, point.visibility);
    assert_float_equal(found.x, point.x, 1e-4);
    assert_float_equal(found.y, point.y, 1e-4);
}

static void assert_mask(int index, fl_rect bounds, int area)
{
    fl_run_mask mask;
    assert_ok(fl_instance_mask(plan.objects, &plan.objects->at[index], &plan.arena, &mask, &err));
    assert_true(fl_rect_equal(fl_run_mask_bounds(mask), bounds));
    for (size_t i = 0; i < mask.count; i += 2)
        area -= mask.edges[i + 1].y - mask.edges[i].y;
    assert_int_equal(area, 0);
}

static void boxes_are_clamped_and_empty_ones_dropped_at_the_start(void **state)
{
    (void)state;
    attach();
    assert_int_equal(plan.objects->count, 2);
    assert_box(0, 2, (fl_box){10, 5, 30, 25});
    assert_box(1, 3, (fl_box){50, 30, 60, 34});
    assert_point(2, (fl_keypoint){0});
    assert_mask(0, (fl_rect){5, 10, 20, 20}, 144);
    assert_mask(1, (fl_rect){30, 50, 4, 2}, 8);
    fl_plan_start(&plan, (fl_size){HEIGHT, WIDTH}, FL_UINT8, 3);
    assert_null(plan.objects);
}

static void a_crop_removes_an_object_with_its_label_and_mask(void **state)
{
    (void)state;
    attach();
    crop(0, 30, HEIGHT, 30); /* which only touches the first */
    resize(2 * HEIGHT, 90);
    assert_int_equal(plan.objects->count, 1);
    assert_box(0, 3, (fl_box){60, 60, 90, 68});
    assert_mask(0, (fl_rect){60, 60, 8, 6}, 48);
}

static void what_a_crop_cut_off_stays_cut_off_after_padding(void **state)
{
    (void)state;
    attach();
    crop(0, 0, HEIGHT, 20);
    crop(-1, -2, HEIGHT + 1, WIDTH);
    assert_int_equal(plan.objects->count, 1);
    assert_box(0, 2, (fl_box){12, 6, 22, 26});
    assert_mask(0, (fl_rect){6, 12, 20, 10}, 104);
    assert_point(0, (fl_keypoint){14, 7, FL_POINT_VISIBLE});
    assert_point(1, (fl_keypoint){0});
    assert_float_equal(plan.objects->at->uncut_area, 400, 1e-4);
}

static void each_mirror_swaps_left_and_right(void **state)
{
    (void)state;
    attach();
    flip(FL_HORIZONTAL);
    assert_box(0, 2, (fl_box){30, 5, 50, 25});
    assert_point(0, (fl_keypoint){48, 6, FL_POINT_VISIBLE});
    assert_point(1, (fl_keypoint){0});
    assert_point(2, (fl_keypoint){31, 24, FL_POINT_HIDDEN});
    flip(FL_VERTICAL); /* together they are a half turn, which keeps a left hand a left hand */
    assert_point(1, (fl_keypoint){31, 16, FL_POINT_HIDDEN});
    assert_mask(1, (fl_rect){6, 8, 4, 2}, 8);
}

static void a_box_may_bound_the_visible_part_of_its_polygon(void **state)
{
    (void)state;
    opts.boxes_from = FL_BOXES_FROM_POLYGONS;
    attach();
    crop(0, 20, HEIGHT, 31);
    assert_box(0, 2, (fl_box){0, 21, 10, 25});
    assert_box(1, 3, (fl_box){30, 30, 31, 34}); /* it has no polygon */

    attach();
    crop(0, 14, 21, 20); /* the box's empty part, which touches both arms */
    assert_int_equal(plan.objects->count, 0);

    attach();
    crop(22, 11, 2, 2); /* all inside */
    assert_box(0, 2, (fl_box){0, 0, 2, 2});
}

static void a_warped_box_bounds_its_corners_or_its_polygon(void **state)
{
    (void)state;
    const fl_transform shear = {{{1, -1, 25}, {0, 1, 0}, {0, 0, 1}}};
    for (opts.boxes_from = 0; opts.boxes_from <= FL_BOXES_FROM_POLYGONS; opts.boxes_from++) {
        attach();
        assert_ok(fl_objects_move(plan.objects, shear, plan.source, &err));
        assert_box(0, 2, (fl_box){10, 5, opts.boxes_from == FL_BOXES_FROM_CORNERS ? 50 : 34, 25});
    }
}

static void a_box_that_crosses_the_horizon_reaches_the_border(void **state)
{
    (void)state;
    attach();
    const fl_transform perspective = {{{1, 0, -10}, {0, 1, 0}, {0.05, 0, -1}}};
    assert_ok(fl_objects_move(plan.objects, perspective, plan.source, &err));
    assert_box(0, 2, (fl_box){40, 10, WIDTH, HEIGHT});
    assert_point(0, (fl_keypoint){0});
}

static void a_warp_that_flattens_the_image_makes_a_bad_sample(void **state)
{
    (void)state;
    attach();
    fl_warp warp = {
        .in = plan.source, .out = plan.source, .projection = {{{1, 1, 0}, {1, 1, 0}, {0, 0, 1}}}};
    fl_op op = {.kind = FL_OP_WARP, .out = warp.out, .warp = warp};
    assert_fails(fl_plan_add(&plan, op, &err), FL_ERR_BAD_SAMPLE, "boxes cannot follow this warp");
}

static void another_size_needs_an_option(void **state)
{
    (void)state;
    const fl_size twice = {2 * HEIGHT, 2 * WIDTH};
    assert_fails(attach_to(twice, (fl_orientation){0}, true), FL_ERR_BAD_SAMPLE,
                 "objects.other_size");
    opts.other_size = FL_OTHER_SIZE_SCALE;
    assert_ok(attach_to(twice, (fl_orientation){0}, true));
    assert_box(0, 2, (fl_box){20, 10, 60, 50});
    assert_mask(1, (fl_rect){60, 100, 8, 4}, 32);
    opts.other_size = FL_OTHER_SIZE_KEEP;
    assert_ok(attach_to(twice, (fl_orientation){0}, true));
    assert_box(1, 3, (fl_box){50, 30, 70, 34});
    assert_mask(1, (fl_rect){30, 50, 4, 2}, 8);
}

static void an_orientation_needs_an_option_unless_the_size_tells(void **state)
{
    (void)state;
    const fl_orientation clockwise = {.mirror_y = true, .transpose = true};
    const fl_size same = {HEIGHT, WIDTH}, swapped = {WIDTH, HEIGHT};
    assert_ok(attach_to(same, clockwise, true));
    assert_box(0, 2, (fl_box){10, 5, 30, 25});
    assert_ok(attach_to(swapped, clockwise, false));
    assert_box(0, 2, (fl_box){5, 30, 25, 50});
    assert_fails(attach_to(swapped, clockwise, true), FL_ERR_BAD_SAMPLE, "objects.orientation");
    assert_fails(attach_to(same, clockwise, false), FL_ERR_BAD_SAMPLE, "objects.orientation");
    assert_fails(attach_to(same, (fl_orientation){true, true}, true), FL_ERR_BAD_SAMPLE,
                 "objects.orientation");

    opts.orientation = FL_ANNOTATED_STORED;
    assert_ok(attach_to(swapped, clockwise, true));
    assert_box(0, 2, (fl_box){15, 10, 35, 30});
    assert_point(1, (fl_keypoint){16, 29, FL_POINT_HIDDEN});
    assert_mask(1, (fl_rect){50, 6, 2, 4}, 8);
}

static void shares_are_of_the_upright_image(void **state)
{
    (void)state;
    const fl_orientation clockwise = {.mirror_y = true, .transpose = true};
    const fl_annotated_object quarter = {.box = {0, 0.25, 0.5, 0.75}};
    annotation = (fl_annotation){.is_in_shares = true, .count = 1, .objects = &quarter};
    assert_ok(attach_to((fl_size){HEIGHT, WIDTH}, clockwise, true));
    assert_box(0, 0, (fl_box){0, 10, 30, 30});
    assert_ok(attach_to((fl_size){WIDTH, HEIGHT}, clockwise, false));
    assert_box(0, 0, (fl_box){10, 30, 30, 60});
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup(name, reset)
    const struct CMUnitTest tests[] = {
        TEST(boxes_are_clamped_and_empty_ones_dropped_at_the_start),
        TEST(a_crop_removes_an_object_with_its_label_and_mask),
        TEST(what_a_crop_cut_off_stays_cut_off_after_padding),
        TEST(each_mirror_swaps_left_and_right),
        TEST(a_box_may_bound_the_visible_part_of_its_polygon),
        TEST(a_warped_box_bounds_its_corners_or_its_polygon),
        TEST(a_box_that_crosses_the_horizon_reaches_the_border),
        TEST(a_warp_that_flattens_the_image_makes_a_bad_sample),
        TEST(another_size_needs_an_option),
        TEST(an_orientation_needs_an_option_unless_the_size_tells),
        TEST(shares_are_of_the_upright_image),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    fl_plan_free(&plan);
    fl_buffer_free(&stored);
    return failed;
}
