/* Runs the geometry of the stages on numbers that a recipe would draw at random:
 *
 *     geometry_probe shorter_side H W SIZE MAX_SIZE                 prints a size
 *     geometry_probe crop_box H W MIN_RATIO MAX_RATIO [SHARE RATIO]...   prints a size and a place
 *     geometry_probe center_crop H W HEIGHT WIDTH                   filters planes of bytes
 *     geometry_probe affine H W MODE ANGLE TX TY SCALE SX SY        filters planes of floats
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/image/crop.h"
#include "stages/geometry/geometry.h"
#include "stages/geometry/projection.h"

enum { MAX_NUMBERS = 32, MAX_PIXELS = 4096 };

static void shorter_side(fl_size in, const double *numbers)
{
    fl_size out = fl_shorter_side(in, (int)numbers[0], (int)numbers[1], FL_SIZE_TRUNCATE);
    printf("{\"height\": %d, \"width\": %d}\n", out.height, out.width);
}

/* A box that fits is placed at random, so only the fallback has a place to print. */
static void crop_box(fl_size in, const double *numbers, int count)
{
    for (int i = 2; i + 1 < count; i += 2) {
        fl_size box;
        if (fl_box_of_area(in, numbers[i], numbers[i + 1], &box)) {
            printf("{\"height\": %d, \"width\": %d}\n", box.height, box.width);
            return;
        }
    }
    fl_rect box = fl_fallback_box(in, numbers[0], numbers[1]);
    printf("{\"height\": %d, \"width\": %d, \"top\": %d, \"left\": %d}\n", box.height, box.width,
           box.top, box.left);
}

static void center_crop(fl_size in, const double *numbers)
{
    static uint8_t src[MAX_PIXELS], dst[MAX_PIXELS];
    fl_size out = {(int)numbers[0], (int)numbers[1]};
    fl_rect box = fl_center_box(in, out, FL_CENTER_HALF_TO_EVEN);
    while (out.height * out.width <= MAX_PIXELS &&
           fread(src, (size_t)in.height * in.width, 1, stdin) == 1) {
        fl_crop_run(&(fl_patch){src, in.width, 1, fl_rect_whole(in)}, box.top, box.left,
                    (uint8_t[FL_COLOR_CHANNELS]){0},
                    &(fl_patch){dst, out.width, 1, fl_rect_whole(out)});
        fwrite(dst, (size_t)out.height * out.width, 1, stdout);
    }
}

/* The positions and taps are those of the stage, which itself reads only bytes. */
static void affine(fl_size in, const double *numbers)
{
    static float src[MAX_PIXELS];
    fl_sampling sampling = {(fl_sample_mode)numbers[0], FL_PAD_ZEROS};
    fl_affine drawn = {numbers[1], numbers[2], numbers[3], numbers[4], numbers[5], numbers[6]};
    fl_projection projection = fl_transform_projection(fl_transform_affine(in, &drawn));
    int taps = sampling.mode == FL_SAMPLE_NEAREST ? 1 : sampling.mode == FL_SAMPLE_BILINEAR ? 2 : 4;
    while (fread(src, sizeof *src * in.height * in.width, 1, stdin) == 1) {
        for (int y = 0; y < in.height; y++) {
            for (int x = 0; x < in.width; x++) {
                fl_point p = fl_projection_apply(&projection, true, (fl_point){(float)x, (float)y});
                fl_taps_f32 across, down;
                fl_sample_taps_f32(&sampling, taps, p.x, in.width, &across);
                fl_sample_taps_f32(&sampling, taps, p.y, in.height, &down);
                float value = fl_sample_plane_f32(taps, &across, &down, src, in.width);
                fwrite(&value, sizeof value, 1, stdout);
            }
        }
    }
}

int main(int argc, char **argv)
{
    double numbers[MAX_NUMBERS] = {0};
    int count = argc - 2;
    if (count < 4 || count > MAX_NUMBERS)
        return EXIT_FAILURE;
    for (int i = 0; i < count; i++)
        numbers[i] = strtod(argv[i + 2], NULL);
    fl_size in = {(int)numbers[0], (int)numbers[1]};
    bool small = numbers[0] * numbers[1] <= MAX_PIXELS;

    if (strcmp(argv[1], "shorter_side") == 0)
        shorter_side(in, numbers + 2);
    else if (strcmp(argv[1], "crop_box") == 0)
        crop_box(in, numbers + 2, count - 2);
    else if (strcmp(argv[1], "center_crop") == 0 && small)
        center_crop(in, numbers + 2);
    else if (strcmp(argv[1], "affine") == 0 && small)
        affine(in, numbers + 2);
    else
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
