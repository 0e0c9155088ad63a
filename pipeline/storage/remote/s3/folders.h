/* S3 has only keys. A folder is whatever some key continues with a slash. These functions block. */
#pragma once

#include "pipeline/storage/remote/objects.h"

typedef struct {
    fl_objects *objects;
    fl_s3 *s3;
} fl_s3_store;

/* As their namesakes of storage.h. Listing also notes the size and the version of every object. */
fl_status fl_s3_describe(fl_s3_store store, const char *url, fl_object_info *info, fl_error *err);
fl_status fl_s3_list(fl_s3_store store, const char *url, const fl_folder_visitor *visitor,
                     fl_error *err);
fl_status fl_s3_match(fl_s3_store store, const char *pattern, fl_path_visitor *visit, void *context,
                      fl_error *err);
