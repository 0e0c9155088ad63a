/* Whatever a daemon says, a client's link gives out only batches that hold exactly the chunks sent,
 * with every tensor inside them, and an epoch that it was offered can be stepped through. The frame
 * after a chunk is its payload. */
#include <string.h>

#include "clients/c/loader/steps.h"
#include "clients/c/transport/peers.h"
#include "messages.h"
#include "pipeline/support/clock.h"

enum { MAX_BATCH_BYTES = 1 << 20 };

static void *daemon_end, *client_end, *monitor;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    static void *context, *no_events;
    fl_error err;
    require_ok(fl_context_new(&context, &err));
    join_sockets(context, "inproc://daemon", ZMQ_PAIR, &daemon_end, ZMQ_PAIR, &client_end);
    join_sockets(context, "inproc://events", ZMQ_PAIR, &no_events, ZMQ_PAIR, &monitor);
    return 0;
}

static void check_batch(const feedline_batch *batch, const fl_buffer *sent)
{
    require(sent->data && batch->manifest.bytes == sent->size);
    require(memcmp(batch->data, sent->data, sent->size) == 0);
    const char *name;
    for (int i = 0; (name = feedline_batch_name(batch, i)); i++) {
        feedline_tensor tensor;
        require(feedline_batch_tensor(batch, name, &tensor, NULL) == FEEDLINE_OK);
        size_t item = fl_dtype_size((fl_dtype)tensor.dtype);
        double bytes = (double)item;
        for (int axis = 0; axis < tensor.rank; axis++)
            bytes *= (double)tensor.shape[axis];
        size_t offset = (uint8_t *)tensor.data - batch->data;
        require(offset % item == 0 && (double)offset + bytes <= (double)sent->size);
    }
}

static void take_last_step(const fl_recipe_info *recipe_info)
{
    fl_step_layout layout = {(int64_t)recipe_info->length, (int64_t)recipe_info->batch_size,
                             FL_MAX_WORLD_SIZE - 1,        FL_MAX_WORLD_SIZE,
                             recipe_info->last_batch,      recipe_info->runs};
    if (fl_runs_check_batch_size(&layout.runs, layout.batch_size, &(fl_error){0}) != FL_OK)
        return;
    fl_cursor cursor = {.position = layout.length - 1};
    if (fl_steps_left(&layout, cursor) > 0)
        require(fl_step_take(&layout, &cursor).start <= INT64_MAX);
}

/* Sends the input's next message, and keeps the payloads since the last batch began. */
static bool send_next(fl_bytes *input, fl_buffer *sent)
{
    fl_bytes frame = take_frame(input);
    fl_arena arena = {0};
    fl_message message;
    fl_error err;
    fl_message_type type =
        decode_checked(frame, &arena, &message) ? message.type : FL_UNKNOWN_MESSAGE;
    bool too_large = type == FL_BATCH && message.manifest->bytes > MAX_BATCH_BYTES;
    fl_arena_free(&arena);
    if (too_large)
        return false;
    send_frame(daemon_end, frame, type == FL_CHUNK);
    if (type == FL_BATCH)
        sent->size = 0;
    if (type == FL_CHUNK) {
        fl_bytes payload = take_frame(input);
        send_frame(daemon_end, payload, false);
        require_ok(fl_buffer_append(sent, payload.data, payload.size, &err));
    }
    return true;
}

/* False once the link would be closed. */
static bool hear(fl_peers *peers, const fl_buffer *sent)
{
    fl_link *link = &peers->at->link;
    fl_link_event event;
    link->last_heard = link->last_ping = fl_now();
    fl_link_poll(link, &event);
    require(event.kind != FL_LINK_NONE);
    if (event.batch)
        check_batch(event.batch, sent);
    else if (event.kind == FL_LINK_ANSWER || event.kind >= FL_LINK_LOST)
        require(event.error.status > FL_OK && event.error.status < FL_STATUS_COUNT);
    link->socket = NULL; /* or a refusal would close it, and the next input needs it */
    fl_peers_handle_event(peers, peers->at, &event);
    link->socket = client_end;
    if (event.kind == FL_LINK_WELCOME)
        take_last_step(&peers->recipe_info);
    return event.kind < FL_LINK_LOST;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_batch_pool *pool;
    require(fl_batch_pool_new(&pool, &(fl_error){0}) == FL_OK);
    fl_peer peer = {.link = {.pool = pool,
                             .waits = (fl_timer[FL_WAIT_KINDS]){{0}},
                             .socket = client_end,
                             .monitor = monitor,
                             .leases.socket = -1}};
    static const fl_settings settings;
    fl_peers peers = {.settings = &settings,
                      .at = &peer,
                      .count = 1,
                      .requests = TAILQ_HEAD_INITIALIZER(peers.requests)};
    fl_bytes input = {data, length};
    fl_buffer sent = {0};
    while (input.size > 0 && send_next(&input, &sent) && hear(&peers, &sent))
        continue;
    fl_buffer_free(&sent);
    feedline_batch_release(&peer.link.arriving);
    fl_batch_pool_close(&peer.link.pool);
    fl_arena_free(&peer.link.arena);
    fl_arena_free(&peers.arena);
    return 0;
}
