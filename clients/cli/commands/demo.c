#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "clients/cli/command.h"
#include "clients/cli/demo_set.h"
#include "clients/cli/measure.h"
#include "clients/cli/terminal/terminal.h"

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

static fl_status draw(const char *folder, fl_error *err)
{
    FL_TRY(fl_demo_set_write(folder, err));
    fl_print("Drew %d pictures of %d kinds of shape in %s.", FL_DEMO_CLASSES * FL_DEMO_PER_CLASS,
             FL_DEMO_CLASSES, folder);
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
               "FOLDER has a subfolder of pictures for each class; without it, a small set is "
               "drawn.",
    .max_operands = 1,
    .flags = flags,
    .defaults = &(const demo_flags){.seconds = 3},
    .flags_size = sizeof(demo_flags),
    .run = run,
};
