#include "pipeline/dataset/sampler/weights.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_WEIGHT 1e100

/* They are of the whole source, so that one file serves every fold. */
static fl_status parse_weights(fl_texts texts, const fl_dataset *dataset, double *weights,
                               fl_error *err)
{
    int64_t size = fl_dataset_listed_size(dataset);
    if (texts.count != size)
        return fl_fail(err, FL_ERR_VALUE,
                       "sampler.weights has %d values, but the dataset has %" PRId64 " samples",
                       texts.count, size);
    for (int64_t i = 0; i < fl_dataset_size(dataset); i++) {
        int64_t listed = fl_dataset_listed_index(dataset, i);
        const char *text = texts.at[listed];
        char *rest;
        weights[i] = strtod(text, &rest);
        if (rest == text || *rest || !(weights[i] >= 0 && weights[i] <= MAX_WEIGHT))
            return fl_fail(err, FL_ERR_VALUE,
                           "value %" PRId64
                           " of sampler.weights, '%s', is not a number from 0 to %g",
                           listed + 1, text, MAX_WEIGHT);
    }
    return FL_OK;
}

/* Unlabelled samples count as one more class, the last. */
static int64_t class_of(const fl_dataset *dataset, int64_t index, int64_t classes)
{
    int64_t label;
    fl_dataset_label(dataset, index, &label);
    return label < 0 ? classes : label;
}

/* Gives every class the same total weight among the samples from `start` up to `end`. */
static fl_status balance(const fl_dataset *dataset, int64_t start, int64_t end, double *weights,
                         fl_error *err)
{
    int64_t classes = 0;
    if (fl_dataset_label_format(dataset).columns > 0)
        return fl_fail(err, FL_ERR_VALUE, "sampler.balance needs one class for each sample");
    FL_TRY(fl_dataset_class_count(dataset, &classes, err));
    double *totals = calloc(classes + 1, sizeof *totals);
    if (!totals)
        return fl_fail_memory(err);
    for (int64_t i = start; i < end; i++)
        totals[class_of(dataset, i, classes)] += weights[i];
    for (int64_t i = start; i < end; i++)
        if (weights[i] > 0)
            weights[i] /= totals[class_of(dataset, i, classes)];
    free(totals);
    /* This fails for a damaged label of any sample that was looked at. */
    return fl_dataset_verify(dataset, 0, err);
}

static fl_status give_share(const fl_mixed_part *part, int64_t start, double *weights,
                            fl_error *err)
{
    double total = 0;
    for (int64_t i = start; i < part->end; i++)
        total += weights[i];
    if (total == 0 && part->share > 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "the part %s has a weight, but sampler.weights are 0 for all its samples",
                       part->path);
    for (int64_t i = start; total > 0 && i < part->end; i++)
        weights[i] = weights[i] / total * part->share;
    return FL_OK;
}

const char *fl_weights_option(const fl_sampler_opts *opts, const fl_dataset *dataset)
{
    const fl_mixed_part *parts;
    if (opts->balance || opts->weights.count > 0)
        return opts->balance ? "sampler.balance" : "sampler.weights";
    return fl_dataset_mixture(dataset, &parts) > 0 ? "a weight in source.parts" : NULL;
}

fl_status fl_weights_read(const fl_sampler_opts *opts, const fl_dataset *dataset, double *weights,
                          fl_error *err)
{
    int64_t size = fl_dataset_size(dataset);
    for (int64_t i = 0; i < size; i++)
        weights[i] = 1;
    if (opts->weights.count > 0)
        FL_TRY(parse_weights(opts->weights, dataset, weights, err));
    const fl_mixed_part *parts;
    int count = fl_dataset_mixture(dataset, &parts);
    for (int i = 0; i < count; i++) {
        int64_t start = i > 0 ? parts[i - 1].end : 0;
        if (opts->balance)
            FL_TRY(balance(dataset, start, parts[i].end, weights, err));
        FL_TRY(give_share(&parts[i], start, weights, err));
    }
    return opts->balance && count == 0 ? balance(dataset, 0, size, weights, err) : FL_OK;
}
