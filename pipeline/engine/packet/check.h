/* What a packet must satisfy before it reaches a GPU. The executor shares the trainer's context,
 * which a stray access would ruin and a long kernel would hold up. So whatever passes these checks
 * keeps every kernel within its memory and its time, though it may still give wrong pixels.
 *
 * Each check may rely on those above it, and fails with FL_ERR_PROTOCOL. What is particular to one
 * kind of op is in its class (fl_op_transport), and coded images have fl_coded_check. */
#pragma once

#include "pipeline/engine/packet/packet.h"

fl_status fl_packet_check_header(const fl_packet_header *header, fl_error *err);

/* A row that fails this cannot be in a packet at all, not even finished. */
bool fl_packet_place_has_valid_size(const fl_packet_place *place);

fl_status fl_packet_check_place(const fl_packet_header *header, const fl_packet_place *place,
                                fl_error *err);

/* For the kind alone, which says how many bytes of parameters there are. */
fl_status fl_packet_check_kind(fl_op_kind kind, fl_error *err);

/* The next op of a plan, whose `in` is a sound size. `previous` is NULL for the first. */
fl_status fl_packet_check_op(const fl_packet_header *header, const fl_op *previous, const fl_op *op,
                             fl_error *err);

/* Whether every partner is drawn exactly once, after its own last step, and holds what is drawn of
 * it. The windows of the plan that draws it are set. Sets `shown` for those that `input` draws, to
 * which their plans can be narrowed. Call it for each input in turn, with `shown` zeroed at first.
 */
fl_status fl_packet_check_partners(const fl_gpu_image *image, int input,
                                   fl_rect shown[FL_MAX_INPUTS], fl_error *err);

/* The most work, in pixels read, that one GPU batch may have. It grows with the work area, so that
 * one setting lets larger images through. */
int64_t fl_packet_work_limit(size_t work_area);

/* Whether the sources hold what the narrowed plans read, the plans fill their places, and the work
 * stays within the limit. */
fl_status fl_packet_check_image(const fl_gpu_image *image, const fl_packet_place *places,
                                size_t work_area, int64_t *work, fl_error *err);
