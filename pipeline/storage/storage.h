/* Reading a dataset's files, and telling whether one has changed. */
#pragma once

#include <sys/stat.h>

#include "kernels/base/buffer.h"

/* Opens a file for one read. No descriptor is kept for longer: shards can outnumber the limit, and
 * one held across a remount would fail for good. Fails with FL_ERR_MISSING or FL_ERR_IO. */
fl_status fl_storage_open(const char *path, int *file, fl_error *err);

/* Replaces the buffer's contents. Fails with FL_ERR_IO if the file ends too soon. */
fl_status fl_storage_read(int file, int64_t offset, int64_t size, fl_buffer *bytes, fl_error *err);

/* A number that changes when the file is written to or replaced. It also changes after a harmless
 * chmod or copy, so a difference is only a reason to look again. */
uint64_t fl_storage_version(const struct stat *about);

/* Whether the file's last write fell in the same tick of the file system's clock as `time`. Another
 * write in that tick would have left the file's version as it is. */
bool fl_storage_was_written_at(const struct stat *about, struct timespec time);

/* Waits for that tick to pass, so that any later write changes the version. Only a file that has
 * just been written causes a wait: some milliseconds, or seconds where times are whole seconds. */
void fl_storage_await_next_tick(const struct stat *about);
