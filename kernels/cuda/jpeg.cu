/* Decodes coded images (kernels/jpeg/coded.h) in four launches:
 *
 *     specs --prepare--> tables
 *                          |
 *     runs, bits ------huffman--> coefficients --idct--> planes of samples --color--> pixels
 *
 * An image must have passed fl_coded_check. Its tables, bits and quantisation steps may then be
 * anything: every index that comes from them is clamped, and every loop has a fixed bound. */
#include "kernels/cuda/tiles.cuh"

extern "C" {
#include "kernels/formulas/decoding.h"
}

namespace
{

/* The widest load and store that a thread has. */
struct alignas(16) sixteen_bytes {
    uint32_t words[4];
};

/* Tables: a thread for each entry */

/* The entry for the next 16 bits of the stream, and the first such bits of an entry. */
FL_DEVICE int entry_of(unsigned bits)
{
    return (int)FL_MAX((int)(bits >> FL_CUDA_COARSE_SHIFT), (int)bits - FL_CUDA_FINE_SHORTFALL);
}

FL_DEVICE unsigned bits_of(int entry)
{
    return FL_MIN(entry << FL_CUDA_COARSE_SHIFT, entry + FL_CUDA_FINE_SHORTFALL);
}

/* The length of the code that starts `bits` in the high byte, and what it stands for in the low.
 * Bits that are no code give 0, which ends the block. */
FL_DEVICE uint16_t find_code(const fl_huffman_spec &spec, unsigned bits)
{
    for (int length = 1, number = 0; length <= FL_MAX_CODE_BITS; length++) {
        unsigned count = spec.counts[length - 1], spare = FL_MAX_CODE_BITS - length;
        if (bits >> spare < count)
            return (uint16_t)(length << 8 | spec.values[number + (bits >> spare)]);
        bits -= count << spare;
        number += (int)count;
    }
    return 0;
}

/* It also clears the coefficients, since the Huffman kernel stores only those that are coded. */
FL_KERNEL prepare(const fl_cuda_task *__restrict__ tasks, int64_t count)
{
    FL_FOR_IMAGES(image, count)
    {
        const fl_cuda_jpeg &jpeg = tasks[image].jpeg;
        const fl_huffman_spec *specs = fl_coded_specs(jpeg.coded);
        FL_FOR_THREADS (i, jpeg.coded->table_count * FL_CUDA_HUFFMAN_ENTRIES) {
            int table = (int)i / FL_CUDA_HUFFMAN_ENTRIES, entry = (int)i % FL_CUDA_HUFFMAN_ENTRIES;
            jpeg.tables[i] = find_code(specs[table], bits_of(entry));
        }
        int64_t bytes = fl_coded_blocks(jpeg.coded) * (int64_t)sizeof(fl_block);
        sixteen_bytes *pieces = (sixteen_bytes *)jpeg.coefficients;
        FL_FOR_THREADS (i, bytes / (int64_t)sizeof *pieces) {
            pieces[i] = sixteen_bytes{};
        }
    }
}

/* Huffman: a thread for each run */

FL_DEVICE uint32_t from_big_endian(uint32_t word)
{
    return __byte_perm(word, 0, 0x0123);
}

/* The 32 bits from `bit` on, which hold a code and its value. */
FL_DEVICE uint32_t window_at(const uint32_t *__restrict__ words, uint32_t last_pair, uint32_t bit)
{
    words += FL_MIN(bit / 32, last_pair);
    uint64_t pair = (uint64_t)from_big_endian(words[0]) << 32 | from_big_endian(words[1]);
    return (uint32_t)(pair << bit % 32 >> 32);
}

/* The value in the first `size` bits. One that starts with a 0 is negative. */
FL_DEVICE int value_of(uint32_t window, int size)
{
    int value = (int)(window >> 1 >> (31 - size));
    return window >> 31 ? value : value + 1 - (1 << size);
}

/* Four bits for each table of a block of an MCU, first its DC table and then its AC table. One
 * number holds them all, because an array with a varying index would leave the registers. */
FL_DEVICE uint64_t list_tables(const fl_coded_image *coded, int luma_blocks, int mcu_blocks)
{
    uint64_t tables = 0;
    for (int place = mcu_blocks - 1; place >= 0; place--) {
        int component = FL_MAX(place - luma_blocks + 1, 0);
        tables = tables << 8 | coded->ac_table[component] << 4 | coded->dc_table[component];
    }
    return tables;
}

/* One flat loop takes one symbol a turn, so that the threads of a warp stay together however their
 * blocks differ. Every turn advances a coefficient. These stay in the stream's order. */
FL_DEVICE void decode_run(const fl_cuda_jpeg &jpeg, const fl_coded_run &run)
{
    const fl_coded_image *coded = jpeg.coded;
    const uint16_t *__restrict__ entries = jpeg.tables;
    size_t bits_offset = fl_coded_bits_offset(coded);
    const uint32_t *words = (const uint32_t *)coded + bits_offset / sizeof *words;
    uint32_t last_pair = (uint32_t)((coded->bytes - bits_offset) / sizeof *words - 2);
    int luma_blocks = coded->luma.height * coded->luma.width;
    int mcu_blocks = fl_coded_mcu_blocks(coded);
    uint64_t tables = list_tables(coded, luma_blocks, mcu_blocks);

    int16_t *block = jpeg.coefficients[run.first_block];
    int dc_luma = run.dc[FL_LUMA], dc_cb = run.dc[FL_CB], dc_cr = run.dc[FL_CR];
    uint32_t bit = run.bit;
    for (int left = run.blocks, place = 0, k = 0; left > 0;) {
        bool is_dc = k == 0;
        uint32_t window = window_at(words, last_pair, bit);
        int table = (int)(tables >> (8 * place + (is_dc ? 0 : 4))) & 15;
        int entry = entries[table * FL_CUDA_HUFFMAN_ENTRIES + entry_of(window >> 16)];
        int length = entry >> 8, zeros = entry >> 4 & 15, size = entry & 15;
        int value = value_of(window << length, size);
        bit += length + size;
        if (is_dc) {
            dc_luma += place < luma_blocks ? value : 0;
            dc_cb += place == luma_blocks ? value : 0;
            dc_cr += place > luma_blocks ? value : 0;
            value = place < luma_blocks ? dc_luma : place == luma_blocks ? dc_cb : dc_cr;
        } else {
            k += zeros == 0 && size == 0 ? FL_BLOCK_SIZE : zeros;
        }
        if (k < FL_BLOCK_SIZE)
            block[k] = (int16_t)value;
        if (++k >= FL_BLOCK_SIZE) {
            k = 0;
            block += FL_BLOCK_SIZE;
            place = place + 1 == mcu_blocks ? 0 : place + 1;
            left--;
        }
    }
}

FL_KERNEL huffman(const fl_cuda_task *__restrict__ tasks, int64_t count)
{
    FL_FOR_IMAGES(image, count)
    {
        const fl_cuda_jpeg &jpeg = tasks[image].jpeg;
        FL_FOR_THREADS (i, jpeg.coded->run_count) {
            decode_run(jpeg, fl_coded_runs(jpeg.coded)[i]);
        }
    }
}

/* IDCT: a thread for each block */

/* Where the coefficient at a row and a column stands in the stream, which zigzags along the
 * diagonals. Unrolling makes it a constant, so undoing the order costs nothing. */
FL_DEVICE int zigzag_place(int row, int column)
{
    bool is_late = row + column >= FL_BLOCK_SIDE;
    int y = is_late ? FL_BLOCK_SIDE - 1 - row : row,
        x = is_late ? FL_BLOCK_SIDE - 1 - column : column;
    int place = (y + x) * (y + x + 1) / 2 + ((y + x) % 2 ? y : x);
    return is_late ? FL_LAST_COEFFICIENT - place : place;
}

/* 64 numbers of 16 bits, loaded sixteen bytes at a time. */
struct alignas(16) packed_block {
    uint32_t pairs[FL_BLOCK_SIZE / 2];
};

static_assert(offsetof(fl_coded_image, steps) % alignof(packed_block) == 0, "they load as blocks");

FL_DEVICE uint16_t number_at(const packed_block &block, int i)
{
    return (uint16_t)(block.pairs[i / 2] >> i % 2 * 16);
}

struct alignas(8) sample_row {
    uint32_t left, right;
};

FL_DEVICE uint32_t four_bytes(const int32_t *values)
{
    return values[0] | values[1] << 8 | values[2] << 16 | (uint32_t)values[3] << 24;
}

/* The coefficients of a component's block, by its row and column of blocks in the whole image. */
FL_DEVICE const int16_t *find_block(const fl_cuda_jpeg &jpeg, int component, int row, int column)
{
    const fl_coded_image *coded = jpeg.coded;
    fl_size luma = coded->luma;
    int place = luma.height * luma.width + component - 1;
    if (component == FL_LUMA) {
        place = (row & (luma.height - 1)) * luma.width + (column & (luma.width - 1));
        row >>= luma.height - 1;
        column >>= luma.width - 1;
    }
    int mcu = (row - coded->mcus.top) * coded->mcus.width + column - coded->mcus.left;
    return jpeg.coefficients[mcu * fl_coded_mcu_blocks(coded) + place];
}

/* `number` counts the blocks of the component's plane, row by row. */
FL_DEVICE void transform_block(const fl_cuda_jpeg &jpeg, int component, int number)
{
    const fl_patch &plane = jpeg.planes[component];
    int across = plane.rect.width / FL_BLOCK_SIDE;
    int top = plane.rect.top + number / across * FL_BLOCK_SIDE;
    int left = plane.rect.left + number % across * FL_BLOCK_SIDE;
    const packed_block coefficients = *(const packed_block *)find_block(
        jpeg, component, top / FL_BLOCK_SIDE, left / FL_BLOCK_SIDE);
    const packed_block steps = *(const packed_block *)jpeg.coded->steps[component];
    int32_t values[FL_BLOCK_SIZE];
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_SIZE; i++) {
        int place = zigzag_place(i / FL_BLOCK_SIDE, i % FL_BLOCK_SIDE);
        values[i] = (int16_t)number_at(coefficients, place) * number_at(steps, i);
    }
    if (!fl_idct(values)) {
        *jpeg.overflowed = 1;
        return;
    }
    uint8_t *out = fl_patch_at(&plane, top, left);
    ptrdiff_t stride = plane.stride;
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_SIZE; i += FL_BLOCK_SIDE, out += stride)
        *(sample_row *)out = sample_row{four_bytes(values + i), four_bytes(values + i + 4)};
}

FL_DEVICE int blocks_of(const fl_patch &plane)
{
    return plane.rect.height / FL_BLOCK_SIDE * (plane.rect.width / FL_BLOCK_SIDE);
}

FL_ROOMY_KERNEL idct(const fl_cuda_task *__restrict__ tasks, int64_t count)
{
    FL_FOR_IMAGES(image, count)
    {
        const fl_cuda_jpeg &jpeg = tasks[image].jpeg;
        int luma = blocks_of(jpeg.planes[FL_LUMA]), chroma = blocks_of(jpeg.planes[FL_CB]);
        FL_FOR_THREADS (i, luma + 2 * chroma) {
            int component = i < luma ? FL_LUMA : i < luma + chroma ? FL_CB : FL_CR;
            int before = component == FL_LUMA ? 0 : luma + (component - FL_CB) * chroma;
            transform_block(jpeg, component, (int)i - before);
        }
    }
}

/* Color: a thread for each strip of pixels */

struct colorer {
    template <int CHANNELS>
    FL_DEVICE void strip(const fl_cuda_task &task, int top, int column, int rows)
    {
        const fl_coded_image *coded = task.jpeg.coded;
        const fl_patch luma = task.jpeg.planes[FL_LUMA], cb = task.jpeg.planes[FL_CB];
        ptrdiff_t to_cr = task.jpeg.planes[FL_CR].data - cb.data;
        bool is_grey = CHANNELS == 1 || coded->component_count == 1;
        fl_rect window = task.dst.window;
        fl_size subsampling = coded->luma;
        int last_row = fl_near_chroma(coded->size.height - 1, subsampling.height);
        int last_column = fl_near_chroma(coded->size.width - 1, subsampling.width);
        int x = window.left + column, bias = fl_smoothing_bias(subsampling, x & 1);
        int near = fl_near_chroma(x, subsampling.width);
        int to_far = fl_clamp(fl_far_chroma(x, subsampling.width), 0, last_column) - near;

        ptrdiff_t stride = (ptrdiff_t)window.width * CHANNELS;
        uint8_t *out = (uint8_t *)task.dst.data + top * stride + column * CHANNELS;
        for (int y = window.top + top; y < window.top + top + rows; y++, out += stride) {
            uint8_t level = *fl_patch_at(&luma, y, x), pixel[FL_YCBCR] = {level, level, level};
            if (!is_grey) {
                int far = fl_clamp(fl_far_chroma(y, subsampling.height), 0, last_row);
                const uint8_t *near_row =
                    fl_patch_at(&cb, fl_near_chroma(y, subsampling.height), near);
                const uint8_t *far_row = fl_patch_at(&cb, far, near);
                fl_ycbcr_to_rgb(
                    level, fl_smooth_chroma(near_row, far_row, 0, to_far, bias),
                    fl_smooth_chroma(near_row + to_cr, far_row + to_cr, 0, to_far, bias), pixel);
            }
            FL_UNROLL
            for (int c = 0; c < CHANNELS; c++)
                out[c] = pixel[c];
        }
    }
};

} // namespace

/* The grids follow from the mean size of a window. A tile has at most 48 blocks and, without
 * restart markers, about two runs. A thread with several runs would take them in turn and hold up
 * the whole launch, so there are threads for an image of four times the mean. */
fl_status fl_cuda_run_jpeg_pass(const fl_cuda_batch *batch, fl_cuda_jpeg_pass pass,
                                cudaStream_t stream, fl_error *err)
{
    enum { TILE_BLOCKS = FL_YCBCR * FL_CUDA_TILE * FL_CUDA_TILE / FL_BLOCK_SIZE, TILE_RUNS = 8 };
    int64_t count = batch->count, tiles = (batch->tiles - 1) / count + 1;
    dim3 for_blocks = fl_cuda_grid(fl_cuda_blocks_for(tiles * TILE_BLOCKS), count);
    dim3 for_runs = fl_cuda_grid(fl_cuda_blocks_for(tiles * TILE_RUNS), count);
    if (pass == FL_CUDA_JPEG_PREPARE)
        return fl_cuda_launch(prepare, for_blocks, stream, err, batch->tasks, count);
    if (pass == FL_CUDA_JPEG_HUFFMAN)
        return fl_cuda_launch(huffman, for_runs, stream, err, batch->tasks, count);
    if (pass == FL_CUDA_JPEG_IDCT)
        return fl_cuda_launch(idct, for_blocks, stream, err, batch->tasks, count);
    return fl_cuda_launch_tiles<colorer>(batch, stream, err);
}

fl_status fl_cuda_run_jpeg(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    for (int pass = 0; pass < FL_CUDA_JPEG_PASSES; pass++)
        FL_TRY(fl_cuda_run_jpeg_pass(batch, (fl_cuda_jpeg_pass)pass, stream, err));
    return FL_OK;
}
