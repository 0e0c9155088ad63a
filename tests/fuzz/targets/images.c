/* An image of any format is a bad sample, or else a part of it has the pixels of the whole. The
 * input's first byte picks the options, and its hash the part. */
#include <string.h>

#include "fuzzing.h"
#include "stages/decode/decoder.h"

enum { GREY = 1, IGNORES_EXIF = 2, BLENDS = 4, MASK = 8, THRESHOLD = 16, TABLE = 32 };

/* An image has no rule, so it gives those two bits other meanings. */
enum { RANGE = THRESHOLD, BANDS = TABLE, UINT16 = 64, FLOAT32 = 128 };

static void make_deep(int flags, fl_decode_opts *opts)
{
    static const int bands[] = {3, 0};
    static const double range[] = {-5, 3000}, nodata = 0;
    opts->dtype = flags & FLOAT32 ? FL_FLOAT32 : flags & UINT16 ? FL_UINT16 : FL_UINT8;
    opts->range = (fl_reals){flags & RANGE ? 2 : 0, range};
    opts->nodata = (fl_reals){flags & FLOAT32 && flags & UINT16, &nodata};
    if (flags & BANDS && flags & GREY)
        opts->bands = (fl_ints){FL_COUNT(bands), bands};
    if (flags & BANDS)
        opts->channels = flags & GREY ? FL_COUNT(bands) : 4;
    if (!fl_decode_opts_are_plain(opts))
        opts->background.count = 0;
}

static fl_decode_opts opts_for(int flags)
{
    static const int background[] = {10, 128, 250};
    fl_decode_opts opts = {.channels = flags & GREY ? 1 : 3,
                           .exif = !(flags & IGNORES_EXIF),
                           .background = {flags & BLENDS ? 3 : 0, background},
                           .max_pixels = 1 << 14,
                           .max_scans = 12};
    make_deep(flags, &opts);
    static const fl_mask_entry black = {FL_MASK_COLOR, 1};
    static const fl_mask_rule stored, threshold = {.threshold = 128},
                                      table = {{1, &black, .has_default = true}};
    const fl_mask_rule *rule = flags & THRESHOLD ? &threshold : flags & TABLE ? &table : &stored;
    return flags & MASK ? fl_decode_opts_for_masks(&opts, rule) : opts;
}

typedef struct {
    fl_sparse_file sparse;
    fl_bytes bytes;
} stored_file;

static fl_status fetch(fl_sparse_file *sparse, const fl_byte_range *ranges, size_t count,
                       uint8_t *out, fl_error *err)
{
    (void)err;
    for (const fl_byte_range *range = ranges; range < ranges + count; out += range++->size)
        memcpy(out, ((stored_file *)sparse)->bytes.data + range->offset, range->size);
    return FL_OK;
}

/* Where the format allows, the part comes from ranges of the file, as it would from storage. */
static void compare_part(const fl_decode_opts *opts, fl_bytes file, const fl_patch *whole)
{
    fl_decoder *decoder = fl_decoder_new();
    fl_size size;
    fl_patch part;
    fl_error err;
    stored_file stored = {{fetch, (int64_t)file.size, INT64_MAX}, file};
    fl_sparse_file *sparse = fl_format_reads_ranges(file) ? &stored.sparse : NULL;
    fl_bytes head = {file.data, sparse ? FL_MIN(file.size, 4096) : file.size};
    require_ok(fl_decoder_probe_sparse(decoder, opts, head, sparse, &size, &err));
    require(size.height == whole->rect.height && size.width == whole->rect.width);
    require(whole->channels == (opts->mask ? 1 : opts->channels));
    fl_rect rect = random_rect(size);
    require_ok(fl_decoder_read(decoder, rect, &part, &err));
    require_same_pixels(whole, &part, rect);
    fl_decoder_destroy(&decoder);
    fl_sparse_file_free(&stored.sparse);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_bytes file = {data, length};
    seed_from(file);
    fl_decode_opts opts = opts_for(take_byte(&file));
    fl_decoder *decoder = fl_decoder_new();
    fl_size size;
    fl_patch whole;
    fl_error err;
    if (fl_decoder_probe(decoder, &opts, file, &size, &err) == FL_OK &&
        fl_decoder_read(decoder, fl_rect_whole(size), &whole, &err) == FL_OK)
        compare_part(&opts, file, &whole);
    else
        require_refusal(err, FL_ERR_BAD_SAMPLE);
    fl_decoder_destroy(&decoder);
    return 0;
}
