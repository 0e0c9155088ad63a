#include "stages/geometry/geometry.h"

#include <math.h>

/* This leaves room to add offsets to a side without overflow. An image can be planned this long,
 * because only a window of it is ever computed. */
enum { LONGEST_SIDE = 1 << 30 };

const char *const fl_axis_names[] = {"horizontal", "vertical", NULL};
const char *const fl_size_rule_names[] = {
    "truncate",   "round", "truncate_both", "round_shorter", "round_shorter_capped",
    "round_both", NULL};
const char *const fl_size_rule_old_names[] = {"torchvision", "paddleclas",  "shortest_size",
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

static sides classification_sides(sides in, int side, int max_side, fl_size_rule rule)
{
    double longer = rule == FL_SIZE_ROUND ? rint(in.longer * (side / in.shorter))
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
static sides detr_sides(sides in, int side, int max_side, fl_size_rule rule)
{
    bool is_limited = max_side > 0 && in.longer / in.shorter * side > max_side;
    double exact = is_limited ? max_side * in.shorter / in.longer : side, shorter = rint(exact);
    if (shorter == in.shorter)
        return in;
    /* DETR fails on a sliver whose shorter side rounds to 0. */
    bool from_rounded = rule == FL_SIZE_ROUND_SHORTER && shorter > 0;
    return (sides){shorter, (from_rounded ? shorter : exact) * in.longer / in.shorter};
}

static sides keep_ratio_sides(sides in, int side, int max_side)
{
    double ratio = in.shorter / side;
    if (max_side > 0)
        ratio = fmax(ratio, in.longer / max_side);
    return (sides){rint(in.shorter / ratio), rint(in.longer / ratio)};
}

/* Without a `max_side`, no rule needs the side that is given to be the shorter one. */
static fl_size scale_by_side(fl_size in, bool by_width, int side, int max_side, fl_size_rule rule)
{
    sides from = by_width ? (sides){in.width, in.height} : (sides){in.height, in.width}, to;
    if (rule == FL_SIZE_ROUND_SHORTER || rule == FL_SIZE_ROUND_SHORTER_CAPPED)
        to = detr_sides(from, side, max_side, rule);
    else if (rule == FL_SIZE_TRUNCATE_BOTH)
        to = shortest_size_sides(from, side, max_side);
    else if (rule == FL_SIZE_ROUND_BOTH)
        to = keep_ratio_sides(from, side, max_side);
    else
        to = classification_sides(from, side, max_side, rule);
    int given = to_side(to.shorter), other = to_side(to.longer);
    return by_width ? (fl_size){other, given} : (fl_size){given, other};
}

fl_size fl_shorter_side(fl_size in, int side, int max_side, fl_size_rule rule)
{
    return scale_by_side(in, in.width <= in.height, side, max_side, rule);
}

static bool is_wider(fl_size in, fl_size frame)
{
    return (int64_t)in.width * frame.height > (int64_t)frame.width * in.height;
}

fl_size fl_size_for_frame(fl_size in, fl_size frame, bool covers, fl_size_rule rule)
{
    bool by_width = is_wider(in, frame) != covers;
    return scale_by_side(in, by_width, by_width ? frame.width : frame.height, 0, rule);
}

fl_size fl_covering_size(fl_size in, fl_size box)
{
    double scale =
        is_wider(in, box) ? (double)box.height / in.height : (double)box.width / in.width;
    return (fl_size){to_side(in.height * scale + 0.5), to_side(in.width * scale + 0.5)};
}

static int center_offset(int length, int kept, fl_center_rule rule)
{
    int margin = length - kept;
    if (rule == FL_CENTER_FLOOR)
        return (int)floor(margin / 2.0);
    return margin < 0 || rule == FL_CENTER_TRUNCATE ? margin / 2 : (int)rint(margin / 2.0);
}

fl_rect fl_center_box(fl_size in, fl_size size, fl_center_rule rule)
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
