#include "clients/cli/unpack.h"

#include <math.h>
#include <string.h>

enum { RGB = 3 };

static float from_float16(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float magnitude = ldexpf((float)(exponent > 0 ? 1024 + fraction : 2 * fraction), exponent - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

static float from_bfloat16(uint16_t bits)
{
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits << 16}, sizeof value);
    return value;
}

static float value_at(const void *values, fl_dtype dtype, size_t index)
{
    switch (dtype) {
    case FL_FLOAT32:
        return ((const float *)values)[index];
    case FL_FLOAT16:
        return from_float16(((const uint16_t *)values)[index]);
    case FL_BFLOAT16:
        return from_bfloat16(((const uint16_t *)values)[index]);
    default:
        return ((const uint8_t *)values)[index];
    }
}

static uint8_t to_level(const fl_pack *pack, int channel, float value)
{
    if (pack->normalize)
        value = 255 * (value * pack->std[channel] + pack->mean[channel]);
    return (uint8_t)lrintf(fminf(fmaxf(value, 0), 255));
}

fl_status fl_unpack_row(const fl_job *job, int view, int row, fl_buffer *memory, fl_patch *image,
                        fl_error *err)
{
    FL_TRY(fl_buffer_patch(memory, fl_rect_whole(job->sizes[view]), RGB, image, err));
    const fl_format *format = &job->pipeline->recipe->format;
    const void *values = fl_job_row(job, FL_MAIN_IMAGE, view, 0);
    int channels = format->decode->channels, width = job->sizes[view].width;
    size_t pixels = (size_t)job->sizes[view].height * width, first = row * pixels * channels;
    bool planar = format->pack.layout == FL_NCHW;
    for (size_t pixel = 0; pixel < pixels; pixel++) {
        uint8_t *out = fl_patch_at(image, (int)(pixel / width), (int)(pixel % width));
        for (int color = 0; color < RGB; color++) {
            int channel = FL_MIN(color, channels - 1);
            size_t at = first + (planar ? channel * pixels + pixel : pixel * channels + channel);
            out[color] = to_level(&format->pack, channel, value_at(values, format->pack.dtype, at));
        }
    }
    return FL_OK;
}
