/* Reading from a mapped file that anyone may cut short at any time.
 *
 * Touching a page that has left the file raises SIGBUS. These functions catch that signal during
 * their own reads, and leave any other SIGBUS to the handler that the process had before. */
#pragma once

#include "kernels/base/buffer.h"

/* Maps `size` bytes of the file for reading, whether or not it is that long yet. */
fl_status fl_mapping_open(int descriptor, size_t size, fl_bytes *mapping, fl_error *err);
void fl_mapping_close(fl_bytes *mapping);

/* Whether that part is in the page cache, so that reading it will not wait for a disk. */
bool fl_mapping_is_resident(fl_bytes part);

/* False if the file does not have that part, or the disk fails. Any thread may call it, and that
 * thread no longer blocks SIGBUS afterwards. */
bool fl_mapping_copy(fl_bytes part, void *out);
