/* The places in a scan at which decoding can start, and the pass that finds them. */
#pragma once

#include "stages/decode/seek/scan.h"

/* All that a decoder needs to know at the start of an MCU. */
typedef struct {
    uint32_t bit;
    int16_t dc[FL_MAX_COMPONENTS];
} fl_seek_point;

/* Each row of MCUs has a point at its start, and then every this many MCUs. Closer points waste
 * less decoding to the left of a crop, but take more memory. */
static inline int fl_point_spacing(const fl_scan *scan)
{
    enum { PIXELS = 64 };
    return PIXELS / scan->mcu_pixels.width;
}

static inline int fl_points_per_row(const fl_scan *scan)
{
    return (scan->mcus.width + fl_point_spacing(scan) - 1) / fl_point_spacing(scan);
}

/* Walks a loaded scan and fills `points`, row by row. False unless the whole scan is sound, so
 * that every decoder agrees on what it holds. */
bool fl_points_find(const fl_scan *scan, fl_seek_point *points);
