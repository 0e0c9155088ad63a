/* `feedline demo`: measures a preset, on a small dataset that it draws unless one is given. */
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <jpeglib.h>

#include "clients/cli/command.h"
#include "clients/cli/measure.h"
#include "clients/cli/terminal/terminal.h"
#include "stages/random/rng.h"

#define RECIPE "resize-warp-flatten"

typedef struct {
    double seconds;
    const char *draw;
} demo_flags;

static const fl_flag flags[] = {
    FL_FLAG(demo_flags, seconds, REAL, .value = "S", .help = "how long to run; 3 by default"),
    FL_FLAG(demo_flags, draw, TEXT, .value = "DIR",
            .help = "only draw the small dataset, into a new folder, and keep it"),
    {0},
};

/* The dataset: bright shapes on dim, grainy backgrounds, in JPEG files of ImageNet's size */

enum { CLASSES = 4, IMAGES_PER_CLASS = 64 };
enum { MIN_SIDE = 320, MAX_SIDE = 480, QUALITY = 90, GRAIN_BITS = 4 };

typedef enum { CROSS, DISC, RING, STRIPES } shape;

static const char *const shape_names[CLASSES] = {"cross", "disc", "ring", "stripes"};

typedef struct {
    shape shape;
    fl_size size;
    double x, y, radius;
    int ink[3], top[3], bottom[3];
} scene;

static scene random_scene(shape kind, fl_rng *rng)
{
    scene s = {.shape = kind};
    s.size.height = (int)fl_rng_int(rng, MIN_SIDE, MAX_SIDE);
    s.size.width = (int)fl_rng_int(rng, MIN_SIDE, MAX_SIDE);
    s.x = s.size.width * fl_rng_uniform(rng, (fl_range){0.42, 0.58});
    s.y = s.size.height * fl_rng_uniform(rng, (fl_range){0.42, 0.58});
    s.radius = FL_MIN(s.size.height, s.size.width) * fl_rng_uniform(rng, (fl_range){0.25, 0.38});
    for (int c = 0; c < 3; c++) {
        s.ink[c] = (int)fl_rng_int(rng, 130, 239);
        s.top[c] = (int)fl_rng_int(rng, 10, 90);
        s.bottom[c] = (int)fl_rng_int(rng, 10, 90);
    }
    return s;
}

/* `x` and `y` are measured from the shape's center, in units of its radius. */
static bool covers(shape kind, double x, double y)
{
    double squared = x * x + y * y;
    bool in_square = fabs(x) < 1 && fabs(y) < 1;
    switch (kind) {
    case CROSS:
        return in_square && (fabs(x) < 0.25 || fabs(y) < 0.25);
    case DISC:
        return squared < 1;
    case RING:
        return squared < 1 && squared > 0.5;
    case STRIPES:
        return in_square && (int)((y + 1) * 3.5) % 2 == 0;
    }
    return false;
}

static void draw_row(const scene *s, int y, fl_rng *rng, uint8_t *row)
{
    int ground[3];
    for (int c = 0; c < 3; c++)
        ground[c] = s->top[c] + (s->bottom[c] - s->top[c]) * y / s->size.height;
    uint64_t grain = 0;
    for (int x = 0; x < s->size.width; x++, grain >>= GRAIN_BITS) {
        if (x % (64 / GRAIN_BITS) == 0)
            grain = fl_rng_bits(rng);
        bool inked = covers(s->shape, (x - s->x) / s->radius, (y - s->y) / s->radius);
        for (int c = 0; c < 3; c++)
            *row++ = (uint8_t)((inked ? s->ink : ground)[c] + grain % (1 << GRAIN_BITS));
    }
}

/* libjpeg's own handler prints the reason for a failed write and ends the command. */
static void write_jpeg(const scene *s, fl_rng *rng, FILE *file)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_height = (JDIMENSION)s->size.height;
    jpeg.image_width = (JDIMENSION)s->size.width;
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, QUALITY, TRUE);
    jpeg_start_compress(&jpeg, TRUE);
    for (int y = 0; y < s->size.height; y++) {
        uint8_t row[3 * MAX_SIDE];
        draw_row(s, y, rng, row);
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){row}, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
}

static fl_status write_class(const char *folder, shape kind, fl_error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, shape_names[kind]);
    if (mkdir(path, 0777) != 0)
        return fl_fail(err, FL_ERR_IO, "cannot make %s: %m", path);
    for (int i = 0; i < IMAGES_PER_CLASS; i++) {
        snprintf(path, sizeof path, "%s/%s/%03d.jpg", folder, shape_names[kind], i);
        FILE *file = fopen(path, "wbe");
        if (!file)
            return fl_fail(err, FL_ERR_IO, "cannot write %s: %m", path);
        fl_rng rng = fl_rng_at((fl_draw_key){0}, fl_rng_stream(shape_names[kind], i));
        scene s = random_scene(kind, &rng);
        write_jpeg(&s, &rng, file);
        if (fclose(file) != 0)
            return fl_fail(err, FL_ERR_IO, "cannot write %s: %m", path);
    }
    return FL_OK;
}

/* Makes `folder`, and in it a subfolder for each class, which must not exist. */
static fl_status write_dataset(const char *folder, fl_error *err)
{
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        return fl_fail(err, FL_ERR_IO, "cannot make %s: %m", folder);
    for (int kind = 0; kind < CLASSES; kind++)
        FL_TRY(write_class(folder, (shape)kind, err));
    return FL_OK;
}

/* The command */

static fl_status draw(const char *folder, fl_error *err)
{
    FL_TRY(write_dataset(folder, err));
    fl_print("Drew %d images of %d kinds of shape in %s.", CLASSES * IMAGES_PER_CLASS, CLASSES,
             folder);
    return FL_OK;
}

static fl_status consume(const char *folder, double seconds, fl_error *err)
{
    static const char *const any_size[] = {"sampler.last_batch=partial"};
    fl_print("Serving " RECIPE " from a daemon, and taking its batches for %g s.", seconds);
    puts("");
    fflush(stdout);
    FL_TRY(fl_measure(&(fl_recipe_spec){RECIPE, folder, {1, any_size}}, 0, seconds, err));
    puts("\nNext: `feedline presets " RECIPE "` prints this recipe. In Python:\n"
         "  for images, labels in feedline.Loader(\"imagenet-train\", data=FOLDER): ...");
    return FL_OK;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static fl_status run_on_drawn_set(double seconds, fl_error *err)
{
    const char *temporary = getenv("TMPDIR");
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/feedline-demo-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(folder))
        return fl_fail(err, FL_ERR_IO, "cannot make %s: %m", folder);
    fl_status status = draw(folder, err);
    if (status == FL_OK)
        status = consume(folder, seconds, err);
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return status;
}

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    const demo_flags *f = flag_values;
    if (f->draw && operands->count > 0)
        return fl_fail(err, FL_ERR_VALUE, "give a FOLDER or --draw, not both");
    if (f->draw)
        return draw(f->draw, err);
    return operands->count > 0 ? consume(operands->at->recipe, f->seconds, err)
                               : run_on_drawn_set(f->seconds, err);
}

const fl_command fl_command_demo = {
    .name = "demo",
    .operands = "[FOLDER]",
    .summary = "Serve and consume batches for a few seconds, and print the rate.\n"
               "FOLDER has a subfolder of images for each class; without it, a small set is "
               "drawn.",
    .max_operands = 1,
    .flags = flags,
    .defaults = &(const demo_flags){.seconds = 3},
    .flags_size = sizeof(demo_flags),
    .run = run,
};
