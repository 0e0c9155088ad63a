/* Every variant of the kernels of effects/ gives plain C's bytes, for any window, from only its
 * source and within its buffers. The Python tests compare plain C with OpenCV. */
#include <string.h>

#include "harness.h"
#include "kernels/effects/clahe.h"
#include "kernels/effects/neighborhood.h"
#include "kernels/effects/noise.h"
#include "kernels/effects/turn.h"
#include "testing.h"

typedef struct {
    enum { TURN, NOISE, HOLES, NEIGHBORHOOD, CLAHE } kind;
    fl_size in, out;
    fl_turn turn;
    fl_added_noise noise;
    fl_holes holes;
    fl_neighborhood neighborhood;
    fl_clahe clahe;
} effect;

static fl_rect source_of(const effect *e, fl_rect window)
{
    if (e->kind == TURN)
        return fl_turn_source(e->turn, e->out, window);
    if (e->kind == NEIGHBORHOOD)
        return fl_neighborhood_source(&e->neighborhood, e->in, window);
    return e->kind == CLAHE ? fl_rect_whole(e->in) : window;
}

static fl_patch run(const effect *e, unsigned features, const fl_patch *image, fl_rect window)
{
    const fl_kernels *kernels = fl_kernels_for(features);
    int channels = image->channels;
    fl_patch src = copy_patch(image, source_of(e, window), e->kind == TURN ? FL_ROW_SLACK : 0);
    fl_patch dst = random_patch(window, channels, 0);
    if (e->kind == TURN)
        fl_turn_run(kernels, e->turn, e->out, &src, &dst);
    else if (e->kind == NOISE)
        fl_noise_run(kernels, &e->noise, &src, &dst);
    else if (e->kind == HOLES)
        fl_holes_run(&e->holes, &src, &dst);
    else if (e->kind == NEIGHBORHOOD)
        fl_neighborhood_run(kernels, &e->neighborhood, e->in, &src, &dst,
                            guarded(fl_neighborhood_scratch(&e->neighborhood, window, channels)));
    else
        fl_clahe_run(kernels, &e->clahe, e->in, &src, &dst,
                     guarded(fl_clahe_scratch(&e->clahe, e->in, channels)));
    return dst;
}

/* `draw` gets an effect whose sizes are set. */
static void check(void (*draw)(effect *e))
{
    const variant *variants;
    int variant_count = list_variants(&variants);
    for (int seed = 0; seed < 150; seed++) {
        seed_random(seed);
        effect e = {.in.height = random_int(1, 70)};
        e.in.width = random_length();
        e.out = e.in;
        draw(&e);
        fl_patch image = random_patch(fl_rect_whole(e.in), seed % 3 ? 3 : 1, 0);
        fl_patch whole = run(&e, 0, &image, fl_rect_whole(e.out));
        for (int v = 0; v < variant_count; v++) {
            fl_rect window = random_window(e.out);
            fl_patch got = run(&e, variants[v].features, &image, window);
            for (int y = window.top; y < window.top + window.height; y++)
                if (memcmp(fl_patch_at(&got, y, window.left), fl_patch_at(&whole, y, window.left),
                           (size_t)window.width * image.channels) != 0)
                    fail_msg("%s, seed %d: row %d differs", variants[v].name, seed, y);
        }
        free_guarded();
    }
}

static void draw_turn(effect *e)
{
    int bits = random_int(0, 7);
    e->kind = TURN;
    e->turn = (fl_turn){bits & 1, bits & 2, bits & 4};
    e->out = fl_turn_size(e->turn, e->in);
}

static void draw_noise(effect *e)
{
    static float quantiles[FL_QUANTILES];
    for (int i = 0; i < FL_QUANTILES; i++)
        quantiles[i] = random_real(-4, 4);
    e->kind = NOISE;
    e->noise = (fl_added_noise){random_int(0, 1 << 30), -3.5f, .quantiles = quantiles};
    e->noise.deviation = random_real(0, 255);
    e->noise.per_channel = random_int(0, 1);
}

static void draw_holes(effect *e)
{
    static fl_hole holes[4];
    for (size_t i = 0; i < FL_COUNT(holes); i++)
        holes[i] = (fl_hole){random_window(e->in), {(uint8_t)i, 100, 200}};
    e->kind = HOLES;
    e->holes = (fl_holes){FL_COUNT(holes), holes, random_int(0, FL_HOLES_SAME_FILL), 5, {9, 8, 7}};
}

static void draw_neighborhood(effect *e)
{
    static fl_weighted_tap taps[6];
    int radius = random_int(0, 1) ? random_int(0, 2) : random_int(0, FL_MAX_MEDIAN_RADIUS);
    for (size_t i = 0; i < FL_COUNT(taps); i++) {
        taps[i].down = random_int(-radius, radius);
        taps[i].across = random_int(-radius, radius);
        taps[i].weight = random_real(-1, 1.3f);
    }
    e->kind = NEIGHBORHOOD;
    e->neighborhood = (fl_neighborhood){radius, random_int(0, 2) * 3, taps};
}

static void draw_clahe(effect *e)
{
    static fl_lab_tables lab = {.to_xyz = {{2000, 1096, 1000}, {900, 3000, 196}, {96, 500, 3500}},
                                .to_rgb = {{3, -1.5f, -0.5f}, {-1, 2, 0}, {0, -0.2f, 1.2f}}};
    for (int i = 0; i < FL_LEVELS; i++)
        lab.linear[i] = i * FL_LAB_LINEAR_ONE / UINT8_MAX;
    for (int i = 0; i <= FL_LAB_LINEAR_ONE; i++)
        lab.roots[i] = (i << FL_LAB_ROOT_BITS) / FL_LAB_LINEAR_ONE;
    for (int i = 0; i < FL_LAB_STEPS_BACK; i++)
        lab.levels[i] = i % FL_LEVELS;
    e->kind = CLAHE;
    e->clahe = (fl_clahe){random_real(0.1f, 8), .lab = &lab};
    e->clahe.tiles.height = random_int(1, 9);
    e->clahe.tiles.width = random_int(1, 9);
}

#define TEST(name)                        \
    static void test_##name(void **state) \
    {                                     \
        (void)state;                      \
        check(draw_##name);               \
    }

TEST(turn)
TEST(noise)
TEST(holes)
TEST(neighborhood)
TEST(clahe)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_turn),  cmocka_unit_test(test_noise),
        cmocka_unit_test(test_holes), cmocka_unit_test(test_neighborhood),
        cmocka_unit_test(test_clahe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
