/* Where S3's buckets are, and who we are to it. A thread renews the credentials before they expire,
 * so no request waits for that. Any thread may call these functions. */
#pragma once

#include "pipeline/storage/remote/options.h"
#include "pipeline/storage/remote/s3/aws_profile.h"
#include "pipeline/support/log.h"

enum { FL_BUCKET_SIZE = 256, FL_REGION_SIZE = 64 };

typedef struct fl_s3 fl_s3;

/* Finds the endpoint, the region and the credentials, which may run a program. It makes no request.
 * The log must outlast the result. */
fl_status fl_s3_new(const fl_storage_opts *opts, const fl_log *log, fl_s3 **s3, fl_error *err);
void fl_s3_destroy(fl_s3 **s3);

/* Empty for Amazon's own. */
const char *fl_s3_endpoint(const fl_s3 *s3);

/* Gives the URL of `target`, which is a slash, an encoded key and perhaps a query, and the region
 * to sign for. The caller frees the URL; NULL when out of memory. */
char *fl_s3_url(fl_s3 *s3, const char *bucket, const char *target, char region[FL_REGION_SIZE]);

/* Notes the region that a server has named for a bucket. False if that is no region's name. */
bool fl_s3_set_region(fl_s3 *s3, const char *bucket, const char *region);

void fl_s3_credentials(fl_s3 *s3, fl_aws_credentials *credentials);

/* Has them renewed soon, since a server has called them expired. */
void fl_s3_renew_credentials(fl_s3 *s3);
