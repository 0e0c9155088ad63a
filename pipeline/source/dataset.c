#include "pipeline/source/dataset.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <xxhash.h>

#include "pipeline/source/listing.h"
#include "pipeline/source/names.h"
#include "pipeline/source/tree.h"

const fl_option fl_source_options[] = {
    FL_OPT(fl_source_opts, path, PATH, .required = true, .no_fingerprint = true,
           .help = "a folder, a label list, or tar shards by path, glob or {000..146} range"),
    FL_OPT(fl_source_opts, classes, TEXTS, .help = "the class names in the order of their labels"),
    FL_OPT(fl_source_opts, allow_missing, BOOL, .def = "false",
           .help = "treat a missing file as a bad sample instead of failing its batch"),
    FL_OPT(fl_source_opts, max_file_size, BYTES, .def = "256M", .min = 1, .max = INT_MAX,
           .no_fingerprint = true, .help = "a larger file is a bad sample"),
    {0},
};

struct fl_dataset {
    fl_listing listing;
    uint64_t fingerprint;
};

static uint64_t fingerprint(const fl_listing *listing)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < fl_listing_size(listing); i++) {
        const char *name = fl_listing_name(listing, i);
        uint64_t label = htole64(fl_listing_sample(listing, i)->label);
        hash = XXH3_64bits_withSeed(name, strlen(name), hash);
        hash = XXH3_64bits_withSeed(&label, sizeof label, hash);
    }
    return hash;
}

static fl_status list(fl_listing *listing, const fl_log *log, fl_error *err)
{
    FL_TRY(fl_tree_list(listing, log, err));
    if (fl_listing_size(listing) == 0)
        return fl_fail(err, FL_ERR_VALUE, "no images found");
    return FL_OK;
}

fl_status fl_dataset_open(const fl_source_opts *opts, const fl_log *log, fl_dataset **dataset,
                          fl_error *err)
{
    *dataset = calloc(1, sizeof **dataset);
    if (!*dataset)
        return fl_fail_memory(err);
    fl_listing *listing = &(*dataset)->listing;
    listing->opts = opts;
    if (list(listing, log, err) != FL_OK) {
        fl_dataset_destroy(dataset);
        return fl_error_context(err, "%s", opts->path);
    }
    (*dataset)->fingerprint = fingerprint(listing);
    return FL_OK;
}

void fl_dataset_destroy(fl_dataset **dataset)
{
    if (*dataset)
        fl_listing_free(&(*dataset)->listing);
    free(*dataset);
    *dataset = NULL;
}

int64_t fl_dataset_size(const fl_dataset *dataset)
{
    return (int64_t)fl_listing_size(&dataset->listing);
}

uint64_t fl_dataset_fingerprint(const fl_dataset *dataset)
{
    return dataset->fingerprint;
}

fl_texts fl_dataset_classes(const fl_dataset *dataset)
{
    return dataset->listing.classes;
}

char *fl_dataset_path(const fl_dataset *dataset, int64_t index, char *out, size_t out_size)
{
    fl_name_join(dataset->listing.root, fl_listing_name(&dataset->listing, index), out, out_size);
    return out;
}

fl_label_format fl_dataset_label_format(const fl_dataset *dataset)
{
    (void)dataset;
    return (fl_label_format){FL_INT64, 0};
}

void fl_dataset_label(const fl_dataset *dataset, int64_t index, void *label)
{
    memcpy(label, &fl_listing_sample(&dataset->listing, index)->label, sizeof(int64_t));
}

static fl_status read_file(int file, int64_t max_size, fl_buffer *bytes, fl_error *err)
{
    struct stat about;
    if (fstat(file, &about) != 0)
        return fl_fail(err, FL_ERR_IO, "%m");
    if (!S_ISREG(about.st_mode))
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "not a regular file");
    if (about.st_size > max_size)
        return fl_fail(err, FL_ERR_BAD_SAMPLE, "%lld bytes, over source.max_file_size (%lld)",
                       (long long)about.st_size, (long long)max_size);
    FL_TRY(fl_buffer_resize(bytes, about.st_size, err));
    for (size_t done = 0; done < bytes->size;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(file, bytes->data + done, bytes->size - done));
        if (got <= 0)
            return fl_fail(err, FL_ERR_IO, got < 0 ? "%m" : "the file has shrunk");
        done += got;
    }
    return FL_OK;
}

fl_status fl_dataset_read(const fl_dataset *dataset, int64_t index, fl_buffer *bytes, fl_error *err)
{
    char path[PATH_MAX + 1]; /* a path cut to fit is still one that open refuses */
    fl_dataset_path(dataset, index, path, sizeof path);
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file < 0) {
        fl_status status = errno == ENOENT || errno == ENOTDIR ? FL_ERR_MISSING : FL_ERR_IO;
        return fl_fail(err, status, "%m");
    }
    fl_status status = read_file(file, dataset->listing.opts->max_file_size, bytes, err);
    close(file);
    return status;
}
