/* JPEG, through libjpeg-turbo at its default quality settings, which are also Pillow's. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h> /* after jpeglib.h, whose configuration decides its codes */

#include "stages/decode/codec.h"
#include "stages/decode/color.h"
#include "stages/decode/jpeg/indexed_decoder.h"
#include "stages/decode/jpeg/progressive_decoder.h"
#include "stages/decode/jpeg/rows.h"

/* libjpeg's chroma upsampling treats the side of a crop as the side of the image. That changes this
 * many columns, so a crop is widened by as many. */
enum { UPSAMPLING_REACH = 2 };

typedef struct {
    struct jpeg_decompress_struct info;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf on_failure;
    fl_image_file *file;
    fl_error *err;
    bool at_first_scan; /* the header is read, and nothing else */
    bool ran_out;       /* the file ended with no end marker */
} jpeg_reader;

static _Noreturn void give_up(jpeg_reader *reader, const char *reason)
{
    fl_error_set(reader->err, FL_ERR_BAD_SAMPLE, "JPEG: %s", reason);
    longjmp(reader->on_failure, 1);
}

static _Noreturn void on_error(j_common_ptr info)
{
    jpeg_reader *reader = info->client_data;
    if (info->err->msg_code == JERR_OUT_OF_MEMORY) {
        (void)fl_fail_memory(reader->err);
        longjmp(reader->on_failure, 1);
    }
    char reason[JMSG_LENGTH_MAX];
    info->err->format_message(info, reason);
    give_up(reader, reader->ran_out ? "the file is truncated" : reason);
}

/* When libjpeg makes up pixels for damaged data it only warns, so those warnings become errors. The
 * warnings that are not listed here leave every pixel right. */
static void on_message(j_common_ptr info, int level)
{
    jpeg_reader *reader = info->client_data;
    if (level >= 0)
        return;
    switch (info->err->msg_code) {
    case JWRN_JPEG_EOF:
        reader->ran_out = true;
        /* Arithmetic decoding goes on past the end of its data without a sign. */
        if (reader->info.arith_code)
            on_error(info);
        break;
    case JWRN_HIT_MARKER:
    case JWRN_HUFF_BAD_CODE:
    case JWRN_ARITH_BAD_CODE:
    case JWRN_MUST_RESYNC:
        on_error(info);
    default:
        break;
    }
}

/* Limits the number of scans, because a scan of a few bytes can cost a pass over the whole image.
 */
static void on_progress(j_common_ptr info)
{
    jpeg_reader *reader = info->client_data;
    int max_scans = reader->file->opts->max_scans;
    if (reader->info.input_scan_number > max_scans) {
        fl_error_set(reader->err, FL_ERR_BAD_SAMPLE, "JPEG: more scans than decode.max_scans (%d)",
                     max_scans);
        longjmp(reader->on_failure, 1);
    }
}

/* Notes where the first EXIF block and the last XMP packet lie, which are those that Pillow reads.
 * jpeg_save_markers would copy them. */
static boolean on_app1(j_decompress_ptr info)
{
    static const char xmp_prefix[] = "http://ns.adobe.com/xap/1.0/";
    jpeg_reader *reader = info->client_data;
    const uint8_t *segment = info->src->next_input_byte;
    size_t left = info->src->bytes_in_buffer;
    size_t length = left < 2 ? 2 : FL_MAX(segment[0] << 8 | segment[1], 2);
    fl_bytes data = length <= left ? (fl_bytes){segment + 2, length - 2} : (fl_bytes){0};
    fl_metadata *metadata = &reader->file->metadata;
    if (data.size > 6 && !metadata->exif.data && !memcmp(data.data, "Exif", 5))
        metadata->exif = data;
    if (data.size >= sizeof xmp_prefix && !memcmp(data.data, xmp_prefix, sizeof xmp_prefix))
        metadata->xmp = data;
    info->src->skip_input_data(info, (long)length);
    return TRUE;
}

/* Starts from a new decompressor: a used one keeps its Huffman and quantisation tables, and would
 * apply them to a file that has none, such as a webcam's frame. */
static void read_header(jpeg_reader *reader)
{
    j_decompress_ptr info = &reader->info;
    jpeg_destroy_decompress(info);
    reader->ran_out = false;
    jpeg_create_decompress(info);
    info->progress = &reader->progress;
    jpeg_set_marker_processor(info, JPEG_APP0 + 1, on_app1);
    jpeg_mem_src(info, reader->file->bytes.data, reader->file->bytes.size);
    jpeg_read_header(info, TRUE);
    reader->at_first_scan = true;
}

static J_COLOR_SPACE output_space(jpeg_reader *reader)
{
    switch (reader->info.jpeg_color_space) {
    case JCS_GRAYSCALE:
        return fl_wants_grey(reader->file) ? JCS_GRAYSCALE : JCS_RGB;
    case JCS_CMYK:
    case JCS_YCCK:
        return JCS_CMYK;
    default:
        return JCS_RGB;
    }
}

static bool has_every_component(j_decompress_ptr info)
{
    for (int c = 0; c < info->num_components; c++)
        if (!info->comp_info[c].quant_table) /* set by the component's first scan */
            return false;
    return true;
}

/* Whether the scans of a progressive file gave every bit of every coefficient. */
static bool is_fully_refined(j_decompress_ptr info)
{
    for (int c = 0; info->progressive_mode && c < info->num_components; c++)
        for (int k = 0; k < DCTSIZE2; k++)
            if (info->coef_bits[c][k] != 0)
                return false;
    return true;
}

/* Goes back to the end of the headers, and says what to decode to. */
static void choose_output(jpeg_reader *reader)
{
    j_decompress_ptr info = &reader->info;
    if (!reader->at_first_scan)
        read_header(reader);
    info->out_color_space = output_space(reader);
    info->scale_num = 1;
    info->scale_denom = reader->file->shrink;
    jpeg_calc_output_dimensions(info);
}

/* Does nothing if that has happened since choose_output. */
static void start_decompressor(jpeg_reader *reader)
{
    if (!reader->at_first_scan)
        return;
    reader->at_first_scan = false;
    jpeg_start_decompress(&reader->info); /* reads all of a file with several scans */
}

/* Starting the decompressor checks the headers, and supplies the standard Huffman tables to a file
 * that has none. It is slow, so it is left out if an index shows that the file has passed before.
 */
static void find_index(jpeg_reader *reader, const fl_jpeg *jpeg)
{
    if (!fl_indexed_decoder_find(reader->file, jpeg) ||
        !fl_indexed_decoder_has_tables(&reader->info))
        start_decompressor(reader);
}

static bool decode_by_index(jpeg_reader *reader, fl_rect rect, fl_patch *pixels)
{
    fl_jpeg jpeg;
    if (!reader->file->seek || !fl_indexed_decoder_read_frame(&reader->info, &jpeg))
        return false;
    find_index(reader, &jpeg);
    return fl_indexed_decoder_read(reader->file, &reader->info, &jpeg, rect, pixels);
}

/* Readies the started decompressor for rows, and gives the columns that they will hold. */
static fl_rect start_rows(jpeg_reader *reader, fl_rect rect)
{
    j_decompress_ptr info = &reader->info;
    bool refined = is_fully_refined(info);
    if (!has_every_component(info) || (reader->ran_out && !refined))
        give_up(reader, "the file is truncated between two scans");

    JDIMENSION left = 0, width = info->output_width;
    /* An unrefined image is smoothed across blocks, which a crop's sides would disturb. */
    if (refined) {
        int margin = info->max_h_samp_factor > 1 ? UPSAMPLING_REACH : 0;
        left = FL_MAX(rect.left - margin, 0);
        width = FL_MIN(rect.left + rect.width + margin, (int)width) - left;
        jpeg_crop_scanline(info, &left, &width);
    }
    if (rect.top > 0)
        jpeg_skip_scanlines(info, rect.top);
    return (fl_rect){rect.top, (int)left, rect.height, (int)width};
}

/* Inlined beside setjmp, it makes GCC warn that its arguments may be clobbered. */
__attribute__((noinline)) static fl_status decode(jpeg_reader *reader, fl_rect rect,
                                                  fl_patch *pixels)
{
    fl_image_file *file = reader->file;
    fl_patch wide;
    if (file->seek && reader->at_first_scan &&
        fl_progressive_decoder_read(file, &reader->info, file->seek->kernels, rect, &wide)) {
        *pixels = fl_patch_view(&wide, rect);
        return FL_OK;
    }
    choose_output(reader);
    if (!decode_by_index(reader, rect, &wide)) {
        start_decompressor(reader);
        FL_TRY(fl_buffer_patch(&file->pixels, start_rows(reader, rect),
                               reader->info.output_components, &wide, reader->err));
        fl_jpeg_read_rows(&reader->info, &wide);
    }
    *pixels = fl_patch_view(&wide, rect);
    if (reader->info.out_color_space == JCS_CMYK)
        fl_color_from_inks(pixels);
    return FL_OK;
}

/* libjpeg-turbo cannot scale a lossless file, and before 3.0 skips rows wrongly in a scaled one
 * that is sampled 4x2 or 2x4. */
static int max_shrink(j_decompress_ptr info)
{
    info->scale_num = 1;
    info->scale_denom = DCTSIZE;
    jpeg_calc_output_dimensions(info);
    bool scales = info->output_width < info->image_width;
    return scales && info->max_h_samp_factor <= 2 && info->max_v_samp_factor <= 2 ? DCTSIZE : 1;
}

/* For a file with several scans, libjpeg keeps every coefficient of the whole image. */
static size_t coefficient_bytes(j_decompress_ptr info)
{
    if (!jpeg_has_multiple_scans(info))
        return 0;
    size_t samples = 0;
    for (int c = 0; c < info->num_components; c++)
        samples +=
            (size_t)info->comp_info[c].downsampled_height * info->comp_info[c].downsampled_width;
    return samples * sizeof(JCOEF);
}

static fl_status jpeg_probe(fl_image_file *file, fl_error *err)
{
    file->is_lossy = true;
    jpeg_reader *reader = file->state = malloc(sizeof *reader);
    if (!reader)
        return fl_fail_memory(err);
    *reader = (jpeg_reader){.file = file, .err = err, .progress.progress_monitor = on_progress};
    reader->info.client_data = reader;
    reader->info.err = jpeg_std_error(&reader->errors);
    reader->errors.error_exit = on_error;
    reader->errors.emit_message = on_message;
    if (setjmp(reader->on_failure))
        return err->status;
    read_header(reader);
    if (reader->ran_out)
        give_up(reader, "the file is truncated");
    file->size = (fl_size){(int)reader->info.image_height, (int)reader->info.image_width};
    file->library_bytes = coefficient_bytes(&reader->info);
    if (file->opts->downscale)
        file->max_shrink = max_shrink(&reader->info);
    return FL_OK;
}

static fl_status jpeg_read(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    jpeg_reader *reader = file->state;
    reader->err = err;
    if (setjmp(reader->on_failure))
        return err->status;
    return decode(reader, rect, pixels);
}

static const fl_seek_point *find_points(jpeg_reader *reader, fl_jpeg *jpeg)
{
    find_index(reader, jpeg);
    return fl_indexed_decoder_points(reader->file, &reader->info, jpeg);
}

static bool read_frame(jpeg_reader *reader, fl_jpeg *jpeg)
{
    choose_output(reader);
    return fl_indexed_decoder_read_frame(&reader->info, jpeg);
}

static fl_status jpeg_index(fl_image_file *file, fl_error *err)
{
    jpeg_reader *reader = file->state;
    reader->err = err;
    if (setjmp(reader->on_failure))
        return err->status;
    fl_jpeg jpeg;
    if (read_frame(reader, &jpeg))
        find_points(reader, &jpeg);
    return FL_OK;
}

static fl_status code(jpeg_reader *reader, fl_rect rect, const fl_coded_image **coded)
{
    fl_image_file *file = reader->file;
    j_decompress_ptr info = &reader->info;
    fl_jpeg jpeg;
    if (!read_frame(reader, &jpeg) || !fl_coded_covers(&jpeg, file->opts->channels))
        return FL_OK;
    const fl_seek_point *points = find_points(reader, &jpeg);
    if (!points)
        return FL_OK;
    size_t size = info->src->bytes_in_buffer;
    FL_TRY(fl_buffer_resize(&file->pixels, fl_coded_max_bytes(&jpeg, rect, size), reader->err));
    fl_coded_image *made = (fl_coded_image *)file->pixels.data;
    file->seek->used = fl_coded_make(&jpeg, points, info->src->next_input_byte, size, rect, made);
    *coded = file->seek->used ? made : NULL;
    return FL_OK;
}

static fl_status jpeg_read_coded(fl_image_file *file, fl_rect rect, const fl_coded_image **coded,
                                 fl_error *err)
{
    jpeg_reader *reader = file->state;
    reader->err = err;
    if (setjmp(reader->on_failure))
        return err->status;
    return code(reader, rect, coded);
}

static void jpeg_close(fl_image_file *file)
{
    jpeg_reader *reader = file->state;
    jpeg_destroy_decompress(&reader->info);
    free(reader);
}

const fl_codec fl_codec_jpeg = {.probe = jpeg_probe,
                                .read = jpeg_read,
                                .read_coded = jpeg_read_coded,
                                .index = jpeg_index,
                                .close = jpeg_close};
