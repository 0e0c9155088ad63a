#include "stages/decode/sparse_file.h"

#include <assert.h>
#include <stdlib.h>

enum {
    /* A header is parsed in many tiny reads, which mostly fall close together. */
    HEADER_BLOCK = 4 << 10,
    MAX_HEADER_BYTES = 16 << 20,
    /* Reading a gap of this size costs no more than a further system call. */
    MAX_GAP = 4 << 10,
};

typedef struct {
    fl_byte_range range;
    size_t start; /* of its bytes */
} piece;

static const piece *pieces_of(const fl_loaded_ranges *loaded)
{
    return (const piece *)loaded->pieces.data;
}

static size_t count_pieces(const fl_loaded_ranges *loaded)
{
    return loaded->pieces.size / sizeof(piece);
}

static int64_t end_of(fl_byte_range range)
{
    return range.offset + range.size;
}

void fl_sparse_file_set_allocator(fl_sparse_file *file, fl_allocator *allocator)
{
    file->header.bytes.allocator = file->window.bytes.allocator = allocator;
}

void fl_sparse_file_reset(fl_sparse_file *file)
{
    file->is_frozen = false;
    file->failure.status = FL_OK;
    file->fetched_bytes = 0;
    file->wanted.size = file->header.pieces.size = file->window.pieces.size = 0;
    file->header.bytes.size = 0;
}

void fl_sparse_file_free(fl_sparse_file *file)
{
    fl_buffer_free(&file->wanted);
    fl_buffer_free(&file->header.pieces);
    fl_buffer_free(&file->header.bytes);
    fl_buffer_free(&file->window.pieces);
    fl_buffer_free(&file->window.bytes);
}

/* Keeps the outcome if it is the file's first failure, and gives that failure. */
static fl_status keep_first_failure(fl_sparse_file *file, fl_status status, fl_error *err)
{
    if (file->failure.status != FL_OK)
        *err = file->failure;
    else if (status != FL_OK)
        file->failure = *err;
    return file->failure.status;
}

static fl_status fetch(fl_sparse_file *file, const fl_byte_range *ranges, size_t count,
                       uint8_t *out, fl_error *err)
{
    FL_TRY(file->fetch(file, ranges, count, out, err));
    for (size_t i = 0; i < count; i++)
        file->fetched_bytes += ranges[i].size;
    return FL_OK;
}

/* Loading ahead */

fl_status fl_sparse_file_want(fl_sparse_file *file, fl_byte_range range, fl_error *err)
{
    assert(range.offset >= 0 && range.size > 0 && end_of(range) <= file->size);
    return fl_buffer_append(&file->wanted, &range, sizeof range, err);
}

static int compare_offsets(const void *left, const void *right)
{
    const fl_byte_range *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* Sorts the ranges, joins those that overlap or nearly touch, and gives how many are left. A gap is
 * never larger than the range after it, so this at most doubles the bytes. */
static size_t merge_ranges(fl_byte_range *ranges, size_t count)
{
    qsort(ranges, count, sizeof *ranges, compare_offsets);
    fl_byte_range *last = ranges;
    for (const fl_byte_range *next = ranges + 1; next < ranges + count; next++) {
        if (next->offset - end_of(*last) <= FL_MIN(MAX_GAP, next->size))
            last->size = FL_MAX(end_of(*last), end_of(*next)) - last->offset;
        else
            *++last = *next;
    }
    return (size_t)(last - ranges) + 1;
}

static fl_status load_window(fl_sparse_file *file, fl_byte_range *ranges, size_t count,
                             fl_error *err)
{
    fl_loaded_ranges *window = &file->window;
    count = merge_ranges(ranges, count);
    FL_TRY(fl_buffer_resize(&window->pieces, count * sizeof(piece), err));
    size_t size = 0;
    for (size_t i = 0; i < count; size += (size_t)ranges[i++].size)
        ((piece *)window->pieces.data)[i] = (piece){ranges[i], size};
    FL_TRY(fl_buffer_resize(&window->bytes, size, err));
    return fetch(file, ranges, count, window->bytes.data, err);
}

fl_status fl_sparse_file_load(fl_sparse_file *file, fl_error *err)
{
    size_t count = file->wanted.size / sizeof(fl_byte_range);
    file->wanted.size = 0;
    FL_TRY(keep_first_failure(file, FL_OK, err));
    if (count == 0 || file->is_frozen)
        return FL_OK;
    return keep_first_failure(
        file, load_window(file, (fl_byte_range *)file->wanted.data, count, err), err);
}

/* Reading */

static const uint8_t *find_in_piece(const fl_loaded_ranges *loaded, size_t i, fl_byte_range range)
{
    const piece *p = &pieces_of(loaded)[i];
    if (range.offset < p->range.offset || end_of(range) > end_of(p->range))
        return NULL;
    return loaded->bytes.data + p->start + (range.offset - p->range.offset);
}

static const uint8_t *find_loaded(const fl_sparse_file *file, fl_byte_range range)
{
    size_t after = 0; /* the window's pieces ascend, and this is the first that starts too late */
    for (size_t high = count_pieces(&file->window); after < high;) {
        size_t middle = (after + high) / 2;
        if (pieces_of(&file->window)[middle].range.offset <= range.offset)
            after = middle + 1;
        else
            high = middle;
    }
    const uint8_t *found = after > 0 ? find_in_piece(&file->window, after - 1, range) : NULL;
    for (size_t i = count_pieces(&file->header); !found && i-- > 0;)
        found = find_in_piece(&file->header, i, range);
    return found;
}

static fl_status add_to_header(fl_sparse_file *file, fl_byte_range blocks, fl_error *err)
{
    fl_loaded_ranges *header = &file->header;
    piece added = {blocks, header->bytes.size};
    FL_TRY(fl_buffer_reserve(&header->bytes, added.start + (size_t)blocks.size, err));
    FL_TRY(fetch(file, &blocks, 1, header->bytes.data + added.start, err));
    header->bytes.size += (size_t)blocks.size;
    return fl_buffer_append(&header->pieces, &added, sizeof added, err);
}

static fl_status read_on_demand(fl_sparse_file *file, fl_byte_range range, fl_buffer *scratch,
                                const uint8_t **data, fl_error *err)
{
    int64_t start = range.offset - range.offset % HEADER_BLOCK;
    int64_t end = (end_of(range) + HEADER_BLOCK - 1) / HEADER_BLOCK * HEADER_BLOCK;
    fl_byte_range blocks = {start, FL_MIN(end, file->size) - start};
    if (!file->is_frozen && (int64_t)file->header.bytes.size + blocks.size <= MAX_HEADER_BYTES) {
        FL_TRY(add_to_header(file, blocks, err));
        *data = find_loaded(file, range);
        return FL_OK;
    }
    FL_TRY(fl_buffer_resize(scratch, (size_t)range.size, err));
    *data = scratch->data;
    return fetch(file, &range, 1, scratch->data, err);
}

fl_status fl_sparse_file_read(fl_sparse_file *file, fl_byte_range range, fl_buffer *scratch,
                              fl_bytes *bytes, fl_error *err)
{
    assert(range.offset >= 0 && range.size > 0 && end_of(range) <= file->size);
    FL_TRY(keep_first_failure(file, FL_OK, err));
    *bytes = (fl_bytes){find_loaded(file, range), (size_t)range.size};
    if (bytes->data)
        return FL_OK;
    if (range.size > FL_MAX(file->max_window_bytes, MAX_HEADER_BYTES))
        return fl_fail(err, FL_ERR_BAD_SAMPLE,
                       "a part of it has %lld bytes, over source.max_file_size (%lld)",
                       (long long)range.size, (long long)file->max_window_bytes);
    return keep_first_failure(file, read_on_demand(file, range, scratch, &bytes->data, err), err);
}
