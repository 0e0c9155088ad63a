#include "kernels/jpeg/coded.h"

#include "kernels/jpeg/reconstruct.h"

enum { MAX_SIDE = 65535 };

bool fl_coded_covers(const fl_jpeg *jpeg, int channels)
{
    return jpeg->component_count == 1 ||
           (fl_is_rgb(channels) && fl_reconstruct_covers(jpeg, jpeg->size.width));
}

fl_rect fl_coded_needed_mcus(const fl_coded_image *coded)
{
    fl_rect pixels = fl_rect_grow(coded->window, coded->luma.height - 1, coded->luma.width - 1);
    pixels = fl_rect_intersect(pixels, fl_rect_whole(coded->size));
    fl_size mcu = fl_size_enlarged(coded->luma, FL_BLOCK_SIDE);
    int top = pixels.top / mcu.height, bottom = (pixels.top + pixels.height - 1) / mcu.height;
    int left = pixels.left / mcu.width, right = (pixels.left + pixels.width - 1) / mcu.width;
    return (fl_rect){top, left, bottom - top + 1, right - left + 1};
}

/* Making one */

/* Walks a scan's data from its start, because seek points count bits without stuffing or markers.
 * It copies only the stretches that are wanted, and goes no further than the last. */
typedef struct {
    const uint8_t *from, *end;
    const uint8_t *marker; /* the next 0xff at or after `from`, or else `end` */
    size_t passed;         /* bytes without stuffing */
    size_t restarts;       /* markers passed */
    uint8_t *bits;
    size_t copied;
} unstuffer;

static void find_marker(unstuffer *u)
{
    const uint8_t *found =
        u->end - u->from > 1 ? memchr(u->from, FL_MARKER, u->end - u->from - 1) : NULL;
    u->marker = found ? found : u->end;
}

/* Stops when it has passed `bytes` bytes or `restarts` markers in all, or at the scan's end. */
FL_FORMULA void advance(unstuffer *u, size_t bytes, size_t restarts, bool copies)
{
    while (u->passed < bytes && u->restarts < restarts && u->from < u->end) {
        size_t count = FL_MIN((size_t)(u->marker - u->from), bytes - u->passed);
        bool takes_marker = u->passed + count < bytes && u->marker < u->end;
        bool is_stuffed = takes_marker && u->marker[1] == 0;
        count += is_stuffed;
        if (copies) {
            memcpy(u->bits + u->copied, u->from, count);
            u->copied += count;
        }
        u->passed += count;
        if (!takes_marker) {
            u->from += count;
            return;
        }
        u->restarts += !is_stuffed;
        u->from = u->marker[1] == FL_END_OF_IMAGE ? u->end : u->marker + 2;
        find_marker(u);
    }
}

static uint8_t add_table(fl_coded_image *coded, const fl_huffman_spec *spec,
                         const fl_huffman_spec **added)
{
    for (uint8_t i = 0; i < coded->table_count; i++)
        if (added[i] == spec)
            return i;
    added[coded->table_count] = spec;
    ((fl_huffman_spec *)(coded + 1))[coded->table_count] = *spec;
    return coded->table_count++;
}

static void add_tables(fl_coded_image *coded, const fl_jpeg *jpeg)
{
    const fl_huffman_spec *added[FL_CODED_MAX_TABLES] = {0};
    for (int c = 0; c < jpeg->component_count; c++) {
        const fl_jpeg_component *component = &jpeg->components[c];
        coded->dc_table[c] = add_table(coded, &jpeg->dc[component->dc_slot], added);
        coded->ac_table[c] = add_table(coded, &jpeg->ac[component->ac_slot], added);
        memcpy(coded->steps[c], component->steps, sizeof component->steps);
    }
}

static fl_coded_image frame_of(const fl_jpeg *jpeg, fl_rect window)
{
    fl_coded_image coded = {.size = jpeg->size,
                            .window = window,
                            .luma = jpeg->components[0].sampling,
                            .component_count = (uint8_t)jpeg->component_count};
    coded.mcus = fl_jpeg_widen_to_point(jpeg, fl_coded_needed_mcus(&coded));
    return coded;
}

static uint32_t count_runs(const fl_jpeg *jpeg, fl_rect mcus)
{
    if (jpeg->restart_interval >= jpeg->mcus.height * jpeg->mcus.width)
        return mcus.height * ((mcus.width - 1) / fl_jpeg_point_spacing(jpeg) + 1);
    uint32_t count = 0;
    for (int y = mcus.top; y < mcus.top + mcus.height; y++)
        for (int x = mcus.left; x < mcus.left + mcus.width; x += fl_jpeg_run_length(jpeg, y, x))
            count++;
    return count;
}

size_t fl_coded_max_bytes(const fl_jpeg *jpeg, fl_rect window, size_t data_size)
{
    fl_coded_image coded = frame_of(jpeg, window);
    coded.table_count = FL_CODED_MAX_TABLES;
    coded.run_count = count_runs(jpeg, coded.mcus);
    return fl_coded_bits_offset(&coded) + data_size + FL_CODED_ALIGNMENT + FL_CODED_SPARE_BYTES;
}

/* Lists the runs of one row of MCUs, and copies the bytes from its first point to the point after
 * its last. Gives the run after its last. */
static fl_coded_run *add_row(const fl_jpeg *jpeg, const fl_seek_point *points, fl_rect mcus, int y,
                             unstuffer *u, fl_coded_run *run)
{
    int spacing = fl_jpeg_point_spacing(jpeg), right = mcus.left + mcus.width;
    const fl_seek_point *point = points + y * fl_jpeg_points_per_row(jpeg) + mcus.left / spacing;
    advance(u, point->bit / 8, SIZE_MAX, false);
    uint32_t left_out = 8 * (u->passed - u->copied);
    uint32_t block = (y - mcus.top) * mcus.width * jpeg->mcu_blocks;
    for (int x = mcus.left, length; x < right; x += length, block += run++->blocks) {
        length = FL_MIN(fl_jpeg_run_length(jpeg, y, x), right - x);
        *run = (fl_coded_run){.first_block = block, .blocks = length * jpeg->mcu_blocks};
        if (x % spacing == 0) {
            run->bit = point->bit - left_out;
            memcpy(run->dc, point++->dc, sizeof run->dc);
        } else {
            advance(u, SIZE_MAX, (y * jpeg->mcus.width + x) / jpeg->restart_interval, true);
            run->bit = 8 * u->copied;
        }
    }
    bool is_last = point == points + fl_jpeg_point_count(jpeg);
    advance(u, is_last ? SIZE_MAX : ((size_t)point->bit + 7) / 8, SIZE_MAX, true);
    return run;
}

bool fl_coded_make(const fl_jpeg *jpeg, const fl_seek_point *points, const uint8_t *data,
                   size_t data_size, fl_rect window, fl_coded_image *coded)
{
    assert(fl_coded_covers(jpeg, 3) && data_size <= FL_MAX_SCAN_BYTES);
    assert(!fl_rect_is_empty(window) && fl_rect_contains(fl_rect_whole(jpeg->size), window));
    *coded = frame_of(jpeg, window);
    add_tables(coded, jpeg);
    fl_rect mcus = coded->mcus;
    coded->run_count = count_runs(jpeg, mcus);

    uint8_t *start = (uint8_t *)coded;
    fl_coded_run *runs = (fl_coded_run *)(start + fl_coded_runs_offset(coded)), *end = runs;
    unstuffer u = {data, data + data_size, .bits = start + fl_coded_bits_offset(coded)};
    find_marker(&u);
    for (int y = mcus.top; y < mcus.top + mcus.height; y++)
        end = add_row(jpeg, points, mcus, y, &u, end);
    size_t zeros = -u.copied % FL_CODED_ALIGNMENT + FL_CODED_SPARE_BYTES;
    memset(u.bits + u.copied, 0, zeros);
    coded->bytes = fl_coded_bits_offset(coded) + u.copied + zeros;

    bool runs_have_bits = true;
    for (const fl_coded_run *run = runs; run < end; run++)
        runs_have_bits &= run->bit / 8 < u.copied;
    return runs_have_bits;
}

/* Checking one */

#define fail_coded(err, ...) fl_fail(err, FL_ERR_VALUE, "a coded image " __VA_ARGS__)

/* No sum can overflow here, whatever the rectangle holds. */
static bool lies_within(fl_rect rect, fl_size size)
{
    return rect.top >= 0 && rect.left >= 0 && rect.height > 0 && rect.width > 0 &&
           rect.height <= size.height - rect.top && rect.width <= size.width - rect.left;
}

static fl_status check_frame(const fl_coded_image *coded, int channels, fl_error *err)
{
    fl_size size = coded->size, luma = coded->luma;
    bool is_color = coded->component_count == FL_CODED_COMPONENTS;
    if (!fl_is_grey_or_rgb(channels) || (is_color ? channels != 3 : coded->component_count != 1))
        return fail_coded(err, "of %d components cannot give %d channels", coded->component_count,
                          channels);
    if (luma.height < 1 || luma.height > luma.width || luma.width > (is_color ? 2 : 1))
        return fail_coded(err, "cannot have MCUs of %s blocks", fl_size_describe(luma).text);
    if (FL_MIN(size.height, size.width) < 1 || FL_MAX(size.height, size.width) > MAX_SIDE)
        return fail_coded(err, "cannot be %s", fl_size_describe(size).text);
    if (!lies_within(coded->window, size))
        return fail_coded(err, "has its window outside the image");
    fl_size all_mcus = {(size.height - 1) / (FL_BLOCK_SIDE * luma.height) + 1,
                        (size.width - 1) / (FL_BLOCK_SIDE * luma.width) + 1};
    if (!lies_within(coded->mcus, all_mcus) ||
        !fl_rect_contains(coded->mcus, fl_coded_needed_mcus(coded)))
        return fail_coded(err, "has the wrong MCUs for its window");
    return FL_OK;
}

static fl_status check_tables(const fl_coded_image *coded, fl_error *err)
{
    if (coded->table_count > FL_CODED_MAX_TABLES)
        return fail_coded(err, "cannot have %d Huffman tables", coded->table_count);
    for (int c = 0; c < coded->component_count; c++)
        if (FL_MAX(coded->dc_table[c], coded->ac_table[c]) >= coded->table_count)
            return fail_coded(err, "lacks a Huffman table of component %d", c);
    for (int table = 0; table < coded->table_count; table++) {
        const fl_huffman_spec *spec = &fl_coded_specs(coded)[table];
        size_t codes = 0;
        for (int i = 0; i < FL_MAX_CODE_BITS; i++)
            codes += spec->counts[i];
        if (codes > sizeof spec->values)
            return fail_coded(err, "has a Huffman table of %zu codes", codes);
    }
    return FL_OK;
}

/* Every block belongs to exactly one run, so no two threads write the same coefficient. */
static fl_status check_runs(const fl_coded_image *coded, fl_error *err)
{
    size_t bit_bytes = coded->bytes - fl_coded_bits_offset(coded) - FL_CODED_SPARE_BYTES;
    int mcu_blocks = fl_coded_mcu_blocks(coded);
    int64_t blocks = 0;
    for (uint32_t i = 0; i < coded->run_count; i++) {
        const fl_coded_run *run = &fl_coded_runs(coded)[i];
        if (run->first_block != blocks || run->blocks == 0 || run->blocks % mcu_blocks != 0 ||
            run->blocks > FL_CODED_MAX_RUN_BLOCKS)
            return fail_coded(err, "has the wrong blocks in run %u", i);
        if (run->bit / 8 >= bit_bytes)
            return fail_coded(err, "has no bits for run %u", i);
        blocks += run->blocks;
    }
    if (blocks != fl_coded_blocks(coded))
        return fail_coded(err, "has runs for %lld of its %lld blocks", (long long)blocks,
                          (long long)fl_coded_blocks(coded));
    return FL_OK;
}

fl_status fl_coded_check(const void *bytes, size_t size, int channels, fl_error *err)
{
    if ((uintptr_t)bytes % FL_CODED_ALIGNMENT != 0 || size % FL_CODED_ALIGNMENT != 0)
        return fail_coded(err, "must be aligned to %d bytes", FL_CODED_ALIGNMENT);
    const fl_coded_image *coded = bytes;
    if (size < sizeof *coded || size != coded->bytes ||
        size < fl_coded_bits_offset(coded) + FL_CODED_SPARE_BYTES)
        return fail_coded(err, "does not match its %zu bytes", size);
    FL_TRY(check_frame(coded, channels, err));
    FL_TRY(check_tables(coded, err));
    return check_runs(coded, err);
}
