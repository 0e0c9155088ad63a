/* Prints what decoding random resized crops costs without a seek index, while making one, and with
 * one, and what it costs to code them for a GPU instead, as multiples of a whole decode. The ways
 * take turns on each file, so a busy machine slows them alike. Paths come on standard input. */
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/support/clock.h"
#include "pipeline/support/file.h"
#include "stages/decode/decoder.h"

enum { WHOLE, NARROWED, INDEXING, INDEXED, PLAIN_C, CODED, CODED_FIRST, WAYS, CROPS_PER_FILE = 5 };

typedef struct {
    fl_decoder *decoder;
    fl_buffer file, index;
    int64_t spent[WAYS], files, indexed_files, index_bytes, coded_crops, coded_bytes;
} benchmark;

static const fl_decode_opts opts = {.channels = 3, .max_pixels = INT_MAX, .max_scans = INT_MAX};

static fl_rect random_crop(fl_size size)
{
    for (int attempt = 0; attempt < 10; attempt++) {
        double area = (0.08 + 0.92 * drand48()) * size.height * size.width;
        double ratio = pow(4.0 / 3, 2 * drand48() - 1);
        int height = (int)ceil(sqrt(area / ratio)), width = (int)ceil(sqrt(area * ratio));
        if (height <= size.height && width <= size.width)
            return (fl_rect){(int)(lrand48() % (size.height - height + 1)),
                             (int)(lrand48() % (size.width - width + 1)), height, width};
    }
    return fl_rect_whole(size);
}

static fl_status time_read(benchmark *t, int way, fl_rect rect, fl_seek *seek, fl_error *err)
{
    seek->kernels = fl_kernels_for(way == PLAIN_C ? 0 : fl_cpu_features());
    int64_t began = fl_clock_read(CLOCK_THREAD_CPUTIME_ID);
    FL_TRY(fl_decoder_probe(t->decoder, &opts, fl_buffer_bytes(&t->file), &(fl_size){0}, err));
    const fl_coded_image *coded = NULL;
    if (way >= CODED)
        FL_TRY(fl_decoder_read_coded(t->decoder, rect, seek, &coded, err));
    if (!coded)
        FL_TRY(fl_decoder_read_indexed(t->decoder, rect, seek, &(fl_patch){0}, err));
    t->spent[way] += fl_clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
    if (coded && way == CODED) {
        t->coded_crops++;
        t->coded_bytes += coded->bytes;
    }
    return FL_OK;
}

static fl_status time_file(benchmark *t, fl_error *err)
{
    fl_size size;
    FL_TRY(fl_decoder_probe(t->decoder, &opts, fl_buffer_bytes(&t->file), &size, err));
    for (int i = 0; i < CROPS_PER_FILE; i++) {
        fl_rect crop = random_crop(size);
        fl_seek first = {.may_make = true};
        FL_TRY(time_read(t, INDEXING, crop, &first, err));
        t->index.size = 0;
        if (first.made)
            FL_TRY(fl_buffer_append(&t->index, first.index.data, first.index.size, err));
        FL_TRY(time_read(t, NARROWED, crop, &(fl_seek){0}, err));
        FL_TRY(time_read(t, WHOLE, fl_rect_whole(size), &(fl_seek){0}, err));
        FL_TRY(time_read(t, INDEXED, crop, &(fl_seek){fl_buffer_bytes(&t->index)}, err));
        FL_TRY(time_read(t, PLAIN_C, crop, &(fl_seek){fl_buffer_bytes(&t->index)}, err));
        FL_TRY(time_read(t, CODED, crop, &(fl_seek){fl_buffer_bytes(&t->index)}, err));
        FL_TRY(time_read(t, CODED_FIRST, crop, &(fl_seek){.may_make = true}, err));
    }
    t->files++;
    t->indexed_files += t->index.size > 0;
    t->index_bytes += (int64_t)t->index.size;
    return FL_OK;
}

static void print_costs(const benchmark *t)
{
    double whole = (double)t->spent[WHOLE];
    printf("whole %.3f ms; narrowed %.3f, indexing %.3f, indexed %.3f, or %.3f in plain C\n",
           1000 * fl_seconds(t->spent[WHOLE]) / (double)(t->files * CROPS_PER_FILE),
           (double)t->spent[NARROWED] / whole, (double)t->spent[INDEXING] / whole,
           (double)t->spent[INDEXED] / whole, (double)t->spent[PLAIN_C] / whole);
    printf("for a GPU: coded %.3f, or %.3f while indexing; %lld crops of %lld bytes on average\n",
           (double)t->spent[CODED] / whole, (double)t->spent[CODED_FIRST] / whole,
           (long long)t->coded_crops, (long long)(t->coded_bytes / FL_MAX(t->coded_crops, 1)));
    printf("%lld of %lld files have an index, of %lld bytes on average\n",
           (long long)t->indexed_files, (long long)t->files,
           (long long)(t->index_bytes / FL_MAX(t->indexed_files, 1)));
}

int main(void)
{
    benchmark t = {fl_decoder_new()};
    fl_error err;
    fl_status status = t.decoder ? FL_OK : fl_fail_memory(&err);
    for (char path[PATH_MAX]; status == FL_OK && fgets(path, sizeof path, stdin);) {
        path[strcspn(path, "\n")] = '\0';
        if ((status = fl_file_read(path, SIZE_MAX, &t.file, &err)) == FL_OK)
            status = time_file(&t, &err);
    }
    if (status == FL_OK)
        print_costs(&t);
    else
        fprintf(stderr, "%s\n", err.message);
    fl_decoder_destroy(&t.decoder);
    fl_buffer_free(&t.file);
    fl_buffer_free(&t.index);
    return status != FL_OK;
}
