/* The one scan of a JPEG, made ready for the CPU's Huffman decoders. */
#pragma once

#include "kernels/jpeg/huffman.h"
#include "kernels/kernels.h"

/* The most entropy-coded bytes, so that the position of any bit fits in 31 bits. */
enum { FL_MAX_SCAN_BYTES = 1 << 27 };

/* In the file, a 0xff of the data is followed by 0, and any other 0xff starts a marker. */
enum { FL_MARKER = 0xff, FL_END_OF_IMAGE = 0xd9 };

/* One of the blocks of an MCU. */
typedef struct {
    int component;
    int next; /* the number of the block that follows, which is 0 after the last */
    const fl_huffman *dc, *ac;
} fl_mcu_block;

/* It takes about 200 KB and points into itself, so it must not be copied. */
typedef struct {
    const fl_jpeg *jpeg;
    fl_mcu_block mcu[FL_MAX_MCU_BLOCKS];

    /* The bits without stuffing or markers. Zeros follow them, so that a block that starts at
     * `bits` or before cannot read past the memory, whatever it holds. */
    uint8_t *stream;
    size_t bits;
    uint32_t *restarts;                      /* for each restart marker, the bit that follows it */
    fl_huffman tables[2 * FL_HUFFMAN_SLOTS]; /* for DC, then for AC */
} fl_scan;

size_t fl_scan_scratch(const fl_jpeg *jpeg, size_t data_size);

/* `data` is the rest of the file after the scan's header. `jpeg` and `scratch`, which is aligned to
 * 64, must last as long as the scan. False if fl_huffman_build refuses a table, or if anything but
 * the right restart markers comes before the end marker. */
bool fl_scan_load(fl_scan *scan, const fl_kernels *kernels, const fl_jpeg *jpeg,
                  const uint8_t *data, size_t data_size, void *scratch);
