/* Whatever a client says, the daemon answers each request once, with a message that a client can
 * read, and holds nothing for the client once it has left. */
#include <poll.h>

#include "messages.h"
#include "pipeline/server/service.h"
#include "pipeline/support/thread.h"

enum { BUDGET = 16 << 10, PATIENCE_MILLISECONDS = 20000 };

#define TEXT(text) ((fl_bytes){(const uint8_t *)(text), sizeof(text) - 1})

static void *router, *client;
static int event;
static fl_pipeline *pipeline;
static fl_engine *engine;
static fl_lease_channel leases;

static void open_pipeline(const fl_engine_config *config)
{
    write_bytes("a.pgm", TEXT("P5 2 2 255 abcd"));
    write_bytes("b.pgm", TEXT("damaged"));
    write_bytes("list.txt", TEXT("a.pgm cat\na.pgm dog\nb.pgm dog\n"));
    fl_recipe_spec spec = {"r", "list.txt",
                           .text = TEXT("{sampler: {shuffle: true}, "
                                        "stages: [decode, random_crop: 1, batch: 2]}")};
    fl_recipe *recipe;
    fl_error err;
    require_ok(fl_recipe_load(&spec, &recipe, &err));
    require_ok(fl_pipeline_open(&recipe, config, &(fl_log){0}, &pipeline, &err));
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    static void *context;
    fl_engine_config config = fl_engine_config_default(1);
    fl_error err;
    open_pipeline(&config);
    require_ok(fl_event_open(&event, &err));
    require_ok(fl_engine_new(&config, event, &engine, &err));
    require_ok(fl_context_new(&context, &err));
    join_sockets(context, "inproc://daemon", ZMQ_ROUTER, &router, ZMQ_DEALER, &client);
    require_ok(fl_lease_listen(&leases, &err));
    return 0;
}

/* Gives the number of answers that the frame calls for. */
static int send_request(fl_bytes frame, fl_arena *arena, bool has_session)
{
    fl_message message;
    bool is_sound = decode_checked(frame, arena, &message);
    if (is_sound && message.slot_socket) {
        message.slot_socket = leases.name; /* so that the daemon reaches no socket but ours */
        message.slot_secret = leases.secret;
        require(fl_socket_send(client, (fl_bytes){0}, &message, NULL));
    } else {
        send_frame(client, frame, false);
    }
    return is_sound && has_session && (message.type == FL_CANCEL || message.type == FL_BYE) ? 0 : 1;
}

static void check_reply(const fl_message *reply)
{
    require(reply->type >= FL_WELCOME && reply->type < FL_UNKNOWN_MESSAGE);
    if (reply->type == FL_REPORT) {
        json_t *stats = json_loads(reply->text, 0, NULL);
        require(json_is_object(stats));
        json_decref(stats);
    }
    if (reply->type == FL_BATCH && reply->slot) {
        int descriptor;
        fl_error err;
        require_ok(fl_lease_receive(&leases, reply->id, &descriptor, &err));
        fl_close(&descriptor);
    }
}

static int count_answers(fl_arena *arena)
{
    int answers = 0;
    size_t owed_bytes = 0;
    for (fl_frames frames; fl_frames_receive(client, &frames); fl_frames_close(&frames)) {
        fl_message reply;
        require(decode_checked(fl_frame(&frames, 0), arena, &reply));
        check_reply(&reply);
        answers += reply.type != FL_CHUNK;
        owed_bytes += reply.type == FL_BATCH && !reply.slot ? reply.manifest->bytes : 0;
        owed_bytes -= fl_frame(&frames, 1).size;
    }
    require(owed_bytes == 0);
    return answers;
}

static void run_until_idle(fl_service *service)
{
    for (fl_scheduler_advance(&service->scheduler); service->scheduler.slots.running > 0;
         fl_scheduler_advance(&service->scheduler)) {
        /* libFuzzer's alarm may interrupt the wait. */
        require(poll(&(struct pollfd){event, POLLIN}, 1, PATIENCE_MILLISECONDS) != 0);
        fl_event_clear(event);
    }
}

static void end_service(fl_service *service)
{
    fl_scheduler *scheduler = &service->scheduler;
    if (scheduler->sessions.count > 0)
        fl_scheduler_remove_session(scheduler, TAILQ_FIRST(&scheduler->sessions.all));
    fl_delivery_reap(&scheduler->delivery);
    fl_service_expire(service);
    require(scheduler->sessions.count == 0);
    require(scheduler->slots.count == 0 && scheduler->slots.bytes == 0);
    fl_scheduler_free(scheduler);
    fl_arena_free(&service->arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_service service = {.pipelines = &pipeline, .pipeline_count = 1, .transport = "ipc"};
    fl_scheduler_init(&service.scheduler, engine, router, event, BUDGET);
    fl_error err;
    require_ok(fl_service_init_monitor(&service, &err));
    fl_arena arena = {0};
    for (fl_bytes input = {data, length}; input.size > 0; fl_arena_reset(&arena)) {
        int due = send_request(take_frame(&input), &arena, service.scheduler.sessions.count > 0);
        require(fl_service_receive(&service));
        run_until_idle(&service);
        require(count_answers(&arena) == due);
        fl_monitor_tick(&service.scheduler.monitor);
    }
    fl_arena_free(&arena);
    end_service(&service);
    return 0;
}
