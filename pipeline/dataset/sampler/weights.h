/* How likely each sample is to be drawn. */
#pragma once

#include "pipeline/dataset/sampler/sampler.h"

/* Fills `weights`, one for each sample, from `sampler.weights` and `sampler.balance`. */
fl_status fl_weights_read(const fl_sampler_opts *opts, const fl_dataset *dataset, double *weights,
                          fl_error *err);
