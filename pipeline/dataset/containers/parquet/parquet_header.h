/* The header of a Parquet page, which is a struct in Thrift's compact protocol. */
#pragma once

#include "pipeline/dataset/containers/parquet/parquet_input.h"

/* The numbers in both enums are the format's. */
enum { FL_PARQUET_DATA_PAGE = 0, FL_PARQUET_DICTIONARY_PAGE = 2, FL_PARQUET_DATA_PAGE_V2 = 3 };
enum {
    FL_PARQUET_PLAIN = 0,
    FL_PARQUET_PLAIN_DICTIONARY = 2,
    FL_PARQUET_RLE = 3,
    FL_PARQUET_RLE_DICTIONARY = 8
};

/* A member that the page's type lacks is 0. None is negative. */
typedef struct {
    int32_t type;
    int32_t stored_size, inflated_size; /* of all that follows the header */
    int32_t values;                     /* nulls included */
    int32_t encoding;
    int32_t level_encoding; /* of version 1 */

    /* Of version 2, whose levels come first and are never compressed. */
    int32_t nulls, repetition_size, definition_size;
    bool is_uncompressed;
} fl_parquet_header;

/* Leaves the cursor after the header. The page is known to end within the chunk, and its levels
 * within the page. Statistics are passed over without being read. */
fl_status fl_parquet_header_read(fl_parquet_cursor *at, fl_parquet_header *header, fl_error *err);
