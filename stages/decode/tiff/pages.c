#include "stages/decode/tiff/pages.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_DIRECTORIES = 2 * FL_MAX_STORED_CHANNELS, MAX_SIDE = 1 << 30 };

static const fl_tiff_compression compressions[] = {
    {COMPRESSION_NONE, "no compression", 1},
    {COMPRESSION_PACKBITS, "PackBits", 64},
    {COMPRESSION_LZW, "LZW", 4096, .has_predictor = true},
    {COMPRESSION_ADOBE_DEFLATE, "Deflate", 1032, .has_predictor = true, .decodes_whole = true},
    {COMPRESSION_ZSTD, "Zstandard", 32768, .has_predictor = true},
    {COMPRESSION_LZMA, "LZMA", 8192, .has_predictor = true},
    {COMPRESSION_JPEG, "JPEG"},
    {COMPRESSION_WEBP, "WebP", .decodes_whole = true},
    {COMPRESSION_LERC, "LERC", .decodes_whole = true},
    {COMPRESSION_CCITTRLE, "CCITT run lengths"},
    {COMPRESSION_CCITTFAX3, "CCITT Group 3"},
    {COMPRESSION_CCITTFAX4, "CCITT Group 4"},
};

static const char *name_other_compression(int code)
{
    enum { APERIO_YCBCR = 33003, APERIO_RGB = 33005, PNG = 34933, JXL = 50002, DNG_JXL = 52546 };
    if (code == COMPRESSION_JP2000 || code == APERIO_YCBCR || code == APERIO_RGB)
        return "JPEG 2000";
    if (code == JXL || code == DNG_JXL)
        return "JPEG XL";
    const TIFFCodec *known = TIFFFindCODEC(code);
    return known ? known->name : code == PNG ? "PNG" : "an unknown method";
}

static fl_status find_compression(int code, const fl_tiff_compression **found, fl_error *err)
{
    int usual_code = code == COMPRESSION_DEFLATE ? COMPRESSION_ADOBE_DEFLATE : code;
    for (*found = compressions; *found < compressions + FL_COUNT(compressions); ++*found) {
        if ((*found)->code != usual_code)
            continue;
        if (!TIFFIsCODECConfigured(code))
            return fl_fail_sample(
                err, "it is compressed with %s, which this build of libtiff lacks", (*found)->name);
        return FL_OK;
    }
    return fl_fail_sample(err,
                          "it is compressed with %s (code %d), which is not read; save it with "
                          "Deflate, LZW or Zstandard",
                          name_other_compression(code), code);
}

/* One page */

static int get_short(TIFF *handle, uint32_t tag, int otherwise)
{
    uint16_t value;
    return TIFFGetField(handle, tag, &value) ? value : otherwise;
}

/* A larger number than any side may be is cut, so that it fits. */
static int get_long(TIFF *handle, uint32_t tag, int otherwise)
{
    uint32_t value;
    return TIFFGetField(handle, tag, &value) ? (int)FL_MIN(value, MAX_SIDE) : otherwise;
}

static fl_size page_size(TIFF *handle)
{
    return (fl_size){get_long(handle, TIFFTAG_IMAGELENGTH, 0),
                     get_long(handle, TIFFTAG_IMAGEWIDTH, 0)};
}

static fl_status describe_page(fl_libtiff *tiff, fl_tiff_page *page, fl_error *err)
{
    TIFF *handle = tiff->handle;
    uint16_t extra_count, *extras;
    int samples = get_short(handle, TIFFTAG_SAMPLESPERPIXEL, 1);
    *page = (fl_tiff_page){
        .size = page_size(handle),
        .is_tiled = TIFFIsTiled(handle),
        .is_planar =
            samples > 1 && get_short(handle, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE,
        .samples = samples,
        .bits = get_short(handle, TIFFTAG_BITSPERSAMPLE, 1),
        .sample_format = get_short(handle, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT),
        .photometric = get_short(handle, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK),
        .predictor = PREDICTOR_NONE,
        .fill_order = get_short(handle, TIFFTAG_FILLORDER, FILLORDER_MSB2LSB),
        .orientation = get_short(handle, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT)};
    if (TIFFGetField(handle, TIFFTAG_EXTRASAMPLES, &extra_count, &extras) && extra_count > 0)
        page->first_extra = extras[0];
    int strip_rows = FL_MIN(get_long(handle, TIFFTAG_ROWSPERSTRIP, MAX_SIDE), page->size.height);
    page->block = page->is_tiled ? (fl_size){get_long(handle, TIFFTAG_TILELENGTH, 0),
                                             get_long(handle, TIFFTAG_TILEWIDTH, 0)}
                                 : (fl_size){strip_rows, page->size.width};
    if (FL_MIN(page->block.height, page->block.width) < 1)
        return fl_fail_sample(err, "its tiles or strips have no size");
    if (get_long(handle, TIFFTAG_IMAGEDEPTH, 1) != 1 || get_long(handle, TIFFTAG_TILEDEPTH, 1) != 1)
        return fl_fail_sample(err, "it is a volume, not an image");

    FL_TRY(find_compression(get_short(handle, TIFFTAG_COMPRESSION, COMPRESSION_NONE),
                            &page->compression, err));
    /* tifffile uses a predictor with PackBits too, and fl_tiff_turn_to overwrites libtiff's. */
    if (page->compression->has_predictor || page->compression->code == COMPRESSION_PACKBITS)
        FL_TRY(fl_libtiff_find_predictor(tiff, &page->predictor, err));
    return FL_OK;
}

static fl_status refuse_other_page(const fl_libtiff *tiff, fl_error *err)
{
    return fl_fail_sample(err,
                          "page %lld is neither an overview nor like the first in size and format, "
                          "so the pages are not channels; save each image in a file of its own",
                          (long long)tiff->directory + 1);
}

fl_status fl_tiff_turn_to(fl_libtiff *tiff, const fl_tiff_image *image, int directory,
                          fl_error *err)
{
    fl_tiff_page page;
    FL_TRY(fl_libtiff_go_to(tiff, directory, err));
    FL_TRY(describe_page(tiff, &page, err));
    if (memcmp(&page, &image->page, sizeof page) != 0)
        return refuse_other_page(tiff, err);
    if (page.compression->has_predictor)
        TIFFSetField(tiff->handle, TIFFTAG_PREDICTOR, PREDICTOR_NONE);
    if (page.compression->code == COMPRESSION_JPEG && page.photometric == PHOTOMETRIC_YCBCR)
        TIFFSetField(tiff->handle, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    return FL_OK;
}

/* What ImageJ and tifffile say of a stack, in its first page's description */

typedef struct {
    double pages;     /* how many there should be, or 0 */
    int64_t shape[3]; /* of tifffile's array, if each page is one step along its first axis */
    char axes[3];     /* their names, such as C or Y, or zeros if they have none */
} stack_claim;

static const char *text_after(const char *text, const char *key)
{
    const char *at = strstr(text, key);
    return at ? at + strlen(key) : NULL;
}

static stack_claim read_claim(TIFF *handle, const fl_tiff_page *page)
{
    stack_claim claim = {0};
    const char *text, *at;
    if (!TIFFGetField(handle, TIFFTAG_IMAGEDESCRIPTION, &text))
        return claim;
    if (strncmp(text, "ImageJ=", strlen("ImageJ=")) == 0 && (at = text_after(text, "\nimages=")))
        claim.pages = (double)strtoll(at, NULL, 10);
    if (*text != '{' || !(at = text_after(text, "\"shape\": [")))
        return claim;
    const char *names = text_after(text, "\"axes\": \"");
    int64_t shape[3] = {0};
    int rank = 0;
    double values = 1;
    for (char *end; *at >= '0' && *at <= '9'; at = end + strspn(end, ", ")) {
        int64_t length = strtoll(at, &end, 10);
        values *= (double)length;
        const char *name = names && *names ? names++ : "";
        if (length != 1 && rank++ < 3) {
            shape[rank - 1] = length;
            claim.axes[rank - 1] = *name;
        }
    }
    /* Programs copy the description to a page of another size, and then it says nothing. */
    bool is_of_page = rank == 3 && page->samples == 1 && shape[1] == page->size.height &&
                      shape[2] == page->size.width;
    if (is_of_page || strstr(text, "\"truncated\": true"))
        claim.pages = values / page->samples / (double)fl_pixel_count(page->size);
    if (is_of_page)
        memcpy(claim.shape, shape, sizeof shape);
    return claim;
}

/* All the pages */

static bool is_marked_as_aside(TIFF *handle)
{
    return get_long(handle, TIFFTAG_SUBFILETYPE, 0) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK);
}

/* Slide scanners do not mark their overviews. */
static bool is_overview_of(TIFF *handle, fl_size full)
{
    fl_size size = page_size(handle);
    return fl_size_fits(size, fl_size_shrunk(full, 2)) && !fl_size_equal(size, full);
}

static fl_status go_to_next(fl_libtiff *tiff, fl_error *err)
{
    if (tiff->directory + 1 == MAX_DIRECTORIES)
        return fl_fail_sample(err, "it has over %d pages", MAX_DIRECTORIES);
    return fl_libtiff_go_to(tiff, tiff->directory + 1, err);
}

static fl_status find_first_page(fl_libtiff *tiff, fl_tiff_page *page, fl_error *err)
{
    while (is_marked_as_aside(tiff->handle) && !TIFFLastDirectory(tiff->handle))
        FL_TRY(go_to_next(tiff, err));
    /* A file of one small page is an overview that was saved by itself, unless it has subfiles. */
    uint16_t count;
    uint64_t *offsets;
    if (is_marked_as_aside(tiff->handle) &&
        (tiff->directory > 0 || TIFFGetField(tiff->handle, TIFFTAG_SUBIFD, &count, &offsets)))
        return fl_fail_sample(err, "its pages are only previews, as in a camera's raw file");
    return describe_page(tiff, page, err);
}

static fl_status find_further_pages(fl_libtiff *tiff, fl_tiff_image *image, fl_error *err)
{
    image->directories[image->page_count++] = (uint16_t)tiff->directory;
    if (image->channels > FL_MAX_STORED_CHANNELS)
        return fl_fail_sample(err, "it has %d channels, over the limit of %d", image->channels,
                              FL_MAX_STORED_CHANNELS);
    while (!TIFFLastDirectory(tiff->handle)) {
        FL_TRY(go_to_next(tiff, err));
        if (is_marked_as_aside(tiff->handle) || is_overview_of(tiff->handle, image->page.size))
            continue;
        FL_TRY(fl_tiff_turn_to(tiff, image, (int)tiff->directory, err));
        image->channels += image->page.samples;
        if (image->channels > FL_MAX_STORED_CHANNELS)
            return fl_fail_sample(err, "its pages make over %d channels, which is the limit",
                                  FL_MAX_STORED_CHANNELS);
        image->directories[image->page_count++] = (uint16_t)tiff->directory;
    }
    return FL_OK;
}

/* tifffile saves an array of (H, W, C) as H narrow pages. Where no description says so, a list of
 * bands would pick rows. A count of channels that is wrong is refused in any case. */
static fl_status refuse_likely_rows(const fl_decode_opts *opts, const fl_tiff_image *image,
                                    fl_error *err)
{
    fl_size size = image->page.size;
    if (!opts->bands.at || opts->axes == FL_AXES_CHW || image->page.samples > 1 ||
        size.width > FL_MAX_CHANNELS || size.width >= FL_MIN(size.height, image->page_count))
        return FL_OK;
    return fl_fail_sample(
        err,
        "its %d pages of %s may be the rows of an image with %d channels; if so, "
        "save it with planarconfig=\"contig\", and if the pages are channels, set "
        "decode.axes to chw",
        image->page_count, fl_size_describe(size).text, size.width);
}

fl_status fl_tiff_find_image(fl_libtiff *tiff, fl_tiff_image *image, fl_error *err)
{
    *image = (fl_tiff_image){0};
    const fl_tiff_page *page = &image->page;
    FL_TRY(find_first_page(tiff, &image->page, err));
    image->size = page->size;
    image->channels = page->samples;

    stack_claim claim = read_claim(tiff->handle, page);
    if (claim.shape[0] > 0 && tiff->directory == 0 && !TIFFLastDirectory(tiff->handle)) {
        image->has_row_pages = claim.axes[0] == 'Y' && claim.shape[2] <= FL_MAX_STORED_CHANNELS;
        if (claim.axes[0] != 'Y' && claim.axes[1] != 'Y')
            FL_TRY(
                fl_array_find_channels(tiff->file->opts, claim.shape, &image->has_row_pages, err));
    }
    if (image->has_row_pages) {
        image->size = (fl_size){(int)FL_MIN(claim.shape[0], MAX_SIDE), page->size.height};
        image->channels = page->size.width;
        return FL_OK;
    }
    FL_TRY(find_further_pages(tiff, image, err));
    if (claim.shape[0] == 0)
        FL_TRY(refuse_likely_rows(tiff->file->opts, image, err));
    if (claim.pages > image->page_count)
        return fl_fail_sample(err, "its description tells of %.0f pages, but only %d can be found",
                              claim.pages, image->page_count);
    return fl_libtiff_go_to(tiff, image->directories[0], err);
}
