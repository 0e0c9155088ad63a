/* A zip file is listed or refused, and each member is read within the limit on its size or fails
 * with a reason. The input is a byte that picks the options, and the file. */
#include <string.h>

#include "datasets.h"

static fl_source_opts opts_for(int flags)
{
    static const char *const paths[] = {"d.zip", "d.zip/top", "d.zip/l.csv", "d.zip/top/l.csv"};
    static const char *const names[] = {"cat", "dog"};
    static const fl_field_opts field = {.name = "caption", .from = ".txt"};
    return (fl_source_opts){.path = paths[flags & 3],
                            .classes = {flags & 4 ? 2 : 0, names},
                            .masks = flags & 8 ? "d.zip/masks" : NULL,
                            .mask_suffix = ".png",
                            .format = flags & 16 ? FL_SOURCE_LIST : FL_SOURCE_AUTO,
                            .field_count = flags >> 5 & 1,
                            .fields = &field,
                            .max_file_size = 1 << 20};
}

static void read_members(const fl_dataset *dataset, int column)
{
    if (column == FL_NO_COLUMN || !fl_dataset_column(dataset, column).is_reference)
        return;
    fl_buffer bytes = {0};
    fl_error err;
    for (int64_t i = 0; i < fl_dataset_size(dataset); i++) {
        /* A list's absolute path could name any file of this host. */
        char path[PATH_MAX];
        if (*fl_dataset_locate(dataset, column, i, path, sizeof path) == '/')
            continue;
        fl_status status = fl_dataset_read_value(dataset, column, i, &bytes, &(bool){0}, &err);
        require(status == FL_OK || status == FL_ERR_BAD_SAMPLE || status == FL_ERR_MISSING ||
                status == FL_ERR_IO);
        require(status == FL_OK ? bytes.size <= 1 << 20 : *err.message);
    }
    fl_buffer_free(&bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_bytes input = {data, length};
    int flags = take_byte(&input);
    fl_source_opts opts = opts_for(flags);
    /* A tar file is read as one whatever its name, and has a target of its own. */
    if (input.size > 0 && memmem(input.data, input.size, "ustar", 5))
        return -1;
    write_bytes("d.zip", input);
    fl_dataset *dataset = open_checked(&opts);
    if (!dataset)
        return 0;
    read_members(dataset, fl_dataset_find_column(dataset, FL_COLUMN_IMAGE));
    read_members(dataset, fl_dataset_find_column(dataset, FL_COLUMN_MASK));
    if (opts.field_count > 0)
        read_members(dataset, fl_dataset_field_source(dataset, 0).column);
    fl_dataset_destroy(&dataset);
    return 0;
}
