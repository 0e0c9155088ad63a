/* A recipe is refused, or else its fingerprint ignores the seed, and an image comes out at the
 * size that the recipe announces, with the same bytes however it is narrowed, fused and vectorised.
 * The input is the recipe and then its overrides, with a NUL between each two. */
#include <stdlib.h>
#include <string.h>

#include "fuzzing.h"
#include "pipeline/engine/cpu/cpu.h"
#include "pipeline/recipe/draw.h"

enum { MAX_OVERRIDES = 4, MAX_SOURCE_SIDE = 40, MAX_PIXELS_RUN = 1 << 14 };

/* The linker puts these in place of the ways in which a recipe reads a file, so that no input
 * can name one outside the working folder. */
fl_status __real_fl_file_read(const char *, size_t, fl_buffer *, fl_error *);
fl_status __wrap_fl_file_read(const char *path, size_t max_bytes, fl_buffer *to, fl_error *err);
fl_status __real_fl_csv_read_lines(const char *, fl_arena *, fl_texts *, fl_error *);
fl_status __wrap_fl_csv_read_lines(const char *path, fl_arena *arena, fl_texts *to, fl_error *err);
fl_status __real_fl_class_file_read(const char *, fl_source_opts *, fl_arena *, fl_error *);
fl_status __wrap_fl_class_file_read(const char *path, fl_source_opts *to, fl_arena *arena,
                                    fl_error *err);

static const char *confined(const char *path)
{
    return strcmp(path, "grid.npy") == 0 || strcmp(path, "lines.txt") == 0 ? path : "absent";
}

fl_status __wrap_fl_file_read(const char *path, size_t max_bytes, fl_buffer *to, fl_error *err)
{
    return __real_fl_file_read(confined(path), max_bytes, to, err);
}

fl_status __wrap_fl_csv_read_lines(const char *path, fl_arena *arena, fl_texts *to, fl_error *err)
{
    return __real_fl_csv_read_lines(confined(path), arena, to, err);
}

fl_status __wrap_fl_class_file_read(const char *path, fl_source_opts *to, fl_arena *arena,
                                    fl_error *err)
{
    return __real_fl_class_file_read(confined(path), to, arena, err);
}

static bool is_cheap(const fl_plan *plan)
{
    double pixels = 0;
    for (const fl_op *op = plan->ops; op < plan->ops + plan->count; op++)
        pixels += (double)op->out.height * op->out.width;
    return pixels * plan->channels <= (double)MAX_PIXELS_RUN * FL_COLOR_CHANNELS;
}

/* Runs the plan on a copy of just the source's pixels that it asks for. */
static void render(const fl_engine_config *config, const fl_plan *plan, const fl_pack *pack,
                   fl_buffer *row)
{
    fl_buffer source = {0};
    fl_patch pixels;
    fl_error err;
    fl_rect rect = plan->source_window;
    require_ok(fl_buffer_typed_patch(&source, rect, plan->dtype, plan->channels, &pixels, &err));
    for (int y = rect.top; y < rect.top + rect.height; y++)
        for (int x = rect.left; x < rect.left + rect.width; x++)
            for (int c = 0; c < fl_patch_pixel_bytes(&pixels); c++)
                fl_patch_at(&pixels, y, x)[c] = (uint8_t)((y * 37 + c) * (x * 11 + 5) + x * x);
    fl_cpu_executor executor = {0};
    fl_thread_counters uncounted = {0};
    require_ok(fl_cpu_run(&executor, config, plan, NULL, NULL, &pixels, &(fl_stopwatch){&uncounted},
                          &err));
    fl_size size = fl_plan_size(plan);
    size_t values = (size_t)size.height * size.width * plan->channels;
    require_ok(fl_buffer_resize(row, values * fl_dtype_size(pack->dtype), &err));
    fl_cpu_pack(config, plan, pack, &pixels, size, row->data);
    fl_cpu_executor_free(&executor);
    fl_buffer_free(&source);
}

static void require_window_inside(fl_rect window, fl_size size)
{
    fl_rect inside = fl_rect_intersect(window, fl_rect_whole(size));
    require(!fl_rect_is_empty(window) && memcmp(&inside, &window, sizeof window) == 0);
}

static void tighten(fl_plan *plan)
{
    fl_size size = fl_plan_size(plan);
    fl_plan_fuse(plan);
    fl_plan_narrow(plan);
    require(fl_size_equal(fl_plan_size(plan), size));
    require_window_inside(plan->source_window, plan->source);
    for (const fl_op *op = plan->ops; op < plan->ops + plan->count; op++)
        require_window_inside(op->window, op->out);
}

static void compare_with_plain(fl_plan *plan, const fl_pack *pack)
{
    if (!is_cheap(plan)) {
        tighten(plan);
        return;
    }
    fl_buffer plain = {0}, fast = {0};
    render(&(fl_engine_config){.kernels = fl_kernels_for(0)}, plan, pack, &plain);
    tighten(plan);
    render(&(fl_engine_config){.kernels = fl_kernels_for(fl_cpu_features()), .fuse = true}, plan,
           pack, &fast);
    require(plain.size == fast.size && memcmp(plain.data, fast.data, plain.size) == 0);
    fl_buffer_free(&plain);
    fl_buffer_free(&fast);
}

static void try_image(const fl_recipe *recipe)
{
    static fl_plan plan, mask;
    int view = (int)(lrand48() % FL_MAX(recipe->format.views, 1));
    fl_slice slice = {lrand48(), lrand48() % 4, 0, 1};
    fl_draw_key address = {slice.seed, slice.epoch, .view = view};
    fl_size source = {1 + lrand48() % MAX_SOURCE_SIDE, 1 + lrand48() % MAX_SOURCE_SIDE};
    fl_plan_start(&plan, source, recipe->format.decode->dtype, recipe->format.decode->channels);
    fl_error err;
    fl_sizes buckets = recipe->sampler.buckets;
    fl_size bucket = buckets.count > 0 ? buckets.at[lrand48() % buckets.count] : (fl_size){0};
    if (fl_recipe_draw_for_size(recipe, slice, address, bucket, &plan, &err) != FL_OK) {
        require_refusal(err, err.status == FL_ERR_BAD_SAMPLE ? FL_ERR_BAD_SAMPLE : FL_ERR_VALUE);
        return;
    }
    fl_size shared = fl_recipe_shared_size(recipe, slice, bucket, view, recipe->stage_count);
    require(shared.width == 0 || fl_size_equal(shared, fl_plan_size(&plan)));
    if (recipe->inputs > 1)
        return;
    fl_dtype labels = recipe->mask_fill > UINT8_MAX ? FL_UINT16 : FL_UINT8;
    fl_plan_follow(&mask, &plan, labels, recipe->mask_fill);
    require(fl_size_equal(fl_plan_size(&mask), fl_plan_size(&plan)));
    compare_with_plain(&mask, &(fl_pack){.dtype = labels});
    compare_with_plain(&plan, &recipe->format.pack);
}

static void try_another_seed(fl_recipe_spec spec, const char **overrides, const fl_recipe *recipe)
{
    overrides[spec.overrides.count++] = "seed=12345";
    fl_recipe *twin;
    fl_error err;
    require_ok(fl_recipe_load(&spec, &twin, &err));
    require(twin->seed == 12345 && twin->fingerprint == recipe->fingerprint);
    fl_recipe_destroy(&twin);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_bytes input = {data, length};
    seed_from(input);
    const char *overrides[MAX_OVERRIDES + 1];
    fl_recipe_spec spec = {"r", .overrides.at = overrides, .text = take_part(&input, "", 1)};
    while (input.size > 0 && spec.overrides.count < MAX_OVERRIDES)
        overrides[spec.overrides.count++] = copy_as_text(take_part(&input, "", 1));
    fl_recipe *recipe;
    fl_error err;
    if (fl_recipe_load(&spec, &recipe, &err) == FL_OK) {
        try_another_seed(spec, overrides, recipe);
        try_image(recipe);
    } else {
        require_refusal(err, FL_ERR_VALUE);
    }
    fl_recipe_destroy(&recipe);
    for (int i = 0; i < spec.overrides.count; i++)
        free((char *)overrides[i]);
    return 0;
}
