#include "stages/decode/decoder.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>

#include "stages/decode/codec.h"
#include "stages/decode/conversion.h"
#include "stages/decode/jpeg/indexed_decoder.h"

/* A larger mask that can be read in ranges has only the values under a rectangle checked. */
enum { MAX_CHECKED_MASK_PIXELS = 1 << 20 };

enum { PIECE_PIXELS = 1 << 19 };

bool fl_format_reads_ranges(fl_bytes head)
{
    const fl_codec *codec;
    return fl_codec_find(head, &codec, &(fl_error){0}) == FL_OK && codec->list_ranges;
}

fl_status fl_file_get(fl_image_file *file, fl_byte_range range, fl_bytes *bytes, fl_error *err)
{
    if (range.offset < 0 || range.size < 0 || range.size > fl_file_size(file) - range.offset)
        return fl_fail_sample(err, "the file is truncated: it ends after %lld bytes",
                              (long long)fl_file_size(file));
    if (range.size > 0 && range.offset + range.size > (int64_t)file->bytes.size)
        return fl_sparse_file_read(file->sparse, range, &file->fetched, bytes, err);
    *bytes = (fl_bytes){file->bytes.data + (range.size > 0 ? range.offset : 0), (size_t)range.size};
    return FL_OK;
}

fl_status fl_file_want(fl_image_file *file, fl_byte_range range, fl_error *err)
{
    if (!file->sparse || range.offset < 0 || range.offset >= file->sparse->size || range.size <= 0)
        return FL_OK;
    range.size = FL_MIN(range.size, file->sparse->size - range.offset);
    return fl_sparse_file_want(file->sparse, range, err);
}

/* A failure of storage outranks whatever a codec has made of it. */
static fl_status check_storage(const fl_image_file *file, fl_status status, fl_error *err)
{
    if (!file->sparse || file->sparse->failure.status == FL_OK)
        return status;
    *err = file->sparse->failure;
    return err->status;
}

struct fl_decoder {
    fl_image_file file;
    const fl_codec *codec;
    fl_orientation orientation;
    fl_buffer converted, labels, upright;
};

fl_decoder *fl_decoder_new(void)
{
    fl_decoder *decoder = calloc(1, sizeof *decoder);
    if (decoder && !(decoder->file.indexed = fl_indexed_decoder_new()))
        fl_decoder_destroy(&decoder);
    return decoder;
}

void fl_decoder_set_allocator(fl_decoder *decoder, fl_allocator *allocator)
{
    assert(!decoder->file.pixels.data && !decoder->upright.data);
    decoder->file.pixels.allocator = decoder->upright.allocator = allocator;
    decoder->file.fetched.allocator = allocator;
    decoder->converted.allocator = decoder->labels.allocator = allocator;
    fl_indexed_decoder_set_allocator(decoder->file.indexed, allocator);
}

void fl_decoder_close(fl_decoder *decoder)
{
    if (decoder->file.state)
        decoder->codec->close(&decoder->file);
    decoder->file = (fl_image_file){.pixels = decoder->file.pixels,
                                    .fetched = decoder->file.fetched,
                                    .indexed = decoder->file.indexed};
}

void fl_decoder_destroy(fl_decoder **decoder)
{
    if (!*decoder)
        return;
    fl_decoder_close(*decoder);
    fl_buffer_free(&(*decoder)->file.pixels);
    fl_buffer_free(&(*decoder)->file.fetched);
    fl_indexed_decoder_destroy(&(*decoder)->file.indexed);
    fl_buffer_free(&(*decoder)->converted);
    fl_buffer_free(&(*decoder)->labels);
    fl_buffer_free(&(*decoder)->upright);
    free(*decoder);
    *decoder = NULL;
}

static fl_status check_sides(fl_size size, fl_error *err)
{
    if (FL_MIN(size.width, size.height) < 1 || FL_MAX(size.width, size.height) > FL_MAX_FILE_SIDE)
        return fl_fail_sample(err, "the header says %s, but a side must be 1 to %d pixels",
                              fl_size_describe(size).text, FL_MAX_FILE_SIDE);
    return FL_OK;
}

fl_status fl_decode_check_size(const fl_decode_opts *opts, fl_size size, fl_error *err)
{
    FL_TRY(check_sides(size, err));
    if ((int64_t)size.width * size.height > opts->max_pixels)
        return fl_fail_sample(err, "the header says %s, over decode.max_pixels (%lld)",
                              fl_size_describe(size).text, (long long)opts->max_pixels);
    return FL_OK;
}

fl_status fl_decoder_probe(fl_decoder *decoder, const fl_decode_opts *opts, fl_bytes file,
                           fl_size *size, fl_error *err)
{
    return fl_decoder_probe_sparse(decoder, opts, file, NULL, size, err);
}

fl_status fl_decoder_probe_sparse(fl_decoder *decoder, const fl_decode_opts *opts, fl_bytes head,
                                  fl_sparse_file *sparse, fl_size *size, fl_error *err)
{
    assert(fl_pixel_format_of(opts->dtype, opts->channels));
    fl_decoder_close(decoder);
    decoder->file.opts = opts;
    decoder->file.bytes = head;
    decoder->file.sparse = sparse;
    decoder->file.shrink = 1;
    FL_TRY(fl_codec_find(head, &decoder->codec, err));
    assert(!sparse || decoder->codec->list_ranges);
    FL_TRY(check_storage(&decoder->file, decoder->codec->probe(&decoder->file, err), err));
    FL_TRY(decoder->codec->list_ranges ? check_sides(decoder->file.size, err)
                                       : fl_decode_check_size(opts, decoder->file.size, err));

    decoder->orientation = (fl_orientation){0};
    if (opts->exif)
        FL_TRY(fl_orientation_read(&decoder->file.metadata, &decoder->orientation, err));
    *size = fl_orientation_size(decoder->orientation, decoder->file.size);
    return FL_OK;
}

int fl_decoder_shrink(fl_decoder *decoder, int limit)
{
    fl_image_file *file = &decoder->file;
    while (2 * file->shrink <= FL_MIN(limit, file->max_shrink)) {
        file->shrink *= 2;
        file->size = fl_size_shrunk(file->size, 2);
    }
    return file->shrink;
}

fl_status fl_decoder_probe_mask(fl_decoder *decoder, const fl_decode_opts *mask_opts, fl_bytes head,
                                fl_sparse_file *sparse, fl_size image, fl_error *err)
{
    fl_size size = {0};
    FL_TRY(fl_decoder_probe_sparse(decoder, mask_opts, head, sparse, &size, err));
    if (!fl_size_equal(size, image))
        return fl_fail_sample(err, "it is %s, but the image is %s", fl_size_describe(size).text,
                              fl_size_describe(image).text);
    return FL_OK;
}

/* Tells the allocator what the format's library is about to take. That is counted once for a file,
 * because each further read frees what the one before took. */
static fl_status count_library_bytes(fl_image_file *file, fl_error *err)
{
    fl_allocator *allocator = file->pixels.allocator;
    if (allocator && file->library_bytes > 0)
        FL_TRY(allocator->count(allocator, file->library_bytes, err));
    file->library_bytes = 0;
    return FL_OK;
}

/* Windows: the rectangles of a format that can be read in ranges. */

static fl_status refuse_window(const fl_image_file *file, fl_rect rect, fl_error *err)
{
    if (fl_rect_contains(rect, fl_rect_whole(file->size)))
        fl_error_context(err, "the recipe needs all of this image of %s",
                         fl_size_describe(file->size).text);
    else
        fl_error_context(err, "the recipe needs %s of this image of %s",
                         fl_size_describe((fl_size){rect.height, rect.width}).text,
                         fl_size_describe(file->size).text);
    return fl_error_append(err, "; crop it before any other stage, or raise that limit");
}

static fl_status want_ranges(fl_decoder *decoder, fl_rect rect, fl_error *err)
{
    fl_image_file *file = &decoder->file;
    const fl_buffer *wanted = &file->sparse->wanted;
    size_t first = wanted->size / sizeof(fl_byte_range);
    FL_TRY(check_storage(file, decoder->codec->list_ranges(file, rect, err), err));
    int64_t bytes = 0;
    for (size_t i = first; i < wanted->size / sizeof(fl_byte_range); i++)
        bytes += ((const fl_byte_range *)wanted->data)[i].size;
    if (bytes <= file->sparse->max_window_bytes)
        return FL_OK;
    fl_error_set(err, FL_ERR_BAD_SAMPLE, "that takes %lld bytes, over source.max_file_size (%lld)",
                 (long long)bytes, (long long)file->sparse->max_window_bytes);
    return refuse_window(file, rect, err);
}

/* The limit on pixels alone would let 64 channels of float32 take 64 GiB. */
static fl_status check_bytes(const fl_image_file *file, fl_rect rect, fl_error *err)
{
    enum { ALLOWED_PIXEL_BYTES = 8, LEAST_ALLOWED_PIXELS = 1 << 28 };
    const fl_decode_opts *opts = file->opts;
    int64_t pixel_bytes =
        FL_MAX(fl_stored_pixel_bytes(file->stored), opts->channels * fl_value_bytes(opts->dtype));
    int64_t bytes = pixel_bytes * rect.height * rect.width;
    if (bytes / ALLOWED_PIXEL_BYTES <= FL_MAX(opts->max_pixels, LEAST_ALLOWED_PIXELS))
        return FL_OK;
    fl_error_set(err, FL_ERR_BAD_SAMPLE,
                 "that is %lld bytes of pixels, over %d for each of decode.max_pixels",
                 (long long)bytes, ALLOWED_PIXEL_BYTES);
    return refuse_window(file, rect, err);
}

/* `rect` is of the stored image. */
static fl_status want_window(fl_decoder *decoder, fl_rect rect, fl_error *err)
{
    fl_image_file *file = &decoder->file;
    if ((int64_t)rect.height * rect.width > file->opts->max_pixels) {
        fl_error_set(err, FL_ERR_BAD_SAMPLE, "that is over decode.max_pixels (%lld)",
                     (long long)file->opts->max_pixels);
        return refuse_window(file, rect, err);
    }
    FL_TRY(check_bytes(file, rect, err));
    if (!file->sparse)
        return FL_OK;
    size_t wanted_before = file->sparse->wanted.size;
    fl_status status = want_ranges(decoder, rect, err);
    if (status != FL_OK)
        file->sparse->wanted.size = wanted_before;
    return status;
}

static fl_status read_stored(fl_decoder *decoder, fl_rect rect, fl_patch *stored, fl_error *err)
{
    fl_image_file *file = &decoder->file;
    FL_TRY(want_window(decoder, rect, err));
    if (file->sparse)
        FL_TRY(fl_sparse_file_load(file->sparse, err));
    FL_TRY(count_library_bytes(file, err));
    return check_storage(file, decoder->codec->read(file, rect, stored, err), err);
}

/* Gives `rect` of the stored image with the channels and the numbers that the options ask for. A
 * format that the probe knows is judged before any pixel is decoded. */
static fl_status read_converted(fl_decoder *decoder, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    fl_image_file *file = &decoder->file;
    fl_stored_format format = file->stored;
    fl_conversion conversion;
    if (format.channels > 0)
        FL_TRY(fl_conversion_plan(file->opts, format, &conversion, err));
    FL_TRY(read_stored(decoder, rect, pixels, err));
    if (format.channels == 0) {
        format.channels = pixels->channels;
        format.meaning = pixels->channels == FL_RGBA ? FL_COLORS_AND_ALPHA : FL_COLORS;
        FL_TRY(fl_conversion_plan(file->opts, format, &conversion, err));
    }
    bool is_own = (uintptr_t)pixels->data - (uintptr_t)file->pixels.data < file->pixels.capacity;
    return fl_conversion_run(&conversion, is_own || file->stored.channels == 0, &decoder->converted,
                             pixels, err);
}

static int round_down(int64_t length, int step, int most)
{
    return (int)FL_MIN(FL_MAX(length / step, 1) * step, most);
}

/* As stored. It has whole blocks, and runs along the rows first, as the file does. */
static fl_size piece_size(const fl_decoder *decoder)
{
    const fl_image_file *file = &decoder->file;
    if (!decoder->codec->list_ranges)
        return file->size;
    fl_size block = file->block.width > 0 ? file->block : (fl_size){1, file->size.width};
    int64_t pixels = FL_MIN(PIECE_PIXELS, file->opts->max_pixels);
    int width = round_down(pixels / block.height, block.width, file->size.width);
    return (fl_size){round_down(pixels / width, block.height, file->size.height), width};
}

static fl_size piece_grid(const fl_decoder *decoder)
{
    fl_size size = decoder->file.size, piece = piece_size(decoder);
    return (fl_size){(size.height - 1) / piece.height + 1, (size.width - 1) / piece.width + 1};
}

int fl_decoder_count_pieces(const fl_decoder *decoder)
{
    return (int)FL_MIN(fl_pixel_count(piece_grid(decoder)), INT_MAX);
}

static fl_rect stored_piece(const fl_decoder *decoder, int number)
{
    fl_size size = decoder->file.size, piece = piece_size(decoder);
    int columns = piece_grid(decoder).width;
    int top = number / columns * piece.height, left = number % columns * piece.width;
    return (fl_rect){top, left, FL_MIN(piece.height, size.height - top),
                     FL_MIN(piece.width, size.width - left)};
}

fl_rect fl_decoder_piece(const fl_decoder *decoder, int number)
{
    /* Undoing a transposition swaps the axes of the mirrorings before it. */
    fl_orientation turn = decoder->orientation;
    fl_orientation back =
        turn.transpose ? (fl_orientation){turn.mirror_y, turn.mirror_x, true} : turn;
    return fl_orientation_source(back, fl_orientation_size(turn, decoder->file.size),
                                 stored_piece(decoder, number));
}

fl_status fl_decoder_visit(fl_decoder *decoder, const fl_piece_visitor *visitor, fl_error *err)
{
    for (int i = 0; i < fl_decoder_count_pieces(decoder); i++) {
        fl_patch pixels;
        FL_TRY(fl_decoder_read(decoder, fl_decoder_piece(decoder, i), &pixels, err));
        if (visitor)
            FL_TRY(visitor->visit(visitor->context, &pixels, err));
    }
    return FL_OK;
}

fl_status fl_decoder_read_mask_values(fl_decoder *decoder, int piece, fl_patch *pixels,
                                      fl_error *err)
{
    assert(decoder->file.opts->mask);
    return read_converted(decoder, stored_piece(decoder, piece), pixels, err);
}

fl_status fl_decoder_orientation(const fl_decoder *decoder, fl_orientation *orientation,
                                 fl_error *err)
{
    *orientation = decoder->orientation;
    if (!decoder->file.opts->exif)
        return fl_orientation_read(&decoder->file.metadata, orientation, err);
    return FL_OK;
}

bool fl_decoder_is_lossy(const fl_decoder *decoder)
{
    return decoder->file.is_lossy;
}

bool fl_decoder_has_palette(const fl_decoder *decoder)
{
    return decoder->file.has_palette;
}

fl_stored_format fl_decoder_stored_format(const fl_decoder *decoder)
{
    return decoder->file.stored;
}

fl_dtype fl_decoder_dtype(const fl_decoder *decoder)
{
    const fl_decode_opts *opts = decoder->file.opts;
    bool may_be_large = opts->mask && fl_mask_rule_keeps_values(opts->mask) &&
                        decoder->file.stored.type != FL_STORED_UINT8;
    return may_be_large ? FL_UINT16 : opts->dtype;
}

/* A mask that may hold a value without a label is read whole, so that no crop can hide one. */
static fl_rect rect_to_decode(const fl_decoder *decoder, fl_rect rect)
{
    const fl_mask_rule *rule = decoder->file.opts->mask;
    if (!rule || (decoder->codec->list_ranges &&
                  fl_pixel_count(decoder->file.size) > MAX_CHECKED_MASK_PIXELS))
        return rect;
    fl_stored_format stored = decoder->file.stored;
    bool has_only_values = decoder->file.has_byte_values ||
                           (fl_stored_fits_uint16(stored.type) && fl_stored_colors(stored) == 1 &&
                            !fl_mask_rule_has_colors(rule));
    bool labels_every_value = rule->table.count == 0 || rule->table.has_default;
    bool cannot_fail = rule->threshold > 0 || (labels_every_value && has_only_values);
    return cannot_fail ? rect : fl_rect_whole(decoder->file.size);
}

fl_status fl_decoder_want(fl_decoder *decoder, fl_rect rect, fl_error *err)
{
    fl_rect stored_rect = fl_orientation_source(decoder->orientation, decoder->file.size, rect);
    return want_window(decoder, rect_to_decode(decoder, stored_rect), err);
}

static fl_status read_labels(fl_decoder *decoder, fl_rect rect, fl_patch *labels, fl_error *err)
{
    fl_patch pixels;
    FL_TRY(read_converted(decoder, rect_to_decode(decoder, rect), &pixels, err));
    FL_TRY(fl_mask_to_labels(decoder->file.opts->mask, fl_decoder_dtype(decoder), &decoder->labels,
                             &pixels, err));
    *labels = fl_patch_view(&pixels, rect);
    return FL_OK;
}

fl_status fl_decoder_read(fl_decoder *decoder, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    const fl_decode_opts *opts = decoder->file.opts;
    fl_rect stored_rect = fl_orientation_source(decoder->orientation, decoder->file.size, rect);
    assert(opts && !fl_rect_is_empty(rect));
    assert(fl_rect_contains(fl_rect_whole(decoder->file.size), stored_rect));
    fl_patch stored;
    FL_TRY((opts->mask ? read_labels : read_converted)(decoder, stored_rect, &stored, err));

    if (fl_orientation_is_upright(decoder->orientation)) {
        *pixels = stored;
        return FL_OK;
    }
    FL_TRY(
        fl_buffer_typed_patch(&decoder->upright, rect, stored.dtype, stored.channels, pixels, err));
    fl_orientation_apply(decoder->orientation, &stored, pixels);
    return FL_OK;
}

static void start_seek(fl_seek *seek)
{
    assert(seek->kernels && (uintptr_t)seek->index.data % 8 == 0);
    seek->loaded = seek->made = seek->used = false;
}

fl_status fl_decoder_index(fl_decoder *decoder, fl_seek *seek, fl_error *err)
{
    start_seek(seek);
    if (!decoder->codec->index)
        return FL_OK;
    decoder->file.seek = seek;
    fl_status status = decoder->codec->index(&decoder->file, err);
    decoder->file.seek = NULL;
    return status;
}

fl_status fl_decoder_read_indexed(fl_decoder *decoder, fl_rect rect, fl_seek *seek,
                                  fl_patch *pixels, fl_error *err)
{
    start_seek(seek);
    decoder->file.seek = seek;
    fl_status status = fl_decoder_read(decoder, rect, pixels, err);
    decoder->file.seek = NULL;
    return status;
}

fl_status fl_decoder_read_coded(fl_decoder *decoder, fl_rect rect, fl_seek *seek,
                                const fl_coded_image **coded, fl_error *err)
{
    fl_image_file *file = &decoder->file;
    assert(!file->opts->mask);
    start_seek(seek);
    *coded = NULL;
    if (!decoder->codec->read_coded || file->shrink > 1 || !fl_decode_opts_are_plain(file->opts) ||
        !fl_orientation_is_upright(decoder->orientation))
        return FL_OK;
    file->seek = seek;
    fl_status status = decoder->codec->read_coded(file, rect, coded, err);
    file->seek = NULL;
    return status;
}
