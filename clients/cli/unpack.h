/* From a row of a finished batch back to an image. */
#pragma once

#include "pipeline/engine/job.h"

/* Undoes the layout, the dtype and `normalize`. `image` is RGB, and lives in `memory`. */
fl_status fl_unpack_row(const fl_job *job, int view, int row, fl_buffer *memory, fl_patch *image,
                        fl_error *err);
