#include "kernels/jpeg/scan.h"

#include "kernels/base/scratch.h"
#include "kernels/dispatch.h"

/* The longest block, and the window that is read at its end. */
enum { OVERRUN_BYTES = FL_BLOCK_SIZE * FL_MAX_SYMBOL_BITS / 8 + 2 * sizeof(uint64_t) };

enum { FIRST_RESTART = 0xd0, RESTART_NUMBERS = 8 };

static size_t count_restarts(const fl_jpeg *jpeg)
{
    return (jpeg->mcus.height * jpeg->mcus.width - 1) / jpeg->restart_interval;
}

/* A marker takes two bytes, so a header cannot claim more memory than its data justifies. */
size_t fl_scan_scratch(const fl_jpeg *jpeg, size_t data_size)
{
    size_t restarts = FL_MIN(count_restarts(jpeg), data_size / 2);
    return fl_scratch_round(restarts * sizeof(uint32_t)) + data_size + OVERRUN_BYTES;
}

/* Builds each table that is used, once, and gives each block of an MCU its tables. */
static bool build_tables(fl_scan *scan)
{
    const fl_jpeg *jpeg = scan->jpeg;
    bool has_dc[FL_HUFFMAN_SLOTS] = {0}, has_ac[FL_HUFFMAN_SLOTS] = {0};
    for (int c = 0, number = 0; c < jpeg->component_count; c++) {
        const fl_jpeg_component *component = &jpeg->components[c];
        int dc_slot = component->dc_slot, ac_slot = component->ac_slot;
        assert((unsigned)dc_slot < FL_HUFFMAN_SLOTS && (unsigned)ac_slot < FL_HUFFMAN_SLOTS);
        fl_huffman *dc = &scan->tables[dc_slot], *ac = &scan->tables[FL_HUFFMAN_SLOTS + ac_slot];
        if ((!has_dc[dc_slot] && !fl_huffman_build(dc, &jpeg->dc[dc_slot], true)) ||
            (!has_ac[ac_slot] && !fl_huffman_build(ac, &jpeg->ac[ac_slot], false)))
            return false;
        has_dc[dc_slot] = has_ac[ac_slot] = true;
        for (int i = 0; i < component->sampling.height * component->sampling.width; i++, number++)
            scan->mcu[number] = (fl_mcu_block){
                .component = c, .next = (number + 1) % jpeg->mcu_blocks, .dc = dc, .ac = ac};
    }
    return true;
}

const uint8_t *fl_jpeg_unstuff_c(const uint8_t *from, const uint8_t *end, uint8_t **to)
{
    for (const uint8_t *marker;
         end - from > 1 && (marker = memchr(from, FL_MARKER, end - from - 1)); from = marker + 2) {
        *to = mempcpy(*to, from, marker - from);
        if (marker[1] != 0)
            return marker;
        *(*to)++ = FL_MARKER;
    }
    return NULL;
}

static bool unstuff(fl_scan *scan, const fl_kernels *kernels, const uint8_t *from,
                    const uint8_t *end, size_t restarts)
{
    uint8_t *to = scan->stream;
    size_t found = 0;
    for (const uint8_t *marker; (marker = kernels->jpeg_unstuff(from, end, &to));
         from = marker + 2) {
        scan->bits = 8 * (to - scan->stream);
        if (marker[1] == FL_END_OF_IMAGE) {
            memset(to, 0, OVERRUN_BYTES);
            return found == restarts;
        }
        if (found == restarts || marker[1] != FIRST_RESTART + found % RESTART_NUMBERS)
            return false;
        scan->restarts[found++] = scan->bits;
    }
    return false;
}

bool fl_scan_load(fl_scan *scan, const fl_kernels *kernels, const fl_jpeg *jpeg,
                  const uint8_t *data, size_t data_size, void *scratch)
{
    assert(data_size <= FL_MAX_SCAN_BYTES && fl_scratch_is_aligned(scratch));
    size_t restarts = count_restarts(jpeg);
    if (restarts > data_size / 2)
        return false;
    scan->jpeg = jpeg;
    scan->restarts = scratch;
    scan->stream = (uint8_t *)scratch + fl_scratch_round(restarts * sizeof *scan->restarts);
    return build_tables(scan) && unstuff(scan, kernels, data, data + data_size, restarts);
}
