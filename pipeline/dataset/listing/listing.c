/* The file is a header, the columns' arrays, a description of the whole, and a checksum for each
 * block of the arrays. */
#include "pipeline/dataset/listing/listing.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the arrays are used where they lie");

/* As in PNG, the first byte is not text, and the last show a transfer that changed line endings. */
#define MAGIC "\211FLIST\r\n"

enum { VERSION = 1, WORD = sizeof(uint64_t), BLOCK_BYTES = 16 << 10, MAX_LABEL_WIDTH = 1 << 24 };

typedef struct {
    char magic[WORD];
    uint64_t version;
    uint64_t arrays_size, description_size;
    uint64_t checksum; /* of the fields above, the description and the blocks' checksums */
} file_header;

struct fl_listing_file {
    const char *name;
    fl_mapped_file mapping;
    file_header header; /* as it was when the file was opened */
    const uint8_t *arrays;
    const uint64_t *checksums;
    atomic_bool *is_verified; /* for each block */
    atomic_bool is_damaged;
    const void *blank_label;
    fl_arena arena; /* holds the description */
};

static uint64_t padded(uint64_t size)
{
    return (size + WORD - 1) / WORD * WORD;
}

static uint64_t block_count(uint64_t arrays_size)
{
    return (arrays_size + BLOCK_BYTES - 1) / BLOCK_BYTES;
}

/* The seed tells blocks that have changed places. */
static uint64_t block_checksum(const uint8_t *bytes, size_t size, uint64_t block)
{
    return XXH3_64bits_withSeed(bytes, size, block);
}

static uint64_t header_checksum(const file_header *header, fl_bytes description, fl_bytes checksums)
{
    uint64_t hash = XXH3_64bits(header, offsetof(file_header, checksum));
    hash = XXH3_64bits_withSeed(description.data, description.size, hash);
    return XXH3_64bits_withSeed(checksums.data, checksums.size, hash);
}

size_t fl_listing_row_size(const fl_listing_column *column)
{
    switch (column->encoding) {
    case FL_ENCODING_INT64:
        return sizeof(int64_t);
    case FL_ENCODING_FLOAT32:
        return column->width * sizeof(float);
    case FL_ENCODING_MEMBER:
        return sizeof(fl_extent);
    default:
        return 0;
    }
}

int fl_listing_find_inline(const fl_listing *listing, const char *name)
{
    for (int i = 0; i < listing->column_count; i++)
        if (listing->columns[i].encoding == FL_ENCODING_TEXT &&
            strcmp(listing->columns[i].name, name) == 0)
            return i;
    return -1;
}

/* Writing */

/* After a failure, further calls do nothing. */
typedef struct {
    fl_buffer bytes;
    fl_status status;
    fl_error *err;
} description_writer;

static void put_bytes(description_writer *out, const void *bytes, size_t size)
{
    if (out->status == FL_OK)
        out->status = fl_buffer_append(&out->bytes, bytes, size, out->err);
}

static void put_word(description_writer *out, uint64_t word)
{
    put_bytes(out, &word, WORD);
}

static void put_text(description_writer *out, const char *text)
{
    put_bytes(out, text ? text : "", text ? strlen(text) + 1 : 1);
}

static void put_texts(description_writer *out, fl_texts texts)
{
    put_word(out, texts.count);
    for (int i = 0; i < texts.count; i++)
        put_text(out, texts.at[i]);
}

static void put_parts(description_writer *out, const fl_listing *listing)
{
    put_word(out, listing->part_count);
    for (int64_t i = 0; i < listing->part_count; i++) {
        const fl_listing_part *part = &listing->parts[i];
        uint32_t bits;
        memcpy(&bits, &part->share, sizeof bits);
        put_word(out, part->end);
        put_word(out, bits);
        put_texts(out, part->options);
        put_text(out, part->choice);
    }
}

static void put_annotations(description_writer *out, const fl_annotations *annotations)
{
    const fl_annotation_format *format = &annotations->format;
    put_word(out, format->has_masks);
    put_word(out, format->has_text_ids);
    put_word(out, format->keypoint_count);
    put_word(out, format->flip_order ? format->keypoint_count : 0);
    for (int i = 0; format->flip_order && i < format->keypoint_count; i++)
        put_word(out, format->flip_order[i]);
    put_texts(out, annotations->keypoint_names);
    put_word(out, annotations->has_text_class_ids);
    put_texts(out, annotations->class_ids);
    put_word(out, annotations->object_count);
    for (int kind = 0; kind < FL_PROBLEM_KIND_COUNT; kind++) {
        put_word(out, annotations->problems[kind].count);
        put_texts(out, annotations->problems[kind].examples);
    }
}

static void put_description(description_writer *out, const fl_listing *listing)
{
    put_word(out, listing->size);
    put_word(out, listing->largest_label);
    put_word(out, listing->fingerprint);
    put_word(out, listing->former_fingerprint);
    put_word(out, listing->faults);
    put_word(out, listing->has_twin_shards);
    put_word(out, listing->covers_lengths);
    put_text(out, listing->correction);
    put_texts(out, listing->classes);
    put_texts(out, listing->label_headings);
    put_texts(out, listing->notes);
    put_texts(out, listing->warnings);
    put_texts(out, listing->options);
    put_parts(out, listing);
    put_word(out, listing->container_count);
    for (int64_t i = 0; i < listing->container_count; i++) {
        const fl_container *container = &listing->containers[i];
        put_text(out, container->type->name);
        put_text(out, container->path);
        put_text(out, container->label_extension);
        put_word(out, container->version);
        put_word(out, container->index_hash);
        put_word(out, container->bulk_count);
        put_bytes(out, container->bulk, container->bulk_count * sizeof *container->bulk);
    }
    put_word(out, listing->column_count);
    for (int i = 0; i < listing->column_count; i++) {
        const fl_listing_column *column = &listing->columns[i];
        put_text(out, column->name);
        put_text(out, column->root);
        put_text(out, column->suffix);
        put_text(out, column->type);
        put_word(out, column->is_undeclared);
        put_word(out, column->role);
        put_word(out, column->encoding);
        put_word(out, column->width);
        put_word(out, column->number);
        put_word(out, column->texts.size);
    }
    if (listing->annotations.column > 0)
        put_annotations(out, &listing->annotations);
    put_bytes(out, &(uint64_t){0}, padded(out->bytes.size) - out->bytes.size);
}

enum { PENDING_BYTES = 64 * BLOCK_BYTES };

typedef struct {
    int descriptor;
    uint64_t written;    /* of the arrays */
    fl_buffer pending;   /* whole blocks, unless they are the last */
    fl_buffer checksums; /* of uint64_t */
} array_writer;

static fl_status flush(array_writer *out, fl_error *err)
{
    for (size_t start = 0; start < out->pending.size; start += BLOCK_BYTES) {
        uint64_t checksum = block_checksum(out->pending.data + start,
                                           FL_MIN(out->pending.size - start, BLOCK_BYTES),
                                           out->checksums.size / WORD);
        FL_TRY(fl_buffer_append(&out->checksums, &checksum, WORD, err));
    }
    FL_TRY(fl_local_write(out->descriptor, (int64_t)(sizeof(file_header) + out->written),
                          fl_buffer_bytes(&out->pending), err));
    out->written += out->pending.size;
    out->pending.size = 0;
    return FL_OK;
}

static fl_status write_array(array_writer *out, fl_bytes array, fl_error *err)
{
    for (size_t done = 0, part; done < array.size; done += part) {
        if (out->pending.size == PENDING_BYTES)
            FL_TRY(flush(out, err));
        part = FL_MIN(array.size - done, PENDING_BYTES - out->pending.size);
        FL_TRY(fl_buffer_append(&out->pending, array.data + done, part, err));
        fl_discard_pages((fl_bytes){array.data + done, part});
    }
    return fl_buffer_append(&out->pending, &(uint64_t){0}, padded(array.size) - array.size, err);
}

static fl_status write_parts(const fl_listing *listing, array_writer *out, fl_bytes description,
                             fl_error *err)
{
    for (int i = 0; i < listing->column_count; i++) {
        const fl_listing_column *column = &listing->columns[i];
        assert(column->ends.size ==
               (fl_listing_has_texts(column) ? (size_t)listing->size * WORD : 0));
        assert(column->rows.size == listing->size * fl_listing_row_size(column));
        FL_TRY(write_array(out, column->texts, err));
        FL_TRY(write_array(out, column->ends, err));
        FL_TRY(write_array(out, column->rows, err));
    }
    FL_TRY(flush(out, err));
    file_header header = {
        .version = VERSION, .arrays_size = out->written, .description_size = description.size};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    fl_bytes checksums = fl_buffer_bytes(&out->checksums);
    header.checksum = header_checksum(&header, description, checksums);
    int64_t end = (int64_t)(sizeof header + out->written);
    FL_TRY(fl_local_write(out->descriptor, end, description, err));
    FL_TRY(fl_local_write(out->descriptor, end + (int64_t)description.size, checksums, err));
    return fl_local_write(out->descriptor, 0, (fl_bytes){(uint8_t *)&header, sizeof header}, err);
}

fl_status fl_listing_write(const fl_listing *listing, int descriptor, fl_error *err)
{
    assert(!listing->file && listing->size > 0);
    description_writer description = {.err = err};
    array_writer arrays = {.descriptor = descriptor};
    put_description(&description, listing);
    fl_status status = description.status;
    if (status == FL_OK)
        status = write_parts(listing, &arrays, fl_buffer_bytes(&description.bytes), err);
    fl_buffer_free(&description.bytes);
    fl_buffer_free(&arrays.pending);
    fl_buffer_free(&arrays.checksums);
    return status;
}

/* Opening */

/* Once `is_wrong` or `lacks_memory` is set, what it gives is harmless but meaningless. */
typedef struct {
    fl_bytes description, arrays; /* what is left of each */
    fl_arena *arena;
    bool is_wrong, lacks_memory;
} description_reader;

static fl_bytes take_bytes(description_reader *in, fl_bytes *from, uint64_t size, uint64_t skipped)
{
    if (size > from->size || skipped > from->size) {
        in->is_wrong = true;
        return (fl_bytes){0};
    }
    fl_bytes taken = {from->data, size};
    *from = (fl_bytes){from->data + skipped, from->size - skipped};
    return taken;
}

static uint64_t take_word(description_reader *in, uint64_t max)
{
    uint64_t word = 0;
    fl_bytes bytes = take_bytes(in, &in->description, WORD, WORD);
    if (bytes.data)
        memcpy(&word, bytes.data, WORD);
    in->is_wrong |= word > max;
    return word > max ? 0 : word;
}

static const char *take_text(description_reader *in)
{
    size_t size = strnlen((const char *)in->description.data, in->description.size) + 1;
    fl_bytes text = take_bytes(in, &in->description, size, size);
    return text.data ? (const char *)text.data : "";
}

/* Reads a count and makes room for that many items. Each takes at least `stored_size` bytes of the
 * description, which keeps a wrong count from asking for much memory. */
static void *take_table(description_reader *in, size_t stored_size, size_t item_size,
                        int64_t *count)
{
    *count = (int64_t)take_word(in, FL_MIN(in->description.size / stored_size, (size_t)INT_MAX));
    void *table = fl_arena_alloc(in->arena, *count * item_size);
    in->lacks_memory |= !table;
    *count = table ? *count : 0;
    return table;
}

static fl_texts take_texts(description_reader *in)
{
    int64_t count;
    const char **texts = take_table(in, 1, sizeof *texts, &count);
    for (int64_t i = 0; i < count; i++)
        texts[i] = take_text(in);
    return (fl_texts){(int)count, texts};
}

static void take_container(description_reader *in, fl_container *container)
{
    container->type = fl_container_type_find(take_text(in));
    in->is_wrong |= !container->type;
    container->path = take_text(in);
    container->label_extension = take_text(in);
    container->version = take_word(in, UINT64_MAX);
    container->index_hash = take_word(in, UINT64_MAX);
    fl_byte_range *bulk = take_table(in, sizeof *bulk, sizeof *bulk, &container->bulk_count);
    for (int64_t i = 0; i < container->bulk_count; i++) {
        bulk[i].offset = (int64_t)take_word(in, INT64_MAX / 2);
        bulk[i].size = (int64_t)take_word(in, INT64_MAX / 2);
    }
    container->bulk = bulk;
}

static void take_parts(description_reader *in, fl_listing *listing)
{
    fl_listing_part *parts = take_table(in, 3 * (size_t)WORD, sizeof *parts, &listing->part_count);
    int64_t start = 0;
    for (fl_listing_part *part = parts; parts && part < parts + listing->part_count; part++) {
        part->end = (int64_t)take_word(in, listing->size);
        uint32_t bits = (uint32_t)take_word(in, UINT32_MAX);
        memcpy(&part->share, &bits, sizeof bits);
        part->options = take_texts(in);
        part->choice = take_text(in);
        in->is_wrong |= part->end <= start || !(part->share >= 0 && part->share <= 1) ||
                        !fl_source_recorded(part->options, "path");
        start = part->end;
    }
    listing->parts = parts;
    in->is_wrong |=
        listing->part_count > FL_MAX_PARTS || (listing->part_count > 0 && start != listing->size);
}

static fl_bytes take_array(description_reader *in, uint64_t count, uint64_t item_size)
{
    uint64_t size;
    in->is_wrong |= __builtin_mul_overflow(count, item_size, &size);
    return take_bytes(in, &in->arrays, size, padded(size));
}

static bool fits_its_place(const fl_listing_column *column, int position, const fl_listing *listing)
{
    fl_encoding encoding = column->encoding;
    bool is_stored = encoding == FL_ENCODING_FILE || encoding == FL_ENCODING_MEMBER;
    if ((encoding == FL_ENCODING_FLOAT32) != (column->width > 0) ||
        (encoding == FL_ENCODING_MEMBER && listing->container_count == 0))
        return false;
    if (column->role == FL_COLUMN_FIELD)
        return position > FL_COLUMN_LABEL && fl_listing_has_texts(column);
    if (column->role == FL_COLUMN_ANNOTATION)
        return position > FL_COLUMN_LABEL && position == listing->column_count - 1 &&
               encoding == FL_ENCODING_TEXT;
    if (position != (int)column->role)
        return false;
    if (column->role == FL_COLUMN_LABEL)
        return encoding == FL_ENCODING_INT64 || encoding == FL_ENCODING_FLOAT32;
    return is_stored || (column->role == FL_COLUMN_MASK && encoding == FL_ENCODING_DERIVED);
}

static void take_columns(description_reader *in, fl_listing *listing)
{
    listing->column_count = (int)take_word(in, FL_MAX_COLUMNS);
    in->is_wrong |= listing->column_count <= FL_COLUMN_LABEL;
    for (int i = 0; i < listing->column_count; i++) {
        fl_listing_column *column = &listing->columns[i];
        column->name = take_text(in);
        column->root = take_text(in);
        column->suffix = take_text(in);
        column->type = take_text(in);
        column->is_undeclared = take_word(in, 1);
        column->role = (fl_column_role)take_word(in, FL_COLUMN_ANNOTATION);
        column->encoding = (fl_encoding)take_word(in, FL_ENCODING_COUNT - 1);
        column->width = (int)take_word(in, MAX_LABEL_WIDTH);
        column->number = (int)take_word(in, INT_MAX);
        column->texts = take_array(in, take_word(in, UINT64_MAX), 1);
        column->ends = take_array(in, listing->size, fl_listing_has_texts(column) ? WORD : 0);
        column->rows = take_array(in, listing->size, fl_listing_row_size(column));
        in->is_wrong |= !fits_its_place(column, i, listing);
    }
}

static void take_annotations(description_reader *in, fl_listing *listing)
{
    fl_annotations *annotations = &listing->annotations;
    fl_annotation_format *format = &annotations->format;
    annotations->column = listing->column_count - 1;
    format->class_count = listing->classes.count;
    format->has_masks = take_word(in, 1);
    format->has_text_ids = take_word(in, 1);
    format->keypoint_count = (int)take_word(in, FL_MAX_KEYPOINTS);
    int64_t flipped;
    int *order = take_table(in, WORD, sizeof *order, &flipped);
    for (int64_t i = 0; i < flipped; i++)
        order[i] = (int)take_word(in, flipped - 1);
    for (int64_t i = 0; i < flipped; i++)
        in->is_wrong |= order[order[i]] != i;
    format->flip_order = flipped > 0 ? order : NULL;
    annotations->keypoint_names = take_texts(in);
    annotations->has_text_class_ids = take_word(in, 1);
    annotations->class_ids = take_texts(in);
    annotations->object_count = (int64_t)take_word(in, INT64_MAX / FL_MAX_PARTS);
    for (int kind = 0; kind < FL_PROBLEM_KIND_COUNT; kind++) {
        annotations->problems[kind].count = (int64_t)take_word(in, INT64_MAX >> 16);
        annotations->problems[kind].examples = take_texts(in);
    }
    int names = annotations->keypoint_names.count, ids = annotations->class_ids.count;
    in->is_wrong |= (flipped > 0 && flipped != format->keypoint_count) ||
                    (names > 0 && names != format->keypoint_count) ||
                    (ids > 0 && ids != format->class_count);
}

static void take_description(description_reader *in, fl_listing *listing)
{
    listing->size = (int64_t)take_word(in, INT64_MAX);
    listing->largest_label = (int64_t)take_word(in, UINT64_MAX);
    listing->fingerprint = take_word(in, UINT64_MAX);
    listing->former_fingerprint = take_word(in, UINT64_MAX);
    listing->faults = (int64_t)take_word(in, INT64_MAX);
    listing->has_twin_shards = take_word(in, 1);
    listing->covers_lengths = take_word(in, 1);
    listing->correction = take_text(in);
    listing->classes = take_texts(in);
    listing->label_headings = take_texts(in);
    listing->notes = take_texts(in);
    listing->warnings = take_texts(in);
    listing->options = take_texts(in);
    take_parts(in, listing);
    listing->containers =
        take_table(in, 3 * (size_t)WORD, sizeof *listing->containers, &listing->container_count);
    for (int64_t i = 0; i < listing->container_count; i++)
        take_container(in, &listing->containers[i]);
    take_columns(in, listing);
    if (!in->is_wrong && listing->columns[listing->column_count - 1].role == FL_COLUMN_ANNOTATION)
        take_annotations(in, listing);
    int classes = listing->classes.count;
    in->is_wrong |= listing->size == 0 || listing->options.count % 2 != 0 || in->arrays.size > 0 ||
                    listing->largest_label < -1 ||
                    (classes > 0 && listing->largest_label != classes - 1) ||
                    ((listing->has_twin_shards || listing->covers_lengths) &&
                     listing->columns->encoding != FL_ENCODING_MEMBER);
}

bool fl_listing_has_magic(fl_bytes start)
{
    /* Without the line ending, so that a listing which was sent as text is still known. */
    size_t length = strcspn(MAGIC, "\r");
    return start.size >= length && memcmp(start.data, MAGIC, length) == 0;
}

#define REMEDY "; copy it again, or make it again with `feedline index`"

static fl_status read_header(fl_bytes bytes, file_header *header, fl_error *err)
{
    if (!fl_listing_has_magic(bytes))
        return fl_fail(err, FL_ERR_VALUE, "not a listing, as `feedline index` writes them");
    if (bytes.size < sizeof *header)
        return fl_fail(err, FL_ERR_VALUE, "the listing is truncated" REMEDY);
    memcpy(header, bytes.data, sizeof *header);
    if (memcmp(header->magic, MAGIC, sizeof header->magic) != 0 || header->version == 0 ||
        header->arrays_size % WORD != 0 || header->description_size % WORD != 0 ||
        FL_MAX(header->arrays_size, header->description_size) > INT64_MAX / 2)
        return fl_fail(err, FL_ERR_VALUE, "the listing is damaged" REMEDY);
    if (header->version > VERSION)
        return fl_fail(err, FL_ERR_VALUE,
                       "the listing has version %llu, and this release reads up to %d; upgrade "
                       "Feedline, or make it again with `feedline index`",
                       (unsigned long long)header->version, VERSION);
    uint64_t size = sizeof *header + header->arrays_size + header->description_size +
                    block_count(header->arrays_size) * WORD;
    if (size != bytes.size)
        return fl_fail(err, FL_ERR_VALUE, "the listing is %s: it has %zu bytes, not %llu" REMEDY,
                       size > bytes.size ? "truncated" : "damaged", bytes.size,
                       (unsigned long long)size);
    return FL_OK;
}

static fl_status parse_file(fl_listing_file *file, fl_listing *listing, fl_error *err)
{
    static const int64_t no_label = FL_NO_LABEL;
    const file_header *header = &file->header;
    FL_TRY(read_header(file->mapping.bytes, &file->header, err));
    file->arrays = file->mapping.bytes.data + sizeof *header;
    const uint8_t *stored = file->arrays + header->arrays_size;
    size_t blocks = block_count(header->arrays_size);
    fl_bytes checksums = {stored + header->description_size, blocks * WORD};
    file->checksums = (const uint64_t *)checksums.data;

    /* A copy, so that its texts still end where they did if the file is overwritten. */
    const char *copy = fl_arena_text(&file->arena, (const char *)stored, header->description_size);
    if (!copy || !(file->is_verified = calloc(blocks + 1, sizeof *file->is_verified)))
        return fl_fail_memory(err);
    description_reader in = {.description = {(const uint8_t *)copy, header->description_size},
                             .arrays = {file->arrays, header->arrays_size},
                             .arena = &file->arena};
    if (header_checksum(header, in.description, checksums) != header->checksum)
        return fl_fail(err, FL_ERR_VALUE, "the listing is damaged" REMEDY);
    take_description(&in, listing);
    if (in.lacks_memory)
        return fl_fail_memory(err);
    if (in.is_wrong)
        return fl_fail(err, FL_ERR_VALUE,
                       "the listing's description does not fit its columns" REMEDY);
    size_t width = listing->columns[FL_COLUMN_LABEL].width;
    file->blank_label = width > 0 ? fl_arena_alloc(&file->arena, width * sizeof(float)) : &no_label;
    return file->blank_label ? FL_OK : fl_fail_memory(err);
}

fl_status fl_listing_open(fl_mapped_file *mapping, const char *name, fl_listing *listing,
                          fl_error *err)
{
    *listing = (fl_listing){.file = calloc(1, sizeof *listing->file)};
    if (!listing->file) {
        fl_mapped_file_close(mapping);
        return fl_fail_memory(err);
    }
    listing->file->name = name;
    listing->file->mapping = *mapping;
    *mapping = (fl_mapped_file){0};
    fl_status status = parse_file(listing->file, listing, err);
    if (status != FL_OK)
        fl_listing_close(listing);
    return status;
}

void fl_listing_close(fl_listing *listing)
{
    fl_listing_file *file = listing->file;
    if (file) {
        fl_mapped_file_close(&file->mapping);
        fl_arena_free(&file->arena);
        free(file->is_verified);
        free(file);
    }
    *listing = (fl_listing){0};
}

/* Values */

/* Returns `holds`, and takes note if it does not. A builder's values are right by construction. */
static bool expect(const fl_listing *listing, bool holds)
{
    assert(holds || listing->file);
    if (!holds)
        listing->file->is_damaged = true;
    return holds;
}

/* Two threads may both verify a block, which is harmless. */
static bool verify(const fl_listing *listing, const uint8_t *start, size_t size)
{
    fl_listing_file *file = listing->file;
    if (!file)
        return true;
    size_t offset = start - file->arrays;
    for (size_t block = offset / BLOCK_BYTES; block * BLOCK_BYTES < offset + size; block++) {
        if (atomic_load_explicit(&file->is_verified[block], memory_order_relaxed))
            continue;
        size_t first = block * BLOCK_BYTES;
        size_t length = FL_MIN(file->header.arrays_size - first, BLOCK_BYTES);
        if (!expect(listing,
                    block_checksum(file->arrays + first, length, block) == file->checksums[block]))
            return false;
        atomic_store_explicit(&file->is_verified[block], true, memory_order_relaxed);
    }
    return true;
}

/* NULL if it is damaged. */
static const void *find_item(const fl_listing *listing, fl_bytes array, int64_t row, size_t size)
{
    assert(row >= 0 && row < listing->size && size > 0 && array.size > 0);
    const uint8_t *item = array.data + row * size;
    return verify(listing, item, size) ? item : NULL;
}

fl_bytes fl_listing_text(const fl_listing *listing, int column, int64_t row)
{
    static const fl_bytes blank = {(const uint8_t *)"", 0};
    const fl_listing_column *c = &listing->columns[column];
    const uint64_t *end_at = find_item(listing, c->ends, row, WORD);
    const uint64_t *start_at =
        row > 0 ? find_item(listing, c->ends, row - 1, WORD) : &(uint64_t){0};
    if (!start_at || !end_at)
        return blank;
    uint64_t start = *start_at, end = *end_at;
    if (start == end && c->role == FL_COLUMN_FIELD)
        return (fl_bytes){0};
    if (!expect(listing, start < end && end <= c->texts.size) ||
        !verify(listing, c->texts.data + start, end - start))
        return blank;
    return (fl_bytes){c->texts.data + start, end - start - 1};
}

const void *fl_listing_label(const fl_listing *listing, int64_t row)
{
    const fl_listing_column *column = &listing->columns[FL_COLUMN_LABEL];
    const void *label = find_item(listing, column->rows, row, fl_listing_row_size(column));
    if (label && listing->file && column->encoding == FL_ENCODING_INT64) {
        int64_t value = *(const int64_t *)label;
        bool may_be_negative = listing->classes.count == 0 || value == FL_NO_LABEL;
        if (!expect(listing, value <= listing->largest_label && (value >= 0 || may_be_negative)))
            label = NULL;
    }
    return label ? label : listing->file->blank_label;
}

fl_extent fl_listing_extent(const fl_listing *listing, int column, int64_t row)
{
    assert(listing->columns[column].encoding == FL_ENCODING_MEMBER);
    const fl_extent *stored =
        find_item(listing, listing->columns[column].rows, row, sizeof *stored);
    fl_extent extent = stored ? *stored : (fl_extent){0};
    bool fits = extent.container >= 0 && extent.container < listing->container_count &&
                extent.offset >= 0 && extent.size >= 0 && extent.size <= INT64_MAX - extent.offset;
    return expect(listing, fits) ? extent : (fl_extent){0};
}

/* Replacing the file by another of the same name leaves the mapping as it is, but `cp` writes into
 * the same file. The blocks that have been verified would then hold another listing's values. */
static bool is_unchanged(const fl_listing_file *file)
{
    return !file->mapping.can_change ||
           (fl_mapped_file_has_its_size(&file->mapping) &&
            memcmp(file->mapping.bytes.data, &file->header, sizeof file->header) == 0);
}

bool fl_listing_is_readable(const fl_listing *listing)
{
    return !listing->file || is_unchanged(listing->file);
}

static fl_status check_not_overwritten(const fl_listing_file *file, fl_error *err)
{
    if (is_unchanged(file))
        return FL_OK;
    return fl_fail(err, FL_ERR_MISMATCH,
                   "the listing %s has been overwritten since the run began; put the old one back, "
                   "or start the run again",
                   file->name);
}

static fl_status report_damage(const fl_listing_file *file, fl_error *err)
{
    if (file->is_damaged)
        return fl_fail(err, FL_ERR_MISMATCH, "the listing %s is damaged" REMEDY, file->name);
    return FL_OK;
}

fl_status fl_listing_check_damage(const fl_listing *listing, fl_error *err)
{
    if (!listing->file)
        return FL_OK;
    FL_TRY(check_not_overwritten(listing->file, err));
    return report_damage(listing->file, err);
}

fl_status fl_listing_check_row(const fl_listing *listing, int64_t row, fl_error *err)
{
    if (!listing->file)
        return FL_OK;
    FL_TRY(check_not_overwritten(listing->file, err));
    fl_listing_label(listing, row);
    for (int i = 0; i < listing->column_count; i++) {
        if (fl_listing_has_texts(&listing->columns[i]))
            fl_listing_text(listing, i, row);
        if (listing->columns[i].encoding == FL_ENCODING_MEMBER)
            fl_listing_extent(listing, i, row);
    }
    return report_damage(listing->file, err);
}
