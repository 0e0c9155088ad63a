#include "stages/decode/tiff/library.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Of one allocation. It holds the largest table of tiles, or a large tile of WebP or LERC. */
enum { MAX_ALLOCATION = 256 << 20 };

/* Complaints */

static void note_fault(fl_libtiff *tiff, const char *format, va_list arguments)
{
    if (tiff->is_doomed)
        return;
    if (errno == ENOMEM) { /* libtiff reports a lack of memory like damage */
        (void)fl_fail_memory(&tiff->fault);
        tiff->is_doomed = true;
        return;
    }
    /* In a directory libtiff passes over faulty tags, so the last complaint is the fatal one. */
    tiff->fault.status = FL_ERR_BAD_SAMPLE;
    vsnprintf(tiff->fault.message, sizeof tiff->fault.message, format, arguments);
    tiff->is_doomed = tiff->is_decoding;
}

static int on_error(TIFF *handle, void *tiff, const char *module, const char *format,
                    va_list arguments)
{
    (void)handle, (void)module;
    note_fault(tiff, format, arguments);
    return true;
}

/* The JPEG and fax decoders only warn of damage, and make pixels up. */
static int on_warning(TIFF *handle, void *context, const char *module, const char *format,
                      va_list arguments)
{
    (void)handle;
    fl_libtiff *tiff = context;
    bool is_damage = module && (strcmp(module, "JPEGLib") == 0 || strstr(module, "Fax") ||
                                strstr(format, "Improper JPEG strip"));
    if (errno == ENOMEM || (tiff->is_decoding && is_damage))
        note_fault(tiff, format, arguments);
    return true;
}

static void start_call(fl_libtiff *tiff, bool is_decoding)
{
    errno = 0;
    tiff->is_decoding = is_decoding;
    tiff->is_doomed = false;
    tiff->fault.status = FL_OK;
}

static fl_status end_call(const fl_libtiff *tiff, bool has_succeeded, fl_error *err)
{
    if (has_succeeded && !tiff->is_doomed)
        return FL_OK;
    if (tiff->fault.status == FL_OK)
        return errno == ENOMEM ? fl_fail_memory(err) : fl_fail_sample(err, "the file is damaged");
    *err = tiff->fault;
    return err->status;
}

/* The file */

/* libtiff passes over a tag that it cannot read, and takes the end of the file for the last page.
 */
static tmsize_t read_bytes(thandle_t context, void *out, tmsize_t size)
{
    fl_libtiff *tiff = context;
    fl_byte_range range = {(int64_t)FL_MIN(tiff->position, INT64_MAX), size};
    fl_bytes bytes;
    if (tiff->is_doomed || fl_file_get(tiff->file, range, &bytes, &tiff->fault) != FL_OK) {
        tiff->is_doomed = true;
        return 0;
    }
    if (size > 0)
        memcpy(out, bytes.data, size);
    tiff->position += size;
    return size;
}

static toff_t give_size(thandle_t context)
{
    return fl_file_size(((fl_libtiff *)context)->file);
}

static toff_t seek(thandle_t context, toff_t offset, int whence)
{
    fl_libtiff *tiff = context;
    toff_t start = whence == SEEK_CUR ? tiff->position : whence == SEEK_END ? give_size(tiff) : 0;
    return tiff->position = start + offset;
}

static tmsize_t write_nothing(thandle_t context, void *bytes, tmsize_t size)
{
    (void)context, (void)bytes, (void)size;
    return -1;
}

static int close_nothing(thandle_t context)
{
    (void)context;
    return 0;
}

fl_status fl_libtiff_open(fl_libtiff *tiff, fl_image_file *file, fl_error *err)
{
    *tiff = (fl_libtiff){.file = file};
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return fl_fail_memory(err);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, MAX_ALLOCATION);
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, tiff);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, tiff);
    start_call(tiff, false);
    /* O loads the tables on demand, c leaves a large strip whole, and m maps nothing. */
    tiff->handle = TIFFClientOpenExt("the file", "rOcm", tiff, read_bytes, write_nothing, seek,
                                     close_nothing, give_size, NULL, NULL, options);
    TIFFOpenOptionsFree(options);
    return end_call(tiff, tiff->handle, err);
}

void fl_libtiff_close(fl_libtiff *tiff)
{
    if (tiff->handle)
        TIFFClose(tiff->handle);
    tiff->handle = NULL;
}

fl_status fl_libtiff_go_to(fl_libtiff *tiff, int64_t directory, fl_error *err)
{
    if (directory == tiff->directory)
        return FL_OK;
    bool is_next = directory > 0 && directory == tiff->directory + 1;
    tiff->directory = -1;
    start_call(tiff, false);
    bool is_there = is_next ? TIFFReadDirectory(tiff->handle)
                            : TIFFSetDirectory(tiff->handle, (tdir_t)directory);
    if (end_call(tiff, is_there, err) != FL_OK)
        return fl_error_context(err, "page %lld cannot be read", (long long)directory + 1);
    tiff->directory = directory;
    return FL_OK;
}

fl_status fl_libtiff_locate(fl_libtiff *tiff, uint32_t block, fl_byte_range *range, fl_error *err)
{
    int lacks_offset, lacks_size;
    start_call(tiff, false);
    uint64_t offset = TIFFGetStrileOffsetWithErr(tiff->handle, block, &lacks_offset),
             size = TIFFGetStrileByteCountWithErr(tiff->handle, block, &lacks_size),
             file_size = fl_file_size(tiff->file);
    FL_TRY(end_call(tiff, !lacks_offset && !lacks_size, err));
    if (offset > file_size || size > file_size - offset)
        return fl_fail_sample(err, "the file is truncated: it ends after %llu bytes",
                              (unsigned long long)file_size);
    if ((offset == 0) != (size == 0))
        return fl_fail_sample(err, "it has no data");
    *range = (fl_byte_range){(int64_t)offset, (int64_t)size};
    return FL_OK;
}

fl_status fl_libtiff_decode(fl_libtiff *tiff, uint32_t block, fl_bytes coded, uint8_t *out,
                            size_t size, fl_error *err)
{
    /* libtiff writes to its input only to reverse the bits of each byte. */
    uint16_t fill_order;
    TIFFGetFieldDefaulted(tiff->handle, TIFFTAG_FILLORDER, &fill_order);
    void *copy = NULL;
    if (fill_order != FILLORDER_MSB2LSB) {
        if (!(copy = malloc(coded.size)))
            return fl_fail_memory(err);
        memcpy(copy, coded.data, coded.size);
    }
    memset(out, 0, size); /* some decoders stop early without a word */
    start_call(tiff, true);
    bool is_done = TIFFReadFromUserBuffer(tiff->handle, block, copy ? copy : (void *)coded.data,
                                          (tmsize_t)coded.size, out, (tmsize_t)size);
    free(copy);
    return end_call(tiff, is_done, err);
}

static uint64_t number_at(const fl_libtiff *tiff, const uint8_t *bytes, int size)
{
    uint64_t number = 0;
    for (int i = 0; i < size; i++)
        number = number << 8 | bytes[TIFFIsBigEndian(tiff->handle) ? i : size - 1 - i];
    return number;
}

/* A directory is a count and then entries, each a tag, a type, a count and a value. */
fl_status fl_libtiff_find_predictor(fl_libtiff *tiff, int *predictor, fl_error *err)
{
    enum { SHORT = 2 };
    bool is_big = TIFFIsBigTIFF(tiff->handle);
    int word = is_big ? 8 : 4, entry_size = 2 * SHORT + 2 * word;
    fl_byte_range count = {(int64_t)TIFFCurrentDirOffset(tiff->handle), is_big ? word : SHORT};
    fl_bytes bytes;
    FL_TRY(fl_file_get(tiff->file, count, &bytes, err));
    int64_t entries = (uint16_t)number_at(tiff, bytes.data, (int)count.size);
    FL_TRY(fl_file_get(tiff->file, (fl_byte_range){count.offset + count.size, entries * entry_size},
                       &bytes, err));
    *predictor = PREDICTOR_NONE;
    for (const uint8_t *entry = bytes.data; entry < bytes.data + bytes.size; entry += entry_size)
        if (number_at(tiff, entry, SHORT) == TIFFTAG_PREDICTOR)
            *predictor = (int)number_at(tiff, entry + entry_size - word, SHORT);
    return FL_OK;
}
