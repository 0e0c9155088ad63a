/* What the decoder asks of an image format. To add one, write a fl_codec and list its first bytes
 * in signatures.c. Converting the pixels to what the options ask for, and turning them upright,
 * are the decoder's work. */
#pragma once

#include "stages/decode/decoder.h"

typedef struct fl_indexed_decoder fl_indexed_decoder;

typedef struct {
    const fl_decode_opts *opts;
    fl_bytes bytes;          /* all of the file, or with `sparse` its first 4 KiB or more */
    fl_sparse_file *sparse;  /* or NULL; only a codec that has `list_ranges` gets one */
    fl_buffer fetched;       /* for fl_file_get; reused from file to file */
    fl_size size;            /* as stored, before any turning */
    fl_size block;           /* a tile or strip, which is decoded as one; may stay unset */
    fl_stored_format stored; /* left zero for 8-bit colors: see `read` */
    int max_shrink;          /* a power of two, or 0 for a format that cannot */
    int shrink;              /* the factor by which `size` has been reduced */
    fl_metadata metadata;    /* its bytes last until `close` */
    bool is_lossy;           /* its compression changed the pixels */
    bool has_palette;        /* it stores indices of colors */
    bool has_byte_values; /* it stores an index or a grey value of up to 8 bits; may stay unset */
    size_t library_bytes; /* that the format's library allocates to read; 0 once counted */
    fl_buffer pixels;     /* reused from file to file */
    void *state;          /* what the format keeps from `probe` until `close` */
    fl_seek *seek;        /* during a read that may use or make an index */
    fl_indexed_decoder *indexed; /* reused from file to file */
} fl_image_file;

typedef struct {
    /* Sets `size`, `stored`, `metadata`, `max_shrink` and `library_bytes`, allocating nothing that
     * grows with the size. */
    fl_status (*probe)(fl_image_file *file, fl_error *err);
    /* Gives `rect` of the stored image, in one of two ways.
     * - If the probe has set `stored`: those values, interleaved, as a uint8 patch with a channel
     *   for each byte of a pixel. They need no alignment, and may lie outside `file->pixels`, where
     *   the decoder does not write.
     * - Otherwise: 8-bit grey or RGB in `file->pixels`. It is RGBA only if the file has
     *   transparency, and must then be if fl_wants_alpha says so. */
    fl_status (*read)(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err);
    /* Optional, for a format that can be entered anywhere. Calls fl_file_want for the ranges that
     * `read` will take for `rect`, in any order. Such a codec gets all its bytes by fl_file_get.
     * The limit on pixels then applies to each `rect` and not to the image, so the codec must
     * itself refuse a tile or strip that is too large to decode. */
    fl_status (*list_ranges)(fl_image_file *file, fl_rect rect, fl_error *err);
    /* Optional. Puts the coded image of `rect` in `file->pixels`, and sets `coded`, if it can. */
    fl_status (*read_coded)(fl_image_file *file, fl_rect rect, const fl_coded_image **coded,
                            fl_error *err);
    /* Optional. Finds or makes the index of `file->seek`, if the file can have one. */
    fl_status (*index)(fl_image_file *file, fl_error *err);
    /* Frees `state`. Called only if that is set, also after a failure. */
    void (*close)(fl_image_file *file);
} fl_codec;

extern const fl_codec fl_codec_jpeg, fl_codec_png, fl_codec_webp, fl_codec_bmp, fl_codec_gif,
    fl_codec_pnm, fl_codec_avif, fl_codec_tiff, fl_codec_npy;

/* By the file's first bytes. The message for a file that has no codec says what it is instead. */
fl_status fl_codec_find(fl_bytes file, const fl_codec **codec, fl_error *err);

static inline int64_t fl_file_size(const fl_image_file *file)
{
    return file->sparse ? file->sparse->size : (int64_t)file->bytes.size;
}

/* Gives a range of the file, without a copy if it is in memory. The bytes last until the next call,
 * and no longer than the codec's own call. A range that leaves the file gives FL_ERR_BAD_SAMPLE.
 * After a failure of storage the decoder reports that failure, whatever the codec makes of it. */
fl_status fl_file_get(fl_image_file *file, fl_byte_range range, fl_bytes *bytes, fl_error *err);

/* For `list_ranges`. What a range has outside the file is left out. */
fl_status fl_file_want(fl_image_file *file, fl_byte_range range, fl_error *err);

static inline size_t fl_pixel_count(fl_size size)
{
    return (size_t)size.height * (size_t)size.width;
}

/* Whether a grey image is better given as one channel than as RGB. Either has the same result. */
static inline bool fl_wants_grey(const fl_image_file *file)
{
    return file->opts->channels != FL_RGB;
}

static inline bool fl_lists_band(const fl_decode_opts *opts, int band)
{
    for (int i = 0; opts->bands.at && i < opts->bands.count; i++)
        if (opts->bands.at[i] == band)
            return true;
    return false;
}

/* Whether a stored channel may be used. A codec can leave the others unwritten. */
static inline bool fl_needs_channel(const fl_image_file *file, int channel)
{
    return !file->opts->bands.at || file->stored.channels == 1 ||
           fl_lists_band(file->opts, channel);
}

static inline bool fl_wants_alpha(const fl_image_file *file)
{
    const fl_decode_opts *opts = file->opts;
    return opts->bands.at ? fl_lists_band(opts, FL_RGBA - 1)
                          : opts->background.count > 0 || opts->channels == FL_RGBA;
}

/* Whether to give a palette's indices in place of its colors, and grey values unscaled. */
static inline bool fl_wants_stored_values(const fl_image_file *file)
{
    return file->opts->mask && fl_mask_rule_takes_stored_values(file->opts->mask);
}

#define fl_fail_sample(err, ...) fl_fail(err, FL_ERR_BAD_SAMPLE, __VA_ARGS__)
