#include "timing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

#include "harness.h"
#include "kernels/deep/deep.h"
#include "kernels/image/color.h"
#include "kernels/image/filter.h"
#include "kernels/image/flip.h"
#include "kernels/image/mix.h"
#include "kernels/image/pack.h"
#include "kernels/image/resample.h"
#include "kernels/image/tone.h"
#include "kernels/image/warp.h"
#include "testing.h"

enum { SIDE = 224, CHANNELS = 3, BATCH = 64, ROUNDS = 15, CALLS = 8 };
enum { ROW_BYTES = SIDE * SIDE * CHANNELS * sizeof(float) };

static const fl_size photo_size = {375, 500}, square_size = {SIDE, SIDE};
static fl_patch photo, square, result;
static char *scratch, *batch;
static const volatile uint64_t *instructions; /* that the emulator has run, if those are counted */

typedef struct {
    const char *name;
    void (*run)(const fl_kernels *kernels, const void *arguments);
    const void *arguments;
} job;

static void run_resample(const fl_kernels *kernels, const void *resample)
{
    fl_resample_run(kernels, resample, &photo, &result, scratch);
}

static void run_warp(const fl_kernels *kernels, const void *warp)
{
    fl_warp_run(kernels, warp, &square, &result, scratch);
}

/* Into the rows of a batch in turn, so that the destination is as cold as in the daemon. */
static void run_pack(const fl_kernels *kernels, const void *pack)
{
    static size_t row;
    size_t rows = BATCH * CHANNELS / square.channels,
           bytes = ROW_BYTES / CHANNELS * square.channels;
    fl_pack_run(kernels, pack, &square, fl_rect_size(square.rect), batch + row++ % rows * bytes);
}

static void run_mix(const fl_kernels *kernels, const void *dtype)
{
    fl_mix_blend(kernels, *(const fl_dtype *)dtype, (fl_mix_weights){0.3f, 0.7f}, batch,
                 batch + ROW_BYTES, (size_t)SIDE * SIDE * CHANNELS);
}

static void run_flip(const fl_kernels *kernels, const void *axis)
{
    fl_flip_run(kernels, *(const fl_axis *)axis, square_size, &square, &result);
}

static void run_tone(const fl_kernels *kernels, const void *tone)
{
    fl_tone_run(kernels, tone, square_size, &square, &result);
}

static void run_color(const fl_kernels *kernels, const void *color)
{
    fl_color_run(kernels, color, &square, &result);
}

static void run_sharpen(const fl_kernels *kernels, const void *factor)
{
    fl_sharpen_run(kernels, *(const float *)factor, square_size, &square, &result);
}

static void run_blur(const fl_kernels *kernels, const void *blur)
{
    fl_blur_run(kernels, blur, square_size, &square, &result, scratch);
}

static double thread_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double best_microseconds(job work, const fl_kernels *kernels)
{
    double best = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start = thread_microseconds();
        for (int call = 0; call < CALLS; call++)
            work.run(kernels, work.arguments);
        best = fmin(best, (thread_microseconds() - start) / CALLS);
    }
    return best;
}

static uint64_t count_instructions(job work, const fl_kernels *kernels)
{
    uint64_t start = *instructions;
    work.run(kernels, work.arguments);
    return *instructions - start;
}

static void time_job(job work)
{
    const variant *variants;
    int count = list_variants(&variants);
    printf("%-44s", work.name);
    for (int v = 0; v < count; v++) {
        const fl_kernels *kernels = fl_kernels_for(variants[v].features);
        if (instructions)
            printf("  %s %9" PRIu64, variants[v].name, count_instructions(work, kernels));
        else
            printf("  %s %7.1f us", variants[v].name, best_microseconds(work, kernels));
    }
    printf("\n");
}

static void time_resample(const char *name, fl_size in, fl_resize_mode mode, bool antialias)
{
    fl_resample resample = {{.mode = mode, .antialias = antialias}, in, square_size};
    time_job((job){name, run_resample, &resample});
}

/* A crop that Pillow 13 filters vertically first, in both orders. */
static void time_pass_orders(void)
{
    fl_resample resample = {{FL_BILINEAR, .antialias = true}, {340, 260}, square_size};
    time_job((job){"resize 340x260 horizontal first", run_resample, &resample});
    resample.method.pillow = 13;
    time_job((job){"resize 340x260 vertical first", run_resample, &resample});
}

static void time_pack(const char *name, fl_layout layout, fl_dtype dtype)
{
    fl_pack pack = {layout, dtype, dtype != FL_UINT8, {0.5f, 0.4f, 0.3f}, {0.2f, 0.3f, 0.4f}};
    for (int c = CHANNELS; c < FL_MAX_CHANNELS; c++)
        pack.std[c] = 0.25f;
    time_job((job){name, run_pack, &pack});
}

static const fl_projection slight_turn = {{{0.98f, 0.25f, -25}, {-0.17f, 0.98f, 21}, {0, 0, 1}}};

static void time_warps(void)
{
    fl_warp warp = {square_size, square_size, .projection = slight_turn};
    time_job((job){"warp affine bilinear", run_warp, &warp});
    warp.sampling.mode = FL_SAMPLE_NEAREST;
    time_job((job){"warp affine nearest", run_warp, &warp});
    warp.sampling.mode = FL_SAMPLE_BICUBIC;
    time_job((job){"warp affine bicubic", run_warp, &warp});
    warp.sampling = (fl_sampling){FL_SAMPLE_BILINEAR, FL_PAD_REFLECTION};
    time_job((job){"warp affine bilinear, reflection", run_warp, &warp});

    fl_warp upright = {square_size, square_size,
                       .projection = {{{1.05f, 0, -4}, {0, 1.05f, -7}, {0, 0, 1}}}};
    time_job((job){"warp scale and shift", run_warp, &upright});

    fl_point knots[7 * 7];
    for (size_t i = 0; i < FL_COUNT(knots); i++)
        knots[i] = (fl_point){random_real(-8, 8), random_real(-8, 8)};
    warp.elastic = (fl_lattice){4, knots};
    warp.lens = (fl_lens){{111.5f, 111.5f}, 4e-6f};
    warp.projection.m[2][0] = 4e-4f;
    time_job((job){"the same with perspective, lens and elastic", run_warp, &warp});
}

static void time_adjustments(void)
{
    time_job((job){"table", run_tone, &(fl_tone){FL_TONE_FIXED}});
    time_job((job){"contrast", run_tone, &(fl_tone){FL_TONE_CONTRAST, 1.3f}});
    time_job((job){"equalize", run_tone, &(fl_tone){FL_TONE_EQUALIZE}});
    time_job((job){"saturation", run_color, &(fl_color){.factor = 1.3f}});
    time_job((job){"hue", run_color, &(fl_color){FL_COLOR_TURN_HUE, .steps = 20}});
    time_job((job){"hsv gains", run_color, &(fl_color){FL_COLOR_HSV, .gains = {2, 50000, 80000}}});
    time_job((job){"permute", run_color, &(fl_color){FL_COLOR_PERMUTE, .order = {2, 0, 1}}});
    time_job((job){"sharpen", run_sharpen, &(float){1.3f}});
    time_job((job){"blur across, 5 taps", run_blur, &(fl_blur){.radius = 2}});
    time_job((job){"blur down, 5 taps", run_blur, &(fl_blur){.vertical = true, .radius = 2}});
}

static void time_mix(const char *name, fl_dtype dtype)
{
    fl_pack pack = {FL_NCHW, dtype};
    for (size_t row = 0; row < 2; row++)
        fl_pack_run(fl_kernels_for(0), &pack, &square, square_size, batch + row * ROW_BYTES);
    time_job((job){name, run_mix, &dtype});
}

static void run_deep_resample(const fl_kernels *kernels, const void *resample)
{
    fl_deep_resample_run(kernels, resample, &photo, &result, scratch);
}

static void run_deep_warp(const fl_kernels *kernels, const void *warp)
{
    fl_deep_warp_run(kernels, warp, &square, &result, scratch);
}

/* Replaces the images by deep ones. Random bits would be floats that are slow to multiply. */
static void time_deep(fl_dtype dtype, int channels)
{
    const fl_patch format = {.channels = channels, .dtype = dtype};
    fl_patch *images[] = {&photo, &square, &result};
    for (size_t i = 0; i < FL_COUNT(images); i++) {
        *images[i] = random_patch_like(&format, images[i]->rect, FL_ROW_SLACK);
        memset(images[i]->data, 0x41, patch_bytes(images[i]));
    }
    printf("%s, %d channels:\n", fl_dtype_names[dtype], channels);
    fl_resample resample = {{FL_BILINEAR, .antialias = true}, photo_size, square_size};
    time_job((job){"  resize 375x500 bilinear, antialiased", run_deep_resample, &resample});
    resample.method = (fl_resize_method){FL_NEAREST};
    time_job((job){"  resize 375x500 nearest", run_deep_resample, &resample});
    fl_warp warp = {square_size, square_size, .projection = slight_turn};
    time_job((job){"  warp affine bilinear", run_deep_warp, &warp});
    time_job((job){"  flip", run_flip, &(fl_axis){FL_HORIZONTAL}});
    time_pack("  pack nchw float32", FL_NCHW, FL_FLOAT32);
    time_pack("  pack nhwc float32", FL_NHWC, FL_FLOAT32);
}

void time_variants(const char *counter)
{
    if (counter) {
        instructions =
            mmap(NULL, sizeof *instructions, PROT_READ, MAP_SHARED, open(counter, O_RDONLY), 0);
        assert_true(instructions != MAP_FAILED);
    }
    photo = random_patch(fl_rect_whole(photo_size), CHANNELS, FL_ROW_SLACK);
    square = random_patch(fl_rect_whole(square_size), CHANNELS, FL_ROW_SLACK);
    result = random_patch(fl_rect_whole(square_size), CHANNELS, 0);
    scratch = guarded(1 << 20);
    batch = guarded((size_t)BATCH * ROW_BYTES);

    if (!counter)
        printf("RGB to %dx%d, best of %d rounds, CPU time of one thread\n", SIDE, SIDE, ROUNDS);
    time_resample("resize 270x290 bilinear antialias", (fl_size){270, 290}, FL_BILINEAR, true);
    time_resample("resize 375x500 bilinear antialias", photo_size, FL_BILINEAR, true);
    time_resample("resize 375x500 bicubic antialias", photo_size, FL_BICUBIC, true);
    time_resample("resize 375x500 lanczos", photo_size, FL_LANCZOS, true);
    time_resample("resize 375x500 area", photo_size, FL_AREA, true);
    time_resample("resize 375x500 bilinear", photo_size, FL_BILINEAR, false);
    time_resample("resize 375x500 bicubic", photo_size, FL_BICUBIC, false);
    time_resample("resize 375x500 nearest", photo_size, FL_NEAREST, false);
    time_pass_orders();
    time_warps();
    time_adjustments();
    time_job((job){"flip horizontal", run_flip, &(fl_axis){FL_HORIZONTAL}});
    time_pack("pack float32 nchw", FL_NCHW, FL_FLOAT32);
    time_pack("pack float32 nhwc", FL_NHWC, FL_FLOAT32);
    time_pack("pack float16 nchw", FL_NCHW, FL_FLOAT16);
    time_pack("pack bfloat16 nchw", FL_NCHW, FL_BFLOAT16);
    time_pack("pack uint8 nchw", FL_NCHW, FL_UINT8);
    time_mix("mix float32", FL_FLOAT32);
    time_mix("mix float16", FL_FLOAT16);
    time_mix("mix bfloat16", FL_BFLOAT16);
    time_deep(FL_UINT16, 13);
    time_deep(FL_UINT16, 1);
    time_deep(FL_FLOAT32, 3);
    free_guarded();
}
