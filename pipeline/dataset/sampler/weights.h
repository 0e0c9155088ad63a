/* How likely each sample is to be drawn. */
#pragma once

#include "pipeline/dataset/sampler/sampler.h"

/* Names, for messages, what makes the samples unequally likely; NULL if nothing does. */
const char *fl_weights_option(const fl_sampler_opts *opts, const fl_dataset *dataset);

/* Fills `weights`, one for each sample, from `sampler.weights`, `sampler.balance` and the weights
 * of `source.parts`. The first two divide a part's share among its samples. */
fl_status fl_weights_read(const fl_sampler_opts *opts, const fl_dataset *dataset, double *weights,
                          fl_error *err);
