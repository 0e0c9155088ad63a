#include "inputs.h"

#include "pipeline/dataset/zips.h"
#include "stages/decode/jpegs.h"

#include <archive.h>
#include <archive_entry.h>
#include <png.h>
#include <webp/encode.h>

enum { SIDE = 16, UPSIDE_DOWN = 3 };

static void write_bytes(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wbe");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, size, 1, file), 1);
    assert_int_equal(fclose(file), 0);
}

static void write_jpeg(const char *path, jpeg_kind kind)
{
    kind.space = JCS_YCbCr;
    kind.size = (fl_size){SIDE, SIDE};
    fl_bytes jpeg = make_jpeg(kind);
    write_bytes(path, jpeg.data, jpeg.size);
}

static void write_webp(const char *path)
{
    uint8_t *bytes;
    size_t size = WebPEncodeLosslessRGB(image_pixels(3), SIDE, SIDE, SIDE * 3, &bytes);
    write_bytes(path, bytes, size);
    WebPFree(bytes);
}

static void write_bmp(const char *path)
{
    fl_buffer file = {0};
    append_bmp(&file, (fl_size){SIDE, SIDE});
    write_bytes(path, file.data, file.size);
    fl_buffer_free(&file);
}

static void write_pgm(const char *path)
{
    char file[32 + SIDE * SIDE];
    size_t header = sprintf(file, "P5 %d %d 255\n", SIDE, SIDE);
    memcpy(file + header, image_pixels(1), SIDE * SIDE);
    write_bytes(path, file, header + SIDE * SIDE);
}

static void write_images(void)
{
    /* One red pixel on a screen of SIDE by SIDE. */
    static const char gif[] = "GIF89a\x10\0\x10\0\x80\0\0\0\0\xff\xff\0\0"
                              ",\0\0\0\0\1\0\1\0\0\2\2\x4c\1\0;";
    make_files("images/a/", "images/b/", "masks/a/", "masks/b/");
    write_jpeg("images/a/0.jpg", (jpeg_kind){.luma = {2, 2}});
    write_jpeg("images/a/1.jpg", (jpeg_kind){.progressive = true});
    write_jpeg("images/a/2.jpg", (jpeg_kind){.orientation = UPSIDE_DOWN});
    png_image png = {.version = PNG_IMAGE_VERSION, SIDE, SIDE, PNG_FORMAT_RGB};
    assert_true(png_image_write_to_file(&png, "images/a/3.png", 0, image_pixels(3), 0, NULL));
    write_bmp("images/b/4.bmp");
    write_bytes("images/b/5.gif", gif, sizeof gif - 1);
    write_webp("images/b/6.webp");
    write_pgm("images/b/7.pgm");
    for (int i = 0; i < INPUT_IMAGES; i++) {
        char path[32];
        snprintf(path, sizeof path, "masks/%c/%d.pgm", 'a' + i / 4, i);
        write_pgm(path);
    }
}

/* Each member holds a digit. */
static void write_tar(const char *path, fl_texts names)
{
    struct archive *tar = archive_write_new();
    archive_write_set_format_ustar(tar);
    assert_int_equal(archive_write_open_filename(tar, path), ARCHIVE_OK);
    for (int i = 0; i < names.count; i++) {
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, names.at[i]);
        archive_entry_set_filetype(entry, AE_IFREG);
        archive_entry_set_size(entry, 1);
        assert_int_equal(archive_write_header(tar, entry), ARCHIVE_OK);
        assert_int_equal(archive_write_data(tar, &(char){'0' + i}, 1), 1);
        archive_entry_free(entry);
    }
    assert_int_equal(archive_write_free(tar), ARCHIVE_OK);
}

void write_inputs(void)
{
    static const char grid[] = "\x93NUMPY\1\0\x3c\0"
                               "{'descr': '<f4', 'fortran_order': False, 'shape': (1, 1, 2)}"
                               "\0\0\0\0\0\0\0\0";
    write_images();
    write_bytes("grid.npy", grid, sizeof grid - 1);
    write_file("classes.txt", "b\na\n");
    write_file("images.csv", "file,class\nimages/a/0.jpg,caf\xc3\xa9\nimages/b/4.bmp,b\n");
    write_file("reals.txt", "images/a/0.jpg 0.5 1\nimages/b/4.bmp 2 3\n");
    write_tar("tree.tar", (fl_texts)TEXTS("top/a/0.jpg", "top/b/1.jpg", "top/b/2.jpg"));
    make_zip("tree.zip", {"top/a/0.jpg"}, {"top/b/1.jpg"},
             {"list.csv", "top/a/0.jpg,1\n", ZIP_DEFLATED});
    write_file("zipped.csv", "tree.zip/top/a/0.jpg,1\nimages/b/4.bmp,2\n");
    write_tar("keys.tar", (fl_texts)TEXTS("0.jpg", "0.cls", "1.cls", "1.jpg"));
}
