/* A request for a range of an object, and one attempt at it with libcurl. transfers.h decides when
 * attempts are made. */
#pragma once

#include <sys/queue.h>

#include <curl/curl.h>

#include "pipeline/storage/remote/location.h"
#include "pipeline/storage/remote/response.h"
#include "pipeline/storage/remote/spare_buffers.h"

typedef struct fl_attempt fl_attempt;

typedef struct fl_request {
    /* Set by the caller, as in fl_location. The texts last until the request has ended. */
    const char *bucket, *target;
    bool takes_token;
    fl_s3 *s3;          /* NULL for HTTP */
    int64_t start, end; /* an `end` of 0 asks for no range */
    int64_t max_whole;  /* the most that it takes from a server that sends everything */
    bool is_probe;      /* the object may well end before `end` */
    bool wants_no_body; /* the size and the version are enough */
    bool is_awaited;    /* a thread blocks on it, so it starts at once and is given up in time */
    atomic_bool is_cancelled;
    /* Called once, on the transfers' thread and with their lock held. It may free the request. */
    void (*on_end)(struct fl_request *request);
    _Atomic uint64_t sequence; /* its place in line (see transfers.h); the caller may lower it */

    /* The result, once it has ended. */
    fl_error error;
    fl_content content;
    fl_buffer body;

    /* The transfers'. */
    bool is_taken; /* under the lock; until then the caller may widen the range */
    bool has_started;
    int64_t submitted_at, not_before, reserved_bytes;
    int failures, redirects, hedges;
    char *redirect;          /* the URL to use in place of the target, or NULL */
    fl_content recalled;     /* what an earlier request found behind that URL; or of size 0 */
    fl_attempt *attempts[2]; /* the second runs beside a straggler */
    TAILQ_ENTRY(fl_request) link;
} fl_request;

/* What all attempts share. */
typedef struct {
    const char *authorities, *authority_folder; /* NULL for libcurl's own */
    char *token_header;                         /* or NULL */
} fl_client_settings;

/* From the environment and the system's usual places. The caller frees `token_header`. */
fl_status fl_client_settings_find(fl_client_settings *settings, fl_error *err);

/* It is used for one request after another. */
struct fl_attempt {
    CURL *curl;
    fl_spare_buffers *spares;
    fl_request *request;
    struct curl_slist *headers;
    char *url, region[FL_REGION_SIZE];
    bool has_credentials, can_renew;
    int64_t credentials_expire;
    fl_response_head head;
    fl_buffer body;
    enum { FL_NOT_STOPPED, FL_STOPPED_AS_ENOUGH, FL_STOPPED_TOO_LARGE, FL_STOPPED_NO_MEMORY } stop;
    int64_t began_at, answered_at, heard_at; /* the second is 0 until the answer's first byte */
    char curl_message[CURL_ERROR_SIZE];
    fl_attempt *next_idle;
};

/* NULL when out of memory. */
fl_attempt *fl_attempt_new(const fl_client_settings *settings, fl_spare_buffers *spares);
void fl_attempt_destroy(fl_attempt **attempt);

/* Readies `curl` for the request. Credentials go only to the server of the request's own target. */
fl_status fl_attempt_prepare(fl_attempt *attempt, fl_request *request,
                             const fl_client_settings *settings, fl_error *err);

/* Frees what belongs to its last request. */
void fl_attempt_clear(fl_attempt *attempt);

typedef enum {
    FL_ATTEMPT_ENDS_REQUEST, /* the request has its result, which may be an error */
    FL_ATTEMPT_FAILED,       /* for now; the request's error says why */
    FL_ATTEMPT_REDIRECTED,   /* the next attempt goes elsewhere, at once */
} fl_attempt_outcome;

fl_attempt_outcome fl_attempt_conclude(fl_attempt *attempt, CURLcode result);
