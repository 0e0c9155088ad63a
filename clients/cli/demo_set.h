/* A small labelled dataset, drawn from nothing: bright shapes on dim, grainy backgrounds, as JPEG
 * files of about the size of ImageNet's. */
#pragma once

#include "kernels/base/status.h"

enum { FL_DEMO_CLASSES = 4, FL_DEMO_PER_CLASS = 64 };

/* Makes `folder`, and in it a subfolder for each class, which must not exist. */
fl_status fl_demo_set_write(const char *folder, fl_error *err);
