/* The file system as a kind of storage. */
#pragma once

#include "pipeline/storage/storage.h"

/* The handle of an open object is its descriptor. */
extern const fl_storage fl_file_storage;

/* Fails with errno's message, and the status that storage.h gives it. */
fl_status fl_fail_with_errno(fl_error *err);
