#include "stages/decode/seek/points.h"

typedef struct {
    const fl_scan *scan;
    fl_seek_point at;
    int until_restart;
    size_t restarts_passed;
} walker;

/* Gives the bit after the block, or SIZE_MAX if the block is not sound. */
static size_t skip_ac(const fl_huffman *table, const uint8_t *stream, size_t bit)
{
    for (int k = 0;;) {
        uint64_t window = fl_window_at(stream, bit);
        fl_symbol symbol;
        for (int i = 0; i < FL_QUICK_PER_WINDOW; i++) {
            symbol = *fl_huffman_peek(table, window);
            window <<= symbol.length;
            bit += symbol.length;
            k += symbol.advance;
            if (k >= FL_LAST_COEFFICIENT)
                break;
        }
        if (k < FL_LAST_COEFFICIENT)
            continue;
        if (symbol.advance == FL_NOT_QUICK) {
            symbol = fl_huffman_search(table, fl_window_at(stream, bit));
            bit += symbol.length;
            k += symbol.advance - FL_NOT_QUICK;
        }
        if (k >= FL_LAST_COEFFICIENT)
            return k == FL_LAST_COEFFICIENT || symbol.advance == FL_END_OF_BLOCK ? bit : SIZE_MAX;
    }
}

static bool pass_block(walker *w, int c)
{
    const fl_component *component = &w->scan->components[c];
    const uint8_t *stream = w->scan->stream.data;
    uint64_t window = fl_window_at(stream, w->at.bit);
    fl_symbol symbol = fl_huffman_read(component->dc, window);
    int dc = w->at.dc[c] + fl_symbol_value(symbol, window);
    size_t end = skip_ac(component->ac, stream, (size_t)w->at.bit + symbol.length);
    w->at.dc[c] = (int16_t)dc;
    w->at.bit = (uint32_t)end;
    return symbol.advance != FL_NO_SYMBOL && dc == (int16_t)dc && end <= w->scan->bits;
}

static bool pass_mcu(walker *w)
{
    for (int c = 0; c < w->scan->component_count; c++) {
        fl_size blocks = w->scan->components[c].blocks;
        for (int i = 0; i < blocks.height * blocks.width; i++)
            if (!pass_block(w, c))
                return false;
    }
    w->until_restart--;
    return true;
}

static size_t restart_count(const fl_scan *scan)
{
    return scan->restarts.size / sizeof(uint32_t);
}

/* The marker must have stood at the very next byte. */
static bool pass_restart(walker *w)
{
    const uint32_t *restarts = (const uint32_t *)w->scan->restarts.data;
    w->at = (fl_seek_point){.bit = (w->at.bit + 7) & ~7U};
    w->until_restart = w->scan->restart_interval;
    return w->restarts_passed < restart_count(w->scan) &&
           restarts[w->restarts_passed++] == w->at.bit;
}

bool fl_points_find(const fl_scan *scan, fl_seek_point *points)
{
    walker w = {scan, .until_restart = scan->restart_interval};
    int spacing = fl_point_spacing(scan);
    for (int row = 0; row < scan->mcus.height; row++) {
        for (int column = 0; column < scan->mcus.width; column++) {
            if (w.until_restart == 0 && !pass_restart(&w))
                return false;
            if (column % spacing == 0)
                *points++ = w.at;
            if (!pass_mcu(&w))
                return false;
        }
    }
    return w.restarts_passed == restart_count(scan);
}
