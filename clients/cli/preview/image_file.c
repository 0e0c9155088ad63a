#include "clients/cli/preview/image_file.h"

#include <png.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include <jpeglib.h>

enum { JPEG_QUALITY = 92 };

fl_status fl_image_file_format_of(const char *path, fl_image_file_format *format, fl_error *err)
{
    const char *dot = strrchr(basename(path), '.');
    if (!dot || strcasecmp(dot, ".png") == 0)
        *format = FL_FILE_PNG;
    else if (strcasecmp(dot, ".jpg") == 0 || strcasecmp(dot, ".jpeg") == 0)
        *format = FL_FILE_JPEG;
    else
        return fl_fail(err, FL_ERR_VALUE,
                       "a sheet is a PNG or a JPEG, so its name ends in .png, .jpg or .jpeg, not "
                       "in '%s'",
                       dot);
    return FL_OK;
}

static bool write_png(const fl_patch *pixels, FILE *file)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)pixels->rect.width,
                       .height = (png_uint_32)pixels->rect.height,
                       .format = PNG_FORMAT_RGB};
    return png_image_write_to_stdio(&image, file, false, pixels->data, (png_int_32)pixels->stride,
                                    NULL);
}

static void leave_libjpeg(j_common_ptr jpeg)
{
    longjmp(*(jmp_buf *)jpeg->client_data, 1);
}

static bool compress(j_compress_ptr jpeg, const fl_patch *pixels, FILE *file)
{
    if (setjmp(*(jmp_buf *)jpeg->client_data))
        return false;
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, file);
    jpeg->image_height = (JDIMENSION)pixels->rect.height;
    jpeg->image_width = (JDIMENSION)pixels->rect.width;
    jpeg->input_components = 3;
    jpeg->in_color_space = JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, JPEG_QUALITY, TRUE);
    /* Color at full resolution, or thin boxes would lose theirs. */
    jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(jpeg, TRUE);
    while (jpeg->next_scanline < jpeg->image_height)
        jpeg_write_scanlines(jpeg, &(JSAMPROW){pixels->data + jpeg->next_scanline * pixels->stride},
                             1);
    jpeg_finish_compress(jpeg);
    return true;
}

static bool write_jpeg(const fl_patch *pixels, FILE *file)
{
    jmp_buf on_error;
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors), .client_data = &on_error};
    errors.error_exit = leave_libjpeg;
    bool written = compress(&jpeg, pixels, file);
    jpeg_destroy_compress(&jpeg);
    return written;
}

fl_status fl_image_file_write(const fl_patch *image, fl_image_file_format format, const char *path,
                              fl_error *err)
{
    assert(image->channels == 3);
    fl_size size = fl_rect_size(image->rect);
    if (format == FL_FILE_JPEG && FL_MAX(size.height, size.width) > JPEG_MAX_DIMENSION)
        return fl_fail(err, FL_ERR_VALUE,
                       "a sheet of %s has too long a side for a JPEG; write a PNG",
                       fl_size_describe(size).text);
    /* Not libpng's own opening, which after a failure removes the path, even a device's. */
    FILE *file = fopen(path, "wbe");
    bool written = file && (format == FL_FILE_JPEG ? write_jpeg : write_png)(image, file);
    if ((file && fclose(file) != 0) || !written)
        return fl_fail(err, FL_ERR_IO, "cannot write %s: %m", path);
    return FL_OK;
}
