/* A text file with a row for each sample: its path or id, and its label. */
#pragma once

#include "pipeline/source/listing.h"

/* Lists the regular file `source.path`, of `file_size` bytes, in the order of its rows. */
fl_status fl_list_read(fl_listing *listing, size_t file_size, const fl_log *log, fl_error *err);
