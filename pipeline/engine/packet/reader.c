#include "pipeline/engine/packet/reader.h"

#include <stdatomic.h>
#include <string.h>

#include "pipeline/engine/packet/check.h"

typedef struct {
    fl_packet_reader *reader;
    uint64_t offset; /* of the next piece */
    fl_error *err;
} cursor;

static fl_status locate(const cursor *at, uint64_t offset, size_t bytes, fl_bytes *piece)
{
    fl_bytes packet = at->reader->packet;
    if (offset > packet.size || bytes > packet.size - offset || offset % FL_SCRATCH_ALIGN != 0)
        return fl_fail(at->err, FL_ERR_PROTOCOL, "a part of it does not lie in the packet");
    *piece = (fl_bytes){packet.data + offset, bytes};
    return FL_OK;
}

static fl_status take(cursor *at, size_t bytes, fl_bytes *piece)
{
    FL_TRY(locate(at, at->offset, bytes, piece));
    size_t room = fl_scratch_round(bytes);
    if (room > at->reader->unread)
        return fl_fail(at->err, FL_ERR_PROTOCOL, "it overlaps another row");
    at->reader->unread -= room;
    at->offset += room;
    return FL_OK;
}

static fl_status copy(cursor *at, void *to, size_t bytes)
{
    fl_bytes piece;
    FL_TRY(take(at, bytes, &piece));
    memcpy(to, piece.data, bytes);
    /* The compiler must not go back to the packet for a value that has been checked. */
    atomic_signal_fence(memory_order_seq_cst);
    return FL_OK;
}

fl_status fl_packet_reader_start(fl_packet_reader *reader, fl_bytes packet, size_t work_area,
                                 fl_error *err)
{
    reader->packet = packet;
    reader->unread = fl_scratch_round(packet.size);
    reader->work_area = work_area;
    cursor at = {reader, 0, err};
    FL_TRY(copy(&at, &reader->header, sizeof reader->header));
    FL_TRY(fl_packet_check_header(&reader->header, err));
    return take(&at, reader->header.rows * sizeof(uint64_t), &(fl_bytes){0});
}

void fl_packet_reader_free(fl_packet_reader *reader)
{
    for (int input = 0; input < FL_MAX_INPUTS; input++)
        fl_buffer_free(&reader->coded[input]);
}

/* Turns the offsets in a sound op's pointers into addresses in the packet. */
static fl_status find_tables(cursor *at, fl_op *op)
{
    fl_op_table tables[FL_MAX_OP_TABLES];
    int count = fl_op_list_tables(op, tables);
    for (const fl_op_table *table = tables; table < tables + count; table++) {
        uint64_t offset;
        memcpy(&offset, (char *)op + table->member, sizeof offset);
        fl_bytes found;
        FL_TRY(table->is_shared ? locate(at, offset, table->bytes, &found)
                                : take(at, table->bytes, &found));
        memcpy((char *)op + table->member, (const void *)&found.data, sizeof found.data);
    }
    return FL_OK;
}

static fl_status read_op(cursor *at, fl_plan *plan)
{
    fl_packet_op head;
    FL_TRY(copy(at, &head, sizeof head));
    FL_TRY(fl_packet_check_kind(head.kind, at->err));
    fl_op *op = &plan->ops[plan->count];
    *op =
        (fl_op){.kind = head.kind, .stage = head.stage, .in = fl_plan_size(plan), .out = head.out};
    size_t bytes = fl_op_class_of(op)->transport.bytes;
    if (head.parameter_bytes > bytes)
        return fl_fail(at->err, FL_ERR_PROTOCOL, "a step has too many parameters");
    memset((char *)op + FL_OP_PARAMETERS, 0, bytes);
    FL_TRY(copy(at, (char *)op + FL_OP_PARAMETERS, head.parameter_bytes));
    FL_TRY(fl_packet_check_op(&at->reader->header, plan->count > 0 ? op - 1 : NULL, op, at->err));
    plan->count++;
    return find_tables(at, op);
}

static fl_status read_coded(cursor *at, const fl_packet_source *source, int input,
                            fl_packet_row *row)
{
    fl_buffer *buffer = &at->reader->coded[input];
    FL_TRY(locate(at, at->offset, source->coded_bytes, &(fl_bytes){0})); /* before allocating */
    FL_TRY(fl_buffer_resize(buffer, source->coded_bytes, at->err));
    FL_TRY(copy(at, buffer->data, buffer->size));
    if (fl_coded_check(buffer->data, buffer->size, at->reader->header.channels, at->err) != FL_OK)
        return at->err->status = FL_ERR_PROTOCOL;
    row->image.coded[input] = (const fl_coded_image *)buffer->data;
    return FL_OK;
}

static fl_status find_pixels(cursor *at, fl_rect rect, fl_patch *pixels)
{
    const fl_packet_header *header = &at->reader->header;
    *pixels = (fl_patch){.channels = header->channels, .rect = rect, .dtype = header->dtype};
    pixels->stride = (ptrdiff_t)rect.width * fl_patch_pixel_bytes(pixels);
    fl_bytes found;
    FL_TRY(take(at, rect.height * pixels->stride, &found));
    pixels->data = (uint8_t *)found.data;
    return FL_OK;
}

static fl_status read_input(cursor *at, int input, fl_packet_row *row)
{
    fl_packet_reader *reader = at->reader;
    fl_packet_source source;
    FL_TRY(copy(at, &source, sizeof source));
    if (!fl_is_image_size(source.size) || !fl_is_window(source.rect, source.size))
        return fl_fail(at->err, FL_ERR_PROTOCOL, "the size of its source is not valid");
    FL_TRY(source.coded_bytes > 0 ? read_coded(at, &source, input, row)
                                  : find_pixels(at, source.rect, &row->image.pixels[input]));
    for (int view = 0; view < fl_packet_plan_count(&row->image, input); view++) {
        fl_plan *plan = input == 0 ? &reader->views[view] : &reader->partners[input];
        if (source.op_counts[view] > FL_MAX_OPS)
            return fl_fail(at->err, FL_ERR_PROTOCOL, "it has over %d steps", FL_MAX_OPS);
        fl_plan_start(plan, source.size, reader->header.dtype, reader->header.channels);
        while (plan->count < source.op_counts[view])
            FL_TRY(read_op(at, plan));
    }
    return FL_OK;
}

/* A partner's number is higher than that of the input which draws it. */
static fl_status narrow(fl_packet_reader *reader, const fl_gpu_image *image, fl_error *err)
{
    for (int view = 0; view < image->count; view++)
        fl_plan_narrow(&reader->views[view]);
    fl_rect shown[FL_MAX_INPUTS] = {0};
    for (int input = 0; input < FL_MAX_INPUTS; input++) {
        if (image->partners[input])
            fl_plan_narrow_to(&reader->partners[input], shown[input]);
        FL_TRY(fl_packet_check_partners(image, input, shown, err));
    }
    return FL_OK;
}

static fl_status read_planned(cursor *at, uint32_t partner_set, fl_packet_row *row)
{
    fl_packet_reader *reader = at->reader;
    fl_gpu_image *image = &row->image;
    *image = (fl_gpu_image){.plans = reader->views, .count = reader->header.views};
    for (int view = 0; view < image->count; view++)
        image->padding[view] = row->places[view].padding;
    for (int input = 0; input < FL_MAX_INPUTS; input++) {
        if (input > 0 && partner_set >> input & 1)
            image->partners[input] = &reader->partners[input];
        if (fl_gpu_image_has_input(image, input))
            FL_TRY(read_input(at, input, row));
    }
    FL_TRY(narrow(reader, image, at->err));
    return fl_packet_check_image(image, row->places, reader->work_area, &row->work, at->err);
}

fl_status fl_packet_read_row(fl_packet_reader *reader, int number, fl_packet_row *row,
                             fl_error *err)
{
    const fl_packet_header *header = &reader->header;
    assert(number >= 0 && number < header->rows);
    cursor at = {reader, 0, err};
    memcpy(&at.offset, reader->packet.data + fl_packet_offsets_start() + number * sizeof at.offset,
           sizeof at.offset);
    atomic_signal_fence(memory_order_seq_cst);
    row->form = FL_ROW_BLANK;
    if (at.offset == 0)
        return FL_OK;
    fl_packet_record record;
    FL_TRY(copy(&at, &record, sizeof record));
    FL_TRY(copy(&at, row->places, header->views * sizeof *row->places));
    for (int view = 0; view < header->views; view++)
        FL_TRY(fl_packet_check_place(header, &row->places[view], err));
    row->form = record.is_finished ? FL_ROW_FINISHED : FL_ROW_PLANNED;
    if (row->form == FL_ROW_PLANNED)
        return read_planned(&at, record.partner_set, row);
    for (int view = 0; view < header->views; view++)
        FL_TRY(take(&at, fl_packet_place_bytes(header, &row->places[view]), &row->finished[view]));
    return FL_OK;
}
