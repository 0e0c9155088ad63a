/* A format is known by a file's first bytes, never by its name. Those that are not read are here
 * too, so that a message can say what the file is. */
#include <string.h>

#include "stages/decode/codec.h"

typedef struct {
    const char *bytes; /* '?' stands for any byte */
    size_t length, offset;
    const fl_codec *codec;
    const char *name; /* of what is recognised only to be reported */
} signature;

#define AT(offset, text) text, sizeof(text) - 1, offset
#define STARTS(text) AT(0, text)

/* The first that matches counts. */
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

    {STARTS("II*\0????CR\2"), .name = "a camera's raw image (CR2)"},

    {STARTS("II*\0"), &fl_codec_tiff},
    {STARTS("MM\0*"), &fl_codec_tiff},
    {STARTS("II+\0"), &fl_codec_tiff},
    {STARTS("MM\0+"), &fl_codec_tiff},
    {STARTS("\x93NUMPY"), &fl_codec_npy},

    {AT(4, "ftyphe"), .name = "HEIC"},
    {AT(4, "ftypmif1"), .name = "HEIF"},
    {AT(4, "ftypmsf1"), .name = "HEIF"},
    {AT(4, "ftypcrx "), .name = "a camera's raw image (CR3)"},
    {AT(4, "ftyp"), .name = "MP4 or QuickTime video"},
    {STARTS("FUJIFILMCCD-RAW"), .name = "a camera's raw image (RAF)"},
    {STARTS("IIRO"), .name = "a camera's raw image (ORF)"},
    {STARTS("IIU\0"), .name = "a camera's raw image (RW2)"},
    {STARTS("\0\0\0\fjP  "), .name = "JPEG 2000"},
    {STARTS("\xff\x4f\xff\x51"), .name = "JPEG 2000"},
    {STARTS("\0\0\0\fJXL "), .name = "JPEG XL"},
    {STARTS("\xff\n"), .name = "JPEG XL"},
    {STARTS("II\xbc\1"), .name = "JPEG XR"},
    {AT(128, "DICM"), .name = "DICOM"},
    {AT(344, "n+1\0"), .name = "NIfTI"},
    {AT(4, "n+2\0"), .name = "NIfTI"},
    {STARTS("NRRD"), .name = "NRRD"},
    {STARTS("SIMPLE  ="), .name = "FITS"},
    {STARTS("\x89HDF"), .name = "HDF5"},
    {STARTS("ZISRAWFILE"), .name = "Zeiss CZI"},
    {STARTS("v/1\1"), .name = "OpenEXR"},
    {STARTS("#?RADIANCE"), .name = "Radiance HDR"},
    {STARTS("P7"), .name = "PAM"},
    {STARTS("PF\n"), .name = "PFM"},
    {STARTS("Pf\n"), .name = "PFM"},
    {STARTS("8BPS"), .name = "Photoshop PSD"},
    {STARTS("gimp xcf"), .name = "GIMP XCF"},
    {STARTS("DDS "), .name = "a DDS texture"},
    {STARTS("qoif"), .name = "QOI"},
    {STARTS("\0\0\1\0"), .name = "a Windows icon"},
    {STARTS("%PDF"), .name = "PDF"},
    {STARTS("%!PS"), .name = "PostScript"},
    {STARTS("PK\3\4"), .name = "a ZIP archive"},
    {STARTS("\x1f\x8b"), .name = "gzip data"},
    {STARTS("<svg"), .name = "SVG"},
    {STARTS("<?xml"), .name = "SVG or other XML"},
    {STARTS("<"), .name = "HTML or XML"},
    {STARTS("version https://git-lfs"), .name = "a Git LFS pointer"},
};

static bool matches(const signature *known, fl_bytes file)
{
    if (file.size < known->offset + known->length)
        return false;
    for (size_t i = 0; i < known->length; i++)
        if (known->bytes[i] != '?' && (uint8_t)known->bytes[i] != file.data[known->offset + i])
            return false;
    return true;
}

/* AVIF shares its container with HEIC and MP4, whose first box lists the brands of a file. */
static bool has_avif_brand(fl_bytes file)
{
    static const signature short_box = {STARTS("\0\0\0?ftyp")};
    enum { SIZE_AT = 3, BRANDS_AT = 8, BRAND_BYTES = 4 };
    size_t end = matches(&short_box, file) ? FL_MIN(file.data[SIZE_AT], file.size) : 0;
    for (size_t at = BRANDS_AT; at + BRAND_BYTES <= end; at += BRAND_BYTES)
        if (!memcmp(file.data + at, "avif", BRAND_BYTES) ||
            !memcmp(file.data + at, "avis", BRAND_BYTES))
            return true;
    return false;
}

fl_status fl_codec_find(fl_bytes file, const fl_codec **codec, fl_error *err)
{
    if (file.size == 0)
        return fl_fail_sample(err, "the file is empty");
    if (has_avif_brand(file)) {
#ifdef FEEDLINE_AVIF
        *codec = &fl_codec_avif;
        return FL_OK;
#else
        return fl_fail_sample(err, "the file is AVIF, but this build has FEEDLINE_AVIF off");
#endif
    }
    for (const signature *known = signatures; known < signatures + FL_COUNT(signatures); known++) {
        if (!matches(known, file))
            continue;
        if (!known->codec)
            return fl_fail_sample(
                err, "the file is %s, not JPEG, PNG, WebP, AVIF, TIFF, BMP, GIF, PNM or .npy",
                known->name);
        *codec = known->codec;
        return FL_OK;
    }
    fl_error_set(err, FL_ERR_BAD_SAMPLE, "not an image in a known format; it starts with");
    for (size_t i = 0; i < FL_MIN(file.size, 8); i++)
        fl_error_append(err, " %02x", file.data[i]);
    return FL_ERR_BAD_SAMPLE;
}
