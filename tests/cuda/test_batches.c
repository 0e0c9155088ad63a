/* What a daemon's bytes cannot show about a GPU batch: its launches, its limits and what it holds.
 */
#include "device.h"
#include "pipeline/engine/cuda/stream.h"
#include "pipeline/support/clock.h"

enum { SIDE = 8, PIXELS = SIDE * SIDE, PACK_STAGE = 9 };

static fl_error err;
static fl_cuda_stream *stream;
static fl_gpu_batch *gpu_batch;
static fl_plan plan;

static int setup(void **state)
{
    (void)state;
    assert_ok(
        fl_cuda_stream_new(0, fl_gpu_batch_memory_for(6 << 20), 60 * FL_SECOND, &stream, &err));
    gpu_batch = &stream->gpu_batch;
    fl_gpu_batch_open(gpu_batch, &(fl_gpu_batch_format){{FL_NCHW, FL_UINT8}, PACK_STAGE, true});
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    fl_cuda_stream_destroy(&stream);
    return 0;
}

static void plan_op(fl_op op)
{
    op.stage = plan.count + 1;
    assert_ok(fl_plan_add(&plan, op, &err));
}

/* Pixel i of the row's source window is `row + i`. */
static bool add_row(int row)
{
    fl_plan_narrow(&plan);
    fl_gpu_image image = {&plan, 1, .pixels[0].rect = plan.source_window};
    fl_size size = fl_plan_size(&plan);
    if (!fl_gpu_batch_add(gpu_batch, &image))
        return false;
    gpu_batch->rows[gpu_batch->fill.rows - 1].offset = (size_t)row * size.height * size.width;
    for (int i = 0; i < plan.source_window.height * plan.source_window.width; i++)
        image.staged[0][i] = (uint8_t)(row + i);
    return true;
}

static fl_gpu_times run_gpu_batch(uint8_t *images)
{
    fl_gpu_times times;
    assert_ok(fl_cuda_stream_compute(stream, &times, &err));
    assert_ok(fl_cuda_stream_download(stream, images, &times, &err));
    return times;
}

static void test_resize_crop_and_pack_of_a_batch_are_one_launch(void **state)
{
    (void)state;
    fl_size larger = {SIDE + 4, SIDE + 4};
    for (int row = 0; row < 5; row++) {
        fl_size in = {20 + 30 * row, 90 - 11 * row};
        fl_plan_start(&plan, in, FL_UINT8, 1);
        plan_op((fl_op){FL_OP_RESAMPLE, .out = larger, .resample = {{FL_BILINEAR}, in, larger}});
        plan_op((fl_op){FL_OP_CROP, .out = {SIDE, SIDE}, .crop = {row, 2}});
        assert_true(add_row(row));
    }
    uint8_t images[5 * PIXELS];
    fl_gpu_times times = run_gpu_batch(images);
    assert_int_equal(gpu_batch->fill.steps, 5);
    assert_int_equal(fl_gpu_batch_launch_at(gpu_batch, 0).count, 5);
    assert_true(times.stages[1] > 0 && times.stages[2] == 0 && times.stages[PACK_STAGE] == 0);
}

/* Under a sanitizer the stand-in lets a kernel read the host's memory, so the tables are wiped. */
static void test_a_gpu_batch_keeps_its_own_tables(void **state)
{
    (void)state;
    fl_size size = {SIDE, SIDE};
    fl_point grid[PIXELS], knots[16];
    for (int i = 0; i < PIXELS; i++)
        grid[i] = (fl_point){-1, -1};
    fl_warp warp = {size,
                    size,
                    {FL_SAMPLE_NEAREST, FL_PAD_ZEROS, true},
                    .grid = grid,
                    .elastic = {1, knots},
                    .projection = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}}};
    for (int row = 0; row < 2; row++) {
        for (int i = 0; i < 16; i++)
            knots[i] = (fl_point){(float)(2 + row), 1};
        fl_plan_start(&plan, size, FL_UINT8, 1);
        plan_op((fl_op){FL_OP_WARP, .out = size, .warp = warp});
        assert_true(add_row(row));
    }
    assert_ptr_equal(gpu_batch->steps[0].task.warp.grid, gpu_batch->steps[1].task.warp.grid);
    memset(grid, 0, sizeof grid);
    memset(knots, 0, sizeof knots);
    uint8_t images[2 * PIXELS];
    run_gpu_batch(images);
    for (int i = 0; i < 2 * PIXELS; i++)
        assert_int_equal(images[i], i / PIXELS + SIDE + 2 + i / PIXELS);
}

static void test_rows_in_any_order_leave_the_others_alone(void **state)
{
    (void)state;
    const int rows[] = {4, 1, 0, 5};
    for (size_t i = 0; i < FL_COUNT(rows); i++) {
        fl_plan_start(&plan, (fl_size){1, 2}, FL_UINT8, 1);
        assert_true(add_row(rows[i]));
        fl_plan_start(&plan, (fl_size){2000, 2000}, FL_UINT8, 1);
        plan_op((fl_op){FL_OP_RESAMPLE, .out = {1, 2},
                        .resample = {{FL_BILINEAR, .antialias = true}, plan.source, {1, 2}}});
        assert_false(add_row(2));
    }
    uint8_t images[14];
    memset(images, 99, sizeof images);
    run_gpu_batch(images);
    assert_memory_equal(images, ((uint8_t[]){0, 1, 1, 2, 99, 99, 99, 99, 4, 5, 5, 6, 99, 99}),
                        sizeof images);
}

static void test_a_gpu_batch_of_tiny_images_fills_up(void **state)
{
    (void)state;
    fl_plan_start(&plan, (fl_size){1, 1}, FL_UINT8, 1);
    int rows = 0;
    while (add_row(rows))
        rows++;
    assert_int_equal(rows, FL_GPU_BATCH_MAX_ROWS);
    uint8_t images[FL_GPU_BATCH_MAX_ROWS];
    run_gpu_batch(images);
    for (int row = 0; row < rows; row++)
        assert_int_equal(images[row], row % 256);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_resize_crop_and_pack_of_a_batch_are_one_launch),
        TEST(test_a_gpu_batch_keeps_its_own_tables),
        TEST(test_rows_in_any_order_leave_the_others_alone),
        TEST(test_a_gpu_batch_of_tiny_images_fills_up),
    };
    return run_suite(tests, FL_COUNT(tests));
}
