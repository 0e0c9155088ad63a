#include "clients/c/gpu/library.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pipeline/support/packet_terms.h"

static _Atomic pid_t opened_in;

static fl_status find_library(char path[PATH_MAX], fl_error *err)
{
    const char *chosen = secure_getenv("FEEDLINE_CUDA_LIBRARY");
    char own_path[PATH_MAX];
    Dl_info own;
    if (chosen && *chosen)
        snprintf(path, PATH_MAX, "%s", chosen);
    else if (dladdr(&opened_in, &own) && realpath(own.dli_fname, own_path))
        snprintf(path, PATH_MAX, "%s/%s", dirname(own_path), FEEDLINE_CUDA_LIBRARY_NAME);
    else
        return fl_fail(err, FL_ERR_MISSING, "libfeedline cannot find its own folder");
    return FL_OK;
}

fl_status fl_gpu_library_open(const fl_gpu_backend **backend, fl_error *err)
{
    if (opened_in != 0 && opened_in != getpid())
        return fl_fail(err, FL_ERR_REFUSED,
                       "CUDA does not work in a child that was forked after "
                       "its parent had used it");
    char path[PATH_MAX];
    FL_TRY(find_library(path, err));
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fl_fail(err, FL_ERR_MISSING, "%s; was Feedline built without CUDA?", dlerror());
    opened_in = getpid();
    const void *(*get_backend)(const char *, int) = dlsym(library, "feedline_cuda_backend");
    *backend = get_backend
                   ? get_backend(FEEDLINE_VERSION, FL_GPU_BACKEND_VERSION(FL_PACKET_VERSION))
                   : NULL;
    if (!*backend)
        return fl_fail(err, FL_ERR_MISMATCH, "%s is not of the same build as libfeedline %s", path,
                       FEEDLINE_VERSION);
    return FL_OK;
}
