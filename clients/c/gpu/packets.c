#include "clients/c/gpu/packets.h"

#include <math.h>

#include "pipeline/support/clock.h"

/* Freeing takes milliseconds, unless the trainer has work queued on the device. */
#define TIME_TO_FREE FL_SECOND

static void ask_for_ordinary_form(fl_batch_request *request)
{
    feedline_batch_release(&request->batch);
    request->has_packet = false;
    request->refuses_packet = true;
}

static void stop_worker(fl_packets *packets, fl_peers *peers)
{
    fl_batch_request *request;
    TAILQ_FOREACH (request, &peers->requests, link)
        if (request->has_packet)
            ask_for_ordinary_form(request);
    fl_gpu_worker_stop(&packets->worker, 0);
    packets->running_id = 0;
}

void fl_packets_use_gpu(fl_packets *packets, fl_peers *peers, int device)
{
    if (device == packets->totals.device)
        return;
    bool changed;
    fl_error ignored;
    if (packets->worker) /* whose batches are on the former GPU */
        fl_batch_requests_want(&peers->requests, NULL, 0, &changed, &ignored);
    stop_worker(packets, peers);
    packets->totals.device = device;
    peers->takes_packets = device >= 0;
}

/* Starts the worker once a daemon offers packets, and notes one that was meant to and does not. */
static fl_status meet_daemons(fl_packets *packets, const fl_peers *peers, int event, fl_error *err)
{
    for (const fl_peer *peer = peers->at; peer < peers->at + peers->count; peer++) {
        if (peer->ready && peer->sends_packets && !packets->worker)
            FL_TRY(fl_gpu_worker_start(packets->totals.device, peers->settings->gpu_limits, event,
                                       &packets->worker, err));
        bool is_expected =
            peer->runs_in_trainer || peers->recipe_info.runs_in_trainer || packets->worker != NULL;
        if (peer->ready && !peer->sends_packets && is_expected)
            fl_fail(&packets->notices[FL_NOTICE_DAEMON], FL_ERR_REFUSED,
                    "%s sends batches that its CPU has finished, as %s", peer->link.endpoint.url,
                    peer->runs_in_trainer
                        ? "its packets are those of another release"
                        : "it is of an earlier release, or its recipe lacks device: trainer");
    }
    return FL_OK;
}

static void add_work(fl_gpu_work *total, const fl_gpu_work *more)
{
    total->images += more->images;
    total->decoded += more->decoded;
    for (int i = 0; i < FL_GPU_TIMED_STAGES; i++)
        total->stage_times[i] += more->stage_times[i];
}

/* The executor limits its own waits, but not a call that never returns. The limit leaves the
 * trainer time to get the ordinary form. */
static fl_status check_lateness(const fl_packets *packets, const fl_settings *settings,
                                fl_error *err)
{
    double limit =
        fmin(2 * fl_seconds(settings->gpu_limits.patience), settings->options.timeout / 2);
    if (packets->running_id && fl_seconds(fl_now() - packets->running_since) > limit)
        return fl_fail(err, FL_ERR_TIMEOUT, "a batch has taken it over %g s", limit);
    return FL_OK;
}

static fl_status collect(fl_packets *packets, fl_peers *peers, bool *changed, fl_error *err)
{
    fl_gpu_outcome outcome;
    FL_TRY(fl_gpu_worker_collect(packets->worker, &outcome, err));
    if (!outcome.is_done)
        return check_lateness(packets, peers->settings, err);
    if (outcome.refusal.status != FL_OK)
        fl_fail(&packets->notices[FL_NOTICE_REFUSAL], FL_ERR_REFUSED,
                "the daemon's CPU makes any batch whose packet is refused, as one was: %s",
                outcome.refusal.message);
    if (outcome.batch) {
        packets->totals.batches++;
        add_work(&packets->totals.work, &outcome.work);
    }
    fl_batch_request *request;
    TAILQ_FOREACH (request, &peers->requests, link)
        if (request->id == packets->running_id)
            break;
    packets->running_id = 0;
    *changed = true;
    if (!request) {
        feedline_batch_release(&outcome.batch);
    } else if (outcome.batch) {
        request->batch = outcome.batch;
        request->has_packet = false;
        request->answered = true;
        for (int i = 0; i < FL_GPU_TIMED_STAGES; i++)
            request->sender->link.gpu_times[i] += (uint64_t)outcome.work.stage_times[i];
    } else {
        ask_for_ordinary_form(request);
    }
    return FL_OK;
}

/* Packets run in the trainer's order, or later ones could take both buffers. */
static fl_batch_request *next_to_run(const fl_peers *peers)
{
    fl_batch_request *request, *first = NULL;
    TAILQ_FOREACH (request, &peers->requests, link) {
        if (!request->wanted || request->answered || request->refuses_packet)
            continue;
        if (request->is_awaited)
            return request;
        first = first ? first : request;
    }
    return first;
}

static void submit(fl_packets *packets, const fl_peers *peers, bool *changed)
{
    fl_batch_request *request = next_to_run(peers);
    if (packets->running_id || !request || !request->has_packet)
        return;
    fl_gpu_submission result = fl_gpu_worker_submit(packets->worker, &request->batch);
    if (result == FL_GPU_SUBMITTED) {
        packets->running_id = request->id;
        packets->running_since = fl_now();
    } else if (result == FL_GPU_ALL_HELD && request->is_awaited) {
        ask_for_ordinary_form(request); /* a trainer that waits releases nothing */
        *changed = true;
    }
}

bool fl_packets_dispatch(fl_packets *packets, fl_peers *peers, int event)
{
    if (!peers->takes_packets)
        return false;
    fl_error err;
    bool changed = false;
    fl_status status = meet_daemons(packets, peers, event, &err);
    if (status == FL_OK && packets->worker)
        status = collect(packets, peers, &changed, &err);
    if (status != FL_OK) {
        fl_fail(&packets->notices[FL_NOTICE_GPU], FL_ERR_REFUSED,
                "the daemon's CPU makes the batches from now on, as GPU %d cannot: %s",
                packets->totals.device, err.message);
        stop_worker(packets, peers);
        peers->takes_packets = false;
        return true;
    }
    if (packets->worker)
        submit(packets, peers, &changed);
    return changed;
}

void fl_packets_count(fl_packets *packets, const feedline_batch *batch, fl_slice slice)
{
    if (!batch->gpu.buffer) {
        packets->totals.ordinary_batches++;
        packets->totals.work.images += (int64_t)slice.count;
    }
}

bool fl_packets_take_notice(fl_packets *packets, fl_error *notice)
{
    for (int kind = 0; kind < FL_NOTICE_KINDS; kind++)
        if (packets->notices[kind].status != FL_OK && !packets->was_given[kind]) {
            *notice = packets->notices[kind];
            return packets->was_given[kind] = true;
        }
    return false;
}

void fl_packets_explain(const fl_packets *packets, const fl_peers *peers, fl_error *err)
{
    const fl_batch_request *request = next_to_run(peers);
    if (request && request->has_packet)
        fl_error_append(err, "; its packet has come, but GPU %d has not %s", packets->totals.device,
                        packets->running_id ? "finished it"
                                            : "run the copies of the batches before it");
}

void fl_packets_free(fl_packets *packets)
{
    fl_gpu_worker_stop(&packets->worker, TIME_TO_FREE);
}
