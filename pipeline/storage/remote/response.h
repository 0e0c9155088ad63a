/* What an HTTP answer means. An answer counts only if it is certainly whole and is the range that
 * was asked for, since any other would pass for a bad sample. */
#pragma once

#include "pipeline/storage/remote/s3/xml.h"

/* Numbers that the server has not given are -1. */
typedef struct {
    int status;
    int64_t length;             /* Content-Length */
    int64_t first, last, total; /* Content-Range */
    bool is_chunked;
    uint64_t etag, modified; /* hashes of ETag and Last-Modified, or 0 */
    char region[64];         /* x-amz-bucket-region */
} fl_response_head;

/* Takes one line of the head. A status line starts it afresh. */
void fl_response_head_add_line(fl_response_head *head, const char *line, size_t length);

/* The same whether the tag comes from a header or a listing; 0 if it is empty. */
uint64_t fl_etag_hash(const char *etag);

/* Which part of which object a body is. */
typedef struct {
    int64_t offset, object_size;
    uint64_t validator; /* changes with the object; 0 if the server gives none */
    bool ignores_ranges;
} fl_content;

static inline bool fl_response_has_content(const fl_response_head *head)
{
    return head->status == 200 || head->status == 206;
}

/* For an answer with content, or with status 416, to a request for the bytes from `start` up to
 * `end`. An `end` of 0 stands for a request without a range. Fails with FL_ERR_IO if another try
 * may help, and otherwise with FL_ERR_REFUSED. */
fl_status fl_response_content(const fl_response_head *head, int64_t body_size, int64_t start,
                              int64_t end, fl_content *content, fl_error *err);

/* For any other answer. Fails with FL_ERR_IO if another try may help, with FL_ERR_MISSING if there
 * is no such object, and otherwise with FL_ERR_REFUSED. */
fl_status fl_response_failure(const fl_response_head *head, const fl_s3_error *error,
                              fl_error *err);
