#include "jpegs.h"

enum { MAX_FILE_BYTES = 1 << 20, MAX_WIDTH = 4096 };

static void code_every_byte(JHUFF_TBL *dc, JHUFF_TBL *ac)
{
    *dc = (JHUFF_TBL){.bits[5] = 16};
    *ac = (JHUFF_TBL){.bits[8] = 128, .bits[9] = 128};
    for (int i = 0; i < 256; i++) {
        dc->huffval[i] = 15 - i % 16;
        ac->huffval[i] = 255 - i;
    }
}

static void configure(struct jpeg_compress_struct *info, jpeg_kind kind)
{
    static const jpeg_scan_info scans[] = {{1, {0}, 0, 63}, {1, {1}, 0, 63}, {1, {2}, 0, 63}};
    bool inks = kind.space == JCS_CMYK || kind.space == JCS_YCCK,
         grey = kind.space == JCS_GRAYSCALE;
    info->image_width = kind.size.width ? kind.size.width : IMAGE_WIDTH;
    info->image_height = kind.size.height ? kind.size.height : IMAGE_HEIGHT;
    info->input_components = inks ? 4 : grey ? 1 : 3;
    info->in_color_space = inks ? JCS_CMYK : grey ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(info);
    jpeg_set_colorspace(info, kind.space);
    for (int c = 0; c < info->num_components; c++) {
        const int *factors = c == 1 || c == 2 ? kind.chroma : kind.luma;
        info->comp_info[c].h_samp_factor = FL_MAX(factors[0], 1);
        info->comp_info[c].v_samp_factor = FL_MAX(factors[1], 1);
    }
    if (kind.quality > 0)
        jpeg_set_quality(info, kind.quality, FALSE);
    info->arith_code = kind.arithmetic;
    info->optimize_coding = kind.own_tables;
    for (int slot = 0; kind.codes_every_byte && slot < 2; slot++)
        code_every_byte(info->dc_huff_tbl_ptrs[slot], info->ac_huff_tbl_ptrs[slot]);
    info->restart_interval = kind.restart_interval;
    if (kind.progressive)
        jpeg_simple_progression(info);
    if (kind.scans) {
        info->scan_info = kind.scans;
        for (info->num_scans = 0; kind.scans[info->num_scans].comps_in_scan > 0;)
            info->num_scans++;
    }
    if (kind.scan_per_component) {
        info->scan_info = scans;
        info->num_scans = FL_COUNT(scans);
    }
}

static void write_rows(struct jpeg_compress_struct *info)
{
    const uint8_t *pixels = image_pixels(info->input_components);
    size_t period = IMAGE_WIDTH * info->input_components;
    uint8_t row[4 * MAX_WIDTH];
    for (size_t y = 0; y < info->image_height; y++) {
        for (size_t i = 0; i < info->image_width * info->input_components; i++)
            row[i] = pixels[y % IMAGE_HEIGHT * period + i % period];
        jpeg_write_scanlines(info, &(JSAMPROW){row}, 1);
    }
}

/* The lowest qualities draw a remark on their 16-bit tables. */
static void keep_quiet(j_common_ptr info, int level)
{
    (void)info, (void)level;
}

fl_bytes make_jpeg(jpeg_kind kind)
{
    static uint8_t files[2][MAX_FILE_BYTES];
    static int turn;
    uint8_t *file = files[turn ^= 1];
    unsigned long size = sizeof *files;
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct info = {.err = jpeg_std_error(&errors)};
    errors.emit_message = keep_quiet;
    jpeg_create_compress(&info);
    jpeg_mem_dest(&info, &file, &size);
    configure(&info, kind);
    jpeg_start_compress(&info, TRUE);
    if (kind.orientation > 0) {
        uint8_t exif[32] = "Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0";
        exif[24] = kind.orientation;
        jpeg_write_marker(&info, JPEG_APP0 + 1, exif, sizeof exif);
    }
    write_rows(&info);
    jpeg_finish_compress(&info);
    jpeg_destroy_compress(&info);
    return (fl_bytes){file, size};
}

size_t find_marker(fl_bytes file, uint8_t marker, int nth)
{
    for (size_t at = 0; at + 1 < file.size; at++)
        if (file.data[at] == 0xff && file.data[at + 1] == marker && nth-- == 0)
            return at;
    fail_msg("no marker %02x", marker);
    return 0;
}

fl_bytes splice(fl_bytes file, size_t start, size_t end, const char *text)
{
    static uint8_t spliced[MAX_FILE_BYTES];
    uint8_t *at = mempcpy(mempcpy(spliced, file.data, start), text, strlen(text));
    at = mempcpy(at, file.data + end, file.size - end);
    return (fl_bytes){spliced, at - spliced};
}
