/* What a source can be read as, but was probably not meant as. The warnings look only at the
 * finished samples, so they hold for every layout. Each names the option to use, and the recipe can
 * always silence one about labels by saying that it means what was read. */
#pragma once

#include "pipeline/dataset/listing/builder.h"

/* The builder has at least one sample, and its final labels. Fails only for lack of memory. */
fl_status fl_warn_of_mistakes(const fl_builder *builder, const fl_log *log, fl_error *err);
