#include "stages/decode/seek/points.h"

#include "stages/decode/seek/ac_skip_table.h"

/* Gives each block of an MCU its skips, which those with the same table share. */
static void build_skips(const fl_scan *scan, fl_ac_skip_table *store,
                        const fl_ac_skip_table **by_block)
{
    for (int i = 0; i < scan->mcu_blocks; i++) {
        if (i == 0 || scan->mcu[i].ac != scan->mcu[i - 1].ac)
            fl_ac_skip_table_build(store++, scan->mcu[i].ac);
        by_block[i] = store - 1;
    }
}

static bool pass_block(const fl_scan *scan, const fl_mcu_block *block,
                       const fl_ac_skip_table *skips, fl_seek_point *at)
{
    uint64_t window = fl_window_at(scan->stream.data, at->bit);
    const fl_symbol *symbol = fl_huffman_find(block->dc, window);
    int dc = at->dc[block->component] + fl_symbol_value(symbol, window);
    size_t end = fl_ac_skip_block(skips, scan->stream.data, (size_t)at->bit + symbol->length);
    at->dc[block->component] = (int16_t)dc;
    at->bit = (uint32_t)end;
    return symbol->advance != FL_NO_SYMBOL && dc == (int16_t)dc && end <= scan->bits;
}

/* The marker must have stood at the very next byte. */
static bool pass_restart(const fl_scan *scan, int nth, fl_seek_point *at)
{
    *at = (fl_seek_point){.bit = (at->bit + 7) & ~7U};
    return at->bit == fl_scan_restart(scan, nth);
}

bool fl_points_find(const fl_scan *scan, fl_seek_point *points)
{
    fl_ac_skip_table store[FL_MAX_COMPONENTS];
    const fl_ac_skip_table *skips[D_MAX_BLOCKS_IN_MCU];
    build_skips(scan, store, skips);
    fl_seek_point at = {0};
    int spacing = fl_point_spacing(scan), restarts = 0, until_restart = scan->restart_interval;
    for (int row = 0; row < scan->mcus.height; row++) {
        for (int column = 0; column < scan->mcus.width; column++, until_restart--) {
            if (until_restart == 0) {
                if (!pass_restart(scan, ++restarts, &at))
                    return false;
                until_restart = scan->restart_interval;
            }
            if (column % spacing == 0)
                *points++ = at;
            for (int i = 0; i < scan->mcu_blocks; i++)
                if (!pass_block(scan, &scan->mcu[i], skips[i], &at))
                    return false;
        }
    }
    return true;
}
