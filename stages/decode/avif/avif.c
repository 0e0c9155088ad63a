/* The first image of an AVIF file. libavif decodes all of its planes on the calling thread, and
 * yuv.c makes the pixels of a rectangle from them. As in Pillow, the clean aperture is ignored. */
#include <errno.h>

#include "yuv.h"

/* A cell of a grid may be larger than its image, as when the cells are squares of this side. */
enum { LARGEST_CELL_SIDE = 1024 };

/* Most failures to allocate are reported like damage, so `errno` is cleared before each call. */
static fl_status check(const avifDecoder *avif, avifResult result, fl_error *err)
{
    if (result == AVIF_RESULT_OK)
        return FL_OK;
    if (errno == ENOMEM)
        return fl_fail_memory(err);
    return fl_fail_sample(err, "AVIF: the file is %s (%s)",
                          result == AVIF_RESULT_TRUNCATED_DATA ? "truncated"
                                                               : "damaged, or of an unknown kind",
                          *avif->diag.error ? avif->diag.error : avifResultToString(result));
}

/* Quarter turns are anticlockwise, and mirroring comes after them. */
static int transform_as_exif_value(const avifImage *image)
{
    enum { NOT_MIRRORED, TOP_TO_BOTTOM, LEFT_TO_RIGHT, MIRRORINGS };
    static const int values[][MIRRORINGS] = {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}};
#if AVIF_VERSION_MAJOR >= 1
    int mirroring = image->imir.axis ? LEFT_TO_RIGHT : TOP_TO_BOTTOM;
#else
    int mirroring = image->imir.mode ? LEFT_TO_RIGHT : TOP_TO_BOTTOM;
#endif
    return values[image->transformFlags & AVIF_TRANSFORM_IROT ? image->irot.angle % 4 : 0]
                 [image->transformFlags & AVIF_TRANSFORM_IMIR ? mirroring : NOT_MIRRORED];
}

/* The container's transform overrules EXIF. Pillow reads XMP only if neither states anything. */
static fl_status find_orientation(const avifImage *image, int *value, fl_error *err)
{
    fl_metadata exif = {.exif = {image->exif.data, image->exif.size}};
    fl_metadata xmp = {.xmp = {image->xmp.data, image->xmp.size}};
    int in_exif;
    FL_TRY(fl_metadata_find_orientation(&exif, &in_exif, err));
    *value = transform_as_exif_value(image);
    return in_exif || *value != FL_EXIF_UPRIGHT ? FL_OK
                                                : fl_metadata_find_orientation(&xmp, value, err);
}

static fl_stored_format pixel_format(const fl_image_file *file)
{
    const avifDecoder *avif = file->state;
    const fl_decode_opts *opts = file->opts;
    bool wants_rgba8 = opts->dtype == FL_UINT8 && opts->range.count == 0 && fl_wants_alpha(file);
    bool is_deep =
        avif->image->depth > 8 && (opts->mask || !(fl_decode_opts_are_plain(opts) || wants_rgba8));
    bool has_alpha = avif->alphaPresent && (is_deep || fl_wants_alpha(file));
    bool is_grey = avif->image->yuvFormat == AVIF_PIXEL_FORMAT_YUV400;
    return (fl_stored_format){is_deep ? FL_STORED_UINT16 : FL_STORED_UINT8,
                              (is_grey ? FL_GREY : FL_RGB) + has_alpha,
                              has_alpha ? FL_COLORS_AND_ALPHA : FL_COLORS,
                              .white = is_deep ? (1 << avif->image->depth) - 1 : 0};
}

/* dav1d holds the planes and up to as much again, for film grain or the cells of a grid. */
static size_t library_bytes(const avifDecoder *avif, fl_size size)
{
    int planes = avif->alphaPresent ? FL_RGBA : FL_RGB,
        value_bytes = avif->image->depth > 8 ? 2 : 1;
    return fl_pixel_count(size) * planes * value_bytes * 2;
}

static fl_status avif_probe(fl_image_file *file, fl_error *err)
{
    avifDecoder *avif = file->state = avifDecoderCreate();
    if (!avif)
        return fl_fail_memory(err);
    avif->maxThreads = 1;
    avif->imageDimensionLimit = 0; /* checked in decoder.c */
    /* Early encoders broke rules that change no pixel, and Pillow reads their files. */
    avif->strictFlags = AVIF_STRICT_DISABLED;
    errno = 0;
    FL_TRY(check(avif, avifDecoderSetIOMemory(avif, file->bytes.data, file->bytes.size), err));
    FL_TRY(check(avif, avifDecoderParse(avif), err));

    const avifImage *image = avif->image;
    file->size = (fl_size){(int)image->height, (int)image->width};
    file->stored = pixel_format(file);
    /* No header says whether the coding lost anything, but lossless encoders keep RGB as it is. */
    file->is_lossy = image->matrixCoefficients != AVIF_MATRIX_COEFFICIENTS_IDENTITY;
    file->library_bytes = library_bytes(avif, file->size);
    /* The AV1 stream states a size of its own, which must not take far more memory. */
    size_t most_pixels = fl_pixel_count(file->size) + LARGEST_CELL_SIDE * LARGEST_CELL_SIDE;
    avif->imageSizeLimit = FL_MIN(most_pixels, avif->imageSizeLimit);
    return find_orientation(image, &file->metadata.orientation, err);
}

/* Decoding replaces what the container said by what the stream says. */
static bool is_as_probed(const fl_image_file *file)
{
    const avifDecoder *avif = file->state;
    const avifImage *image = avif->image;
    fl_stored_format format = pixel_format(file);
    return fl_size_equal(file->size, (fl_size){(int)image->height, (int)image->width}) &&
           format.channels == file->stored.channels && format.white == file->stored.white &&
           (image->alphaPlane || !avif->alphaPresent);
}

static fl_status avif_read(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    avifDecoder *avif = file->state;
    errno = 0;
    if (avif->imageIndex < 0)
        FL_TRY(check(avif, avifDecoderNextImage(avif), err));
    if (!is_as_probed(file))
        return fl_fail_sample(err, "AVIF: the pixels are not of the kind that the header states");
    FL_TRY(fl_buffer_patch(&file->pixels, rect, fl_stored_pixel_bytes(file->stored), pixels, err));
    return fl_avif_to_pixels(avif->image, file->stored, pixels, err);
}

static void avif_close(fl_image_file *file)
{
    avifDecoderDestroy(file->state);
}

const fl_codec fl_codec_avif = {.probe = avif_probe, .read = avif_read, .close = avif_close};
