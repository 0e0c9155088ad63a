#include "stages/geometry/geometry.h"

#include <math.h>

/* This leaves room to add offsets to a side without overflow. An image can be planned this long,
 * because only a window of it is ever computed. */
enum { LONGEST_SIDE = 1 << 30 };

const char *const fl_rule_names[] = {"torchvision", "paddleclas", NULL};
const char *const fl_axis_names[] = {"horizontal", "vertical", NULL};
const char *const fl_size_rule_names[] = {"torchvision", "paddleclas",  "shortest_size",
                                          "detr",        "huggingface", NULL};

static int to_side(double length)
{
    return (int)fmin(fmax(length, 1), LONGEST_SIDE);
}

fl_size fl_size_scaled(fl_size in, double factor, double (*rounding)(double))
{
    return (fl_size){to_side(rounding(in.height * factor)), to_side(rounding(in.width * factor))};
}

double fl_factor_to_fit(fl_size in, fl_size frame)
{
    return fmin((double)frame.height / in.height, (double)frame.width / in.width);
}

/* Each rule keeps its library's order of operations, because the last bit of a quotient can decide
 * a side. */
typedef struct {
    double shorter, longer;
} sides;

static sides classification_sides(sides in, int side, int max_side, fl_rule rule)
{
    double longer = rule == FL_RULE_PADDLECLAS ? rint(in.longer * (side / in.shorter))
                                               : trunc(side * in.longer / in.shorter);
    if (max_side > 0 && longer > max_side)
        return (sides){(double)max_side * side / longer, max_side};
    return (sides){side, longer};
}

static sides shortest_size_sides(sides in, int side, int max_side)
{
    double factor = side / in.shorter;
    if (max_side > 0)
        factor = fmin(factor, max_side / in.longer);
    return (sides){in.shorter * factor, in.longer * factor};
}

/* Over the limit, DETR derives the longer side from the rounded shorter one, and so may pass the
 * limit. Hugging Face derives it from the unrounded one. */
static sides detr_sides(sides in, int side, int max_side, fl_rule rule)
{
    bool is_limited = max_side > 0 && in.longer / in.shorter * side > max_side;
    double exact = is_limited ? max_side * in.shorter / in.longer : side, shorter = rint(exact);
    if (shorter == in.shorter)
        return in;
    /* DETR fails on a sliver whose shorter side rounds to 0. */
    bool from_rounded = rule == FL_RULE_DETR && shorter > 0;
    return (sides){shorter, (from_rounded ? shorter : exact) * in.longer / in.shorter};
}

fl_size fl_shorter_side(fl_size in, int side, int max_side, fl_rule rule)
{
    sides from = {FL_MIN(in.height, in.width), FL_MAX(in.height, in.width)}, to;
    if (rule == FL_RULE_DETR || rule == FL_RULE_HUGGINGFACE)
        to = detr_sides(from, side, max_side, rule);
    else if (rule == FL_RULE_SHORTEST_SIZE)
        to = shortest_size_sides(from, side, max_side);
    else
        to = classification_sides(from, side, max_side, rule);
    int shorter = to_side(to.shorter), longer = to_side(to.longer);
    return in.width <= in.height ? (fl_size){longer, shorter} : (fl_size){shorter, longer};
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
