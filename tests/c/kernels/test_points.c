/* Writes scans symbol by symbol, so that their seek points are known, and has each variant find
 * them. The scans are long enough for every lane. */
#include "testing.h"

#include <limits.h>
#include <stdlib.h>

#include "kernels/jpeg/points.h"

enum { MAX_BYTES = 1 << 21, MAX_POINTS = 1024, END_OF_BLOCK = 0, SIXTEEN_ZEROS = 0xf0 };

typedef enum { NO_FLAW, NO_CODE, TOO_MANY_COEFFICIENTS, DC_OVERFLOW, STRAY_BYTE, CUT } flaw;

/* How full the blocks are. With FLAT_TOP, some lanes get more blocks than they can note. */
typedef enum { SPARSE, FULL, MIXED, FLAT_TOP, TEXTURES } texture;

typedef struct {
    uint16_t code[256];
    uint8_t length[256];
} code_book;

static struct {
    fl_jpeg jpeg;
    code_book dc[2], ac[2];
    uint8_t data[MAX_BYTES];
    size_t size;
    unsigned pending; /* the bits that do not yet fill a byte */
    fl_seek_point at, points[MAX_POINTS];
} made;

static int below(int limit)
{
    return (int)(lrand48() % limit);
}

static void put_bits(unsigned bits, int count)
{
    while (count-- > 0) {
        made.pending = made.pending << 1 | (bits >> count & 1);
        if (++made.at.bit % 8 == 0 && (made.data[made.size++] = (uint8_t)made.pending) == 0xff)
            made.data[made.size++] = 0;
    }
}

static void put_marker(uint8_t marker)
{
    put_bits(0xff, (int)(-made.at.bit % 8));
    made.data[made.size++] = 0xff;
    made.data[made.size++] = marker;
}

static void put_symbol(const code_book *book, int meaning, unsigned value)
{
    put_bits(book->code[meaning], book->length[meaning]);
    put_bits(value, meaning & 15);
}

/* Swaps some neighbouring values, so that no two tables are alike. */
static void finish_table(fl_huffman_spec *spec, int count, code_book *book)
{
    for (int i = 1; i < count; i++) {
        uint8_t *pair = spec->values + i - 1, first = pair[0];
        if (below(3) == 0)
            pair[0] = pair[1], pair[1] = first;
    }
    for (int bits = 1, code = 0, n = 0; bits <= FL_MAX_CODE_BITS; bits++, code *= 2) {
        for (int i = 0; i < spec->counts[bits - 1]; i++, n++) {
            book->code[spec->values[n]] = (uint16_t)code++;
            book->length[spec->values[n]] = (uint8_t)bits;
        }
    }
}

static void make_tables(int slot)
{
    fl_huffman_spec *dc = &made.jpeg.dc[slot], *ac = &made.jpeg.ac[slot];
    *dc = (fl_huffman_spec){{0, 2, 2, 2, 3, 0, 0, 0, 0, 1, 0, 1, 1},
                            {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}};
    finish_table(dc, 12, &made.dc[slot]);
    *ac = (fl_huffman_spec){{0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 125}, {END_OF_BLOCK}};
    int count = 1;
    for (int sum = 1; sum <= 25; sum++)
        for (int size = 1; size <= 10; size++)
            if (sum - size >= 0 && sum - size < 16)
                ac->values[count++] = (uint8_t)((sum - size) << 4 | size);
    ac->values[count++] = SIXTEEN_ZEROS;
    finish_table(ac, count, &made.ac[slot]);
}

static void put_dc(int component, int difference)
{
    int size = difference ? 32 - __builtin_clz(abs(difference)) : 0;
    put_symbol(&made.dc[made.jpeg.components[component].dc_slot], size,
               difference < 0 ? difference - 1 : difference);
    made.at.dc[component] = (int16_t)(made.at.dc[component] + difference);
}

/* Its last coefficient is the one at `last`, which only a flawed block has beyond its end. */
static void put_ac(int component, int last)
{
    const code_book *book = &made.ac[made.jpeg.components[component].ac_slot];
    for (int k = 0, zeros; k < last; k += zeros + 1) {
        zeros = below(20) ? below(3) : below(16);
        zeros = FL_MIN(zeros, last - k - 1);
        if (last > FL_LAST_COEFFICIENT && k + zeros + 1 == FL_LAST_COEFFICIENT)
            zeros += zeros < 15 ? 1 : -1; /* or the block would end there */
        int size = 1 + below(below(20) ? 3 : 10);
        put_symbol(book, zeros == 15 && below(2) ? SIXTEEN_ZEROS : zeros << 4 | size, lrand48());
    }
    if (last < FL_LAST_COEFFICIENT)
        put_symbol(book, END_OF_BLOCK, 0);
}

static void put_block(int component, texture look, bool is_top, flaw fault)
{
    bool is_flat = look == FLAT_TOP && is_top;
    int target = is_flat ? 0 : below(20) ? below(40) : below(2000) - 1000;
    put_dc(component, fault == DC_OVERFLOW
                          ? 2047
                          : FL_MAX(FL_MIN(target - made.at.dc[component], 2047), -2047));
    if (fault == NO_CODE)
        put_bits(0xffff, 16);
    put_ac(component, fault == TOO_MANY_COEFFICIENTS ? FL_BLOCK_SIZE
                      : is_flat                      ? 0
                      : look == FULL                 ? FL_LAST_COEFFICIENT - below(2)
                                                     : below(look == SPARSE ? 6 : FL_BLOCK_SIZE));
}

static void start_jpeg(int restart_interval)
{
    static const fl_size lumas[] = {{1, 1}, {2, 2}, {1, 2}, {2, 4}};
    fl_jpeg *jpeg = &made.jpeg;
    *jpeg = (fl_jpeg){.size = {200 + below(400), 300 + below(400)},
                      .restart_interval = restart_interval,
                      .component_count = below(4) ? 3 : 1};
    bool shares_tables = below(4) == 0;
    for (int c = 0; c < jpeg->component_count; c++) {
        int slot = c > 0 && !shares_tables;
        jpeg->components[c] = (fl_jpeg_component){{1, 1}, slot, slot};
    }
    if (jpeg->component_count > 1)
        jpeg->components[0].sampling = lumas[below(FL_COUNT(lumas))];
    fl_jpeg_find_layout(jpeg);
    make_tables(0);
    make_tables(1);
    made.size = 0;
    made.at = (fl_seek_point){0};
}

static void make_scan(texture look, int restart_interval, flaw fault)
{
    enum { MCUS_TO_OVERFLOW = 20 };
    start_jpeg(restart_interval);
    const fl_jpeg *jpeg = &made.jpeg;
    int mcus = jpeg->mcus.height * jpeg->mcus.width, flawed = below(mcus - MCUS_TO_OVERFLOW);
    fl_seek_point *point = made.points;
    for (int mcu = 0; mcu < mcus - (fault == CUT); mcu++) {
        if (mcu > 0 && mcu % restart_interval == 0) {
            put_bits(0, fault == STRAY_BYTE && mcu == restart_interval ? 8 : 0);
            put_marker(0xd0 + (mcu / restart_interval - 1) % 8);
            made.at = (fl_seek_point){made.at.bit};
        }
        if (mcu % jpeg->mcus.width % fl_jpeg_point_spacing(jpeg) == 0)
            *point++ = made.at;
        bool has_fault =
            mcu >= flawed && mcu < flawed + (fault == DC_OVERFLOW ? MCUS_TO_OVERFLOW : 1);
        for (int c = 0; c < jpeg->component_count; c++) {
            fl_size sampling = jpeg->components[c].sampling;
            for (int i = 0; i < sampling.height * sampling.width; i++)
                put_block(c, look, mcu < mcus * 3 / 4, has_fault && c == 0 ? fault : NO_FLAW);
        }
    }
    put_marker(0xd9);
}

static void assert_walks(bool is_sound)
{
    static fl_scan scan;
    static fl_seek_point found[MAX_POINTS];
    void *scratch;
    assert_int_equal(posix_memalign(&scratch, 64, fl_scan_scratch(&made.jpeg, made.size)), 0);
    for (int fast = 0; fast < 2; fast++) {
        const fl_kernels *kernels = fl_kernels_for(fast ? fl_cpu_features() : 0);
        memset(scratch, 0xff, fl_scan_scratch(&made.jpeg, made.size));
        assert_true(fl_scan_load(&scan, kernels, &made.jpeg, made.data, made.size, scratch));
        memset(found, 0xff, sizeof found);
        assert_int_equal(fl_points_find(kernels, &scan, found), is_sound);
        size_t count = fl_jpeg_point_count(&made.jpeg);
        if (is_sound)
            assert_memory_equal(found, made.points, count * sizeof *found);
        assert_int_equal(found[count].bit, UINT32_MAX);
    }
    free(scratch);
}

static void the_points_are_those_that_were_written(void **state)
{
    (void)state;
    static const int intervals[] = {INT_MAX, INT_MAX, INT_MAX, 1, 7, 40, 333};
    for (size_t round = 0; round < 2 * TEXTURES * FL_COUNT(intervals); round++) {
        make_scan(round % TEXTURES, intervals[round % FL_COUNT(intervals)], NO_FLAW);
        assert_walks(true);
    }
}

static void a_single_flaw_anywhere_is_found(void **state)
{
    (void)state;
    for (int round = 0; round < 3 * TEXTURES; round++) {
        for (flaw fault = NO_CODE; fault <= CUT; fault++) {
            make_scan(round % TEXTURES, fault == STRAY_BYTE ? 50 : INT_MAX, fault);
            assert_walks(false);
        }
    }
}

/* Points are stored on disk. Whoever changes this, or what make_scan takes a point to be, must
 * raise FL_SEEK_INDEX_VERSION. */
static void points_lie_where_stored_indexes_have_them(void **state)
{
    (void)state;
    fl_jpeg jpeg = {.size = {17, 129}, .component_count = 1, .components[0].sampling = {1, 1}};
    fl_jpeg_find_layout(&jpeg);
    assert_int_equal(fl_jpeg_point_spacing(&jpeg), 8);
    assert_int_equal(fl_jpeg_point_count(&jpeg), 3 * 3);
    assert_int_equal(sizeof(fl_seek_point), 12);
    assert_int_equal(offsetof(fl_seek_point, dc), 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_points_are_those_that_were_written),
        cmocka_unit_test(points_lie_where_stored_indexes_have_them),
        cmocka_unit_test(a_single_flaw_anywhere_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
