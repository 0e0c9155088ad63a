/* A text file with a row for each sample: its path or id, and its label. */
#pragma once

#include <sys/stat.h>

#include "pipeline/dataset/listing.h"

/* Lists the regular file `source.path`, whose status is `about`, in the order of its rows. */
fl_status fl_list_read(fl_listing *listing, const struct stat *about, const fl_log *log,
                       fl_error *err);
