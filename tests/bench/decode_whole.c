/* Prints D: the CPU milliseconds that libjpeg-turbo takes to decode a file whole, on one thread,
 * from memory into a reused buffer, at its default settings. Paths come on standard input. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include "pipeline/support/clock.h"
#include "pipeline/support/file.h"

static fl_status decode(j_decompress_ptr jpeg, fl_bytes file, fl_buffer *pixels, fl_error *err)
{
    jpeg_mem_src(jpeg, file.data, file.size);
    jpeg_read_header(jpeg, TRUE);
    jpeg_start_decompress(jpeg);
    size_t stride = (size_t)jpeg->output_width * jpeg->output_components;
    FL_TRY(fl_buffer_resize(pixels, stride * jpeg->output_height, err));
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW rows[16];
        JDIMENSION count = FL_MIN(FL_COUNT(rows), jpeg->output_height - jpeg->output_scanline);
        for (JDIMENSION i = 0; i < count; i++)
            rows[i] = pixels->data + (jpeg->output_scanline + i) * stride;
        jpeg_read_scanlines(jpeg, rows, count);
    }
    jpeg_finish_decompress(jpeg);
    return FL_OK;
}

int main(void)
{
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&jpeg);
    fl_buffer file = {0}, pixels = {0};
    fl_error err = {FL_OK};
    int64_t spent = 0, count = 0;
    for (char path[PATH_MAX]; fgets(path, sizeof path, stdin); count++) {
        path[strcspn(path, "\n")] = '\0';
        if (fl_file_read(path, SIZE_MAX, &file, &err) != FL_OK)
            break;
        int64_t began = fl_clock_read(CLOCK_THREAD_CPUTIME_ID);
        if (decode(&jpeg, fl_buffer_bytes(&file), &pixels, &err) != FL_OK)
            break;
        spent += fl_clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
    }
    if (err.status == FL_OK)
        printf("%.4f\n", 1000 * fl_seconds(spent) / (double)count);
    else
        fprintf(stderr, "%s\n", err.message);
    jpeg_destroy_decompress(&jpeg);
    fl_buffer_free(&file);
    fl_buffer_free(&pixels);
    return err.status != FL_OK;
}
