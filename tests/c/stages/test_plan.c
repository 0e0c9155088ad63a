/* That narrowing and fusing save work. That they change no byte is tested on whole recipes. */
#include "testing.h"

#include "stages/plan/plan.h"

static fl_plan plan;
static fl_error err;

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

static void assert_narrows_to(fl_rect expected)
{
    fl_plan_narrow(&plan);
    assert_memory_equal(&plan.source_window, &expected, sizeof expected);
}

static void only_what_the_result_reads_is_decoded(void **state)
{
    (void)state;
    fl_plan_start(&plan, (fl_size){400, 600}, FL_UINT8, 3);
    flip(FL_HORIZONTAL);
    resize(200, 300);
    crop(10, 20, 30, 40);
    /* Halving reads one more source pixel on each side; the flip mirrors columns 39 to 120. */
    assert_narrows_to((fl_rect){19, 479, 62, 82});

    fl_plan_start(&plan, (fl_size){50, 50}, FL_UINT8, 3);
    crop(-5, 45, 20, 20);
    assert_narrows_to((fl_rect){0, 45, 15, 5});
    crop(0, 10, 4, 4); /* all padding */
    assert_narrows_to((fl_rect){0, 0, 1, 1});
}

static void a_flip_joins_the_resample_before_it(void **state)
{
    (void)state;
    fl_plan_start(&plan, (fl_size){40, 60}, FL_UINT8, 3);
    crop(0, 0, 40, 60);
    resize(40, 60);
    resize(20, 20);
    flip(FL_HORIZONTAL);
    flip(FL_VERTICAL);
    fl_plan_fuse(&plan);
    assert_int_equal(plan.count, 2);
    assert_true(plan.ops[0].kind == FL_OP_RESAMPLE && plan.ops[0].resample.mirror);
    assert_true(plan.ops[1].kind == FL_OP_FLIP && plan.ops[1].flip == FL_VERTICAL);
}

static void add_to_levels(fl_tone_rule rule, int amount)
{
    fl_op op = {.kind = FL_OP_TONE, .out = fl_plan_size(&plan), .tone = {rule}};
    for (int level = 0; level < FL_LEVELS; level++)
        op.tone.table[level] = (uint8_t)FL_MIN(level + amount, UINT8_MAX);
    assert_ok(fl_plan_add(&plan, op, &err));
}

static void a_table_joins_the_tone_before_it(void **state)
{
    (void)state;
    fl_plan_start(&plan, (fl_size){40, 60}, FL_UINT8, 3);
    add_to_levels(FL_TONE_FIXED, 0);
    add_to_levels(FL_TONE_EQUALIZE, 1);
    add_to_levels(FL_TONE_FIXED, 2);
    add_to_levels(FL_TONE_FIXED, 4);
    add_to_levels(FL_TONE_CONTRAST, 0);
    fl_plan_fuse(&plan);
    assert_int_equal(plan.count, 2);
    assert_int_equal(plan.ops[0].tone.rule, FL_TONE_EQUALIZE);
    assert_int_equal(plan.ops[0].tone.table[10], 17);
}

static void only_statistics_need_the_whole_image(void **state)
{
    (void)state;
    fl_size size = {40, 60};
    fl_plan_start(&plan, size, FL_UINT8, 3);
    add_to_levels(FL_TONE_FIXED, 1);
    assert_ok(fl_plan_add(&plan, (fl_op){FL_OP_BLUR, .out = size, .blur = {.radius = 3}}, &err));
    assert_ok(fl_plan_add(&plan, (fl_op){FL_OP_SHARPEN, .out = size}, &err));
    crop(10, 20, 5, 5);
    assert_narrows_to((fl_rect){9, 16, 7, 13});
    plan.ops[0].tone.rule = FL_TONE_CONTRAST;
    assert_narrows_to(fl_rect_whole(size));
}

static void a_huge_image_is_refused_unless_a_crop_follows(void **state)
{
    (void)state;
    fl_plan_start(&plan, (fl_size){3, 40000}, FL_UINT8, 3);
    resize(256, 3413333);
    assert_fails(fl_plan_check(&plan, &err), FL_ERR_VALUE, "256 high x 3413333 wide");
    crop(16, 1706554, 224, 224);
    fl_plan_narrow(&plan);
    assert_ok(fl_plan_check(&plan, &err));
    assert_in_range(plan.source_window.width, 3, 5);
}

static void a_huge_image_is_refused_though_a_warp_needs_little_of_it(void **state)
{
    (void)state;
    fl_size huge = {256, 3413333};
    fl_plan_start(&plan, (fl_size){3, 40000}, FL_UINT8, 3);
    resize(huge.height, huge.width);
    fl_warp zoom = {huge, huge, .projection = {{{0.001f, 0, 0}, {0, 0.001f, 0}, {0, 0, 1}}}};
    assert_ok(fl_plan_add(&plan, (fl_op){FL_OP_WARP, .out = huge, .warp = zoom}, &err));
    fl_plan_narrow(&plan);
    assert_fails(fl_plan_check(&plan, &err), FL_ERR_VALUE, "256 high x 3413333 wide");

    fl_plan_start(&plan, huge, FL_UINT8, 3); /* as the decoder has allowed */
    flip(FL_VERTICAL);
    assert_ok(fl_plan_check(&plan, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_the_result_reads_is_decoded),
        cmocka_unit_test(a_flip_joins_the_resample_before_it),
        cmocka_unit_test(a_table_joins_the_tone_before_it),
        cmocka_unit_test(only_statistics_need_the_whole_image),
        cmocka_unit_test(a_huge_image_is_refused_unless_a_crop_follows),
        cmocka_unit_test(a_huge_image_is_refused_though_a_warp_needs_little_of_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
