/* The pass that finds a JPEG's seek points, and proves on its way that the scan has no flaw. */
#pragma once

#include "kernels/jpeg/scan.h"
#include "kernels/kernels.h"

/* Walks a loaded scan and fills fl_jpeg_point_count points. False if the scan has any flaw, because
 * decoders differ in what they make of one. It takes about 220 KB of the stack. */
bool fl_points_find(const fl_kernels *kernels, const fl_scan *scan, fl_seek_point *points);
