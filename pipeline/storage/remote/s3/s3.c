#include "pipeline/storage/remote/s3/s3.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"
#include "pipeline/support/url.h"

/* Credentials that name no expiry may still be replaced in their file. */
#define RENEWAL_WITHOUT_EXPIRY (300 * FL_SECOND)
#define RENEWAL_MARGIN (300 * FL_SECOND)
#define RENEWAL_AFTER_FAILURE (5 * FL_SECOND)
#define LEAST_RENEWAL_INTERVAL FL_SECOND

static const char dns_letters[] = "abcdefghijklmnopqrstuvwxyz0123456789-";

typedef struct bucket_region {
    char bucket[FL_BUCKET_SIZE], region[FL_REGION_SIZE];
    struct bucket_region *next;
} bucket_region;

struct fl_s3 {
    const fl_log *log;
    char endpoint[1024], region[FL_REGION_SIZE];
    pthread_t renewer;
    bool has_renewer;
    atomic_bool stopping;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    fl_aws_credentials credentials;
    int64_t renewed_at, renew_at;
    bucket_region *regions;
};

/* Credentials */

/* With the lock held. Short-lived credentials are renewed halfway through what is left of them. */
static void accept_credentials(fl_s3 *s3, const fl_aws_credentials *credentials)
{
    int64_t wait = RENEWAL_WITHOUT_EXPIRY;
    if (credentials->expires) {
        int64_t seconds = credentials->expires - fl_clock_read(CLOCK_REALTIME) / FL_SECOND - 1;
        int64_t left = FL_MIN(seconds, 24 * 3600) * FL_SECOND;
        wait = FL_MAX(FL_MAX(left - RENEWAL_MARGIN, left / 2), LEAST_RENEWAL_INTERVAL);
    }
    s3->credentials = *credentials;
    s3->renew_at = fl_now() + wait;
}

static void *run_renewer(void *argument)
{
    fl_s3 *s3 = argument;
    bool was_failing = false;
    pthread_mutex_lock(&s3->lock);
    while (!s3->stopping) {
        if (fl_now() < s3->renew_at) {
            struct timespec until = fl_timespec(s3->renew_at);
            pthread_cond_timedwait(&s3->changed, &s3->lock, &until);
            continue;
        }
        pthread_mutex_unlock(&s3->lock);
        fl_aws_credentials found;
        fl_error err = {.message = "the profile has none any more"};
        bool is_found =
            fl_aws_credentials_find(&s3->stopping, &found, &err) == FL_OK && *found.key_id;
        if (!is_found && !was_failing && !s3->stopping)
            fl_log_line(s3->log, "cannot renew the AWS credentials, and will keep trying: %s",
                        err.message);
        was_failing = !is_found;
        pthread_mutex_lock(&s3->lock);
        s3->renewed_at = fl_now();
        s3->renew_at = s3->renewed_at + RENEWAL_AFTER_FAILURE;
        if (is_found)
            accept_credentials(s3, &found);
    }
    pthread_mutex_unlock(&s3->lock);
    return NULL;
}

static fl_status sign_in(fl_s3 *s3, fl_error *err)
{
    fl_aws_credentials found;
    FL_TRY(fl_aws_credentials_find(&s3->stopping, &found, err));
    accept_credentials(s3, &found);
    if (found.is_renewable)
        FL_TRY(fl_thread_start(&s3->renewer, "credentials", run_renewer, s3, err));
    s3->has_renewer = found.is_renewable;
    return FL_OK;
}

void fl_s3_credentials(fl_s3 *s3, fl_aws_credentials *credentials)
{
    pthread_mutex_lock(&s3->lock);
    *credentials = s3->credentials;
    pthread_mutex_unlock(&s3->lock);
}

void fl_s3_renew_credentials(fl_s3 *s3)
{
    pthread_mutex_lock(&s3->lock);
    s3->renew_at = FL_MIN(s3->renew_at, s3->renewed_at + LEAST_RENEWAL_INTERVAL);
    pthread_cond_signal(&s3->changed);
    pthread_mutex_unlock(&s3->lock);
}

/* Endpoints and regions */

/* It becomes part of a host's name. */
static bool is_region(const char *text)
{
    size_t length = strlen(text);
    return length > 0 && length < FL_REGION_SIZE && !strpbrk(text, "./:@?#\\ \t\r\n");
}

static const char *first_given(const char *option, const char *variable, const char *other_variable,
                               const char *setting)
{
    const char *values[] = {option, fl_variable(variable), fl_variable(other_variable), setting};
    for (size_t i = 0; i < FL_COUNT(values); i++)
        if (values[i] && *values[i])
            return values[i];
    return NULL;
}

static fl_status locate(fl_s3 *s3, const fl_storage_opts *opts, const fl_aws_profile *profile,
                        fl_error *err)
{
    const char *region =
        first_given(opts->region, "AWS_REGION", "AWS_DEFAULT_REGION", profile->region);
    if (region && !is_region(region))
        return fl_fail(err, FL_ERR_VALUE, "'%s' is no region; see storage.region and AWS_REGION",
                       region);
    snprintf(s3->region, sizeof s3->region, "%s", region ? region : "us-east-1");
    const char *endpoint =
        first_given(opts->endpoint, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", profile->endpoint);
    if (!endpoint)
        return FL_OK;
    size_t length = strlen(endpoint);
    if (!fl_is_http_url(endpoint) || strpbrk(endpoint, "?@ ") || length >= sizeof s3->endpoint)
        return fl_fail(err, FL_ERR_VALUE,
                       "the S3 endpoint must look like https://HOST or http://HOST:PORT; see "
                       "storage.endpoint and AWS_ENDPOINT_URL");
    memcpy(s3->endpoint, endpoint, length - (endpoint[length - 1] == '/'));
    return FL_OK;
}

fl_status fl_s3_new(const fl_storage_opts *opts, const fl_log *log, fl_s3 **s3, fl_error *err)
{
    if (!(*s3 = malloc(sizeof **s3)))
        return fl_fail_memory(err);
    **s3 = (fl_s3){.log = log, .lock = PTHREAD_MUTEX_INITIALIZER};
    fl_condition_init(&(*s3)->changed);
    fl_aws_profile profile;
    fl_status status = fl_aws_profile_load(&profile, err);
    if (status == FL_OK)
        status = locate(*s3, opts, &profile, err);
    fl_aws_profile_free(&profile);
    if (status == FL_OK && !opts->anonymous)
        status = sign_in(*s3, err);
    if (status != FL_OK)
        fl_s3_destroy(s3);
    return status;
}

void fl_s3_destroy(fl_s3 **s3)
{
    fl_s3 *s = *s3;
    if (!s)
        return;
    pthread_mutex_lock(&s->lock);
    s->stopping = true;
    pthread_cond_signal(&s->changed);
    pthread_mutex_unlock(&s->lock);
    if (s->has_renewer)
        pthread_join(s->renewer, NULL);
    for (bucket_region *known = s->regions, *next; known; known = next) {
        next = known->next;
        free(known);
    }
    free(s);
    *s3 = NULL;
}

const char *fl_s3_endpoint(const fl_s3 *s3)
{
    return s3->endpoint;
}

static bucket_region *find_bucket(const fl_s3 *s3, const char *bucket)
{
    bucket_region *known = s3->regions;
    while (known && strcmp(known->bucket, bucket) != 0)
        known = known->next;
    return known;
}

bool fl_s3_set_region(fl_s3 *s3, const char *bucket, const char *region)
{
    if (!is_region(region))
        return false;
    pthread_mutex_lock(&s3->lock);
    bucket_region *known = find_bucket(s3, bucket);
    if (!known && (known = calloc(1, sizeof *known))) {
        snprintf(known->bucket, sizeof known->bucket, "%s", bucket);
        known->next = s3->regions;
        s3->regions = known;
    }
    if (known)
        snprintf(known->region, sizeof known->region, "%s", region);
    pthread_mutex_unlock(&s3->lock);
    return known != NULL;
}

char *fl_s3_url(fl_s3 *s3, const char *bucket, const char *target, char region[FL_REGION_SIZE])
{
    pthread_mutex_lock(&s3->lock);
    const bucket_region *known = find_bucket(s3, bucket);
    memcpy(region, known ? known->region : s3->region, FL_REGION_SIZE);
    pthread_mutex_unlock(&s3->lock);
    const char *domain = strncmp(region, "cn-", 3) == 0 ? "amazonaws.com.cn" : "amazonaws.com";
    char *url;
    int length;
    if (*s3->endpoint)
        length = asprintf(&url, "%s/%s%s", s3->endpoint, bucket, target);
    else if (bucket[strspn(bucket,
                           dns_letters)]) /* Amazon's certificate covers no name with a dot */
        length = asprintf(&url, "https://s3.%s.%s/%s%s", region, domain, bucket, target);
    else
        length = asprintf(&url, "https://%s.s3.%s.%s%s", bucket, region, domain, target);
    return length < 0 ? NULL : url;
}
