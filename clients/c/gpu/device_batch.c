#include "clients/c/gpu/device_batch.h"

#include <stdlib.h>
#include <string.h>

#include "clients/c/api.h"
#include "clients/c/gpu/worker.h"
#include "pipeline/support/packet_terms.h"

fl_status fl_batch_expect_packet(feedline_batch *batch, const fl_manifest *tensors, fl_error *err)
{
    if (!(batch->gpu.packet_tensors = malloc(sizeof *tensors)))
        return fl_fail_memory(err);
    *batch->gpu.packet_tensors = *tensors;
    return FL_OK;
}

/* The loader reads other fields, such as "valid", on the host. */
static bool are_main_images(const fl_manifest *tensors)
{
    for (int i = 0; i < tensors->count; i++) {
        const char *name = tensors->tensors[i].name;
        size_t stem = strlen("images");
        if (strncmp(name, "images", stem) != 0 || name[stem + strspn(name + stem, ".0123456789")])
            return false;
    }
    return true;
}

fl_status fl_batch_open_packet(feedline_batch *batch, fl_bytes *packet, fl_error *err)
{
    fl_manifest *all = &batch->manifest;
    const fl_manifest *made = batch->gpu.packet_tensors;
    int at = 0;
    while (at < all->count && strcmp(all->tensors[at].name, FL_PACKET_TENSOR) != 0)
        at++;
    int after = all->count - at - 1;
    if (after < 0 || at + made->count + after > FL_MAX_TENSORS || !are_main_images(made))
        return fl_fail(err, FL_ERR_PROTOCOL, "the batch's tensors are not those of a packet");
    fl_manifest_entry *entry = all->tensors + at;
    *packet = (fl_bytes){batch->data + entry->offset, entry->bytes};
    memmove(entry + made->count, entry + 1, after * sizeof *entry);
    memcpy(entry, made->tensors, made->count * sizeof *entry);
    all->count = at + made->count + after;
    batch->gpu.first_tensor = at;
    return FL_OK;
}

static bool is_on_gpu(const feedline_batch *batch, int tensor)
{
    int first = batch->gpu.first_tensor;
    return batch->gpu.buffer && tensor >= first &&
           tensor < first + batch->gpu.packet_tensors->count;
}

uint8_t *fl_batch_base(const feedline_batch *batch, int tensor)
{
    return is_on_gpu(batch, tensor) ? fl_gpu_buffer_memory(batch->gpu.buffer)->data : batch->data;
}

void fl_batch_release_gpu_part(feedline_batch *batch)
{
    fl_gpu_buffer_release(&batch->gpu.buffer);
    free(batch->gpu.packet_tensors);
    batch->gpu.packet_tensors = NULL;
}

/* NULL unless the batch has that tensor, and on a GPU. */
static const fl_manifest_entry *find_on_gpu(const feedline_batch *batch, const char *name)
{
    for (int i = 0; i < batch->manifest.count; i++)
        if (strcmp(batch->manifest.tensors[i].name, name) == 0)
            return is_on_gpu(batch, i) ? &batch->manifest.tensors[i] : NULL;
    return NULL;
}

int feedline_batch_gpu(const feedline_batch *batch, const char *name)
{
    return find_on_gpu(batch, name) ? fl_gpu_buffer_memory(batch->gpu.buffer)->device : -1;
}

static fl_status copy(feedline_batch *batch, const char *name, void *destination, size_t room,
                      void *stream, fl_error *err)
{
    const fl_manifest_entry *entry = find_on_gpu(batch, name);
    if (!entry)
        return fl_fail(err, FL_ERR_VALUE, "the batch has no tensor '%s' on a GPU", name);
    if (room < entry->bytes)
        return fl_fail(err, FL_ERR_VALUE, "'%s' has %zu bytes, but its destination only %zu", name,
                       entry->bytes, room);
    return fl_gpu_buffer_read(batch->gpu.buffer, entry->offset, entry->bytes, destination, stream,
                              err);
}

feedline_status feedline_batch_copy(feedline_batch *batch, const char *name, void *destination,
                                    size_t destination_bytes, void *stream, feedline_error *error)
{
    fl_error err;
    return fl_api_result(copy(batch, name, destination, destination_bytes, stream, &err), &err,
                         error);
}

feedline_status feedline_batch_record_stream(feedline_batch *batch, void *stream,
                                             feedline_error *error)
{
    fl_error err;
    fl_status status =
        batch->gpu.buffer ? fl_gpu_buffer_read(batch->gpu.buffer, 0, 0, NULL, stream, &err) : FL_OK;
    return fl_api_result(status, &err, error);
}
