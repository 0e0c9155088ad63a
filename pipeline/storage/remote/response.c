#include "pipeline/storage/remote/response.h"

#include <stdio.h>
#include <string.h>

#include <xxhash.h>

#include "pipeline/support/text.h"

uint64_t fl_etag_hash(const char *etag)
{
    etag += strncmp(etag, "W/", 2) == 0 ? 2 : 0;
    size_t length = strlen(etag);
    if (length >= 2 && *etag == '"' && etag[length - 1] == '"') {
        etag++;
        length -= 2;
    }
    return length > 0 ? XXH3_64bits(etag, length) : 0;
}

/* The limit keeps sums of offsets from overflowing. */
static int64_t count_in(const char *text)
{
    int64_t count;
    return text && fl_text_to_count(text, &count) && count < INT64_C(1) << 60 ? count : -1;
}

/* Such as "bytes 0-99/1000". In place of the range or the total there may be an asterisk. */
static void read_range(fl_response_head *head, char *value)
{
    strsep(&value, " =");
    char *range = strsep(&value, "/");
    head->first = count_in(strsep(&range, "-"));
    head->last = count_in(range);
    head->total = count_in(value);
}

void fl_response_head_add_line(fl_response_head *head, const char *line, size_t length)
{
    char copy[1024], *value = copy;
    snprintf(copy, sizeof copy, "%.*s", (int)FL_MIN(length, sizeof copy), line);
    copy[strcspn(copy, "\r\n")] = '\0';
    if (strncmp(copy, "HTTP/", 5) == 0) {
        strsep(&value, " ");
        int64_t status = count_in(strsep(&value, " "));
        *head = (fl_response_head){(int)FL_MIN(status, 999), -1, -1, -1, -1};
        return;
    }
    const char *name = strsep(&value, ":");
    if (!value)
        return;
    value = fl_text_trim(value);
    if (strcasecmp(name, "Content-Length") == 0)
        head->length = count_in(value);
    else if (strcasecmp(name, "Content-Range") == 0)
        read_range(head, value);
    else if (strcasecmp(name, "Transfer-Encoding") == 0)
        head->is_chunked = strcasestr(value, "chunked") != NULL;
    else if (strcasecmp(name, "ETag") == 0)
        head->etag = fl_etag_hash(value);
    else if (strcasecmp(name, "Last-Modified") == 0)
        head->modified = XXH3_64bits(value, strlen(value));
    else if (strcasecmp(name, "x-amz-bucket-region") == 0)
        snprintf(head->region, sizeof head->region, "%s", value);
}

static fl_status check_range(const fl_response_head *head, int64_t body_size, int64_t start,
                             int64_t end, fl_error *err)
{
    if (head->total < 0)
        return fl_fail(err, FL_ERR_REFUSED, "the server does not say how large the object is");
    if (head->first != start || head->last < start || head->last + 1 != FL_MIN(end, head->total))
        return fl_fail(err, FL_ERR_REFUSED, "the server sends another range than was asked for");
    if (body_size != head->last + 1 - head->first)
        return fl_fail(err, FL_ERR_IO, "the answer is not as long as its range");
    return FL_OK;
}

/* Some servers send a range with the status 200, and it must not pass for the whole object. */
static bool is_part(const fl_response_head *head)
{
    return head->last >= 0 && (head->first > 0 || head->last + 1 != head->total);
}

fl_status fl_response_content(const fl_response_head *head, int64_t body_size, int64_t start,
                              int64_t end, fl_content *content, fl_error *err)
{
    *content = (fl_content){.validator = head->etag ? head->etag : head->modified};
    if (head->status == 416) { /* the object ends before the range; S3 does not say where */
        content->object_size = start == 0 ? 0 : head->total;
        if (head->total > start)
            return fl_fail(err, FL_ERR_REFUSED, "the server refuses a range that the object has");
        if (content->object_size < 0)
            return fl_fail(err, FL_ERR_REFUSED, "the object has changed, and is shorter now");
        return FL_OK;
    }
    if (head->status == 206 || (end > 0 && is_part(head))) {
        content->offset = start;
        content->object_size = head->total;
        return check_range(head, body_size, start, end, err);
    }
    if (head->length < 0 && !head->is_chunked)
        return fl_fail(err, FL_ERR_REFUSED,
                       "the server gives no Content-Length, so a cut answer could pass for a whole "
                       "one");
    content->object_size = head->is_chunked ? body_size : head->length;
    content->ignores_ranges = end > 0 && (start > 0 || content->object_size > end);
    if (body_size != content->object_size)
        return fl_fail(err, FL_ERR_IO, "the answer is not as long as it says");
    return FL_OK;
}

static const char *reason_of(int status)
{
    switch (status) {
    case 401:
    case 403:
        return "access is denied";
    case 404:
    case 410:
        return "there is no such object";
    case 429:
        return "the server asks for fewer requests";
    default:
        return status >= 500 ? "the server fails" : "the server refuses the request";
    }
}

fl_status fl_response_failure(const fl_response_head *head, const fl_s3_error *error, fl_error *err)
{
    int code = head->status;
    bool lacks_bucket = strcmp(error->code, "NoSuchBucket") == 0;
    fl_status status = FL_ERR_REFUSED;
    if (code == 408 || code == 429 || (code >= 500 && code != 501 && code != 505) ||
        strcmp(error->code, "RequestTimeout") == 0)
        status = FL_ERR_IO;
    else if ((code == 404 || code == 410) && !lacks_bucket)
        status = FL_ERR_MISSING;
    fl_error_set(err, status, "%s (HTTP %d",
                 lacks_bucket ? "there is no such bucket" : reason_of(code), code);
    if (*error->code && code != 404)
        fl_error_append(err, ", %s%s%s", error->code, *error->message ? ": " : "", error->message);
    return fl_error_append(err, ")");
}
