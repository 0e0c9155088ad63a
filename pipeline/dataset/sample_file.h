/* The file of one of a sample's values, as it was read.
 *
 * Most files are read whole. Of a large image in a format that can be entered anywhere, only the
 * head is read, and a sparse file fetches the ranges that a decoder goes on to ask for. That needs
 * a loose file, or a member that its container stores as it is.
 *
 * Every range comes from the version of the object that the head came from. If the object has
 * changed, the fetch fails with FL_ERR_IO, and reading the file again settles what that means. */
#pragma once

#include "pipeline/dataset/dataset.h"
#include "stages/decode/decoder.h"

/* Starts zeroed. One thread at a time. */
typedef struct {
    fl_buffer bytes; /* all of the file, or else its head */
    bool is_present;
    fl_sparse_file *sparse;       /* NULL if `bytes` has it all */
    struct fl_ranged_file *spare; /* what `sparse` points into, reused from file to file */
} fl_sample_file;

typedef enum {
    FL_READ_WHOLE,
    FL_READ_FOR_PIXELS, /* an image is left in storage if it is large enough for that to pay */
    FL_READ_FOR_HEADER, /* it is left there whatever its size */
} fl_read_purpose;

/* Reads the value of a reference column, and fails as fl_dataset_read_value does. The dataset must
 * outlast the use of `file->sparse`. */
fl_status fl_sample_file_read(fl_sample_file *file, const fl_dataset *dataset, int column,
                              int64_t index, fl_read_purpose purpose, fl_error *err);

/* Reads what a range has of the sample's image, and gives the size of all of it. Of a container
 * that may compress, it reads as FL_READ_FOR_PIXELS does, whatever the range. */
fl_status fl_sample_file_read_part(fl_sample_file *file, const fl_dataset *dataset, int64_t index,
                                   fl_byte_range range, int64_t *whole_size, fl_error *err);

/* Makes it an absent file, and keeps the memory. */
static inline void fl_sample_file_clear(fl_sample_file *file)
{
    file->bytes.size = 0;
    file->is_present = false;
    file->sparse = NULL;
}

void fl_sample_file_free(fl_sample_file *file);

/* Of the object that a sparse file's ranges come from. */
uint64_t fl_sample_file_version(const fl_sample_file *file);

/* Of all of the file. */
static inline int64_t fl_sample_file_size(const fl_sample_file *file)
{
    return file->sparse ? file->sparse->size : (int64_t)file->bytes.size;
}

static inline fl_status fl_sample_file_probe(const fl_sample_file *file, fl_decoder *decoder,
                                             const fl_decode_opts *opts, fl_size *size,
                                             fl_error *err)
{
    return fl_decoder_probe_sparse(decoder, opts, fl_buffer_bytes(&file->bytes), file->sparse, size,
                                   err);
}
