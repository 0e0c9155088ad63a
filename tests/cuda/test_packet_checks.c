/* What the executor does with packets that no daemon would send. tests/python has the good ones,
 * and the fuzzer looks for damage that nobody has thought of. */
#include <stdio.h>

#include "device.h"
#include "pipeline/engine/cuda/packet_executor.h"
#include "pipeline/engine/packet/check.h"
#include "pipeline/engine/packet/writer.h"
#include "pipeline/support/clock.h"

enum { ROWS = 2, SOURCE = 6, SIDE = 16, ROW_VALUES = SIDE * SIDE, PACK_STAGE = 5 };

static const fl_packet_header header = {.version = FL_PACKET_VERSION,
                                        .rows = ROWS,
                                        .views = 1,
                                        .channels = 1,
                                        .output_bytes = sizeof(float) * ROWS * ROW_VALUES,
                                        .pack = {FL_NCHW, FL_FLOAT32},
                                        .pack_stage = PACK_STAGE,
                                        .fuse = true};

static fl_error err;
static fl_packet_executor *executor;
static fl_packet_writer writer;
static fl_gpu_batch trial;
static fl_buffer packet;
static fl_plan plan;
static void *output;

/* The pieces of the first row's record, which has a resample and then a blur. */
static struct {
    fl_packet_header *header;
    uint64_t *offsets;
    fl_packet_record *record;
    fl_packet_place *place;
    fl_packet_source *source;
    fl_packet_op *first, *second;
    fl_resample *resample;
    fl_blur *blur;
} at;

static void plan_op(fl_op op)
{
    op.stage = plan.count + 1;
    assert_ok(fl_plan_add(&plan, op, &err));
}

static void plan_enlarging(fl_size size)
{
    fl_plan_start(&plan, (fl_size){SOURCE, SOURCE}, FL_UINT8, 1);
    plan_op((fl_op){FL_OP_RESAMPLE, .out = size, .resample = {{FL_NEAREST}, plan.source, size}});
}

/* Its source is all `row + 1`. */
static bool add_row(int row)
{
    uint8_t pixels[SOURCE * SOURCE];
    memset(pixels, row + 1, sizeof pixels);
    fl_plan_narrow(&plan);
    fl_gpu_image image = {&plan, 1, .pixels[0] = {pixels, SOURCE, 1, fl_rect_whole(plan.source)}};
    fl_packet_place place = {sizeof(float) * row * ROW_VALUES, fl_plan_size(&plan)};
    bool is_added;
    assert_ok(fl_packet_add_planned(&writer, row, &image, &place, &trial, &is_added, &err));
    return is_added;
}

static fl_status grow(void *context, size_t bytes, fl_error *error)
{
    (void)context, (void)error;
    assert_true(bytes <= packet.size);
    return FL_OK;
}

static void start_packet(uint8_t former_contents)
{
    assert_ok(fl_buffer_resize(&packet, fl_packet_capacity(&header), &err));
    memset(packet.data, former_contents, packet.size);
    fl_packet_writer_start(&writer, &header, FL_MIN_WORK_AREA,
                           (fl_packet_memory){packet.data, grow});
}

static void write_packet(void)
{
    start_packet(0xa5);
    plan_enlarging((fl_size){SIDE, SIDE});
    plan_op((fl_op){FL_OP_BLUR, .out = {SIDE, SIDE}, .blur = {.weights = {1 << FL_BLUR_BITS}}});
    for (int row = 0; row < ROWS; row++)
        assert_true(add_row(row));
    packet.size = fl_packet_writer_finish(&writer, &(fl_packet_mix){0});

    fl_scratch pieces = {(char *)packet.data};
    at.header = fl_scratch_take(&pieces, 1, sizeof *at.header);
    at.offsets = fl_scratch_take(&pieces, ROWS, sizeof *at.offsets);
    at.record = fl_scratch_take(&pieces, 1, sizeof *at.record);
    at.place = fl_scratch_take(&pieces, 1, sizeof *at.place);
    at.source = fl_scratch_take(&pieces, 1, sizeof *at.source);
    fl_scratch_take(&pieces, SOURCE, SOURCE);
    at.first = fl_scratch_take(&pieces, 1, sizeof *at.first);
    at.resample = fl_scratch_take(&pieces, 1, sizeof *at.resample);
    at.second = fl_scratch_take(&pieces, 1, sizeof *at.second);
    at.blur = fl_scratch_take(&pieces, 1, sizeof *at.blur);
}

static fl_status run(void)
{
    fl_packet_report report;
    return fl_packet_executor_run(executor, fl_buffer_bytes(&packet), output, header.output_bytes,
                                  &report, &err);
}

static void assert_a_good_packet_runs(void)
{
    write_packet();
    assert_ok(run());
    float values[ROWS * ROW_VALUES];
    download(values, output, sizeof values);
    for (int i = 0; i < ROWS * ROW_VALUES; i++)
        assert_int_equal((int)values[i], 1 + i / ROW_VALUES);
}

static int setup(void **state)
{
    (void)state;
    assert_ok(fl_packet_executor_new(0, FL_MIN_WORK_AREA, 60 * FL_SECOND, &executor, &err));
    output = on_device(header.output_bytes);
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    fl_packet_executor_destroy(&executor);
    free_device_memory();
    return 0;
}

static void assert_refused(const char *reason)
{
    assert_int_equal(run(), FL_ERR_PROTOCOL);
    if (!strstr(err.message, "a packet is damaged: ") || !strstr(err.message, reason))
        fail_msg("'%s' does not say '%s'", err.message, reason);
}

#define REFUSES(damage, reason) (write_packet(), (void)(damage), assert_refused(reason))

static void test_damage_is_named_and_harms_nothing(void **state)
{
    (void)state;
    REFUSES(at.header->version++, "its version is");
    REFUSES(at.header->rows = 0, "its shape");
    REFUSES(at.header->views = FL_MAX_VIEWS + 1, "its shape");
    REFUSES(at.header->channels = FL_MAX_CHANNELS + 1, "its shape");
    REFUSES(at.header->dtype = FL_FLOAT16, "its shape");
    REFUSES(at.header->dtype = FL_FLOAT32, "row 0"); /* its pixels now cover its first step */
    REFUSES(at.header->pack.dtype = FL_UINT16, "its format");
    REFUSES(at.header->output_bytes *= 2, "the size of its tensors");
    REFUSES(at.header->pack.dtype = FL_FLOAT64, "its format");
    REFUSES(at.header->pack.normalize = true, "its format"); /* with a deviation of 0 */
    REFUSES(at.header->pack_stage = FL_MAX_STAGES, "its format");
    REFUSES(at.header->patchify = ((fl_patchify){5, 1, 1}), "a whole number of patches");
    const fl_packet_mix mix = {{FL_MIX_PASTE}, {SIDE, SIDE}, 6};
    REFUSES((at.header->mix = mix, at.header->mix.size.width++), "its mix");
    REFUSES((at.header->mix = mix, at.header->mix.drawn.box = (fl_rect){1, 0, SIDE, 1}), "its mix");
    REFUSES((at.header->mix = mix, at.header->mix.drawn.kind++), "its mix");
    REFUSES(at.offsets[1] = -64, "row 1: a part of it does not lie in the packet");
    REFUSES(at.offsets[1]++, "row 1: a part of it does not lie in the packet");
    REFUSES((packet.size = at.offsets[1], at.offsets[1] = at.offsets[0]), "overlaps another row");
    REFUSES(at.place->offset = header.output_bytes - 4, "does not lie in the output");
    REFUSES(at.place->offset = -4, "does not lie in the output");
    REFUSES(at.place->offset = 2, "does not lie in the output");
    REFUSES(at.place->padding.width = -1, "the size of its result");
    REFUSES(at.place->size.height--, "do not give the size of its result");
    REFUSES(at.source->rect.top++, "the size of its source");
    REFUSES(at.source->rect.height--, "lacks pixels that its steps read");
    REFUSES(at.source->coded_bytes = 32, "row 0");
    REFUSES(at.source->op_counts[0] = FL_MAX_OPS + 1, "over 128 steps");
    REFUSES(at.record->partner_set = 2, "row 0");
    REFUSES(at.first->kind = FL_OP_KINDS, "no kernel runs");
    REFUSES(at.first->kind = FL_OP_CLAHE, "no kernel runs");
    REFUSES(at.first->parameter_bytes++, "too many parameters");
    REFUSES(at.first->stage = 3, "its blur step is out of order");
    REFUSES(at.second->stage = FL_MAX_STAGES, "its blur step is out of order");
    REFUSES(at.resample->in.width++, "its resample step is not valid");
    REFUSES(memset(&at.resample->mirror, 2, 1), "its resample step is not valid");
    REFUSES(at.second->out.width++, "its blur step is not valid");
    REFUSES(at.blur->radius = FL_MAX_BLUR_RADIUS + 1, "its blur step is not valid");
    assert_a_good_packet_runs();
}

static void test_a_packet_that_is_cut_short_is_refused(void **state)
{
    (void)state;
    write_packet();
    /* The gap after the last piece is not read. */
    for (packet.size -= FL_SCRATCH_ALIGN; packet.size > 0; packet.size -= 16)
        assert_refused("does not lie in the packet");
    assert_a_good_packet_runs();
}

/* A few bytes can ask for a huge image between two steps. */
static void test_the_work_is_bounded(void **state)
{
    (void)state;
    write_packet();
    fl_size huge = {FL_MAX_PACKET_SIDE, FL_MAX_PACKET_SIDE};
    at.first->out = at.resample->out = huge;
    fl_resample shrinking = {{FL_BILINEAR, .antialias = true}, huge, {SIDE, SIDE}};
    at.second->kind = FL_OP_RESAMPLE;
    at.second->parameter_bytes = sizeof shrinking;
    memcpy(at.blur, &shrinking, sizeof shrinking);
    assert_refused("reads over 65536 pixels for one");
    shrinking.method.antialias = false;
    memcpy(at.blur, &shrinking, sizeof shrinking);
    assert_refused("too much work");
}

/* Any bytes are uint16, and those of the record's 6 x 6 pixels still fit their piece as 4 x 6. */
static void test_deep_pixels_reach_no_kernel_for_bytes(void **state)
{
    (void)state;
    REFUSES((at.header->dtype = FL_UINT16, at.source->rect.height = 4),
            "its blur step is not valid");
}

static void test_channels_count_as_work(void **state)
{
    (void)state;
    fl_size in = {100 * SIDE, 100 * SIDE}, out = {SIDE, SIDE};
    fl_op op = {FL_OP_RESAMPLE, 1, in, out,
                .resample = {{FL_BILINEAR, .antialias = true}, in, out}};
    fl_packet_header deep = header;
    deep.dtype = FL_UINT16;
    deep.channels = 3;
    assert_ok(fl_packet_check_op(&deep, NULL, &op, &err));
    deep.channels = 4;
    assert_int_equal(fl_packet_check_op(&deep, NULL, &op, &err), FL_ERR_PROTOCOL);
}

static void test_a_coded_image_gives_only_bytes(void **state)
{
    (void)state;
    fl_plan_start(&plan, (fl_size){SIDE, SIDE}, FL_UINT16, 1);
    fl_plan_narrow(&plan);
    fl_coded_image coded = {.window = plan.source_window};
    fl_gpu_image image = {&plan, 1, .coded[0] = &coded};
    fl_packet_place place = {.size = plan.source};
    int64_t work;
    assert_int_equal(fl_packet_check_image(&image, &place, FL_MIN_WORK_AREA, &work, &err),
                     FL_ERR_PROTOCOL);
    plan.dtype = FL_UINT8;
    assert_ok(fl_packet_check_image(&image, &place, FL_MIN_WORK_AREA, &work, &err));
}

static void test_the_writer_declines_what_the_reader_would_refuse(void **state)
{
    (void)state;
    start_packet(0);
    plan_enlarging((fl_size){FL_MAX_PACKET_SIDE + 1, SIDE});
    plan_op((fl_op){FL_OP_CROP, .out = {SIDE, SIDE}});
    assert_false(add_row(0));
    plan_enlarging((fl_size){SIDE, SIDE});
    plan_op((fl_op){FL_OP_SHARPEN, .out = {SIDE, SIDE}, .sharpness = INFINITY});
    assert_false(add_row(0));
    plan.ops[1].sharpness = 2;
    assert_true(add_row(0));
}

static void test_a_packet_holds_nothing_of_the_batch_before(void **state)
{
    (void)state;
    write_packet();
    assert_null(memmem(packet.data, packet.size, "\xa5\xa5", 2));
}

static void test_the_output_is_cleared_only_if_the_rows_leave_some_of_it(void **state)
{
    (void)state;
    assert_a_good_packet_runs();
    float values[ROWS * ROW_VALUES];
    at.offsets[1] = 0; /* the header still says that the rows write everything */
    assert_ok(run());
    download(values, output, sizeof values);
    assert_int_equal((int)values[ROW_VALUES], 2);

    start_packet(0);
    assert_true(add_row(0));
    packet.size = fl_packet_writer_finish(&writer, &(fl_packet_mix){0});
    assert_ok(run());
    download(values, output, sizeof values);
    for (int i = 0; i < ROWS * ROW_VALUES; i++)
        assert_int_equal((int)values[i], i < ROW_VALUES);
}

/* Both warps name one address, and the second needs more of it than the first. */
static void test_tables_at_one_address_but_of_two_sizes_are_apart(void **state)
{
    (void)state;
    static const fl_point grid[ROW_VALUES];
    trial.memory = fl_gpu_batch_memory_for(FL_MIN_WORK_AREA);
    trial.memory.device = output;
    fl_gpu_batch_format format = fl_packet_format(&header, output);
    fl_gpu_batch_open(&trial, &format);
    fl_plan_start(&plan, (fl_size){SOURCE, SOURCE}, FL_UINT8, 1);
    for (int side = 2; side <= SIDE; side *= 8) {
        fl_warp warp = {fl_plan_size(&plan), {side, side}, .grid = grid};
        plan_op((fl_op){FL_OP_WARP, .out = warp.out, .warp = warp});
    }
    fl_gpu_image image = {&plan, 1, .pixels[0].rect = plan.source_window};
    assert_true(fl_gpu_batch_add(&trial, &image));
    assert_ptr_not_equal(trial.steps[0].task.warp.grid, trial.steps[1].task.warp.grid);
}

/* If this fails, raise FL_PACKET_VERSION, and then write the new numbers here. */
static void test_the_layout_is_that_of_its_version(void **state)
{
    (void)state;
    size_t parameters = 0;
    for (fl_op_kind kind = 0; kind < FL_OP_KINDS; kind++)
        parameters += (kind + 1) * fl_op_classes[kind]->transport.bytes;
    char layout[128];
    snprintf(layout, sizeof layout, "version %d: %zu %zu %zu %zu %zu %zu", FL_PACKET_VERSION,
             sizeof(fl_packet_header), sizeof(fl_packet_place), sizeof(fl_packet_source),
             sizeof(fl_coded_image), sizeof(fl_coded_run), parameters);
    assert_string_equal(layout, "version 2: 632 24 52 448 16 9753");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_damage_is_named_and_harms_nothing),
        TEST(test_a_packet_that_is_cut_short_is_refused),
        TEST(test_the_work_is_bounded),
        TEST(test_deep_pixels_reach_no_kernel_for_bytes),
        TEST(test_channels_count_as_work),
        TEST(test_a_coded_image_gives_only_bytes),
        TEST(test_the_writer_declines_what_the_reader_would_refuse),
        TEST(test_a_packet_holds_nothing_of_the_batch_before),
        TEST(test_the_output_is_cleared_only_if_the_rows_leave_some_of_it),
        TEST(test_tables_at_one_address_but_of_two_sizes_are_apart),
        TEST(test_the_layout_is_that_of_its_version),
    };
    return run_suite(tests, FL_COUNT(tests));
}
