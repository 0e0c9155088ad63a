#include "stages/geometry/geometry.h"

#include <math.h>

/* This leaves room to add offsets to a side without overflow. An image can be planned this long,
 * because only a window of it is ever computed. */
enum { LONGEST_SIDE = 1 << 30 };

const char *const fl_rule_names[] = {"torchvision", "paddleclas", NULL};

static int to_side(double length)
{
    return (int)fmin(fmax(length, 1), LONGEST_SIDE);
}

fl_size fl_shorter_side(fl_size in, int side, int max_side, fl_rule rule)
{
    double shorter = FL_MIN(in.height, in.width), longer = FL_MAX(in.height, in.width);
    double scaled = rule == FL_RULE_PADDLECLAS ? rint(longer * (side / shorter))
                                               : trunc(side * longer / shorter);
    if (max_side > 0 && scaled > max_side) {
        side = to_side((double)max_side * side / scaled);
        scaled = max_side;
    }
    return in.width <= in.height ? (fl_size){to_side(scaled), side}
                                 : (fl_size){side, to_side(scaled)};
}

fl_size fl_covering_size(fl_size in, fl_size box)
{
    bool is_wider = (int64_t)in.width * box.height > (int64_t)box.width * in.height;
    double scale = is_wider ? (double)box.height / in.height : (double)box.width / in.width;
    return (fl_size){to_side(in.height * scale + 0.5), to_side(in.width * scale + 0.5)};
}

static int center_offset(int length, int kept, fl_rule rule)
{
    int margin = length - kept;
    return margin < 0 || rule == FL_RULE_PADDLECLAS ? margin / 2 : (int)rint(margin / 2.0);
}

fl_rect fl_center_box(fl_size in, fl_size size, fl_rule rule)
{
    return (fl_rect){center_offset(in.height, size.height, rule),
                     center_offset(in.width, size.width, rule), size.height, size.width};
}

bool fl_box_of_area(fl_size in, double share, double ratio, fl_size *box)
{
    double area = (double)in.height * in.width * share;
    double width = rint(sqrt(area * ratio)), height = rint(sqrt(area / ratio));
    if (width < 1 || width > in.width || height < 1 || height > in.height)
        return false;
    *box = (fl_size){(int)height, (int)width};
    return true;
}

fl_rect fl_place_anywhere(fl_rng *rng, fl_size in, fl_size box)
{
    assert(box.height <= in.height && box.width <= in.width);
    int top = (int)fl_rng_int(rng, 0, in.height - box.height);
    int left = (int)fl_rng_int(rng, 0, in.width - box.width);
    return (fl_rect){top, left, box.height, box.width};
}

fl_rect fl_fallback_box(fl_size in, double min_ratio, double max_ratio)
{
    fl_size box = in;
    double ratio = (double)in.width / in.height;
    if (ratio < min_ratio)
        box.height = to_side(rint(in.width / min_ratio));
    else if (ratio > max_ratio)
        box.width = to_side(rint(in.height * max_ratio));
    return (fl_rect){(in.height - box.height) / 2, (in.width - box.width) / 2, box.height,
                     box.width};
}
