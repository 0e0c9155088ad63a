/* An image's size from the first bytes of its file. */
#include <string.h>

#include "pipeline/dataset/sizes/image_sizes.h"

/* The first is enough for most files, and the second for a camera's thumbnail and color profile. */
static const int64_t head_sizes[] = {16 << 10, 256 << 10, INT64_MAX};

enum { PNG_TAIL_BYTES = 64 << 10, WEBP_FLAGS_AT = 20, WEBP_HAS_XMP = 4, WEBP_HAS_EXIF = 8 };

static bool has_at(fl_bytes bytes, size_t offset, const char *text)
{
    size_t length = strlen(text);
    return bytes.size >= offset + length && memcmp(bytes.data + offset, text, length) == 0;
}

/* WebP keeps its orientation after the pixels, and some writers of PNG do. */
static fl_status find_late_exif(fl_header_reader *reader, const fl_dataset *dataset, int64_t index,
                                int64_t file_size, bool *may_have, fl_error *err)
{
    fl_bytes head = fl_buffer_bytes(&reader->file.bytes);
    *may_have = has_at(head, 8, "WEBPVP8X") && head.size > WEBP_FLAGS_AT &&
                head.data[WEBP_FLAGS_AT] & (WEBP_HAS_EXIF | WEBP_HAS_XMP);
    if (!has_at(head, 0, "\x89PNG"))
        return FL_OK;
    fl_byte_range tail = {FL_MAX(file_size - PNG_TAIL_BYTES, 0), PNG_TAIL_BYTES};
    FL_TRY(fl_sample_file_read_part(&reader->file, dataset, index, tail, &file_size, err));
    static const char *const clues[] = {"eXIf", "exif", "XML:com.adobe.xmp"};
    fl_bytes end = fl_buffer_bytes(&reader->file.bytes);
    for (size_t i = 0; i < FL_COUNT(clues) && end.size > 0; i++)
        *may_have |= memmem(end.data, end.size, clues[i], strlen(clues[i])) != NULL;
    return FL_OK;
}

/* The options say which axes of an array are its height and width. */
static fl_status probe_size(fl_header_reader *reader, const fl_decode_opts *decode, fl_size *size,
                            fl_error *err)
{
    /* The recipe's limits are in no fingerprint, so they must not change the order. */
    fl_decode_opts opts = *decode;
    opts.max_pixels = INT64_MAX;
    fl_status status = fl_sample_file_probe(&reader->file, reader->decoder, &opts, size, err);
    fl_decoder_close(reader->decoder);
    return status;
}

fl_status fl_header_read_size(fl_header_reader *reader, const fl_dataset *dataset, int64_t index,
                              const fl_decode_opts *decode, fl_size *size, fl_error *err)
{
    if (!reader->decoder && !(reader->decoder = fl_decoder_new()))
        return fl_fail_memory(err);
    fl_sample_file *file = &reader->file;
    for (size_t i = 0;; i++) {
        int64_t file_size;
        FL_TRY(fl_sample_file_read_part(file, dataset, index, (fl_byte_range){0, head_sizes[i]},
                                        &file_size, err));
        /* The header of such a format may lie anywhere in the file. */
        if (fl_sample_file_size(file) < file_size &&
            fl_format_reads_ranges(fl_buffer_bytes(&file->bytes)))
            FL_TRY(fl_sample_file_read(file, dataset, FL_COLUMN_IMAGE, index, FL_READ_FOR_HEADER,
                                       err));
        fl_status status = probe_size(reader, decode, size, err);
        if (fl_sample_file_size(file) >= file_size || i + 1 == FL_COUNT(head_sizes) ||
            (status != FL_OK && status != FL_ERR_BAD_SAMPLE))
            return status;
        bool needs_more = status != FL_OK;
        if (!needs_more && decode->exif)
            FL_TRY(find_late_exif(reader, dataset, index, file_size, &needs_more, err));
        if (!needs_more)
            return FL_OK;
    }
}

void fl_header_reader_free(fl_header_reader *reader)
{
    fl_decoder_destroy(&reader->decoder);
    fl_sample_file_free(&reader->file);
}
