/* From a row of a finished batch back to a picture. */
#pragma once

#include "pipeline/engine/job.h"

/* Undoes the layout, the dtype and `normalize`. `picture` is RGB, and lives in `memory`. */
fl_status fl_unpack_row(const fl_job *job, int view, int row, fl_buffer *memory, fl_patch *picture,
                        fl_error *err);
