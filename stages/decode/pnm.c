/* PBM, PGM and PPM, plain and raw. Values of up to 8 bits are scaled to 0 to 255, and deeper ones
 * are given as they are stored. */
#include <ctype.h>
#include <math.h>

#include "stages/decode/codec.h"

enum { LARGEST_VALUE = 65535, LARGEST_NUMBER = 99999999 };

typedef struct {
    const uint8_t *at, *end;
    fl_size size;
    int channels;
    int max_value;
    bool plain;  /* values are decimal text */
    bool bitmap; /* a value is 1 for black, or 0 */
    bool is_mask;
    bool is_unscaled; /* the values are given as they are stored */
} pnm_reader;

static void skip_blanks_and_comments(pnm_reader *pnm)
{
    for (bool in_comment = false; pnm->at < pnm->end; pnm->at++) {
        in_comment = *pnm->at == '#' || (in_comment && *pnm->at != '\n' && *pnm->at != '\r');
        if (!in_comment && !isspace(*pnm->at))
            return;
    }
}

/* -1 if there is none. */
static int next_number(pnm_reader *pnm, bool one_digit)
{
    skip_blanks_and_comments(pnm);
    int number = -1;
    while (pnm->at < pnm->end && isdigit(*pnm->at) && number <= LARGEST_NUMBER) {
        number = FL_MAX(number, 0) * 10 + (*pnm->at++ - '0');
        if (one_digit)
            break;
    }
    return number;
}

static int value_bytes(const pnm_reader *pnm)
{
    return pnm->max_value > 255 ? 2 : 1;
}

/* Exact for the raw kinds, and the least possible for the plain ones. */
static size_t row_bytes(const pnm_reader *pnm)
{
    size_t values = (size_t)pnm->size.width * pnm->channels;
    if (pnm->plain)
        return values;
    return pnm->bitmap ? (values + 7) / 8 : values * value_bytes(pnm);
}

static fl_status read_header(fl_bytes bytes, pnm_reader *pnm, fl_error *err)
{
    int kind = bytes.data[1] - '1';
    *pnm = (pnm_reader){.at = bytes.data + 2,
                        .end = bytes.data + bytes.size,
                        .channels = kind % 3 == 2 ? FL_RGB : FL_GREY,
                        .plain = kind < 3,
                        .bitmap = kind % 3 == 0};
    pnm->size.width = next_number(pnm, false);
    pnm->size.height = next_number(pnm, false);
    pnm->max_value = pnm->bitmap ? 1 : next_number(pnm, false);
    if (pnm->at == pnm->end)
        return fl_fail_sample(err, "PNM: the file is truncated");
    if (pnm->size.width < 1 || pnm->size.height < 1 || pnm->max_value < 1 ||
        pnm->max_value > LARGEST_VALUE || !isspace(*pnm->at++))
        return fl_fail_sample(err, "PNM: the header is damaged");
    if (row_bytes(pnm) * pnm->size.height > (size_t)(pnm->end - pnm->at))
        return fl_fail_sample(err, "PNM: the file is truncated");
    return FL_OK;
}

static int raw_value(const pnm_reader *pnm, const uint8_t *row, size_t index)
{
    if (pnm->bitmap)
        return row[index / 8] >> (7 - index % 8) & 1;
    return pnm->max_value > 255 ? row[2 * index] << 8 | row[2 * index + 1] : row[index];
}

static uint8_t to_8_bits(const pnm_reader *pnm, int value)
{
    value = FL_MIN(value, pnm->max_value);
    if (pnm->bitmap)
        return value ? 0 : 255;
    return pnm->max_value == 255 ? value : (uint8_t)lrint((double)value / pnm->max_value * 255);
}

/* White is 1 in a bitmap, as it is in Pillow and in a PNG of one bit. */
static uint8_t *put_unscaled(const pnm_reader *pnm, int value, uint8_t *out)
{
    if (value_bytes(pnm) == 2)
        *out++ = (uint8_t)(value >> 8);
    *out++ = (uint8_t)(pnm->bitmap ? !value : value);
    return out;
}

/* A grey value fills every channel of `out`. */
static fl_status read_row(pnm_reader *pnm, uint8_t *out, int out_channels, fl_error *err)
{
    int copies = out_channels / pnm->channels;
    for (size_t i = 0; i < (size_t)pnm->size.width * pnm->channels; i++) {
        int value = pnm->plain ? next_number(pnm, pnm->bitmap) : raw_value(pnm, pnm->at, i);
        if (value < 0 || (pnm->is_mask && pnm->is_unscaled && value > pnm->max_value))
            return fl_fail_sample(err, "PNM: the file is %s",
                                  pnm->at == pnm->end ? "truncated" : "damaged");
        if (pnm->is_unscaled) {
            out = put_unscaled(pnm, FL_MIN(value, LARGEST_VALUE), out);
            continue;
        }
        uint8_t level = to_8_bits(pnm, value);
        for (int copy = 0; copy < copies; copy++)
            *out++ = level;
    }
    pnm->at += pnm->plain ? 0 : row_bytes(pnm);
    return FL_OK;
}

static fl_status pnm_probe(fl_image_file *file, fl_error *err)
{
    pnm_reader pnm;
    FL_TRY(read_header(file->bytes, &pnm, err));
    file->size = pnm.size;
    file->has_byte_values = pnm.channels == FL_GREY && pnm.max_value == 255 && !pnm.plain;
    if (value_bytes(&pnm) == 2)
        file->stored = (fl_stored_format){FL_STORED_UINT16, pnm.channels, FL_COLORS,
                                          .is_big_endian = true, .white = pnm.max_value};
    return FL_OK;
}

static fl_status pnm_read(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    pnm_reader pnm;
    FL_TRY(read_header(file->bytes, &pnm, err));
    bool is_deep = value_bytes(&pnm) == 2;
    pnm.is_mask = file->opts->mask != NULL;
    pnm.is_unscaled = is_deep || fl_wants_stored_values(file);
    int pixel_bytes =
        pnm.is_unscaled || fl_wants_grey(file) ? pnm.channels * value_bytes(&pnm) : FL_RGB;
    if (is_deep && !pnm.plain && !pnm.is_mask) {
        fl_patch stored = {(uint8_t *)pnm.at, (ptrdiff_t)row_bytes(&pnm), pixel_bytes,
                           fl_rect_whole(pnm.size)};
        *pixels = fl_patch_view(&stored, rect);
        return FL_OK;
    }
    /* All of a deep mask is read, so that no crop can hide a value above the largest. */
    fl_rect rows = is_deep && pnm.is_mask ? fl_rect_whole(pnm.size) : rect;
    int first = pnm.plain ? 0 : rows.top, bottom = rows.top + rows.height;
    pnm.at += first * row_bytes(&pnm);
    fl_patch band;
    FL_TRY(fl_buffer_patch(&file->pixels, (fl_rect){first, 0, bottom - first, pnm.size.width},
                           pixel_bytes, &band, err));
    for (int y = first; y < bottom; y++)
        FL_TRY(read_row(&pnm, fl_patch_at(&band, y, 0), band.channels, err));
    *pixels = fl_patch_view(&band, rect);
    return FL_OK;
}

const fl_codec fl_codec_pnm = {.probe = pnm_probe, .read = pnm_read};
