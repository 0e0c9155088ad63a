/* A packet stands in for the main image of a batch, for a trainer that makes it on its own GPU. It
 * holds the rows' plans and what they start from:
 *
 *     | header | offset of each row's record | records and shared tables, in any order |
 *
 *     finished record   | fl_packet_record | places | each view's packed bytes |
 *     planned record    | fl_packet_record | places | input | input | ...
 *     input             | fl_packet_source | coded image or pixels | plan | plan | ...
 *     plan              | fl_packet_op | its parameters | its tables | fl_packet_op | ...
 *
 * A blank row has the offset 0, and its output is zeros. The row's own input has a plan for each
 * view, and a partner has one. Each piece starts at a multiple of 64 bytes. There are no pointers:
 * an op's pointer holds the offset of its table in the packet. Windows do not travel either, since
 * the reader narrows each plan itself.
 *
 * No record is larger than its row would be as a finished one, so the writer knows beforehand how
 * much room it may need. The writer applies the reader's checks (check.h), and leaves a row that
 * fails them to be finished on the CPU. So a reader refuses only a packet that was damaged.
 *
 * The structs travel as they lie in memory, which is the same on every supported processor. Raise
 * FL_PACKET_VERSION with any change to them. */
#pragma once

#include "pipeline/engine/cuda/gpu_batch.h"
#include "pipeline/support/packet_terms.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == sizeof(uint64_t),
               "a packet has one layout on all hosts");

/* What `mix` drew. It acts on the rows that are not blank. */
typedef struct {
    fl_image_mix drawn; /* the rest counts only if this mixes */
    fl_size size;
    int stage; /* its position in the recipe */
} fl_packet_mix;

typedef struct {
    int version;
    int rows, views, channels;
    fl_dtype dtype; /* of the pixels, before they are packed */
    uint64_t output_bytes;
    fl_pack pack;
    fl_patchify patchify;
    int pack_stage;
    bool fuse;
    bool fills_output; /* the rows write every byte of it, so it need not be cleared first */
    fl_packet_mix mix;
} fl_packet_header;

typedef struct {
    uint32_t is_finished;
    uint32_t partner_set; /* the inputs that follow the row's own, as bits */
} fl_packet_record;

/* Where one view of a row goes. */
typedef struct {
    uint64_t offset; /* in the output */
    fl_size size, padding;
} fl_packet_place;

typedef struct {
    fl_size size;
    fl_rect rect;         /* of the pixels */
    uint32_t coded_bytes; /* 0 if it has pixels */
    uint8_t op_counts[FL_MAX_VIEWS];
} fl_packet_source;

_Static_assert(FL_MAX_OPS <= UINT8_MAX, "a count of ops fits");

typedef struct {
    fl_op_kind kind;
    int stage;
    fl_size out;
    /* Those that do not travel are zeros, as are the values for channels that the pixels lack. */
    uint32_t parameter_bytes;
} fl_packet_op;

/* The union of an op's parameters begins here. */
#define FL_OP_PARAMETERS offsetof(fl_op, crop)

/* Where the offsets of the records begin. */
static inline size_t fl_packet_offsets_start(void)
{
    return fl_scratch_round(sizeof(fl_packet_header));
}

static inline int fl_packet_plan_count(const fl_gpu_image *image, int input)
{
    return input == 0 ? image->count : image->partners[input] != NULL;
}

static inline const fl_plan *fl_packet_plan(const fl_gpu_image *image, int input, int view)
{
    return input == 0 ? &image->plans[view] : image->partners[input];
}

/* Rows of this format are written straight to `output`, whose other bytes the executor clears. */
static inline fl_gpu_batch_format fl_packet_format(const fl_packet_header *header, uint8_t *output)
{
    return (fl_gpu_batch_format){.pack = header->pack,
                                 .pack_stage = header->pack_stage,
                                 .fuse = header->fuse,
                                 .patchify = header->patchify,
                                 .output = output};
}

static inline size_t fl_packet_place_bytes(const fl_packet_header *header,
                                           const fl_packet_place *place)
{
    return fl_gpu_row_bytes(&header->pack, &header->patchify, header->channels, place->size,
                            place->padding);
}
