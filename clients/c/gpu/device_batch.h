/* A batch that came with a packet in place of its main image. Once the packet has run, the image's
 * tensors lie in a GPU's buffer, and the others stay where the daemon put them. */
#pragma once

#include "clients/c/transport/batch.h"

/* Notes the tensors that the batch's packet makes. */
fl_status fl_batch_expect_packet(feedline_batch *batch, const fl_manifest *tensors, fl_error *err);

/* Finds the packet, and lists the tensors that it makes in its place. */
fl_status fl_batch_open_packet(feedline_batch *batch, fl_bytes *packet, fl_error *err);

/* Where the offset of that tensor of the manifest counts from. */
uint8_t *fl_batch_base(const feedline_batch *batch, int tensor);

void fl_batch_release_gpu_part(feedline_batch *batch);
