#include "clients/cli/reports/bucket_report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "clients/cli/terminal/terminal.h"
#include "pipeline/dataset/sampler/buckets.h"
#include "stages/geometry/geometry.h"

typedef struct {
    int64_t samples, sized, enlarged, dropped;
    double cropped, most_cropped; /* the sum of the samples' shares, and the largest */
} bucket_figures;

static void add_figures(const fl_pipeline *pipeline, int part, bucket_figures *f)
{
    const fl_sampler *sampler = &pipeline->sampler;
    const fl_partition *p = &sampler->partition;
    fl_size bucket = sampler->opts->buckets.at[p->keys[part]], size;
    f->samples += fl_partition_size(p, part);
    f->dropped += (int64_t)sampler->counts[part] % pipeline->recipe->format.batch_size;
    for (int64_t i = p->starts[part]; i < p->starts[part + 1]; i++) {
        if (!fl_dataset_image_size(pipeline->dataset, p->members[i], &size))
            continue;
        fl_size cover = fl_covering_size(size, bucket);
        double share =
            1 - (double)bucket.height * bucket.width / ((double)cover.height * cover.width);
        f->sized++;
        f->enlarged += cover.width > size.width;
        f->cropped += share;
        f->most_cropped = fmax(f->most_cropped, share);
    }
}

static void print_figures(const char *name, const bucket_figures *f)
{
    fl_print("  %-24s %9" PRId64 " %8.1f%% %8.1f%% %9" PRId64 " %9" PRId64, name, f->samples,
             100 * f->cropped / (double)FL_MAX(f->sized, 1), 100 * f->most_cropped, f->enlarged,
             f->dropped);
}

static void print_buckets(const fl_pipeline *pipeline)
{
    const fl_sampler *sampler = &pipeline->sampler;
    const fl_sampler_opts *opts = sampler->opts;
    fl_print("buckets: %d of %d hold samples, in runs of %d", sampler->bucket_count,
             opts->buckets.count, opts->group);
    fl_print("  %-24s %9s %9s %9s %9s %9s", "bucket", "samples", "cropped", "at most", "enlarged",
             "left over");
    bucket_figures all = {0};
    for (int part = 0; part < sampler->bucket_count; part++) {
        bucket_figures own = {0};
        add_figures(pipeline, part, &own);
        add_figures(pipeline, part, &all);
        print_figures(fl_size_describe(opts->buckets.at[sampler->partition.keys[part]]).text, &own);
    }
    print_figures("all", &all);
    static const char *const fates[] = {[FL_LAST_DROP] = "leaves them out",
                                        [FL_LAST_PARTIAL] = "makes smaller batches of them",
                                        [FL_LAST_PAD] = "pads their batches"};
    if (all.dropped > 0)
        fl_print("  %" PRId64 " are left over after batches of %d; last_batch: %s %s", all.dropped,
                 pipeline->recipe->format.batch_size, fl_last_batch_names[opts->last_batch],
                 fates[opts->last_batch]);
}

static void print_aspect_groups(const fl_sampler *sampler)
{
    int count = sampler->opts->aspect_groups;
    fl_print("aspect groups: %d of %d hold samples, in runs of %d", sampler->bucket_count, count,
             sampler->opts->group);
    fl_print("  %-16s %9s", "width / height", "samples");
    for (int part = 0; part < sampler->bucket_count; part++) {
        int group = (int)sampler->partition.keys[part];
        char name[64];
        if (group == 0)
            snprintf(name, sizeof name, "below %.2f", fl_aspect_group_edge(count, 1));
        else if (group == count - 1)
            snprintf(name, sizeof name, "from %.2f", fl_aspect_group_edge(count, group));
        else
            snprintf(name, sizeof name, "%.2f to %.2f", fl_aspect_group_edge(count, group),
                     fl_aspect_group_edge(count, group + 1));
        fl_print("  %-16s %9" PRId64, name, fl_partition_size(&sampler->partition, part));
    }
}

void fl_bucket_report_print(const fl_pipeline *pipeline)
{
    if (pipeline->sampler.opts->buckets.count > 0)
        print_buckets(pipeline);
    else if (pipeline->sampler.opts->aspect_groups > 0)
        print_aspect_groups(&pipeline->sampler);
}
