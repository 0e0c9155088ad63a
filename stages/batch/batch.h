/* How a recipe spells the choices of `batch`, by their enums. The handshake tells them to clients.
 */
#pragma once

#include "kernels/image/pack.h"

extern const char *const fl_layout_names[], *const fl_box_format_names[],
                                                *const fl_coordinate_unit_names[];

/* Refuses a `pack` whose dtype cannot hold what it makes of pixels of the dtype `decoded`. */
fl_status fl_pack_check(const fl_pack *pack, fl_dtype decoded, fl_error *err);
