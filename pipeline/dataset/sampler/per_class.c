#include "pipeline/dataset/sampler/per_class.h"

#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/dataset/sampler/permutation.h"

static fl_status sort_by_class(fl_sampler *sampler, const fl_dataset *dataset, fl_error *err)
{
    int64_t classes = 0;
    if (fl_dataset_label_format(dataset).columns > 0)
        return fl_fail(err, FL_ERR_VALUE, "sampler.per_class needs one class for each sample");
    FL_TRY(fl_dataset_class_count(dataset, &classes, err));
    int32_t *keys = calloc(sampler->size, sizeof *keys);
    if (!keys)
        return fl_fail_memory(err);
    for (int64_t i = 0, label; i < sampler->size; i++) {
        fl_dataset_label(dataset, i, &label);
        keys[i] = (int32_t)FL_MAX(label, -1);
    }
    fl_status status = fl_partition_init(&sampler->partition, keys, sampler->size, classes, err);
    free(keys);
    FL_TRY(status);
    /* This fails for a damaged label of any sample that was looked at. */
    return fl_dataset_verify(dataset, 0, err);
}

fl_status fl_per_class_init(fl_sampler *sampler, const fl_dataset *dataset, const fl_log *log,
                            fl_error *err)
{
    const fl_sampler_opts *opts = sampler->opts;
    if (opts->group % opts->per_class != 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "sampler.per_class, %d, must divide sampler.group, %d; set the group to the "
                       "batch size",
                       opts->per_class, opts->group);
    FL_TRY(sort_by_class(sampler, dataset, err));
    const fl_partition *classes = &sampler->partition;
    if (classes->count == 0)
        return fl_fail(err, FL_ERR_VALUE, "sampler.per_class needs labels, but no sample has one");
    if (classes->count < opts->group / opts->per_class)
        return fl_fail(err, FL_ERR_VALUE,
                       "a run of %d positions (sampler.group) takes %d samples (sampler.per_class) "
                       "from each of %d classes, but the samples have only %" PRId64
                       "; lower the group and the batch size, or raise per_class",
                       opts->group, opts->per_class, opts->group / opts->per_class, classes->count);
    int64_t labelled = classes->starts[classes->count];
    if (labelled < sampler->size)
        fl_log_warning(log,
                       "sampler.per_class never draws a sample without a label, and %" PRId64
                       " of %" PRId64 " have none",
                       sampler->size - labelled, sampler->size);
    sampler->length = (labelled + opts->group - 1) / opts->group * opts->group;
    sampler->counts[0] = (uint64_t)sampler->length;
    sampler->bucket_count = 1;
    return FL_OK;
}

int64_t fl_per_class_pick(const fl_sampler *sampler, fl_draw_key address)
{
    const fl_partition *classes = &sampler->partition;
    int64_t each = sampler->opts->per_class, in_run = sampler->opts->group / each;
    int64_t visit = (int64_t)address.position / each, in_round = classes->count / in_run * in_run;
    int64_t round = visit / in_round;
    fl_rng rng = fl_sampler_rng(address, "sampler.classes", (uint64_t)round);
    fl_permutation class_order = fl_permutation_draw(&rng, classes->count);
    int64_t part = fl_permute(&class_order, visit % in_round);
    if (address.attempt > 0)
        return fl_partition_replace(classes, part, address);

    int64_t size = fl_partition_size(classes, part), rounds_per_shuffle = FL_MAX(size / each, 1);
    rng = fl_sampler_rng(address, "sampler.per_class",
                         (uint64_t)(round / rounds_per_shuffle * classes->count + part));
    fl_permutation order = fl_permutation_draw(&rng, size);
    int64_t offset = round % rounds_per_shuffle * each + (int64_t)address.position % each;
    return classes->members[classes->starts[part] + fl_permute(&order, offset % size)];
}
