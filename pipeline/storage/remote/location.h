/* Turns the URL of an object into what is sent to a server. A recipe's URLs may hold secrets: a
 * signed query, or a user and a password. Those are taken out before anything is listed, kept here
 * as grants, and put back into requests to the same server. */
#pragma once

#include <limits.h>

#include "pipeline/storage/remote/s3/s3.h"

enum { FL_TARGET_SIZE = 3 * PATH_MAX };

typedef struct {
    char bucket[FL_BUCKET_SIZE]; /* empty for HTTP */
    bool takes_token;            /* the bearer token may go to its server */
    uint64_t key;                /* names the object, whichever way it was signed; never 0 */
    uint64_t query_hash;         /* of the parameters that are part of its name, or 0 */
    char target[FL_TARGET_SIZE]; /* a whole HTTP URL, or what fl_s3_url takes */
} fl_location;

/* Starts zeroed. */
typedef struct {
    struct fl_grant *first;
    fl_arena arena;
} fl_grants;

/* Notes that the recipe names this HTTP URL, and replaces it by one without secrets, which lasts as
 * long as the grants. */
fl_status fl_grants_add(fl_grants *grants, const char **url, fl_error *err);
void fl_grants_free(fl_grants *grants);

/* Escapes that the URL has stay as they are, and what may not stand in a URL is escaped. */
fl_status fl_location_of_http(const fl_grants *grants, const char *url, fl_location *location,
                              fl_error *err);

/* The key is taken literally, but for empty parts, . and .., which mean what they do on a disk.
 * `key` gets the result of that, without a slash at either end. */
fl_status fl_location_of_s3(const char *endpoint, const char *url, char key[PATH_MAX],
                            fl_location *location, fl_error *err);

/* The `key` of the location of that S3 key. A folder's key ends in a slash. */
uint64_t fl_s3_object_key(const char *endpoint, const char *bucket, const char *key);

/* Escapes every byte but letters, digits, -._~ and those of `kept`, as Signature V4 does. Returns
 * the new end, or NULL if that would not be before `end` or `out` is NULL. */
char *fl_percent_encode(const char *text, size_t length, const char *kept, char *out,
                        const char *end);

/* Whether two HTTP URLs have the same scheme, host and port, as they are written. */
bool fl_is_same_origin(const char *url, const char *other);
