/* How a recipe spells the choices of `batch`, by their enums. The handshake tells them to clients.
 */
#pragma once

extern const char *const fl_layout_names[], *const fl_box_format_names[],
                                                *const fl_coordinate_unit_names[];
