#include "clients/cli/commands/check_files.h"

#include <inttypes.h>
#include <limits.h>

#include "clients/cli/terminal/terminal.h"
#include "pipeline/inspect/dataset_check.h"

static void print_classes(const fl_dataset *dataset, const fl_dataset_check *dataset_check)
{
    fl_texts classes = fl_dataset_classes(dataset);
    fl_print("  %6s %9s  class", "label", "samples");
    for (int label = 0; label < classes.count; label++)
        fl_print("  %6d %9" PRId64 "  %s", label, dataset_check->class_sizes[label],
                 classes.at[label]);
}

/* Shows labels that count from 1, and a set that was taken for unlabelled. */
static void print_label_range(const fl_dataset *dataset)
{
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (int64_t i = 0, label; i < fl_dataset_size(dataset); i++) {
        fl_dataset_label(dataset, i, &label);
        if (label == FL_NO_LABEL)
            continue;
        least = FL_MIN(least, label);
        most = FL_MAX(most, label);
    }
    if (least > most)
        fl_print("  no sample has a label");
    else
        fl_print("  labels from %" PRId64 " to %" PRId64, least, most);
}

static void print_spread(const char *side, fl_spread spread)
{
    fl_print("  %-6s from %d to %d, median %d", side, spread.least, spread.most, spread.median);
}

static void print_faults(const fl_dataset *dataset, const fl_dataset_check *dataset_check)
{
    char path[PATH_MAX];
    for (int64_t i = 0; i < fl_dataset_size(dataset); i++)
        if (dataset_check->faults[i])
            fl_print("bad: %s: %s", fl_dataset_path(dataset, i, path, sizeof path),
                     dataset_check->faults[i]);
}

static void print_dataset_check(const fl_dataset *dataset, const fl_dataset_check *dataset_check)
{
    int64_t size = fl_dataset_size(dataset), sound = size - dataset_check->fault_count;
    if (dataset_check->class_sizes)
        print_classes(dataset, dataset_check);
    else if (fl_dataset_label_format(dataset).columns == 0)
        print_label_range(dataset);
    fl_print("%" PRId64 " of %" PRId64 " files decode; %.1f MB read", sound, size,
             (double)dataset_check->bytes / 1e6);
    if (sound > 0) {
        print_spread("height", dataset_check->height);
        print_spread("width", dataset_check->width);
    }
    print_faults(dataset, dataset_check);
}

fl_status fl_check_files(const fl_pipeline *pipeline, fl_error *err)
{
    fl_dataset_check dataset_check;
    fl_status status = fl_dataset_check_run(pipeline, &dataset_check, err);
    if (status == FL_OK)
        print_dataset_check(pipeline->dataset, &dataset_check);
    int64_t bad = dataset_check.fault_count, lost = fl_dataset_faults(pipeline->dataset);
    fl_dataset_check_free(&dataset_check);
    if (status != FL_OK || bad + lost == 0)
        return status;
    return fl_fail(err, FL_ERR_BAD_SAMPLE,
                   "bad files: %" PRId64 "; faults met while listing: %" PRId64, bad, lost);
}
