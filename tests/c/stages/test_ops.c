/* That every op's class is complete, and that what it says agrees with what its kernel does. */
#include "testing.h"

#include <string.h>

#include "stages/geometry/projection.h"
#include "stages/plan/plan.h"

enum { MARK = 255, MASK_FILL = 9, PARTNER_SIDE = 4 };

static const fl_size source = {60, 84};
static fl_plan plan, mask;
static fl_error err;

/* Running plans. */

static fl_buffer images[FL_MAX_OPS + 1], scratch;

static fl_patch blank_source(const fl_plan *of)
{
    fl_patch pixels;
    assert_ok(fl_buffer_patch(&images[0], fl_rect_whole(of->source), of->channels, &pixels, &err));
    memset(pixels.data, 0, images[0].size);
    return pixels;
}

static fl_patch run(const fl_plan *of, fl_patch pixels)
{
    assert_ok(fl_plan_check(of, &err));
    static uint8_t black[PARTNER_SIDE * PARTNER_SIDE * FL_COLOR_CHANNELS];
    const fl_patch partners[] = {[1] = {black,
                                        (ptrdiff_t)PARTNER_SIDE * of->channels,
                                        of->channels,
                                        {0, 0, PARTNER_SIDE, PARTNER_SIDE}}};
    for (int i = 0; i < fl_plan_count_before_pack(of); i++) {
        const fl_op *op = &of->ops[i];
        fl_cpu_call call = {
            .kernels = fl_kernels_for(0), .src = pixels, .scratch = &scratch, .partners = partners};
        assert_ok(fl_buffer_patch(&images[i + 1], op->window, of->channels, &call.dst, &err));
        assert_ok(fl_op_class_of(op)->run(op, &call, &err));
        pixels = call.dst;
    }
    return pixels;
}

typedef struct {
    double x, y;
} point;

/* Marks a square of the source, runs the plan, and gives the centre of mass of the mark. */
static point find_mark(const fl_plan *of, fl_rect square)
{
    fl_patch pixels = blank_source(of);
    for (int y = square.top; y < square.top + square.height; y++)
        memset(fl_patch_at(&pixels, y, square.left), MARK, (size_t)square.width * of->channels);
    pixels = run(of, pixels);
    double mass = 0;
    point sum = {0};
    for (int y = 0; y < pixels.rect.height; y++) {
        for (int x = 0; x < pixels.rect.width; x++) {
            int value = *fl_patch_at(&pixels, y, x);
            mass += value;
            sum.x += value * (x + 0.5);
            sum.y += value * (y + 0.5);
        }
    }
    assert_true(mass > 0);
    return (point){sum.x / mass, sum.y / mass};
}

/* The matrix of `plan` must predict where `runs` takes marks, to within `tolerance` pixels. */
static void check_marks_in(const fl_plan *runs, double tolerance)
{
    /* A side of 12 is a whole number of periods of every resize below, so no phase is favoured. */
    static const fl_rect squares[] = {{12, 12, 12, 12}, {36, 24, 12, 12}, {24, 60, 12, 12}};
    double m[9];
    assert_true(fl_plan_matrix(&plan, m));
    assert_true(m[8] == 1);
    for (size_t i = 0; i < FL_COUNT(squares); i++) {
        double x = squares[i].left + 6, y = squares[i].top + 6, w = m[6] * x + m[7] * y + m[8];
        point expected = {(m[0] * x + m[1] * y + m[2]) / w, (m[3] * x + m[4] * y + m[5]) / w};
        point found = find_mark(runs, squares[i]);
        if (fabs(found.x - expected.x) > tolerance || fabs(found.y - expected.y) > tolerance)
            fail_msg("(%g, %g) went to (%g, %g), but the matrix says (%g, %g)", x, y, found.x,
                     found.y, expected.x, expected.y);
    }
}

/* Making ops. */

static void add(fl_op op)
{
    assert_ok(fl_plan_add(&plan, op, &err));
}

static fl_op resample(fl_resize_method method, fl_size in, fl_size out)
{
    return (fl_op){FL_OP_RESAMPLE, .out = out, .resample = {method, in, out}};
}

static fl_op warp(fl_sampling sampling, fl_size out, fl_transform backwards)
{
    return (fl_op){
        FL_OP_WARP, .out = out,
        .warp = {source, out, sampling, .projection = fl_transform_projection(backwards)}};
}

static fl_transform turn(void)
{
    return fl_transform_affine(
        source,
        &(fl_affine){.angle = 12, .translate_x = 3, .translate_y = -2, .scale = 1.1, .shear_x = 5});
}

/* An op of each kind that keeps black black. There is no default, so a new kind must be added. */
static fl_op example(fl_op_kind kind)
{
    fl_op op = {.kind = kind, .out = source};
    switch (kind) {
    case FL_OP_CROP:
        return (fl_op){kind, .out = {70, 75}, .crop = {-4, 5}};
    case FL_OP_FLIP:
        op.flip = FL_VERTICAL;
        return op;
    case FL_OP_RESAMPLE:
        return resample((fl_resize_method){FL_BILINEAR, .antialias = true}, source,
                        (fl_size){90, 126});
    case FL_OP_WARP:
        return warp((fl_sampling){FL_SAMPLE_BILINEAR}, source, turn());
    case FL_OP_COMPOSE:
        op.compose =
            (fl_compose){1, {1}, {{50, 2, {50, 2, PARTNER_SIDE, PARTNER_SIDE}, FL_OPAQUE}}};
        return op;
    case FL_OP_TONE:
        for (int level = 0; level < FL_LEVELS; level++)
            op.tone.table[level] = (uint8_t)(level / 2);
        return op;
    case FL_OP_COLOR:
        op.color.factor = 0.5f;
        return op;
    case FL_OP_SHARPEN:
        op.sharpness = 0.5f;
        return op;
    case FL_OP_BLUR:
        op.blur =
            (fl_blur){.radius = 1, .weights = {1 << (FL_BLUR_BITS - 1), 1 << (FL_BLUR_BITS - 2)}};
        return op;
    case FL_OP_ERASE:
        op.erase.box = (fl_rect){1, 2, 3, 4};
        return op;
    case FL_OP_TURN:
        return (fl_op){kind, .out = {source.width, source.height}, .turn = {true, false, true}};
    case FL_OP_NOISE: {
        static const float quantiles[FL_QUANTILES] = {-1, -2, -3};
        op.noise = (fl_added_noise){7, -1, 1, true, quantiles};
        return op;
    }
    case FL_OP_HOLES: {
        static const fl_hole hole = {{22, 31, 4, 5}};
        op.holes = (fl_holes){1, &hole, .in_masks = true};
        return op;
    }
    case FL_OP_NEIGHBORHOOD:
        op.neighborhood.radius = 2;
        return op;
    case FL_OP_CLAHE: {
        /* These tables know only black and the mark. */
        static fl_lab_tables lab = {.to_xyz = {{0}, {1 << FL_LAB_MATRIX_BITS}},
                                    .to_rgb = {{0, 1}, {0, 1}, {0, 1}}};
        lab.linear[MARK] = 1;
        lab.roots[1] = 1 << FL_LAB_ROOT_BITS;
        lab.levels[FL_LAB_STEPS_BACK - 1] = MARK;
        op.clahe = (fl_clahe){0.001, {1, 1}, &lab};
        return op;
    }
    case FL_OP_JPEG:
        op.jpeg.quality = 100;
        return op;
    case FL_OP_KINDS:
        break;
    }
    fail_msg("op kind %d has no example", (int)kind);
    return op;
}

static void plan_only(fl_op op, int channels)
{
    fl_plan_start(&plan, source, FL_UINT8, channels);
    add(op);
}

/* Every class. */

static void every_class_is_complete(void **state)
{
    (void)state;
    for (fl_op_kind kind = 0; kind < FL_OP_KINDS; kind++) {
        const fl_op_class *class = fl_op_classes[kind];
        assert_non_null(class);
        assert_non_null(class->name);
        assert_int_not_equal(class->formats, 0);
        assert_non_null(class->source);
        assert_non_null(class->map_points);
        assert_true(class->adapt_to_pair || class->map_points == fl_op_points_stay);
        assert_true(class->describe_for_cuda || class->run); /* the CPU runs what CUDA cannot */
        assert_true(!class->describe_for_cuda == !class->transport.is_sound);
        assert_true(!class->describe_for_cuda == !class->transport.bytes);
        assert_true(!class->run != !class->run_packed);
        assert_true(class->shrink || !class->spare_factor);
        for (fl_op_kind other = 0; other < kind; other++)
            assert_string_not_equal(class->name, fl_op_classes[other]->name);
    }
}

static void points_and_masks_go_where_the_pixels_go(void **state)
{
    (void)state;
    for (fl_op_kind kind = 0; kind < FL_OP_KINDS; kind++) {
        plan_only(example(kind), 3);
        check_marks_in(&plan, 0.03);
        fl_plan_follow(&mask, &plan, FL_UINT8, 0);
        check_marks_in(&mask, 0.3); /* nearest neighbours */
    }
}

static void a_mask_gains_no_label_but_the_fill(void **state)
{
    (void)state;
    for (fl_op_kind kind = 0; kind < FL_OP_KINDS; kind++) {
        plan_only(example(kind), 3);
        fl_plan_follow(&mask, &plan, FL_UINT8, MASK_FILL);
        assert_int_equal(fl_plan_count_before_pack(&mask), mask.count);
        fl_patch labels = blank_source(&mask);
        for (size_t i = 0; i < images[0].size; i++)
            labels.data[i] = i % 5 < 2 ? 40 : 200;
        labels = run(&mask, labels);
        for (int y = 0; y < labels.rect.height; y++) {
            for (int x = 0; x < labels.rect.width; x++) {
                int label = *fl_patch_at(&labels, y, x);
                assert_true(label == 40 || label == 200 || label == MASK_FILL);
            }
        }
    }
}

/* Noise outside the rectangle that a class asks for must not reach its window. */
static void a_window_depends_only_on_its_source(void **state)
{
    (void)state;
    enum { SIDE = 9 };
    for (fl_op_kind kind = 0; kind < FL_OP_KINDS; kind++) {
        plan_only(example(kind), 3);
        add((fl_op){fl_op_classes[kind]->run ? FL_OP_CROP : kind, .out = {SIDE, SIDE},
                    .crop = {20, 30}});
        fl_plan_narrow(&plan);
        uint8_t results[2][SIDE][3 * SIDE];
        for (int round = 0; round < 2; round++) {
            fl_patch pixels = blank_source(&plan);
            for (int y = 0; y < source.height; y++)
                for (int x = 0; x < 3 * source.width; x++)
                    pixels.data[y * pixels.stride + x] =
                        (uint8_t)(x * x + 37 * y +
                                  (fl_rect_holds(plan.source_window, y, x / 3) ? 0 : 128 * round));
            pixels = run(&plan, pixels);
            for (int y = 0; y < SIDE; y++)
                memcpy(results[round][y], fl_patch_at(&pixels, y, 0), sizeof results[0][0]);
        }
        assert_memory_equal(results[0], results[1], sizeof results[0]);
    }
}

static void a_turn_is_described_as_the_move_that_equals_it(void **state)
{
    (void)state;
    for (int bits = 0; bits < 8; bits++) {
        fl_turn symmetry = {bits & 1, bits & 2, bits & 4};
        plan_only((fl_op){FL_OP_TURN, .out = fl_turn_size(symmetry, source), .turn = symmetry}, 1);
        assert_true(fl_plan_runs_on_cuda(&plan));
        fl_cuda_task task = {0};
        assert_int_equal(fl_op_turn.describe_for_cuda(plan.ops, NULL, &task), FL_CUDA_MOVE);
        check_marks_in(&plan, 1e-9);

        /* The pixel that the task puts at (Y, X) is the one that `map_points` takes there. */
        enum { Y = 2, X = 5 };
        fl_cuda_move move = task.move;
        double down = move.top + Y * move.down + 0.5, across = move.left + X * move.across + 0.5;
        double x = move.transposes ? down : across, y = move.transposes ? across : down, m[9];
        assert_true(fl_plan_matrix(&plan, m));
        assert_true(m[0] * x + m[1] * y + m[2] == X + 0.5 && m[3] * x + m[4] * y + m[5] == Y + 0.5);
    }
}

static void a_plan_runs_on_cuda_only_if_all_its_ops_do(void **state)
{
    (void)state;
    plan_only(example(FL_OP_TONE), 3);
    assert_true(fl_plan_runs_on_cuda(&plan));
    add(example(FL_OP_NOISE));
    add(example(FL_OP_FLIP));
    assert_false(fl_plan_runs_on_cuda(&plan));
}

static void a_plan_is_checked_against_the_formats(void **state)
{
    (void)state;
    for (fl_op_kind kind = 0; kind < FL_OP_KINDS; kind++) {
        plan_only(example(kind), 1);
        if (kind == FL_OP_COLOR)
            assert_fails(fl_plan_check(&plan, &err), FL_ERR_TYPE,
                         "the color step cannot take images of 1 channel");
        else if (kind == FL_OP_CLAHE) /* it lifts black, which moves the mark's centre of mass */
            assert_ok(fl_plan_check(&plan, &err));
        else
            check_marks_in(&plan, 0.03);
    }
    fl_plan_start(&plan, source, FL_UINT8, FL_MAX_CHANNELS + 1);
    assert_fails(fl_plan_check(&plan, &err), FL_ERR_TYPE, "channels are not supported");
    fl_plan_start(&plan, source, FL_UINT16, 3);
    add(example(FL_OP_WARP));
    assert_ok(fl_plan_check(&plan, &err));
    add(example(FL_OP_TONE));
    assert_fails(fl_plan_check(&plan, &err), FL_ERR_TYPE,
                 "cannot take images of 3 channels of uint16");
}

/* The matrix, case by case. */

static void the_matrix_follows_every_resize(void **state)
{
    (void)state;
    static const fl_size sizes[] = {{60, 84}, {120, 336}, {20, 28}, {80, 56}, {45, 140}, {30, 21}};
    int methods = 0;
    for (int n = 0; n < (FL_AREA + 1) * 8; n++) {
        fl_resize_method method = {n / 8, .align_corners = n & 1, .align_mode = n >> 1 & 1,
                                   .antialias = n & 4};
        if (fl_resize_method_check(&method, &err) != FL_OK)
            continue;
        methods++;
        for (size_t i = 0; i < FL_COUNT(sizes); i++) {
            plan_only(resample(method, source, sizes[i]), 1);
            /* A filter that skips or repeats pixels can only place an edge to half a pixel. */
            bool shrinks = sizes[i].height < source.height || sizes[i].width < source.width;
            bool picks = method.mode == FL_NEAREST || method.mode == FL_NEAREST_EXACT;
            bool is_coarse = (picks && method.align_corners) || (shrinks && !method.antialias);
            check_marks_in(&plan, is_coarse ? 0.5 : 0.05);
        }
    }
    assert_int_equal(methods, 20);
}

/* Resizing a ramp shows, on average, which place of the source each output pixel has read. That
 * pins down the alignments that skip pixels too, where the edges of a mark cannot. */
static void the_matrix_has_no_bias_for_any_resize(void **state)
{
    (void)state;
    static const int widths[] = {21, 28, 56, 63, 140, 252};
    for (int n = 0; n < 4 * 4; n++) {
        fl_resize_method method = {n / 4, .align_corners = n & 1, .align_mode = n >> 1 & 1};
        for (size_t i = 0; i < FL_COUNT(widths); i++) {
            if (fl_resize_method_check(&method, &err) != FL_OK)
                continue;
            plan_only(resample(method, source, (fl_size){source.height, widths[i]}), 1);
            fl_patch pixels = blank_source(&plan);
            for (size_t at = 0; at < images[0].size; at++)
                pixels.data[at] = (uint8_t)(3 * (at % source.width));
            pixels = run(&plan, pixels);
            double m[9], bias = 0;
            assert_true(fl_plan_matrix(&plan, m));
            int margin = widths[i] / 7, count = widths[i] - 2 * margin;
            for (int x = margin; x < margin + count; x++)
                bias += (pixels.data[x] / 3.0 + 0.5 - (x + 0.5 - m[2]) / m[0]) / count;
            /* nearest_exact lines up the edges, and breaks ties between two pixels one way. */
            if (fabs(bias) > (method.mode == FL_NEAREST_EXACT ? 0.501 : 0.17))
                fail_msg("method %d to width %d is off by %g pixels", n, widths[i], bias);
        }
    }
}

static void the_matrix_follows_warps_and_every_padding(void **state)
{
    (void)state;
    fl_corners corners = {{{4, 2}, {80, 5}, {78, 57}, {1, 54}}};
    for (fl_sample_mode mode = 0; fl_sample_mode_names[mode]; mode++) {
        double tolerance = mode == FL_SAMPLE_NEAREST ? 0.3 : 0.06;
        plan_only(warp((fl_sampling){mode}, source, turn()), 1);
        check_marks_in(&plan, tolerance);
        plan_only(warp((fl_sampling){mode}, source, fl_transform_perspective(source, &corners)), 1);
        check_marks_in(&plan, tolerance + 0.1); /* a perspective moves a square's centre of mass */
    }
    for (int n = 0; fl_padding_mode_names[n / 2]; n++) { /* as the `pad` stage does it */
        fl_sampling sampling = {FL_SAMPLE_NEAREST, n / 2, n % 2};
        plan_only(warp(sampling, (fl_size){70, 95}, fl_transform_shift(-7, -3)), 1);
        check_marks_in(&plan, 1e-9);
    }
}

static void the_matrix_composes_in_order(void **state)
{
    (void)state;
    plan_only((fl_op){FL_OP_CROP, .out = {50, 80}, .crop = {6, -2}}, 1);
    add(resample((fl_resize_method){FL_NEAREST}, (fl_size){50, 80}, (fl_size){100, 240}));
    add((fl_op){FL_OP_FLIP, .out = {100, 240}, .flip = FL_HORIZONTAL});
    check_marks_in(&plan, 1e-9);
    double m[9];
    const double expected[9] = {-3, 0, 234, 0, 2, -12, 0, 0, 1};
    assert_true(fl_plan_matrix(&plan, m));
    for (int i = 0; i < 9; i++)
        assert_true(fabs(m[i] - expected[i]) < 1e-12);
    fl_plan_fuse(&plan); /* into a mirrored resample */
    check_marks_in(&plan, 1e-9);
}

static void a_single_row_or_column_keeps_the_matrix_invertible(void **state)
{
    (void)state;
    fl_size in = {1, 9}, out = {5, 1};
    fl_plan_start(&plan, in, FL_UINT8, 1);
    add(resample((fl_resize_method){FL_BILINEAR, .align_corners = true}, in, out));
    double m[9];
    assert_true(fl_plan_matrix(&plan, m));
    assert_true(m[0] > 0 && fabs(m[0] * 0.5 + m[2] - 0.5) < 1e-12); /* it reads column 0 */
    assert_true(m[4] == 5 && m[5] == 0);                            /* the one row fills all five */
}

static void a_bent_or_flattened_image_has_no_matrix(void **state)
{
    (void)state;
    static const fl_point points[16];
    fl_op plain = warp((fl_sampling){0}, source, turn()), ops[] = {plain, plain, plain, plain};
    ops[0].warp.lens.k = 1e-5f;
    ops[1].warp.elastic = (fl_lattice){1, points};
    ops[2].warp.grid = points;
    ops[3].warp.projection = (fl_projection){{{1, 2, 0}, {2, 4, 0}, {0, 0, 1}}};
    for (size_t i = 0; i < FL_COUNT(ops); i++) {
        double m[9];
        plan_only(ops[i], 3);
        assert_false(fl_plan_matrix(&plan, m));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_class_is_complete),
        cmocka_unit_test(points_and_masks_go_where_the_pixels_go),
        cmocka_unit_test(a_mask_gains_no_label_but_the_fill),
        cmocka_unit_test(a_window_depends_only_on_its_source),
        cmocka_unit_test(a_turn_is_described_as_the_move_that_equals_it),
        cmocka_unit_test(a_plan_runs_on_cuda_only_if_all_its_ops_do),
        cmocka_unit_test(a_plan_is_checked_against_the_formats),
        cmocka_unit_test(the_matrix_follows_every_resize),
        cmocka_unit_test(the_matrix_has_no_bias_for_any_resize),
        cmocka_unit_test(the_matrix_follows_warps_and_every_padding),
        cmocka_unit_test(the_matrix_composes_in_order),
        cmocka_unit_test(a_single_row_or_column_keeps_the_matrix_invertible),
        cmocka_unit_test(a_bent_or_flattened_image_has_no_matrix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
