/* `sampler.per_class`: P x K batches, for metric learning. Each run of `group` positions holds
 * K = `per_class` samples of each of P = group / K different classes.
 *
 * An epoch goes through the classes in rounds. A round shuffles them all and deals them to as many
 * runs as they fill, so every class is equally likely. Round after round, a class gives the next K
 * samples of its own shuffle, and is shuffled again when fewer are left. A class of fewer than K
 * samples repeats them. */
#pragma once

#include "pipeline/dataset/sampler/sampler.h"

/* Sorts the samples by class, and sets the sampler's length and runs. */
fl_status fl_per_class_init(fl_sampler *sampler, const fl_dataset *dataset, const fl_log *log,
                            fl_error *err);

/* As fl_sampler_pick. */
int64_t fl_per_class_pick(const fl_sampler *sampler, fl_draw_key address);
