#include "pipeline/engine/packet/writer.h"

#include <string.h>

#include "pipeline/engine/packet/check.h"

/* A grid has 8 bytes for each pixel, and a finished row at least 1. */
enum { SHARED_ROOM_IN_ROWS = 8 };

enum { GROWTH_BYTES = 1 << 20 };

size_t fl_packet_records_start(const fl_packet_header *header)
{
    return fl_packet_offsets_start() + fl_scratch_round(header->rows * sizeof(uint64_t));
}

static size_t head_bytes(const fl_packet_header *header)
{
    return fl_scratch_round(sizeof(fl_packet_record)) +
           fl_scratch_round(header->views * sizeof(fl_packet_place));
}

/* It is at most a quarter of a large batch, and a row whose table finds no room is finished. */
static size_t shared_room(const fl_packet_header *header)
{
    enum { SMALL_BYTES = 16 << 20 };
    size_t wanted = header->output_bytes / header->rows * SHARED_ROOM_IN_ROWS;
    return fl_scratch_round(FL_MIN(wanted, FL_MAX(header->output_bytes / 4, SMALL_BYTES)));
}

size_t fl_packet_capacity(const fl_packet_header *header)
{
    size_t rounding = (size_t)header->views * FL_SCRATCH_ALIGN;
    return fl_packet_records_start(header) + header->rows * (head_bytes(header) + rounding) +
           header->output_bytes + shared_room(header);
}

void fl_packet_writer_start(fl_packet_writer *writer, const fl_packet_header *header,
                            size_t work_area, fl_packet_memory memory)
{
    *writer = (fl_packet_writer){.header = *header,
                                 .work_area = work_area,
                                 .memory = memory,
                                 .used = fl_packet_records_start(header),
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .shared_room = shared_room(header)};
    memset(memory.data, 0, fl_packet_records_start(header));
}

size_t fl_packet_writer_finish(fl_packet_writer *writer, const fl_packet_mix *mix)
{
    writer->header.mix = *mix;
    writer->header.fills_output = writer->filled == writer->header.output_bytes;
    memcpy(writer->memory.data, &writer->header, sizeof writer->header);
    return writer->used;
}

/* Pieces. One function both measures a record and writes it, as with any fl_scratch. */

/* The gap after a piece is cleared, because the memory has held other clients' batches. */
static uint8_t *take(fl_scratch *out, size_t bytes)
{
    uint8_t *piece = fl_scratch_take(out, 1, bytes);
    if (piece)
        memset(piece + bytes, 0, fl_scratch_round(bytes) - bytes);
    return piece;
}

static uint8_t *put(fl_scratch *out, const void *data, size_t bytes)
{
    uint8_t *piece = take(out, bytes);
    return piece ? memcpy(piece, data, bytes) : NULL;
}

static fl_status take_room(fl_packet_writer *writer, size_t bytes, fl_scratch *out, fl_error *err)
{
    size_t offset = atomic_fetch_add(&writer->used, bytes), end = offset + bytes;
    *out = (fl_scratch){.base = (char *)writer->memory.data, .used = offset};
    if (end <= writer->grown_to)
        return FL_OK;
    size_t capacity = fl_packet_capacity(&writer->header);
    assert(end <= capacity);
    size_t wanted = FL_MIN(end + GROWTH_BYTES, capacity);
    FL_TRY(writer->memory.grow(writer->memory.context, wanted, err));
    writer->grown_to = wanted; /* if this lowers it, the cost is one needless call */
    return FL_OK;
}

static fl_status start_record(fl_packet_writer *writer, int row, const fl_packet_place *places,
                              size_t bytes, fl_scratch *out, fl_error *err)
{
    assert(row >= 0 && row < writer->header.rows);
    FL_TRY(take_room(writer, bytes, out, err));
    ((uint64_t *)(writer->memory.data + fl_packet_offsets_start()))[row] = out->used;
    for (int view = 0; view < writer->header.views; view++)
        writer->filled +=
            fl_packet_place_bytes(&writer->header, &(fl_packet_place){.size = places[view].size});
    return FL_OK;
}

static void put_head(const fl_packet_writer *writer, fl_packet_record record,
                     const fl_packet_place *places, fl_scratch *out)
{
    put(out, &record, sizeof record);
    put(out, places, writer->header.views * sizeof *places);
}

/* Finished rows */

static size_t finished_bytes(const fl_packet_writer *writer, const fl_packet_place *places)
{
    size_t bytes = head_bytes(&writer->header);
    for (int view = 0; view < writer->header.views; view++)
        bytes += fl_scratch_round(fl_packet_place_bytes(&writer->header, &places[view]));
    return bytes;
}

fl_status fl_packet_add_finished(fl_packet_writer *writer, int row, const fl_packet_place *places,
                                 uint8_t **views, fl_error *err)
{
    for (int view = 0; view < writer->header.views; view++) {
        fl_size size = places[view].size, padding = places[view].padding;
        if (!fl_packet_place_has_valid_size(&places[view]))
            return fl_fail(err, FL_ERR_REFUSED,
                           "with `device: trainer`, an image in a batch may be at most %d pixels "
                           "on a side, but this one is %d wide and %d high; use `device: cpu`",
                           FL_MAX_PACKET_SIDE, size.width + padding.width,
                           size.height + padding.height);
    }
    fl_scratch out;
    FL_TRY(start_record(writer, row, places, finished_bytes(writer, places), &out, err));
    put_head(writer, (fl_packet_record){.is_finished = true}, places, &out);
    for (int view = 0; view < writer->header.views; view++)
        views[view] = take(&out, fl_packet_place_bytes(&writer->header, &places[view]));
    return FL_OK;
}

/* Planned rows */

/* Gives the offset of the packet's one copy of a table of the recipe's, or 0 if it has no room. */
static fl_status share_table(fl_packet_writer *writer, const void *table, size_t bytes,
                             uint64_t *offset, fl_error *err)
{
    for (int i = 0; i < writer->shared_count; i++) {
        if (writer->shared[i].table == table) {
            *offset = writer->shared[i].offset;
            return FL_OK;
        }
    }
    size_t room = fl_scratch_round(bytes);
    *offset = 0;
    if (writer->shared_count == FL_GPU_BATCH_MAX_TABLES || room > writer->shared_room)
        return FL_OK;
    writer->shared_room -= room;
    fl_scratch out;
    FL_TRY(take_room(writer, room, &out, err));
    writer->shared[writer->shared_count].table = table;
    *offset = writer->shared[writer->shared_count++].offset = out.used;
    put(&out, table, bytes);
    return FL_OK;
}

/* Leaves out the zeros at the end. Rounding up costs no room, and keeps every pointer whole. */
static uint32_t count_parameter_bytes(const fl_op *op)
{
    const char *parameters = (const char *)op + FL_OP_PARAMETERS;
    size_t all = fl_op_class_of(op)->transport.bytes, used = all;
    while (used > 1 && parameters[used - 1] == 0)
        used--;
    return (uint32_t)FL_MIN(fl_scratch_round(used), all);
}

/* FL_ERR_REFUSED if a table finds no room. */
static fl_status put_op(fl_packet_writer *writer, const fl_op *op, fl_scratch *out, fl_error *err)
{
    fl_packet_op head = {op->kind, op->stage, op->out, count_parameter_bytes(op)};
    put(out, &head, sizeof head);
    uint8_t *parameters = put(out, (const char *)op + FL_OP_PARAMETERS, head.parameter_bytes);
    fl_op_table tables[FL_MAX_OP_TABLES];
    for (int i = 0, count = fl_op_list_tables(op, tables); i < count; i++) {
        const void *data;
        memcpy((void *)&data, (const char *)op + tables[i].member, sizeof data);
        uint64_t offset = out->used;
        if (tables[i].is_shared) {
            pthread_mutex_lock(&writer->lock);
            fl_status status = share_table(writer, data, tables[i].bytes, &offset, err);
            pthread_mutex_unlock(&writer->lock);
            if (offset == 0)
                return status == FL_OK ? FL_ERR_REFUSED : status;
        } else {
            put(out, data, tables[i].bytes);
        }
        if (parameters)
            memcpy(parameters + tables[i].member - FL_OP_PARAMETERS, &offset, sizeof offset);
    }
    return FL_OK;
}

static void put_pixels(const fl_patch *pixels, fl_scratch *out)
{
    size_t width = (size_t)pixels->rect.width * fl_patch_pixel_bytes(pixels);
    uint8_t *piece = take(out, width * pixels->rect.height);
    if (piece)
        fl_gpu_copy_pixels(pixels, piece);
}

static fl_status put_input(fl_packet_writer *writer, const fl_gpu_image *image, int input,
                           fl_scratch *out, fl_error *err)
{
    const fl_coded_image *coded = image->coded[input];
    int count = fl_packet_plan_count(image, input);
    fl_packet_source source = {.size = fl_packet_plan(image, input, 0)->source,
                               .rect = coded ? coded->window : image->pixels[input].rect,
                               .coded_bytes = coded ? coded->bytes : 0};
    for (int view = 0; view < count; view++)
        source.op_counts[view] = (uint8_t)fl_packet_plan(image, input, view)->count;
    put(out, &source, sizeof source);
    if (coded)
        put(out, coded, coded->bytes);
    else
        put_pixels(&image->pixels[input], out);
    for (int view = 0; view < count; view++)
        for (int i = 0; i < source.op_counts[view]; i++)
            FL_TRY(put_op(writer, &fl_packet_plan(image, input, view)->ops[i], out, err));
    return FL_OK;
}

static fl_status put_planned(fl_packet_writer *writer, const fl_gpu_image *image,
                             const fl_packet_place *places, fl_scratch *out, fl_error *err)
{
    fl_packet_record record = {0};
    for (int input = 1; input < FL_MAX_INPUTS; input++)
        record.partner_set |= (uint32_t)fl_gpu_image_has_input(image, input) << input;
    put_head(writer, record, places, out);
    for (int input = 0; input < FL_MAX_INPUTS; input++)
        if (fl_gpu_image_has_input(image, input))
            FL_TRY(put_input(writer, image, input, out, err));
    return FL_OK;
}

static fl_status check_plan(const fl_packet_header *header, const fl_plan *plan, fl_error *err)
{
    if (!fl_is_image_size(plan->source))
        return FL_ERR_PROTOCOL;
    for (int i = 0; i < plan->count; i++) {
        FL_TRY(fl_packet_check_kind(plan->ops[i].kind, err));
        FL_TRY(fl_packet_check_op(header, i > 0 ? &plan->ops[i - 1] : NULL, &plan->ops[i], err));
    }
    return FL_OK;
}

static fl_status check(const fl_packet_writer *writer, const fl_gpu_image *image,
                       const fl_packet_place *places, fl_error *err)
{
    for (int input = 0; input < FL_MAX_INPUTS; input++)
        for (int view = 0; view < fl_packet_plan_count(image, input); view++)
            FL_TRY(check_plan(&writer->header, fl_packet_plan(image, input, view), err));
    fl_rect shown[FL_MAX_INPUTS] = {0};
    for (int input = 0; input < FL_MAX_INPUTS; input++)
        FL_TRY(fl_packet_check_partners(image, input, shown, err));
    int64_t work;
    return fl_packet_check_image(image, places, writer->work_area, &work, err);
}

/* The executor's own arithmetic decides, on addresses that nothing reads. */
static bool fits_work_area(const fl_packet_writer *writer, const fl_gpu_image *image,
                           fl_gpu_batch *dry_run)
{
    dry_run->memory = fl_gpu_batch_memory_for(writer->work_area);
    dry_run->memory.device = writer->memory.data;
    fl_gpu_batch_format format = fl_packet_format(&writer->header, writer->memory.data);
    fl_gpu_batch_open(dry_run, &format);
    fl_gpu_image copy = *image;
    return fl_gpu_batch_add(dry_run, &copy);
}

fl_status fl_packet_add_planned(fl_packet_writer *writer, int row, const fl_gpu_image *image,
                                const fl_packet_place *places, fl_gpu_batch *dry_run,
                                bool *is_added, fl_error *err)
{
    assert(image->count == writer->header.views);
    fl_error ignored;
    *is_added = false;
    if (check(writer, image, places, &ignored) != FL_OK || !fits_work_area(writer, image, dry_run))
        return FL_OK;
    fl_scratch out = {.measuring = true};
    fl_status status = put_planned(writer, image, places, &out, err);
    if (status != FL_OK || out.used > finished_bytes(writer, places))
        return status == FL_ERR_REFUSED ? FL_OK : status;
    *is_added = true;
    FL_TRY(start_record(writer, row, places, out.used, &out, err));
    return put_planned(writer, image, places, &out, err); /* measuring has shared its tables */
}
