#include "stages/decode/jpeg/round_trip.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

/* Upsampling reads two pixels further, and libjpeg does not smooth an image of up to four. */
enum { MCU_SIDE = 16, MARGIN = 4 };

enum { HEADER_BYTES = 1024 };

typedef struct {
    struct jpeg_compress_struct encoder;
    struct jpeg_decompress_struct decoder;
    struct jpeg_error_mgr errors;
    struct jpeg_destination_mgr destination;
    jmp_buf on_failure;
    fl_buffer *file;
    fl_error *err;
} codec;

fl_rect fl_round_trip_source(fl_size size, fl_rect window)
{
    fl_rect near = fl_rect_intersect(fl_rect_grow(window, MARGIN, MARGIN), fl_rect_whole(size));
    int top = near.top / MCU_SIDE * MCU_SIDE, left = near.left / MCU_SIDE * MCU_SIDE;
    fl_size reach = {near.top + near.height - top, near.left + near.width - left};
    fl_size whole = fl_size_enlarged(fl_size_shrunk(reach, MCU_SIDE), MCU_SIDE);
    return fl_rect_intersect((fl_rect){top, left, whole.height, whole.width}, fl_rect_whole(size));
}

static _Noreturn void on_error(j_common_ptr info)
{
    codec *c = info->client_data;
    char reason[JMSG_LENGTH_MAX];
    info->err->format_message(info, reason);
    fl_error_set(c->err, FL_ERR_VALUE, "jpeg_compression: %s", reason);
    longjmp(c->on_failure, 1);
}

static void ignore_message(j_common_ptr info, int level)
{
    (void)info, (void)level;
}

/* All that the file has held so far is written. */
static boolean grow_file(j_compress_ptr info)
{
    codec *c = info->client_data;
    size_t written = c->file->size;
    size_t more = written + (size_t)info->image_height * info->image_width / 2 + HEADER_BYTES;
    if (fl_buffer_reserve(c->file, written + more, c->err) != FL_OK)
        longjmp(c->on_failure, 1);
    c->file->size = written + more;
    info->dest->next_output_byte = c->file->data + written;
    info->dest->free_in_buffer = more;
    return TRUE;
}

static void start_file(j_compress_ptr info)
{
    ((codec *)info->client_data)->file->size = 0;
    grow_file(info);
}

static void end_file(j_compress_ptr info)
{
    ((codec *)info->client_data)->file->size -= info->dest->free_in_buffer;
}

static void encode(codec *c, int quality, J_COLOR_SPACE space, const fl_patch *src)
{
    j_compress_ptr info = &c->encoder;
    jpeg_create_compress(info);
    info->dest = &c->destination;
    info->image_height = src->rect.height;
    info->image_width = src->rect.width;
    info->input_components = src->channels;
    info->in_color_space = space;
    jpeg_set_defaults(info);
    jpeg_set_quality(info, quality, TRUE);
    jpeg_start_compress(info, TRUE);
    while (info->next_scanline < info->image_height)
        jpeg_write_scanlines(info, (JSAMPROW[]){src->data + info->next_scanline * src->stride}, 1);
    jpeg_finish_compress(info);
}

/* The file holds `area` of the image. */
static void decode(codec *c, J_COLOR_SPACE space, fl_rect area, const fl_patch *dst)
{
    j_decompress_ptr info = &c->decoder;
    jpeg_create_decompress(info);
    jpeg_mem_src(info, c->file->data, c->file->size);
    jpeg_read_header(info, TRUE);
    info->out_color_space = space;
    jpeg_start_decompress(info);
    size_t channels = dst->channels;
    JSAMPARRAY row =
        info->mem->alloc_sarray((j_common_ptr)info, JPOOL_IMAGE, area.width * dst->channels, 1);
    fl_rect window = dst->rect;
    for (int y = area.top; y < window.top + window.height; y++) {
        jpeg_read_scanlines(info, row, 1);
        if (y >= window.top)
            memcpy(fl_patch_at(dst, y, window.left), *row + (window.left - area.left) * channels,
                   window.width * channels);
    }
}

static bool encode_and_decode(codec *c, fl_jpeg_round_trip trip, const fl_patch *src,
                              const fl_patch *dst)
{
    if (setjmp(c->on_failure))
        return false;
    J_COLOR_SPACE color = trip.is_bgr ? JCS_EXT_BGR : JCS_RGB;
    J_COLOR_SPACE space = fl_is_rgb(src->channels) ? color : JCS_GRAYSCALE;
    encode(c, trip.quality, space, src);
    decode(c, space, src->rect, dst);
    return true;
}

fl_status fl_round_trip_run(fl_jpeg_round_trip trip, fl_size size, const fl_patch *src,
                            const fl_patch *dst, fl_buffer *file, fl_error *err)
{
    fl_patch area = fl_patch_view(src, fl_round_trip_source(size, dst->rect));
    codec c = {.destination = {.init_destination = start_file,
                               .empty_output_buffer = grow_file,
                               .term_destination = end_file},
               .file = file,
               .err = err};
    c.encoder.client_data = c.decoder.client_data = &c;
    c.encoder.err = c.decoder.err = jpeg_std_error(&c.errors);
    c.errors.error_exit = on_error;
    c.errors.emit_message = ignore_message;
    bool is_done = encode_and_decode(&c, trip, &area, dst);
    jpeg_destroy_compress(&c.encoder);
    jpeg_destroy_decompress(&c.decoder);
    return is_done ? FL_OK : err->status;
}
