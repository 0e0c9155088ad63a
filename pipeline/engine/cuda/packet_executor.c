/* A run clears the output if it must, makes the planned rows in one GPU batch after another, copies
 * the finished rows in, and mixes. The last two steps borrow the GPU batch's staging memory. */
#include "pipeline/engine/cuda/packet_executor.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/engine/packet/check.h"
#include "pipeline/engine/packet/reader.h"

typedef struct {
    fl_bytes bytes;
    size_t offset; /* in the output */
} finished_view;

struct fl_packet_executor {
    fl_cuda_stream *stream;
    fl_packet_reader reader;

    /* Of the run in progress. */
    uint8_t *output;
    fl_packet_report *report;
    int64_t work;       /* of the open GPU batch */
    fl_buffer finished; /* of finished_view */
    fl_buffer rows;     /* of int32_t: those that are not blank */
};

static fl_status start(fl_packet_executor *e, int device, size_t work_area, int64_t patience,
                       fl_error *err)
{
    if (work_area < FL_MIN_WORK_AREA || work_area > FL_MAX_WORK_AREA)
        return fl_fail(err, FL_ERR_VALUE, "a work area has 1 MiB to 1 TiB, not %zu bytes",
                       work_area);
    FL_TRY(
        fl_cuda_stream_new(device, fl_gpu_batch_memory_for(work_area), patience, &e->stream, err));
    return fl_cuda_probe_kernels(err);
}

fl_status fl_packet_executor_new(int device, size_t work_area, int64_t patience,
                                 fl_packet_executor **executor, fl_error *err)
{
    if (!(*executor = calloc(1, sizeof **executor)))
        return fl_fail_memory(err);
    fl_status status = start(*executor, device, work_area, patience, err);
    if (status != FL_OK)
        fl_packet_executor_destroy(executor);
    return status;
}

void fl_packet_executor_destroy(fl_packet_executor **executor)
{
    fl_packet_executor *e = *executor;
    if (!e)
        return;
    fl_cuda_stream_destroy(&e->stream);
    fl_packet_reader_free(&e->reader);
    fl_buffer_free(&e->finished);
    fl_buffer_free(&e->rows);
    free(e);
    *executor = NULL;
}

bool fl_packet_executor_is_lost(const fl_packet_executor *executor)
{
    return executor->stream->lost;
}

static fl_status refuse(fl_error *err)
{
    return err->status == FL_ERR_PROTOCOL ? fl_error_context(err, "a packet is damaged")
                                          : err->status;
}

/* Planned rows */

static void open_gpu_batch(fl_packet_executor *e)
{
    fl_gpu_batch_format format = fl_packet_format(&e->reader.header, e->output);
    fl_gpu_batch_open(&e->stream->gpu_batch, &format);
    e->work = 0;
}

static fl_status run_gpu_batch(fl_packet_executor *e, fl_error *err)
{
    if (e->stream->gpu_batch.fill.rows == 0)
        return FL_OK;
    fl_gpu_times times, *total = &e->report->times;
    FL_TRY(fl_cuda_stream_compute(e->stream, &times, err));
    total->upload += times.upload;
    for (int stage = 0; stage < FL_MAX_STAGES; stage++)
        total->stages[stage] += times.stages[stage];
    e->report->gpu_batches++;
    e->report->overflowed |= fl_gpu_batch_overflowed(&e->stream->gpu_batch);
    open_gpu_batch(e);
    return FL_OK;
}

static fl_status add_planned(fl_packet_executor *e, fl_packet_row *row, fl_error *err)
{
    fl_gpu_batch *gpu_batch = &e->stream->gpu_batch;
    fl_gpu_image *image = &row->image;
    if (e->work + row->work > fl_packet_work_limit(e->reader.work_area) ||
        !fl_gpu_batch_add(gpu_batch, image)) {
        FL_TRY(run_gpu_batch(e, err));
        if (!fl_gpu_batch_add(gpu_batch, image)) {
            fl_fail(err, FL_ERR_PROTOCOL, "a row does not fit the work area");
            return refuse(err);
        }
    }
    e->work += row->work;
    fl_gpu_image_stage(image);
    fl_gpu_batch_row *added = gpu_batch->rows + gpu_batch->fill.rows - image->count;
    for (int view = 0; view < image->count; view++)
        added[view].offset = row->places[view].offset;
    ++*(image->coded[0] ? &e->report->coded : &e->report->pixels);
    return FL_OK;
}

/* Finished rows */

static fl_status note_finished(fl_packet_executor *e, const fl_packet_row *row, fl_error *err)
{
    for (int view = 0; view < e->reader.header.views; view++) {
        finished_view noted = {row->finished[view], row->places[view].offset};
        FL_TRY(fl_buffer_append(&e->finished, &noted, sizeof noted, err));
    }
    e->report->finished++;
    return FL_OK;
}

/* Uploads from `*next` on until the staging is full, in one copy for each run of neighbours. */
static fl_status queue_finished(fl_packet_executor *e, finished_view **next,
                                const finished_view *end, fl_error *err)
{
    fl_cuda_stream *s = e->stream;
    const fl_gpu_batch_memory *memory = &s->gpu_batch.memory;
    FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_START], s->handle));
    for (size_t used = 0; *next < end && used < memory->staging_size;) {
        size_t first = used, offset = (*next)->offset;
        do {
            finished_view *view = *next;
            size_t bytes = FL_MIN(view->bytes.size, memory->staging_size - used);
            memcpy(memory->staging + used, view->bytes.data, bytes);
            used += bytes;
            *view = (finished_view){{view->bytes.data + bytes, view->bytes.size - bytes},
                                    view->offset + bytes};
            *next += view->bytes.size == 0;
        } while (*next < end && used < memory->staging_size &&
                 (*next)->offset == offset + (used - first));
        FL_CUDA_TRY(cudaMemcpyAsync(e->output + offset, memory->staging + first, used - first,
                                    cudaMemcpyHostToDevice, s->handle));
    }
    return FL_OK;
}

static fl_status upload_finished(fl_packet_executor *e, fl_error *err)
{
    finished_view *next = (finished_view *)e->finished.data;
    const finished_view *end = next + e->finished.size / sizeof *next;
    while (next < end) {
        fl_status queued = queue_finished(e, &next, end, err);
        FL_TRY(fl_cuda_stream_wait(e->stream, queued, &e->report->times.upload, err));
    }
    return FL_OK;
}

/* Mixing */

_Static_assert(FL_MAX_BATCH * sizeof(int32_t) <= FL_MIN_WORK_AREA / 4, "the rows fit the staging");

static fl_status queue_mix(fl_packet_executor *e, fl_error *err)
{
    fl_cuda_stream *s = e->stream;
    const fl_gpu_batch_memory *memory = &s->gpu_batch.memory;
    const fl_packet_header *header = &e->reader.header;
    fl_cuda_mix mix = {.data = e->output,
                       .rows = (const int32_t *)memory->device,
                       .count = (int)(e->rows.size / sizeof(int32_t)),
                       .channels = header->channels,
                       .size = header->mix.size,
                       .pack = header->pack,
                       .drawn = header->mix.drawn};
    memcpy(memory->staging, e->rows.data, e->rows.size);
    FL_CUDA_TRY(cudaEventRecord(s->events[FL_EVENT_START], s->handle));
    FL_CUDA_TRY(cudaMemcpyAsync(memory->device, memory->staging, e->rows.size,
                                cudaMemcpyHostToDevice, s->handle));
    return fl_cuda_run_mix(&mix, s->handle, err);
}

/* A run */

static fl_status add_row(fl_packet_executor *e, int32_t number, fl_error *err)
{
    fl_packet_row row;
    if (fl_packet_read_row(&e->reader, number, &row, err) != FL_OK) {
        fl_error_context(err, "row %d", number);
        return refuse(err);
    }
    if (row.form == FL_ROW_BLANK)
        return FL_OK;
    FL_TRY(fl_buffer_append(&e->rows, &number, sizeof number, err));
    return row.form == FL_ROW_FINISHED ? note_finished(e, &row, err) : add_planned(e, &row, err);
}

/* Blank rows, padding, spare patches and the gaps between tensors are all zeros. */
static fl_status run(fl_packet_executor *e, fl_error *err)
{
    const fl_packet_header *header = &e->reader.header;
    FL_CUDA_TRY(cudaSetDevice(e->stream->device));
    if (!header->fills_output)
        FL_CUDA_TRY(cudaMemsetAsync(e->output, 0, header->output_bytes, e->stream->handle));
    open_gpu_batch(e);
    for (int row = 0; row < header->rows && !e->report->overflowed; row++)
        FL_TRY(add_row(e, row, err));
    FL_TRY(run_gpu_batch(e, err));
    if (e->finished.size > 0)
        FL_TRY(upload_finished(e, err));
    if (header->mix.drawn.kind != FL_MIX_NONE && e->rows.size > 0)
        return fl_cuda_stream_wait(e->stream, queue_mix(e, err),
                                   &e->report->times.stages[header->mix.stage], err);
    return FL_OK;
}

fl_status fl_packet_executor_run(fl_packet_executor *executor, fl_bytes packet, void *output,
                                 size_t output_bytes, fl_packet_report *report, fl_error *err)
{
    assert(fl_scratch_is_aligned(output));
    fl_cuda_stream *stream = executor->stream;
    *report = (fl_packet_report){0};
    if (stream->lost)
        return fl_fail(err, FL_ERR_IO, "the GPU is lost");
    if (fl_packet_reader_start(&executor->reader, packet, stream->gpu_batch.memory.device_size,
                               err) != FL_OK)
        return refuse(err);
    if (executor->reader.header.output_bytes != output_bytes) {
        fl_fail(err, FL_ERR_PROTOCOL, "its output is not the size of its tensors");
        return refuse(err);
    }
    executor->output = output;
    executor->report = report;
    executor->finished.size = executor->rows.size = 0;
    fl_status status = run(executor, err);
    /* Every step but the clearing has been waited for. */
    bool is_idle = stream->lost || (status == FL_OK && executor->rows.size > 0);
    return is_idle ? status : fl_cuda_stream_wait(stream, status, NULL, err);
}
