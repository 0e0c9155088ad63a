#include "clients/c/transport/requests.h"

#include <stdlib.h>

fl_batch_request *fl_batch_requests_find(const fl_batch_requests *requests, fl_slice slice)
{
    fl_batch_request *request;
    TAILQ_FOREACH (request, requests, link)
        if (request->wanted && fl_slice_equal(request->slice, slice))
            break;
    return request;
}

static bool is_among(fl_slice slice, const fl_slice *slices, int count)
{
    for (int i = 0; i < count; i++)
        if (fl_slice_equal(slice, slices[i]))
            return true;
    return false;
}

fl_status fl_batch_requests_want(fl_batch_requests *requests, const fl_slice *slices, int count,
                                 bool *changed, fl_error *err)
{
    fl_batch_request *request;
    *changed = false;
    TAILQ_FOREACH (request, requests, link) {
        request->wanted = request->wanted && is_among(request->slice, slices, count);
        *changed |= !request->wanted;
    }
    for (int i = 0; i < count; i++) {
        if (fl_batch_requests_find(requests, slices[i]))
            continue;
        if (!(request = calloc(1, sizeof *request)))
            return fl_fail_memory(err);
        request->slice = slices[i];
        request->wanted = *changed = true;
        TAILQ_INSERT_TAIL(requests, request, link);
    }
    return FL_OK;
}

void fl_batch_requests_remove(fl_batch_requests *requests, fl_batch_request *request)
{
    TAILQ_REMOVE(requests, request, link);
    feedline_batch_release(&request->batch);
    free(request);
}

void fl_batch_requests_clear(fl_batch_requests *requests)
{
    for (fl_batch_request *request = TAILQ_FIRST(requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        fl_batch_requests_remove(requests, request);
    }
}
