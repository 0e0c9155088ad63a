/* Where objects were last found after a redirect, so that further ranges go straight there.
 *
 * Such a URL may expire, or come to give something else. So its answer counts only if it is of the
 * version that was found there, and otherwise the request starts again from its own target. One
 * thread at a time. */
#pragma once

#include "pipeline/storage/remote/request.h"

typedef struct {
    uint64_t target_hash;
    char *url; /* NULL in an empty slot */
    fl_content content;
} fl_known_redirect;

/* Starts zeroed. A collision or a lack of memory only costs a request. */
typedef struct {
    fl_known_redirect slots[4096];
} fl_known_redirects;

/* Before a request's first attempt. It may set `redirect` and `recalled`. */
void fl_known_redirects_recall(fl_known_redirects *known, fl_request *request);

/* After an attempt that has given the request a result, or has failed. False if the result does not
 * count, since it came from a recalled URL. */
bool fl_known_redirects_learn(fl_known_redirects *known, fl_request *request);

void fl_known_redirects_free(fl_known_redirects *known);
