/* Tests for values that come from a packet, whose bytes may be anything. */
#pragma once

#include "kernels/base/image.h"

/* Sums of a few coordinates then fit an int, and a float holds each exactly. */
enum { FL_MAX_PACKET_SIDE = 1 << 16 };

static inline bool fl_is_within(int value, int low, int high)
{
    return value >= low && value <= high;
}

/* Takes an address, because reading a bool that is neither 0 nor 1 is undefined. */
static inline bool fl_is_bool(const bool *value)
{
    return *(const unsigned char *)value <= 1;
}

static inline bool fl_is_pixel_offset(int value)
{
    return fl_is_within(value, -FL_MAX_PACKET_SIDE, FL_MAX_PACKET_SIDE);
}

static inline bool fl_is_image_size(fl_size size)
{
    return fl_is_within(size.height, 1, FL_MAX_PACKET_SIDE) &&
           fl_is_within(size.width, 1, FL_MAX_PACKET_SIDE);
}

/* It may be empty, and may lie outside its image. */
static inline bool fl_is_box(fl_rect box)
{
    return fl_is_pixel_offset(box.top) && fl_is_pixel_offset(box.left) &&
           fl_is_within(box.height, 0, FL_MAX_PACKET_SIDE) &&
           fl_is_within(box.width, 0, FL_MAX_PACKET_SIDE);
}

/* Whether it is a part of an image of that size, and not empty. */
static inline bool fl_is_window(fl_rect window, fl_size size)
{
    return fl_is_box(window) && !fl_rect_is_empty(window) &&
           fl_rect_contains(fl_rect_whole(size), window);
}
