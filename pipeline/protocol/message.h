/* The messages of docs/reference/protocol.md, for both ends. Each is a msgpack map.
 *
 *     client                     daemon
 *     hello                 -->  welcome
 *     get                   -->  batch, followed by chunks unless it is in shared memory
 *     list, stats, ping     -->  paths, report, pong
 *     get_labels            -->  labels
 *     cancel, bye                no reply
 *
 * A request that fails gets `error`, and one that needs a session but has none gets `stranger`.
 *
 * One table in message.c says which keys each type has, and drives both encoding and decoding. The
 * decoder ignores unknown keys and reports unknown types as FL_UNKNOWN_MESSAGE, so that different
 * releases can talk to each other. A new key must therefore be optional, and the meaning of a
 * released key never changes. The codec keeps no state, so any thread may use it. */
#pragma once

#include "kernels/base/arena.h"
#include "pipeline/support/address.h"
#include "pipeline/support/manifest.h"
#include "pipeline/support/packet_terms.h"
#include "pipeline/support/runs.h"
#include "stages/option.h"

enum {
    FL_WIRE_VERSION = 1,
    FL_CHUNK_BYTES = 1 << 20,
    FL_MAX_REQUEST_BYTES = 4096,
    FL_MAX_REPLY_BYTES = 256 << 20,
    FL_MAX_IN_FLIGHT = 64, /* a client's unanswered requests to one daemon */
    FL_MAX_LISTED_PATHS = 1024,
    FL_LABEL_BYTES = 256 << 10, /* in one reply, unless a single label is larger */
};

typedef enum {
    /* From a client. */
    FL_HELLO,
    FL_GET,
    FL_CANCEL,
    FL_PING,
    FL_BYE,
    FL_STATS,
    FL_LIST,
    FL_GET_LABELS,
    /* From the daemon. */
    FL_WELCOME,
    FL_BATCH,
    FL_CHUNK,
    FL_FAILURE,
    FL_PONG,
    FL_STRANGER,
    FL_REPORT,
    FL_PATHS,
    FL_LABELS,
    /* From a later release. */
    FL_UNKNOWN_MESSAGE,
} fl_message_type;

/* The fields that a recipe can deliver, each with the name of its type. */
typedef struct {
    int count;
    const char *const *names, *const *types;
} fl_wire_schema;

/* What a client learns of a recipe in the handshake. */
typedef struct {
    fl_fingerprints fingerprints;
    uint64_t former_dataset; /* the dataset's fingerprint by the formula of release 0.1.0 */
    const char *correction;  /* NULL, or why that release listed other samples */
    uint64_t pillow;         /* the version of Pillow whose resizing the daemon follows */
    uint64_t length, samples;
    uint64_t seed, batch_size;
    fl_last_batch last_batch;
    uint64_t streams, group; /* of a window shuffle, or else 0 */
    fl_runs runs;            /* that batches must keep to; zeroed if there are none */
    fl_texts classes;
    fl_texts class_ids; /* see fl_annotations */
    bool has_text_class_ids;
    bool pads_images;
    fl_texts warnings; /* see fl_pipeline_warnings */
    fl_wire_schema schema;
    bool sends_labels;      /* it knows get_labels, which an older daemon takes for a fault */
    uint64_t label_columns; /* of float32, or 0 for an int64 */
    /* See feedline_loader_info. A daemon of release 0.1.0 leaves them NULL. */
    const char *layout, *pixel_range, *box_format, *coordinates;
    const char *coordinate_mismatch; /* see feedline_loader_info */
    bool runs_in_trainer;            /* the recipe says `device: trainer` */
    bool sends_packets;              /* to this session, for a get that asks for one */
    const char *no_packets; /* why not, if the recipe runs in the trainer; otherwise NULL */
} fl_recipe_info;

static inline size_t fl_label_size(uint64_t columns)
{
    return columns > 0 ? columns * sizeof(float) : sizeof(int64_t);
}

/* A message uses only the members that its type has. An optional member that is absent is zero,
 * except in `recipe_info`, where it gets the value that applies to a daemon of release 0.1.0. */
typedef struct {
    fl_message_type type;
    uint64_t id;
    const char *recipe, *name;
    uint64_t slot_socket, slot_secret;
    uint64_t packet_version, work_area; /* of a hello that can take packets */
    fl_recipe_info recipe_info;
    fl_slice slice;  /* for paths and labels, `start` and `count` are of indices */
    fl_texts fields; /* that a get asks for; none means the default ones */
    fl_texts paths;
    fl_bytes labels;
    uint64_t rank, world_size;
    uint64_t waited; /* nanoseconds that the trainer has spent waiting for batches */
    /* The parts of that which the trainer's own code caused. */
    uint64_t waited_for_transform, waited_for_upload, waited_for_sample_transform;
    fl_counts gpu_stage_times; /* of a ping: the nanoseconds of packets run since the last one */
    bool own_sizes; /* of a get: rows may differ in size, although the recipe does not pad */
    bool slot;      /* a get accepts shared memory, or a batch is in it */
    bool packet;    /* a get accepts a packet in place of the main image */
    const fl_manifest *manifest;
    /* NULL, or the tensors that the batch's packet makes, with their offsets in its output. */
    const fl_manifest *packet_manifest;
    uint64_t offset;
    fl_status status;
    const char *text; /* a failure's message, a report's JSON or a pong's outage */
} fl_message;

/* Replaces the contents of `bytes`. The type must not be FL_UNKNOWN_MESSAGE. */
fl_status fl_message_encode(const fl_message *message, fl_buffer *bytes, fl_error *err);

/* Safe on any bytes. What the message points to lives in `arena`. On failure `id` is still set if
 * it could be read, so that the refusal can name the request. */
fl_status fl_message_decode(fl_bytes bytes, fl_arena *arena, fl_message *message, fl_error *err);

/* Whether the bytes are exactly one msgpack value whose declared counts and lengths all fit.
 * msgpack-c allocates from a count before it reads the elements, so five bytes could otherwise
 * reserve gigabytes. */
bool fl_msgpack_is_well_formed(fl_bytes bytes);
