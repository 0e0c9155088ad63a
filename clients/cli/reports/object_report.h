/* What `feedline check` says of a dataset's annotated objects. Without any, it says nothing. */
#pragma once

#include "pipeline/dataset/dataset.h"

/* The number of objects, and of each class the objects and the images. Unless `is_whole`, a long
 * table is cut short. */
fl_status fl_object_report_counts(const fl_dataset *dataset, bool is_whole, fl_error *err);

/* Each problem that the listing has noted, and the boxes that overhang an image whose size it did
 * not know. `sizes` has each sample's, or zeros if it does not decode. */
fl_status fl_object_report_problems(const fl_dataset *dataset, const fl_size *sizes, fl_error *err);
