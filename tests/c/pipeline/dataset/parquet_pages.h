/* Writes the pages of a Parquet column for tests, also such as no library would. */
#pragma once

#include "kernels/base/buffer.h"

/* The numbers are the format's. */
enum { DATA_PAGE = 0, INDEX_PAGE = 1, DICTIONARY_PAGE = 2, DATA_PAGE_V2 = 3 };
enum { PLAIN = 0, PLAIN_DICTIONARY = 2, RLE = 3, BIT_PACKED = 4, RLE_DICTIONARY = 8 };

/* Of a string literal, which may hold zeros. */
#define BYTES(text) ((fl_bytes){(const uint8_t *)(text), sizeof(text) - 1})

typedef struct {
    int type, rows, encoding;
    fl_bytes levels, contents;

    int nulls;            /* of version 2 */
    bool is_uncompressed; /* of version 2 */
    int level_encoding;   /* of version 1; 0 for RLE */
    fl_bytes stored;      /* if set, written instead of the compressed contents */
    int claimed_size;     /* if set, the inflated size in the header */
    fl_bytes more_fields; /* at the end of the header */
} page_spec;

void put_bytes(fl_buffer *out, fl_bytes bytes);
void put_varint(fl_buffer *out, uint64_t number);

/* Puts the length first, as for a plain value. */
void put_value(fl_buffer *out, fl_bytes value);

/* `codec` is as in fl_parquet_chunk. */
void put_compressed(fl_buffer *out, const char *codec, fl_bytes contents);
void put_page(fl_buffer *out, const char *codec, page_spec page);
