/* Turns the bytes of an image file into the pixels of one rectangle of it, in two steps. A probe
 * reads the header and gives the size, from which the stages draw a plan. A read then decodes the
 * rectangle that the plan needs.
 *
 *     upright rectangle -> stored rectangle -> codec -> conversion -> turned upright -> pixels
 *
 * A rectangle always has the pixels that a whole decode has there. A file may hold anything at all:
 * damage gives FL_ERR_BAD_SAMPLE with the reason, and a lack of memory never does. */
#pragma once

#include "kernels/base/buffer.h"
#include "kernels/base/image.h"
#include "kernels/jpeg/coded.h"
#include "kernels/kernels.h"
#include "stages/decode/options.h"
#include "stages/decode/orientation.h"
#include "stages/decode/sparse_file.h"
#include "stages/decode/stored.h"

/* FL_ERR_BAD_SAMPLE for a size that no image may have. */
fl_status fl_decode_check_size(const fl_decode_opts *opts, fl_size size, fl_error *err);

/* Keeps its buffers between files. One thread at a time. */
typedef struct fl_decoder fl_decoder;

/* NULL when out of memory. */
fl_decoder *fl_decoder_new(void);
void fl_decoder_destroy(fl_decoder **decoder);

/* Before the first probe. The decoder's buffers then come from `allocator`, which also counts what
 * the formats' libraries take. It may empty them whenever no file is open. */
void fl_decoder_set_allocator(fl_decoder *decoder, fl_allocator *allocator);

/* Frees what a library holds for the file last probed, which the next probe would do too. */
void fl_decoder_close(fl_decoder *decoder);

/* Reads the header and gives the size of the upright image. `opts` and `file` must last until
 * the next probe. A file that cannot be used gives FL_ERR_BAD_SAMPLE, with the reason. */
fl_status fl_decoder_probe(fl_decoder *decoder, const fl_decode_opts *opts, fl_bytes file,
                           fl_size *size, fl_error *err);

/* Whether a file that starts so has a format of which a rectangle needs only some ranges. */
bool fl_format_reads_ranges(fl_bytes head);

/* Like fl_decoder_probe. Unless `sparse` is NULL, the file has such a format and `head` holds only
 * its first bytes. A read then loads the ranges that it needs, and may fail as storage does. */
fl_status fl_decoder_probe_sparse(fl_decoder *decoder, const fl_decode_opts *opts, fl_bytes head,
                                  fl_sparse_file *sparse, fl_size *size, fl_error *err);

/* The same for a mask, which is a bad sample unless it has its image's size. */
fl_status fl_decoder_probe_mask(fl_decoder *decoder, const fl_decode_opts *mask_opts, fl_bytes head,
                                fl_sparse_file *sparse, fl_size image, fl_error *err);

/* Refuses a `rect` that is over a limit, as its read would. Otherwise notes the ranges that the
 * read will need, for the next load of the sparse file. */
fl_status fl_decoder_want(fl_decoder *decoder, fl_rect rect, fl_error *err);

/* Between a probe and its reads, if the options have `downscale`: makes the image up to `limit`
 * times smaller, as fl_size_shrunk says, where the format can do that cheaply. Gives the factor. */
int fl_decoder_shrink(fl_decoder *decoder, int limit);

/* Decodes `rect` of the file just probed, with the pixels that a whole decode gives there. `rect`
 * is inside the image and not empty. `pixels` holds exactly it and lasts until the next probe
 * or read. A file may be read any number of times, also after a read has failed. */
fl_status fl_decoder_read(fl_decoder *decoder, fl_rect rect, fl_patch *pixels, fl_error *err);

/* The image just probed falls into rectangles that can each be read with little memory, and
 * between which little work is repeated. A format that cannot be read in ranges has one. */
int fl_decoder_count_pieces(const fl_decoder *decoder);
fl_rect fl_decoder_piece(const fl_decoder *decoder, int number);

/* Gets each pixel of an image once, in pieces that last for the call. */
typedef struct {
    fl_status (*visit)(void *context, const fl_patch *piece, fl_error *err);
    void *context;
} fl_piece_visitor;

/* Decodes each of those rectangles in turn. `visitor` may be NULL. */
fl_status fl_decoder_visit(fl_decoder *decoder, const fl_piece_visitor *visitor, fl_error *err);

/* Decodes a piece of the mask just probed, but neither turns it upright nor gives it labels. Look
 * at `pixels` with fl_mask_run_at. They last as those of a read do. */
fl_status fl_decoder_read_mask_values(fl_decoder *decoder, int piece, fl_patch *pixels,
                                      fl_error *err);

/* Of the file just probed. All zero for a file of ordinary 8-bit colors or of palette indices. */
fl_stored_format fl_decoder_stored_format(const fl_decoder *decoder);

/* The dtype that its reads give. That is the options', except that a mask's labels are uint16
 * whenever its file could hold one above 255. */
fl_dtype fl_decoder_dtype(const fl_decoder *decoder);

/* Of the file just probed: whether its compression changed pixels, and whether it has a palette. */
bool fl_decoder_is_lossy(const fl_decoder *decoder);
bool fl_decoder_has_palette(const fl_decoder *decoder);

/* Of the file just probed: how its EXIF says to turn it, also if the options ignore that. */
fl_status fl_decoder_orientation(const fl_decoder *decoder, fl_orientation *orientation,
                                 fl_error *err);

/* Rises whenever an index's layout or the meaning of its points changes. */
enum { FL_SEEK_INDEX_VERSION = 1 };

/* A seek index lets a read of a JPEG pass over all the data that lies outside its rectangle. It
 * changes no pixel and no failure: only a sequential JPEG without any flaw gets one, and one that
 * is damaged or was made from other bytes is ignored. A read tries the first three in turn. */
typedef struct {
    fl_bytes index; /* made earlier and aligned to 8 bytes, or else empty */
    /* May be NULL. Copies what seems to be the index with that key, or gives false. */
    bool (*load)(void *context, uint64_t key, void *index, size_t size);
    bool may_make;

    void *context;
    const fl_kernels *kernels; /* must be set; they change no pixel */

    bool loaded, made;     /* with either, `index` is the decoder's, and lasts as the pixels do */
    uint64_t file_hash[2]; /* set with either; the first half is the index's key */
    bool used;             /* the pixels came by way of `index` */
} fl_seek;

/* Updates `seek` as a read of the file just probed would, but decodes nothing. */
fl_status fl_decoder_index(fl_decoder *decoder, fl_seek *seek, fl_error *err);

/* Like fl_decoder_read, and updates `seek`. */
fl_status fl_decoder_read_indexed(fl_decoder *decoder, fl_rect rect, fl_seek *seek,
                                  fl_patch *pixels, fl_error *err);

/* In place of such a read: leaves the decoding of `rect` to a GPU. `coded` lasts as the pixels
 * would. It is NULL for a file that gets no seek index, or that is sampled, shrunk, turned or
 * converted in a way that the GPU's kernels do not cover. The caller then reads the pixels. */
fl_status fl_decoder_read_coded(fl_decoder *decoder, fl_rect rect, fl_seek *seek,
                                const fl_coded_image **coded, fl_error *err);
