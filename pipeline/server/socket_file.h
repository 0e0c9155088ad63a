/* Claims the file of an ipc endpoint. libzmq would delete whatever has the path, a live daemon's
 * socket or a regular file included, so it is handed a socket that already listens. */
#pragma once

#include <sys/types.h>

#include "kernels/base/status.h"

/* Replaces only a socket that nobody listens on, and removes those that killed private daemons
 * left in the same folder. `path` fits a socket address. */
fl_status fl_socket_file_listen(const char *path, int backlog, int *descriptor, ino_t *inode,
                                fl_error *err);
