#include "pipeline/dataset/containers/parquet/parquet_page.h"

#include <assert.h>
#include <string.h>

#include <snappy-c.h>
#include <zstd_errors.h>

enum {
    LENGTH_BYTES = 4, /* before each value */
    BLOCK_BYTES = 64 << 10,
    CODEC_BITS = 2, /* at the low end of an extent's `detail` */

    /* Snappy's preamble is the inflated size. Then come elements, which are literals and copies. */
    MAX_PREAMBLE_BYTES = 5,
    MAX_TAG_BYTES = 5,                     /* all of an element but a literal's bytes */
    MAX_SNAPPY_GROWTH = MAX_TAG_BYTES + 1, /* a literal of one byte under the longest tag */
    MAX_SNAPPY_RATIO = 22,                 /* a copy of 64 bytes takes three */
};

/* Snappy */

/* Inflates a run of elements. The MAX_PREAMBLE_BYTES before them are overwritten. */
static bool inflate_elements(uint8_t *elements, size_t stored_size, uint8_t *out, size_t size)
{
    uint8_t preamble[MAX_PREAMBLE_BYTES];
    size_t length = 0;
    assert(size <= UINT32_MAX);
    for (size_t rest = size; length == 0 || rest > 0; rest >>= 7)
        preamble[length++] = (rest & 0x7f) | (rest > 0x7f ? 0x80 : 0);
    memcpy(elements - length, preamble, length);
    return snappy_uncompress((const char *)elements - length, stored_size + length, (char *)out,
                             &size) == SNAPPY_OK;
}

typedef struct {
    int64_t stored_size, size;
    int64_t distance; /* back to the source of a copy; 0 for a literal */
} snappy_element;

/* False if the tag is cut short or invalid. */
static bool parse_element(const uint8_t *tag, int64_t available, snappy_element *element)
{
    static const int distance_bytes[] = {0, 1, 2, 4};
    int kind = *tag & 3, high = *tag >> 2;
    int extra = kind == 0 ? FL_MAX(high - 59, 0) : distance_bytes[kind];
    if (1 + extra > available)
        return false;
    int64_t number = fl_parquet_little_endian(tag + 1, extra);
    if (kind == 0) {
        int64_t size = (extra ? number : high) + 1;
        *element = (snappy_element){1 + extra + size, size};
    } else if (kind == 1) {
        *element = (snappy_element){1 + extra, (high & 7) + 4, (high >> 3) << 8 | number};
    } else {
        *element = (snappy_element){1 + extra, high + 1, number};
    }
    return element->stored_size <= available && (kind == 0 || element->distance > 0);
}

static fl_status fail_snappy(fl_error *err)
{
    return fl_parquet_fail_corrupt(err, "a page is not valid snappy data");
}

static int64_t stored_left(const fl_parquet_page *page)
{
    return page->stored.offset + page->stored.size - page->block_stored_end;
}

/* Gives the stored bytes after the block: `size` or more, or else all that the page has left. */
static fl_status view_stored(fl_parquet_page *page, int64_t size, fl_bytes *view, fl_error *err)
{
    int64_t left = stored_left(page);
    *view = (fl_bytes){0};
    if (left > 0)
        FL_TRY(fl_parquet_input_view(page->input, page->block_stored_end, FL_MIN(size, left),
                                     FL_PARQUET_SEQUENTIAL, view, err));
    view->size = FL_MIN((int64_t)view->size, left);
    return FL_OK;
}

static fl_status inflate_snappy(fl_parquet_page *page, fl_byte_range stored, int64_t size,
                                fl_error *err)
{
    FL_TRY(fl_buffer_resize(&page->inflated, size, err));
    FL_TRY(fl_buffer_resize(&page->compressed, MAX_PREAMBLE_BYTES + stored.size, err));
    uint8_t *elements = page->compressed.data + MAX_PREAMBLE_BYTES;
    for (int64_t done = 0, part; done < stored.size; done += part) {
        fl_bytes view;
        FL_TRY(fl_parquet_input_view(page->input, stored.offset + done, 1, FL_PARQUET_SEQUENTIAL,
                                     &view, err));
        part = FL_MIN((int64_t)view.size, stored.size - done);
        memcpy(elements + done, view.data, part);
    }
    page->is_inflated = true;
    return inflate_elements(elements, stored.size, page->inflated.data, size) ? FL_OK
                                                                              : fail_snappy(err);
}

static fl_status check_page_size(const fl_parquet_page *page, int limit, const char *kind,
                                 fl_error *err)
{
    int64_t size = FL_MAX(page->size, page->stored.size);
    if (size <= limit)
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "a %s has %lld MiB, and would be inflated from its start for each image; the "
                   "limit is %d MiB, so " FL_PARQUET_SMALLER_PAGES,
                   kind, (long long)((size - 1) >> 20) + 1, limit >> 20);
}

/* Only parses the tags. The extents that earlier blocks gave stay right if this one depends on
 * them. */
static fl_status next_snappy_block(fl_parquet_page *page, fl_error *err)
{
    /* The window then holds all of a usual block, which is not read again to be inflated. */
    fl_bytes view;
    FL_TRY(view_stored(page, (int64_t)snappy_max_compressed_length(BLOCK_BYTES), &view, err));
    bool is_independent = true;
    int64_t size = 0;
    while (size < BLOCK_BYTES && page->block_start + size < page->size) {
        if (view.size < MAX_TAG_BYTES)
            FL_TRY(view_stored(page, MAX_TAG_BYTES, &view, err));
        snappy_element element;
        if (view.size == 0 || !parse_element(view.data, stored_left(page), &element) ||
            element.distance > page->block_start + size)
            return fail_snappy(err);
        is_independent &= element.distance <= size;
        size += element.size;
        page->block_stored_end += element.stored_size;
        size_t passed = FL_MIN((size_t)element.stored_size, view.size);
        view = (fl_bytes){view.data + passed, view.size - passed};
    }
    page->block_end += size;
    if (page->block_end > page->size)
        return fail_snappy(err);
    if (page->is_dependent)
        return FL_OK;
    page->is_inflated = false;
    if (is_independent && size <= BLOCK_BYTES)
        return FL_OK;
    page->is_dependent = true;
    FL_TRY(check_page_size(page, FL_PARQUET_MAX_DEPENDENT_SNAPPY_PAGE,
                           "snappy page without independent blocks", err));
    return inflate_snappy(page, page->stored, page->size, err);
}

static fl_status open_snappy(fl_parquet_page *page, fl_error *err)
{
    fl_parquet_cursor at = {page->input, page->stored.offset};
    uint64_t size;
    FL_TRY(fl_parquet_read_varint(fl_parquet_cursor_byte, &at, &size, err));
    page->stored = (fl_byte_range){at.offset, page->stored.offset + page->stored.size - at.offset};
    page->block_stored_end = at.offset;
    bool fits = size == (uint64_t)page->size && page->size <= page->stored.size * MAX_SNAPPY_RATIO;
    return fits ? FL_OK : fail_snappy(err);
}

/* Zstandard */

/* A new context has to fault in its window, which costs more than inflating a small page. So a few
 * are kept for any thread to take, unless their window is beyond the 8 MiB of levels up to 19. */
enum { SPARE_CONTEXTS = 32, MAX_SPARE_CONTEXT_BYTES = 9 << 20 };
static _Atomic(ZSTD_DCtx *) spare_contexts[SPARE_CONTEXTS];

/* NULL if memory is short. */
static ZSTD_DCtx *take_context(void)
{
    for (int i = 0; i < SPARE_CONTEXTS; i++) {
        ZSTD_DCtx *context = atomic_exchange(&spare_contexts[i], NULL);
        if (context)
            return context;
    }
    return ZSTD_createDCtx();
}

static void return_context(ZSTD_DCtx *context)
{
    if (context && ZSTD_sizeof_DCtx(context) <= MAX_SPARE_CONTEXT_BYTES) {
        ZSTD_DCtx_reset(context, ZSTD_reset_session_only);
        for (int i = 0; i < SPARE_CONTEXTS && context; i++)
            context = atomic_exchange(&spare_contexts[i], context);
    }
    ZSTD_freeDCtx(context);
}

/* Fails with FL_ERR_VALUE if the data is invalid, or if there is room for output and it ends. */
static fl_status run_zstd(ZSTD_DCtx *context, ZSTD_outBuffer *out, ZSTD_inBuffer *in,
                          bool *is_in_frame, fl_error *err)
{
    size_t before = in->pos + out->pos, result = ZSTD_decompressStream(context, out, in);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return fl_fail_memory(err);
    if (ZSTD_isError(result) || in->pos + out->pos == before)
        return fl_parquet_fail_corrupt(err, "a page is not valid zstd data");
    *is_in_frame = result != 0;
    return FL_OK;
}

/* The block may be empty. */
static fl_status next_zstd_block(fl_parquet_page *page, fl_error *err)
{
    fl_bytes view;
    FL_TRY(view_stored(page, 1, &view, err));
    ZSTD_inBuffer in = {view.data, view.size};
    ZSTD_outBuffer out = {page->inflated.data, page->inflated.size};
    FL_TRY(run_zstd(page->zstd, &out, &in, &page->is_in_frame, err));
    page->block_stored_end += (int64_t)in.pos;
    page->block_end += (int64_t)out.pos;
    return page->block_end <= page->size
               ? FL_OK
               : fl_parquet_fail_corrupt(err, "a page is larger than its header says");
}

static fl_status open_zstd(fl_parquet_page *page, fl_error *err)
{
    FL_TRY(check_page_size(page, FL_PARQUET_MAX_ZSTD_PAGE, "zstd page", err));
    if (!page->zstd && !(page->zstd = take_context()))
        return fl_fail_memory(err);
    ZSTD_DCtx_reset(page->zstd, ZSTD_reset_session_only);
    page->is_inflated = true;
    return fl_buffer_resize(&page->inflated, BLOCK_BYTES, err);
}

/* Passing through a page */

fl_status fl_parquet_page_open(fl_parquet_page *page, fl_parquet_codec codec, fl_byte_range stored,
                               int64_t size, fl_error *err)
{
    assert(stored.size >= 0 && stored.offset + stored.size <= page->input->end && size >= 0);
    /* A writer may store nothing for no contents, whatever the codec. */
    *page = (fl_parquet_page){.input = page->input,
                              .size = size,
                              .codec = stored.size > 0 ? codec : FL_PARQUET_UNCOMPRESSED,
                              .stored = stored,
                              .block_stored_end = stored.offset,
                              .inflated = page->inflated,
                              .compressed = page->compressed,
                              .zstd = page->zstd};
    if (page->codec == FL_PARQUET_SNAPPY)
        return open_snappy(page, err);
    if (page->codec == FL_PARQUET_ZSTD)
        return open_zstd(page, err);
    page->block_end = size;
    page->block_stored_end += size;
    return size == stored.size ? FL_OK
                               : fl_parquet_fail_corrupt(err, "an uncompressed page has two sizes");
}

static fl_status next_block(fl_parquet_page *page, fl_error *err)
{
    page->block_start = page->block_end;
    page->block_stored_start = page->block_stored_end;
    return page->codec == FL_PARQUET_SNAPPY ? next_snappy_block(page, err)
                                            : next_zstd_block(page, err);
}

/* Moves on to the block in which the next `size` bytes end. */
static fl_status reach(fl_parquet_page *page, int64_t size, fl_error *err)
{
    if (size > page->size - page->position)
        return fl_parquet_fail_corrupt(err, "a page ends before its values do");
    while (page->block_end < page->position + size)
        FL_TRY(next_block(page, err));
    return FL_OK;
}

fl_status fl_parquet_page_skip(fl_parquet_page *page, int64_t size, fl_error *err)
{
    assert(size >= 0);
    FL_TRY(reach(page, size, err));
    page->position += size;
    return FL_OK;
}

fl_status fl_parquet_page_byte(void *context, uint8_t *byte, fl_error *err)
{
    fl_parquet_page *page = context;
    FL_TRY(reach(page, 1, err));
    int64_t position = page->position++;
    if (page->codec == FL_PARQUET_UNCOMPRESSED)
        return fl_parquet_cursor_byte(
            &(fl_parquet_cursor){page->input, page->stored.offset + position}, byte, err);
    if (!page->is_inflated) {
        fl_byte_range stored = {page->block_stored_start,
                                page->block_stored_end - page->block_stored_start};
        FL_TRY(inflate_snappy(page, stored, page->block_end - page->block_start, err));
    }
    *byte = page->inflated.data[position - (page->is_dependent ? 0 : page->block_start)];
    return FL_OK;
}

fl_status fl_parquet_page_number(fl_parquet_page *page, int size, uint32_t *number, fl_error *err)
{
    uint8_t bytes[sizeof *number];
    assert(size <= (int)sizeof bytes);
    for (int i = 0; i < size; i++)
        FL_TRY(fl_parquet_page_byte(page, &bytes[i], err));
    *number = fl_parquet_little_endian(bytes, size);
    return FL_OK;
}

fl_status fl_parquet_page_value(fl_parquet_page *page, fl_extent *extent, fl_error *err)
{
    FL_TRY(reach(page, 1, err));
    int64_t start = page->position;
    int64_t offset = page->block_stored_start, skipped = start - page->block_start;
    uint32_t size;
    FL_TRY(fl_parquet_page_number(page, LENGTH_BYTES, &size, err));
    FL_TRY(fl_parquet_page_skip(page, size, err));
    if (page->codec == FL_PARQUET_UNCOMPRESSED) {
        *extent = (fl_extent){page->stored.offset + start, size};
        return FL_OK;
    }
    if (page->codec == FL_PARQUET_ZSTD || page->is_dependent) {
        offset = page->stored.offset;
        skipped = start;
    }
    *extent = (fl_extent){offset, size, .stored_size = page->block_stored_end - offset,
                          .skipped = skipped, .detail = page->codec};
    if (page->codec == FL_PARQUET_SNAPPY)
        extent->detail |= (page->block_end - page->position) << CODEC_BITS;
    else if (stored_left(page) > 0)
        extent->stored_size++; /* zstd counts a frame's last byte only when all output is taken */
    return FL_OK;
}

fl_status fl_parquet_page_finish(fl_parquet_page *page, fl_error *err)
{
    FL_TRY(fl_parquet_page_skip(page, page->size - page->position, err));
    while (page->codec == FL_PARQUET_ZSTD && (page->is_in_frame || stored_left(page) > 0))
        FL_TRY(next_block(page, err));
    return stored_left(page) == 0 ? FL_OK : fail_snappy(err);
}

void fl_parquet_page_free(fl_parquet_page *page)
{
    fl_buffer_free(&page->inflated);
    fl_buffer_free(&page->compressed);
    return_context(page->zstd);
    page->zstd = NULL;
}

/* Reading one value. One buffer holds the inflated bytes and, after them, the stored ones, so that
 * a reader allocates nothing once its buffer has grown. */

static fl_status fail_value(fl_error *err)
{
    return fl_fail(err, FL_ERR_BAD_SAMPLE,
                   "the value is corrupt, or no longer where it was when the table was listed");
}

/* Puts the stored bytes after `room` others. */
static fl_status read_stored(fl_object object, int64_t offset, size_t size, size_t room,
                             fl_buffer *bytes, fl_error *err)
{
    size_t got;
    FL_TRY(fl_buffer_resize(bytes, room + size, err));
    FL_TRY(fl_object_read(object, offset, bytes->data + room, size, &got, err));
    return got == size ? FL_OK : fail_value(err);
}

/* Leaves only the value whose length is at `start`. */
static fl_status keep_value(fl_buffer *bytes, size_t start, int64_t size, fl_error *err)
{
    if (fl_parquet_little_endian(bytes->data + start, LENGTH_BYTES) != size)
        return fail_value(err);
    memmove(bytes->data, bytes->data + start + LENGTH_BYTES, size);
    bytes->size = size;
    return FL_OK;
}

static fl_status read_snappy(fl_object object, fl_extent extent, fl_buffer *bytes, fl_error *err)
{
    int64_t unused = (int64_t)extent.skipped + (extent.detail >> CODEC_BITS);
    int64_t size = unused + LENGTH_BYTES + extent.size, stored_size = extent.stored_size;
    if (unused > FL_PARQUET_MAX_DEPENDENT_SNAPPY_PAGE || size > stored_size * MAX_SNAPPY_RATIO ||
        stored_size > size * MAX_SNAPPY_GROWTH)
        return fail_value(err);
    size_t room = size + MAX_PREAMBLE_BYTES;
    FL_TRY(read_stored(object, extent.offset, stored_size, room, bytes, err));
    if (!inflate_elements(bytes->data + room, stored_size, bytes->data, size))
        return fail_value(err);
    return keep_value(bytes, extent.skipped, extent.size, err);
}

static fl_status fill_from_zstd(ZSTD_DCtx *context, ZSTD_outBuffer out, ZSTD_inBuffer *in,
                                fl_error *err)
{
    while (out.pos < out.size) {
        fl_status status = run_zstd(context, &out, in, &(bool){0}, err);
        if (status != FL_OK)
            return status == FL_ERR_VALUE ? fail_value(err) : status;
    }
    return FL_OK;
}

/* What precedes the value passes through the same `room` bytes, and is dropped. */
static fl_status inflate_zstd(ZSTD_DCtx *context, fl_extent extent, size_t room, fl_buffer *bytes,
                              fl_error *err)
{
    ZSTD_inBuffer in = {bytes->data + room, extent.stored_size};
    for (size_t left = extent.skipped, part; left > 0; left -= part) {
        part = FL_MIN(left, BLOCK_BYTES);
        FL_TRY(fill_from_zstd(context, (ZSTD_outBuffer){bytes->data, part}, &in, err));
    }
    FL_TRY(fill_from_zstd(context, (ZSTD_outBuffer){bytes->data, LENGTH_BYTES + extent.size}, &in,
                          err));
    return keep_value(bytes, 0, extent.size, err);
}

static fl_status read_zstd(fl_object object, fl_extent extent, fl_buffer *bytes, fl_error *err)
{
    int64_t size = extent.skipped + (LENGTH_BYTES + extent.size);
    if (FL_MAX(size, extent.stored_size) > FL_PARQUET_MAX_ZSTD_PAGE)
        return fail_value(err);
    size_t room = FL_MAX(LENGTH_BYTES + extent.size, BLOCK_BYTES);
    FL_TRY(read_stored(object, extent.offset, extent.stored_size, room, bytes, err));
    /* However large its window is, zstd touches no more of it than it inflates. */
    if (bytes->allocator)
        FL_TRY(bytes->allocator->count(bytes->allocator, size, err));
    ZSTD_DCtx *context = take_context();
    if (!context)
        return fl_fail_memory(err);
    fl_status status = inflate_zstd(context, extent, room, bytes, err);
    return_context(context);
    return status;
}

fl_status fl_parquet_read_value(const fl_container *container, fl_object object, fl_extent extent,
                                fl_buffer *bytes, fl_error *err)
{
    (void)container;
    if (extent.offset < 0 || extent.offset > INT64_MAX / 2 || extent.size < 0 ||
        extent.size > INT32_MAX)
        return fail_value(err);
    switch (extent.detail & ((1 << CODEC_BITS) - 1)) {
    case FL_PARQUET_UNCOMPRESSED:
        FL_TRY(read_stored(object, extent.offset, LENGTH_BYTES + extent.size, 0, bytes, err));
        return keep_value(bytes, 0, extent.size, err);
    case FL_PARQUET_SNAPPY:
        return read_snappy(object, extent, bytes, err);
    case FL_PARQUET_ZSTD:
        return read_zstd(object, extent, bytes, err);
    default:
        return fail_value(err);
    }
}
