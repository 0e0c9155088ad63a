/* WebP, through libwebp. Always decoded whole: its cropping changes the pixels at the sides. */
#include "stages/decode/webp.h"

#include <errno.h>
#include <string.h>

#include <webp/decode.h>
#include <webp/demux.h>

static fl_status fail_webp(VP8StatusCode code, fl_error *err)
{
    if (code == VP8_STATUS_OUT_OF_MEMORY)
        return fl_fail_memory(err);
    bool truncated = code == VP8_STATUS_NOT_ENOUGH_DATA || code == VP8_STATUS_SUSPENDED;
    return fl_fail_sample(err, "WebP: the file is %s", truncated ? "truncated" : "damaged");
}

bool fl_webp_is_lossy(fl_bytes file)
{
    enum { LOSSY = 1 };
    WebPBitstreamFeatures features;
    return WebPGetFeatures(file.data, file.size, &features) == VP8_STATUS_OK &&
           features.format == LOSSY;
}

/* libwebp works on a few rows of an opaque lossy image. It holds all of a lossless one as ARGB,
 * and a lossy one's alpha both as ARGB and as a plane. */
static void note_compression(fl_image_file *file)
{
    WebPBitstreamFeatures features = {0};
    (void)WebPGetFeatures(file->bytes.data, file->bytes.size, &features);
    file->is_lossy = fl_webp_is_lossy(file->bytes);
    bool by_rows = file->is_lossy && !features.has_alpha;
    file->library_bytes = by_rows ? 0 : fl_pixel_count(file->size) * (FL_RGBA + 1);
}

static fl_bytes find_chunk(const WebPDemuxer *parts, const char *name)
{
    WebPChunkIterator found;
    fl_bytes data = {0};
    if (WebPDemuxGetChunk(parts, name, 1, &found))
        data = (fl_bytes){found.chunk.bytes, found.chunk.size};
    WebPDemuxReleaseChunkIterator(&found);
    return data;
}

static fl_status webp_probe(fl_image_file *file, fl_error *err)
{
    /* Only the first frame is used, so a file that is cut short after it is accepted. */
    WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
    errno = 0; /* the demuxer reports a lack of memory like damage */
    WebPDemuxer *parts = WebPDemuxPartial(&(WebPData){file->bytes.data, file->bytes.size}, &state);
    file->state = parts;
    if (!parts && errno == ENOMEM)
        return fl_fail_memory(err);
    if (state == WEBP_DEMUX_PARSING_HEADER)
        return fail_webp(VP8_STATUS_NOT_ENOUGH_DATA, err);
    if (!parts)
        return fail_webp(VP8_STATUS_BITSTREAM_ERROR, err);
    file->size = (fl_size){(int)WebPDemuxGetI(parts, WEBP_FF_CANVAS_HEIGHT),
                           (int)WebPDemuxGetI(parts, WEBP_FF_CANVAS_WIDTH)};
    note_compression(file);
    file->metadata.exif = find_chunk(parts, "EXIF");
    file->metadata.xmp = find_chunk(parts, "XMP ");
    return FL_OK;
}

static fl_status draw_frame(const WebPIterator *frame, const fl_patch *canvas, fl_error *err)
{
    size_t canvas_bytes = canvas->stride * canvas->rect.height;
    /* An animation's first frame may cover only part of a transparent canvas. */
    if (frame->width < canvas->rect.width || frame->height < canvas->rect.height)
        memset(canvas->data, 0, canvas_bytes);
    uint8_t *corner = fl_patch_at(canvas, frame->y_offset, frame->x_offset);
    WebPDecoderConfig config;
    WebPInitDecoderConfig(&config);
    config.output.colorspace = canvas->channels == FL_RGBA ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = true;
    config.output.u.RGBA =
        (WebPRGBABuffer){corner, (int)canvas->stride, canvas->data + canvas_bytes - corner};
    VP8StatusCode code = WebPDecode(frame->fragment.bytes, frame->fragment.size, &config);
    return code == VP8_STATUS_OK ? FL_OK : fail_webp(code, err);
}

static fl_status webp_read(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    WebPIterator frame;
    if (!WebPDemuxGetFrame(file->state, 1, &frame) || !frame.complete)
        return fail_webp(VP8_STATUS_NOT_ENOUGH_DATA, err);
    bool has_alpha =
        frame.has_alpha || frame.width < file->size.width || frame.height < file->size.height;
    int channels = has_alpha && fl_wants_alpha(file) ? FL_RGBA : FL_RGB;
    fl_patch canvas;
    fl_status status =
        fl_buffer_patch(&file->pixels, fl_rect_whole(file->size), channels, &canvas, err);
    if (status == FL_OK)
        status = draw_frame(&frame, &canvas, err);
    if (status == FL_OK)
        *pixels = fl_patch_view(&canvas, rect);
    WebPDemuxReleaseIterator(&frame);
    return status;
}

static void webp_close(fl_image_file *file)
{
    WebPDemuxDelete(file->state);
}

const fl_codec fl_codec_webp = {.probe = webp_probe, .read = webp_read, .close = webp_close};
