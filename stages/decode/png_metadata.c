#include "stages/decode/png_metadata.h"

#include <ctype.h>
#include <libdeflate.h>
#include <string.h>

#include "stages/decode/orientation.h"
#include "stages/decode/png_rows.h"

enum { SIGNATURE_BYTES = 8 };

/* Pillow refuses a file with a longer compressed text. Here that text is passed over. */
enum { MAX_INFLATED_BYTES = 1 << 20 };

typedef struct {
    fl_bytes bytes;
    bool is_compressed;
} png_text;

/* The last of each kind in the file. */
typedef struct {
    png_text exif, exif_in_hex, xmp;
} png_texts;

/* What follows the next `count` such bytes; empty if there are fewer. */
static fl_bytes after(fl_bytes text, uint8_t separator, int count)
{
    for (; text.size > 0 && count > 0; text.data++, text.size--)
        count -= *text.data == separator;
    return text;
}

static fl_bytes without_first(fl_bytes text, size_t count)
{
    count = FL_MIN(count, text.size);
    return (fl_bytes){text.data + count, text.size - count};
}

/* After its keyword, zTXt has a method. iTXt has a flag, a method and two more strings. */
static png_text text_of(fl_bytes chunk)
{
    fl_bytes rest = after(chunk, '\0', 1);
    if (fl_png_chunk_is(chunk, "zTXt"))
        return (png_text){without_first(rest, 1), true};
    if (fl_png_chunk_is(chunk, "iTXt"))
        return (png_text){after(without_first(rest, 2), '\0', 2), rest.size > 0 && *rest.data};
    return (png_text){rest};
}

static bool has_keyword(fl_bytes chunk, const char *keyword)
{
    return (fl_png_chunk_is(chunk, "tEXt") || fl_png_chunk_is(chunk, "zTXt") ||
            fl_png_chunk_is(chunk, "iTXt")) &&
           chunk.size > strlen(keyword) && memcmp(chunk.data, keyword, strlen(keyword) + 1) == 0;
}

static png_texts find_texts(fl_bytes file)
{
    png_texts found = {0};
    fl_bytes rest = without_first(file, SIGNATURE_BYTES);
    for (fl_bytes chunk; fl_png_take_chunk(&rest, &chunk) && !fl_png_chunk_is(chunk, "IEND");) {
        if (fl_png_chunk_is(chunk, "eXIf"))
            found.exif = (png_text){chunk};
        else if (has_keyword(chunk, "exif"))
            found.exif = text_of(chunk);
        else if (has_keyword(chunk, "Raw profile type exif"))
            found.exif_in_hex = text_of(chunk);
        else if (has_keyword(chunk, "XML:com.adobe.xmp"))
            found.xmp = text_of(chunk);
    }
    return found;
}

/* Puts the text in `plain`, which stays empty if it is damaged or too long. */
static fl_status unpack(png_text text, fl_buffer *plain, fl_error *err)
{
    if (text.bytes.size == 0)
        return FL_OK;
    if (!text.is_compressed)
        return fl_buffer_append(plain, text.bytes.data, text.bytes.size, err);
    FL_TRY(fl_buffer_reserve(plain, MAX_INFLATED_BYTES, err));
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    if (!inflater)
        return fl_fail_memory(err);
    if (libdeflate_zlib_decompress(inflater, text.bytes.data, text.bytes.size, plain->data,
                                   MAX_INFLATED_BYTES, &plain->size) != LIBDEFLATE_SUCCESS)
        plain->size = 0;
    libdeflate_free_decompressor(inflater);
    return FL_OK;
}

/* ImageMagick's form has an empty line, a name, a length, and then lines of hexadecimal digits. */
static void decode_raw_profile(fl_buffer *text)
{
    fl_bytes lines = after(fl_buffer_bytes(text), '\n', 3);
    size_t digits = 0;
    for (size_t i = 0; i < lines.size; i++) {
        int letter = tolower(lines.data[i]);
        if (!isxdigit(letter))
            continue;
        uint8_t *byte = &text->data[digits++ / 2];
        *byte = (uint8_t)(*byte << 4 | (isdigit(letter) ? letter - '0' : letter - 'a' + 10));
    }
    text->size = digits / 2;
}

static fl_status find_with(png_texts texts, fl_buffer *exif, fl_buffer *xmp, int *value,
                           fl_error *err)
{
    bool is_in_hex = !texts.exif.bytes.data;
    FL_TRY(unpack(is_in_hex ? texts.exif_in_hex : texts.exif, exif, err));
    if (is_in_hex && exif->data)
        decode_raw_profile(exif);
    FL_TRY(unpack(texts.xmp, xmp, err));
    fl_metadata metadata = {.exif = fl_buffer_bytes(exif), .xmp = fl_buffer_bytes(xmp)};
    return fl_metadata_find_orientation(&metadata, value, err);
}

fl_status fl_png_find_orientation(fl_bytes file, int *value, fl_error *err)
{
    fl_buffer exif = {0}, xmp = {0};
    fl_status status = find_with(find_texts(file), &exif, &xmp, value, err);
    fl_buffer_free(&exif);
    fl_buffer_free(&xmp);
    return status;
}
