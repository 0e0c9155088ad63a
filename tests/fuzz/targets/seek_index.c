/* Reading by a seek index agrees with libjpeg-turbo's own entropy decoder. A scrambled index
 * changes no pixel, and even with a forged checksum does no harm. The input is a JPEG file, whose
 * hash picks the crops. */
#include <stdlib.h>
#include <string.h>

#include "fuzzing.h"
#include "stages/decode/jpeg/seek_index.h"

static const fl_decode_opts opts = {
    .channels = 3, .downscale = true, .max_pixels = 1 << 16, .max_scans = 12};

static void compare(fl_decoder *plain, fl_decoder *seeking, fl_rect rect, fl_seek *seek)
{
    fl_error err;
    fl_patch expected, pixels;
    fl_status status = fl_decoder_read(plain, rect, &expected, &err);
    require(fl_decoder_read_indexed(seeking, rect, seek, &pixels, &err) == status);
    if (status == FL_OK)
        require_same_pixels(&expected, &pixels, rect);
}

static void try_index(fl_decoder *plain, fl_decoder *seeking, fl_size size, fl_bytes made)
{
    uint8_t *index = memcpy(malloc(made.size), made.data, made.size);
    fl_seek seek = {{index, made.size}};
    for (int fast = 0; fast < 2; fast++) {
        seek.kernels = fl_kernels_for(fast ? fl_cpu_features() : 0);
        compare(plain, seeking, fl_rect_whole(size), &seek);
        require(seek.used);
    }
    seek.kernels = fl_kernels_for(lrand48() % 2 ? 0 : fl_cpu_features());
    for (size_t i = sizeof(fl_seek_index); i < made.size; i++)
        if (lrand48() % 8 == 0)
            index[i] = (uint8_t)lrand48();
    compare(plain, seeking, random_rect(size), &seek);
    fl_seek_index_seal((fl_seek_index *)index, made.size);
    seek.index = (fl_bytes){index, made.size};
    require(fl_decoder_read_indexed(seeking, random_rect(size), &seek, &(fl_patch){0},
                                    &(fl_error){0}) == FL_OK);
    free(index);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    if (length == 0 || data[0] != 0xff)
        return 0;
    fl_bytes file = {data, length};
    seed_from(file);
    /* New decoders have the smallest buffers, which lets a sanitizer see the most. */
    fl_decoder *plain = fl_decoder_new(), *seeking = fl_decoder_new();
    fl_size size;
    fl_error err;
    if (fl_decoder_probe(plain, &opts, file, &size, &err) == FL_OK) {
        require(fl_decoder_probe(seeking, &opts, file, &size, &err) == FL_OK);
        int limit = lrand48() % 4 ? 1 : 2 << lrand48() % 3;
        fl_decoder_shrink(plain, limit);
        size = fl_size_shrunk(size, fl_decoder_shrink(seeking, limit));
        fl_seek seek = {.may_make = true, .kernels = fl_kernels_for(fl_cpu_features())};
        compare(plain, seeking, random_rect(size), &seek);
        if (seek.made)
            try_index(plain, seeking, size, seek.index);
    }
    fl_decoder_destroy(&plain);
    fl_decoder_destroy(&seeking);
    return 0;
}
