/* Signature V4 for a GET. libcurl could sign too, but its versions disagree on the canonical form:
 * 7.88 takes a URL as it is, and 8.14 signs the %2B of a query wrongly. */
#pragma once

#include <time.h>

#include "pipeline/storage/remote/s3/aws_profile.h"

/* Whole header lines, all of which have to be sent. */
typedef struct {
    int count;
    const char *lines[5];
    char texts[sizeof(fl_aws_credentials) + 4096];
} fl_signed_headers;

/* The URL must be canonical already: escaped as by fl_percent_encode, with its parameters sorted.
 * False if it is too long. */
bool fl_sign_request(const char *url, const char *region, const fl_aws_credentials *credentials,
                     time_t now, fl_signed_headers *headers);
