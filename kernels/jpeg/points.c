/* Where a symbol starts depends on the one before, so a single walk through a scan mostly waits for
 * table look-ups. But Huffman codes synchronise themselves: a decoder that starts at a wrong bit
 * falls into step within a few MCUs. So several lanes walk a stretch of the scan at once, each from
 * a guess, and note where they see blocks start.
 *
 *     lane 0   |==========|..
 *     lane 1              |xx========|...        x  out of step, and ignored
 *     lane 2                         |xxx=====|  .  walked alone, until it meets the next lane
 *
 * The walk proper then follows those notes. It takes over a lane's only from a block that it has
 * reached itself, at the same bit and as the same kind, so a wrong guess costs nothing but time. */
#include "kernels/jpeg/points.h"

#include "kernels/dispatch.h"

enum {
    STRETCH_BLOCKS =
        FL_WALK_LANES * FL_LANE_NOTES / 3, /* so that a lane seldom runs out of notes */
    MIN_LANE_BITS = 2048,                  /* fewer do not repay falling into step */
};

typedef struct {
    const fl_kernels *kernels;
    fl_skips skips;
    fl_walk_lane lanes[FL_WALK_LANES];

    fl_seek_point at;      /* the start of the next block */
    int block;             /* its number in its MCU */
    int column;            /* of the next MCU to start */
    int point_column;      /* of the next MCU that has a point */
    fl_seek_point *points; /* the next to fill */
    size_t end;            /* the bit after the restart interval */
    int64_t blocks_left;   /* in that interval */
} walk;

/* Passes the blocks from the lane's note `start` on: adds up their DC values, and fills in the
 * points among them. False at a flaw. */
static bool follow(walk *w, const fl_walk_lane *lane, const uint32_t *start)
{
    const fl_scan *scan = w->skips.scan;
    const int spacing = fl_jpeg_point_spacing(scan->jpeg), columns = scan->jpeg->mcus.width;
    const size_t end = w->end;
    int64_t count = FL_MIN(lane->next - start - 1, w->blocks_left);
    w->blocks_left -= count;
    fl_seek_point at = w->at;
    int number = w->block;
    for (const uint32_t *last = start + count; start < last; at.bit = *++start) {
        if (number == 0) {
            if (w->column == w->point_column) {
                *w->points++ = at;
                w->point_column = w->column + spacing < columns ? w->column + spacing : 0;
            }
            w->column = w->column + 1 < columns ? w->column + 1 : 0;
        }
        const fl_mcu_block *block = &scan->mcu[number];
        uint64_t window = fl_window_at(scan->stream, at.bit);
        int dc =
            at.dc[block->component] + fl_symbol_value(fl_huffman_find(block->dc, window), window);
        if (dc != (int16_t)dc || start[1] > end) /* which FL_AFTER_FLAW makes it */
            return false;
        at.dc[block->component] = (int16_t)dc;
        number = block->next;
    }
    w->at = at;
    w->block = number;
    return true;
}

static int kind_of(const walk *w, int64_t block)
{
    return (int)(block % w->skips.kinds);
}

/* Passes at least one block without the help of a guess, and goes on to about the bit `to`. The
 * first lane must be free. */
static bool walk_alone(walk *w, size_t to)
{
    fl_walk_lane *lane = w->lanes;
    fl_walk_lane_start(lane, kind_of(w, w->block), w->at.bit, FL_MIN(to, w->end));
    for (;; lane->end = lane->bit + 1) {
        w->kernels->jpeg_walk_lanes(&w->skips, lane, 1);
        if (lane->next > lane->starts + 1)
            return follow(w, lane, lane->starts);
        if (lane->bit >= w->end)
            return false;
    }
}

/* Walks until it meets the lane, and follows that to its end. They may never meet. */
static bool join(walk *w, const fl_walk_lane *lane, int first_kind)
{
    for (const uint32_t *start = lane->starts; start < lane->next && w->blocks_left > 0;) {
        uint32_t bit = *start & ~FL_AFTER_FLAW;
        if (bit == w->at.bit &&
            kind_of(w, first_kind + (start - lane->starts)) == kind_of(w, w->block))
            return follow(w, lane, start);
        if (bit <= w->at.bit)
            start++;
        else if (!walk_alone(w, bit))
            return false;
    }
    return true;
}

static bool walk_stretch(walk *w)
{
    size_t stretches = (size_t)(w->blocks_left - 1) / STRETCH_BLOCKS + 1;
    size_t from = w->at.bit, bits = (w->end - from) / stretches;
    int count = bits / MIN_LANE_BITS >= FL_WALK_LANES ? FL_WALK_LANES : 1;
    int kind = kind_of(w, w->block);
    for (int i = 0; i < count; i++)
        fl_walk_lane_start(&w->lanes[i], kind, from + bits * i / count,
                           from + bits * (i + 1) / count);
    w->kernels->jpeg_walk_lanes(&w->skips, w->lanes, count);
    for (int i = 0; i < count; i++)
        if (!join(w, &w->lanes[i], kind))
            return false;
    return w->blocks_left == 0 || walk_alone(w, 0); /* so that every stretch makes progress */
}

bool fl_points_find(const fl_kernels *kernels, const fl_scan *scan, fl_seek_point *points)
{
    const fl_jpeg *jpeg = scan->jpeg;
    walk w; /* not zeroed, because most of it is never touched */
    w.kernels = kernels;
    w.points = points;
    w.end = w.block = w.column = w.point_column = 0;
    fl_skips_build(&w.skips, scan);
    const uint32_t *restart = scan->restarts;
    for (int mcus_left = jpeg->mcus.height * jpeg->mcus.width;;) {
        int mcus = FL_MIN(mcus_left, jpeg->restart_interval);
        mcus_left -= mcus;
        w.at = (fl_seek_point){.bit = (uint32_t)w.end}; /* a restart resets the DC values */
        w.end = mcus_left > 0 ? *restart++ : scan->bits;
        for (w.blocks_left = (int64_t)mcus * jpeg->mcu_blocks; w.blocks_left > 0;)
            if (!walk_stretch(&w))
                return false;
        if (mcus_left == 0)
            return true;
        if (w.end - w.at.bit >= 8) /* the marker must stand at the very next byte */
            return false;
    }
}
