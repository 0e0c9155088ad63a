#include "tiffs.h"

#include <sys/mman.h>
#include <unistd.h>

enum { TILE = 16, STRIP_ROWS = 8 };

static void write_block(TIFF *tiff, tiff_layout layout, fl_rect rect, int plane)
{
    uint8_t block[IMAGE_WIDTH * TILE * FL_RGB] = {0};
    const uint8_t *pixels = image_pixels(FL_RGB);
    int samples = layout.is_planar ? 1 : FL_RGB;
    fl_rect inside = fl_rect_intersect(rect, (fl_rect){0, 0, IMAGE_HEIGHT, IMAGE_WIDTH});
    for (ptrdiff_t y = 0; y < inside.height; y++)
        for (ptrdiff_t x = 0; x < inside.width; x++)
            memcpy(block + (y * rect.width + x) * samples,
                   pixels + ((rect.top + y) * IMAGE_WIDTH + rect.left + x) * FL_RGB + plane,
                   samples);
    assert_true((layout.is_tiled
                     ? TIFFWriteTile(tiff, block, rect.left, rect.top, 0, plane)
                     : TIFFWriteEncodedStrip(tiff, TIFFComputeStrip(tiff, rect.top, plane), block,
                                             (tmsize_t)inside.height * rect.width * samples)) > 0);
}

fl_buffer write_tiff(tiff_layout layout)
{
    int descriptor = memfd_create("tiff", 0);
    TIFF *tiff = TIFFFdOpen(dup(descriptor), "test", "w");
    bool is_jpeg = layout.compression == COMPRESSION_JPEG;
    fl_size block = layout.is_tiled ? (fl_size){TILE, TILE} : (fl_size){STRIP_ROWS, IMAGE_WIDTH};
    const uint32_t tags[][2] = {
        {TIFFTAG_IMAGEWIDTH, IMAGE_WIDTH},
        {TIFFTAG_IMAGELENGTH, IMAGE_HEIGHT},
        {TIFFTAG_BITSPERSAMPLE, 8},
        {TIFFTAG_SAMPLESPERPIXEL, FL_RGB},
        {TIFFTAG_PHOTOMETRIC, is_jpeg ? PHOTOMETRIC_YCBCR : PHOTOMETRIC_RGB},
        {TIFFTAG_PLANARCONFIG, layout.is_planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG},
        {TIFFTAG_COMPRESSION, layout.compression},
        {TIFFTAG_PREDICTOR, layout.predictor},
        {TIFFTAG_JPEGCOLORMODE, is_jpeg ? JPEGCOLORMODE_RGB : 0},
        {layout.is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, block.height},
        {TIFFTAG_TILEWIDTH, layout.is_tiled ? block.width : 0},
    };
    for (size_t i = 0; i < FL_COUNT(tags); i++)
        assert_true(tags[i][1] == 0 || TIFFSetField(tiff, tags[i][0], tags[i][1]));
    for (int plane = 0; plane < (layout.is_planar ? FL_RGB : 1); plane++)
        for (int y = 0; y < IMAGE_HEIGHT; y += block.height)
            for (int x = 0; x < IMAGE_WIDTH; x += block.width)
                write_block(tiff, layout, (fl_rect){y, x, block.height, block.width}, plane);
    TIFFClose(tiff);

    fl_error err;
    fl_buffer file = {0};
    assert_ok(fl_buffer_resize(&file, lseek(descriptor, 0, SEEK_END), &err));
    assert_int_equal(pread(descriptor, file.data, file.size, 0), file.size);
    close(descriptor);
    return file;
}
