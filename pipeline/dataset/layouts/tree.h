/* A folder with a folder for each class, or a flat folder of unlabelled images. */
#pragma once

#include "pipeline/dataset/listing.h"

/* Lists `source.path` in the order of torchvision's ImageFolder. */
fl_status fl_tree_list(fl_listing *listing, const fl_log *log, fl_error *err);
