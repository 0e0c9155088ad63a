/* The two XML documents of S3 that Feedline reads: a page of a listing, and an error. */
#pragma once

#include <stdbool.h>

#include "kernels/base/arena.h"
#include "kernels/base/buffer.h"

typedef struct {
    const char *key;  /* decoded; a folder's ends in a slash */
    const char *etag; /* empty if there is none */
    int64_t size;
} fl_s3_entry;

/* Starts zeroed. */
typedef struct {
    fl_buffer entries;      /* of fl_s3_entry: the objects and the common prefixes */
    const char *next_token; /* NULL on the last page */
    fl_arena arena;
} fl_s3_page;

/* Reads an answer to ListObjectsV2. Fails with FL_ERR_VALUE unless it is a whole one, so that no
 * other document passes for an empty folder. Free the page even then. */
fl_status fl_s3_page_parse(fl_bytes xml, fl_s3_page *page, fl_error *err);
void fl_s3_page_free(fl_s3_page *page);

/* The other elements of an error may repeat the request's credentials, and are never read. */
typedef struct {
    char code[64], message[256], region[64];
} fl_s3_error;

/* Its members are empty if the body is no such document. */
fl_s3_error fl_s3_error_parse(fl_bytes xml);
