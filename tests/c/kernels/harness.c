#include "harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include "testing.h"

static const variant all_variants[] = {{"c", 0},
                                       {"avx2", FL_CPU_AVX2},
                                       {"avx512", FL_CPU_AVX2 | FL_CPU_AVX512},
                                       {"neon", FL_CPU_NEON}};

static bool can_run(const variant *v)
{
    return !(v->features & ~fl_cpu_features());
}

int list_variants(const variant **variants)
{
    static variant runnable[FL_COUNT(all_variants)];
    int count = 0;
    for (size_t i = 0; i < FL_COUNT(all_variants); i++)
        if (can_run(&all_variants[i]))
            runnable[count++] = all_variants[i];
    *variants = runnable;
    return count;
}

void report_variants(void)
{
    for (size_t i = 0; i < FL_COUNT(all_variants); i++)
        print_message("%s: %s\n", all_variants[i].name,
                      can_run(&all_variants[i]) ? "tested"
                                                : "NOT tested, since this processor lacks it");
}

static uint64_t random_state;

void seed_random(uint64_t seed)
{
    random_state = (seed + 1) * 0x9e3779b97f4a7c15u;
}

static uint32_t random_bits(void)
{
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 32);
}

int random_int(int low, int high)
{
    return low + (int)((uint64_t)random_bits() * (uint64_t)(high - low + 1) >> 32);
}

float random_real(float low, float high)
{
    return low + (high - low) * ((float)(random_bits() >> 8) * 0x1p-24f);
}

int random_length(void)
{
    static const int vector_sizes[] = {2, 4, 8, 11, 16, 32, 64};
    if (random_int(0, 2) == 0)
        return random_int(1, 140);
    int size = vector_sizes[random_int(0, FL_COUNT(vector_sizes) - 1)];
    return size + random_int(-1, 1);
}

static void random_span(int length, int *first, int *count)
{
    *count = random_int(0, 1) ? length : random_int(1, length);
    *first = random_int(0, length - *count);
}

fl_rect random_window(fl_size size)
{
    fl_rect window;
    random_span(size.height, &window.top, &window.height);
    random_span(size.width, &window.left, &window.width);
    return window;
}

static struct {
    void *start;
    size_t size;
} mappings[32];
static size_t mapping_count;

void *guarded(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = (size / page + 1) * page;
    uint8_t *start = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(start != MAP_FAILED && mapping_count < FL_COUNT(mappings));
    assert_int_equal(mprotect(start + page, usable, PROT_READ | PROT_WRITE), 0);
    mappings[mapping_count].start = start;
    mappings[mapping_count++].size = usable + 2 * page;

    uint8_t *bytes = start + page + (random_int(0, 3) ? usable - size : 0);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(random_bits() >> 24);
    return bytes;
}

void free_guarded(void)
{
    while (mapping_count > 0) {
        mapping_count--;
        munmap(mappings[mapping_count].start, mappings[mapping_count].size);
    }
}

size_t patch_bytes(const fl_patch *patch)
{
    return (patch->rect.height - 1) * patch->stride +
           (size_t)patch->rect.width * fl_patch_pixel_bytes(patch);
}

fl_patch random_patch_like(const fl_patch *format, fl_rect rect, size_t slack)
{
    ptrdiff_t values = (ptrdiff_t)rect.width * format->channels + random_int(0, 5);
    fl_patch patch = {NULL, values * fl_value_bytes(format->dtype), format->channels, rect,
                      format->dtype};
    patch.data = guarded(patch_bytes(&patch) + slack);
    return patch;
}

fl_patch random_patch(fl_rect rect, int channels, size_t slack)
{
    return random_patch_like(&(fl_patch){.channels = channels}, rect, slack);
}

void fill_values(uint8_t *values, fl_dtype dtype, size_t bytes)
{
    static const float unusual[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0f, 3e38f, 1e-42f, 65520};
    for (size_t at = 0; dtype == FL_FLOAT32 && at + sizeof(float) <= bytes; at += sizeof(float)) {
        int kind = random_int(0, 400);
        float value = kind < (int)FL_COUNT(unusual) ? unusual[kind] : random_real(-900, 900);
        if (kind != 400) /* which keeps random bits */
            memcpy(values + at, &value, sizeof value);
    }
}

fl_patch copy_patch(const fl_patch *src, fl_rect rect, size_t slack)
{
    fl_rect held = fl_rect_intersect(rect, src->rect);
    assert_false(fl_rect_is_empty(rect));
    assert_memory_equal(&held, &rect, sizeof rect);
    fl_patch copy = random_patch_like(src, rect, slack);
    for (int y = rect.top; y < rect.top + rect.height; y++)
        memcpy(fl_patch_at(&copy, y, rect.left), fl_patch_at(src, y, rect.left),
               (size_t)rect.width * fl_patch_pixel_bytes(src));
    return copy;
}

fl_resize_method random_method(void)
{
    if (random_int(0, 1))
        return (fl_resize_method){random_int(FL_BILINEAR, FL_AREA), .antialias = true,
                                  .pillow = random_int(0, 3) ? 13 : 0};
    fl_resize_method method = {random_int(FL_NEAREST, FL_BICUBIC)};
    method.align_corners = method.mode != FL_NEAREST_EXACT && random_int(0, 1);
    method.align_mode = random_int(0, 1);
    return method;
}

fl_tone random_tone(fl_tone_rule rule)
{
    fl_tone tone = {rule, random_real(0, 3)};
    for (int level = 0; level < FL_LEVELS; level++)
        tone.table[level] = (uint8_t)random_int(0, UINT8_MAX);
    return tone;
}

fl_color random_color(fl_color_kind kind)
{
    fl_color color = {kind, random_real(0, 3)};
    color.steps = random_int(-127, 127);
    color.gains.hue = random_int(0, FL_HUE_STEPS - 1);
    color.gains.saturation = random_int(0, 2 << FL_GAIN_BITS);
    color.gains.value = random_int(0, 2 << FL_GAIN_BITS);
    color.gains.more_saturation = random_int(0, 1) * random_int(-255, 255);
    color.gains.more_value = random_int(0, 1) * random_int(-255, 255);
    int red = random_int(-255, 255), green = random_int(-255, 255);
    color.shift = (fl_rgb){red, green, random_int(-255, 255)};
    for (int c = 0; c < 3; c++)
        color.order[c] = (uint8_t)random_int(0, 2);
    return color;
}

fl_blur random_blur(void)
{
    fl_blur blur = {random_int(0, 1), .weights = {1 << FL_BLUR_BITS}};
    blur.reflect = random_int(0, 1);
    blur.radius = random_int(0, random_int(0, 7) ? 4 : FL_MAX_BLUR_RADIUS);
    for (int k = 1; k <= blur.radius; k++) {
        blur.weights[k] = random_int(0, (1 << FL_BLUR_BITS) / (2 * blur.radius));
        blur.weights[0] -= 2 * blur.weights[k];
    }
    return blur;
}
