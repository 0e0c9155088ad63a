#include "clients/c/api.h"

#include <string.h>

#include "kernels/base/tensor.h"
#include "pipeline/support/text.h"

enum { MAX_STRUCT_SIZE = 4096 };

_Static_assert((int)FEEDLINE_REFUSED == (int)FL_ERR_REFUSED, "the statuses are in step");
_Static_assert((int)FEEDLINE_UINT16 == (int)FL_UINT16, "the dtypes are in step");

const char *feedline_version(void)
{
    return FEEDLINE_VERSION;
}

const char *feedline_status_name(feedline_status status)
{
    return (unsigned)status < FL_STATUS_COUNT ? fl_status_names[status] : NULL;
}

const char *feedline_dtype_name(feedline_dtype dtype)
{
    return (unsigned)dtype < FL_DTYPE_COUNT ? fl_dtype_names[dtype] : NULL;
}

feedline_status fl_api_result(fl_status status, const fl_error *err, feedline_error *out)
{
    if (status != FL_OK && out)
        fl_text_escape(err->message, out->message, sizeof out->message);
    return (feedline_status)status;
}

fl_status fl_api_options(const void *given, void *options, size_t size, fl_error *err)
{
    size_t given_size = given ? *(const size_t *)given : 0;
    if (given_size < sizeof(size_t) || given_size > MAX_STRUCT_SIZE)
        return fl_fail(err, FL_ERR_VALUE, "the options must begin as their _INIT macro sets them");
    for (size_t at = size; at < given_size; at++)
        if (((const unsigned char *)given)[at] != 0)
            return fl_fail(err, FL_ERR_VALUE, "an option needs a later libfeedline than %s",
                           FEEDLINE_VERSION);
    memcpy(options, given, FL_MIN(given_size, size));
    return FL_OK;
}
