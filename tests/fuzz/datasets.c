#include "datasets.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

static void check_label(const fl_dataset *dataset, int64_t index)
{
    int columns = fl_dataset_label_format(dataset).columns;
    int classes = fl_dataset_classes(dataset).count;
    if (columns == 0) {
        int64_t label;
        fl_dataset_label(dataset, index, &label);
        require(classes == 0 || label == FL_NO_LABEL || (label >= 0 && label < classes));
        return;
    }
    float *row = malloc(columns * sizeof *row);
    require(row);
    fl_dataset_label(dataset, index, row);
    for (int i = 0; i < columns; i++)
        require(isfinite(row[i]));
    free(row);
}

fl_dataset *open_checked(const fl_source_opts *opts)
{
    fl_dataset *dataset;
    fl_error err;
    if (fl_dataset_open(opts, &(fl_log){0}, &dataset, &err) != FL_OK) {
        require_refusal(err, FL_ERR_VALUE);
        return NULL;
    }
    require(fl_dataset_size(dataset) >= 1);
    for (int64_t i = 0; i < fl_dataset_size(dataset); i++) {
        char path[PATH_MAX];
        require(*fl_dataset_path(dataset, i, path, sizeof path));
        check_label(dataset, i);
    }
    return dataset;
}

void require_same_dataset(const fl_dataset *a, const fl_dataset *b)
{
    require(!a == !b);
    require(!a || fl_dataset_fingerprint(a) == fl_dataset_fingerprint(b));
    require(!a || fl_dataset_classes(a).count == fl_dataset_classes(b).count);
}
