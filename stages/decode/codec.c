#include "stages/decode/codec.h"

typedef struct {
    const char *start; /* '?' stands for any byte */
    size_t length;
    const fl_codec *codec;
    const char *name; /* of what is recognised only to be reported */
} signature;

#define STARTS(text) text, sizeof(text) - 1

static const signature signatures[] = {
    {STARTS("\xff\xd8\xff"), &fl_codec_jpeg},
    {STARTS("\x89PNG"), &fl_codec_png},
    {STARTS("RIFF????WEBP"), &fl_codec_webp},
    {STARTS("BM"), &fl_codec_bmp},
    {STARTS("GIF8"), &fl_codec_gif},
    {STARTS("P1"), &fl_codec_pnm},
    {STARTS("P2"), &fl_codec_pnm},
    {STARTS("P3"), &fl_codec_pnm},
    {STARTS("P4"), &fl_codec_pnm},
    {STARTS("P5"), &fl_codec_pnm},
    {STARTS("P6"), &fl_codec_pnm},
    {STARTS("P7"), .name = "PAM"},
    {STARTS("II*\0"), .name = "TIFF"},
    {STARTS("MM\0*"), .name = "TIFF"},
    {STARTS("II+\0"), .name = "BigTIFF"},
    {STARTS("MM\0+"), .name = "BigTIFF"},
    {STARTS("????ftypavi"), .name = "AVIF"},
    {STARTS("????ftyphe"), .name = "HEIC"},
    {STARTS("????ftypmif1"), .name = "HEIF"},
    {STARTS("????ftyp"), .name = "MP4 or QuickTime video"},
    {STARTS("\0\0\0\fjP  "), .name = "JPEG 2000"},
    {STARTS("\xff\x4f\xff\x51"), .name = "JPEG 2000"},
    {STARTS("\0\0\0\fJXL "), .name = "JPEG XL"},
    {STARTS("\xff\n"), .name = "JPEG XL"},
    {STARTS("v/1\1"), .name = "OpenEXR"},
    {STARTS("8BPS"), .name = "Photoshop PSD"},
    {STARTS("qoif"), .name = "QOI"},
    {STARTS("\0\0\1\0"), .name = "a Windows icon"},
    {STARTS("\x93NUMPY"), .name = "a NumPy array"},
    {STARTS("%PDF"), .name = "PDF"},
    {STARTS("PK\3\4"), .name = "a ZIP archive"},
    {STARTS("\x1f\x8b"), .name = "gzip data"},
    {STARTS("<svg"), .name = "SVG"},
    {STARTS("<"), .name = "HTML or XML"},
    {STARTS("version https://git-lfs"), .name = "a Git LFS pointer"},
};

static bool matches(const signature *known, fl_bytes bytes)
{
    if (bytes.size < known->length)
        return false;
    for (size_t i = 0; i < known->length; i++)
        if (known->start[i] != '?' && (uint8_t)known->start[i] != bytes.data[i])
            return false;
    return true;
}

fl_status fl_codec_find(fl_bytes bytes, const fl_codec **codec, fl_error *err)
{
    if (bytes.size == 0)
        return fl_fail_sample(err, "the file is empty");
    for (const signature *known = signatures; known < signatures + FL_COUNT(signatures); known++) {
        if (!matches(known, bytes))
            continue;
        if (!known->codec)
            return fl_fail_sample(err, "the file is %s, not JPEG, PNG, WebP, BMP, GIF or PNM",
                                  known->name);
        *codec = known->codec;
        return FL_OK;
    }
    fl_error_set(err, FL_ERR_BAD_SAMPLE, "not an image in a known format; it starts with");
    for (size_t i = 0; i < FL_MIN(bytes.size, 8); i++)
        fl_error_append(err, " %02x", bytes.data[i]);
    return FL_ERR_BAD_SAMPLE;
}
