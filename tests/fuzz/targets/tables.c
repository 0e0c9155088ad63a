/* JSON Lines, an image folder's metadata.csv and a column file are each refused or give usable
 * labels. The input's first byte picks the kind and the options. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "datasets.h"
#include "pipeline/dataset/layouts/tables/table.h"
#include "pipeline/storage/files.h"

static void open_text(int flags, fl_bytes text)
{
    static const char *const names[] = {"file_name", "meta.label"}, *const classes[] = {"a", "b"};
    static const fl_field_opts field = {.name = "key", .from = "meta.key"};
    bool is_csv = flags & 1;
    fl_source_opts opts = {.path = is_csv ? "folder" : "rows.jsonl",
                           .format = is_csv ? FL_SOURCE_IMAGEFOLDER : FL_SOURCE_JSONL,
                           .columns = {flags & 4 ? 2 : 0, names},
                           .classes = {flags & 8 ? 2 : 0, classes},
                           .field_count = flags >> 4 & 1,
                           .fields = &field,
                           .blank_label = flags & 32 ? "-100" : NULL,
                           .label_type = flags >> 6};
    mkdir("folder", 0700);
    write_bytes(is_csv ? "folder/metadata.csv" : opts.path, text);
    fl_dataset *dataset = open_checked(&opts);
    fl_dataset_destroy(&dataset);
}

/* The file may name other files, so it is not made into a dataset. */
static void read_column_file(fl_bytes content)
{
    write_bytes("columns", content);
    fl_builder builder = {.opts = &(fl_source_opts){.path = "columns"}};
    fl_table table = {.builder = &builder, .log = &(fl_log){0}};
    fl_object file = {&fl_file_storage, open("columns", O_RDONLY | O_CLOEXEC)};
    fl_error err;
    require(file.handle >= 0);
    if (fl_table_read_column_file(&table, file, NULL, 0, &err) == FL_OK)
        for (int i = 0; i < fl_table_column_count(&table); i++)
            for (int64_t row = 0; row < table.rows; row++) {
                fl_bytes text = fl_table_text(fl_table_column_at(&table, i), row);
                fl_extent extent = fl_table_extent(fl_table_column_at(&table, i), row);
                require(!text.data || text.data[text.size] == '\0');
                require(extent.size <= 0 ||
                        (size_t)extent.container < fl_builder_container_count(&builder));
            }
    close((int)file.handle);
    fl_table_free(&table);
    fl_builder_free(&builder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_bytes input = {data, length};
    int flags = take_byte(&input);
    if (flags & 2)
        read_column_file(input);
    else
        open_text(flags, input);
    return 0;
}
