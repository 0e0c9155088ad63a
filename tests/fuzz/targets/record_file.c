/* Whatever a record file holds, it can be opened and read, keeps its bound, and gives back what is
 * stored in it next. The input is the file. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "fuzzing.h"
#include "pipeline/storage/record_file.h"

enum { MAX_RECORD = 1 << 16, KEYS = 8 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    static uint8_t stored[MAX_RECORD], found[MAX_RECORD];
    write_bytes("records", (fl_bytes){data, length});
    seed_from((fl_bytes){data, length});
    fl_error err;
    fl_record_file file;
    require_ok(fl_record_file_open(&file, "records", 0, &err));
    for (int i = 0; i < KEYS; i++) {
        /* Small keys fall into the first buckets, which a short input reaches. */
        fl_record record = {i % 2 ? (uint64_t)i / 2 : (uint64_t)mrand48() * lrand48(),
                            1 + lrand48() % MAX_RECORD};
        fl_record_file_read(&file, record.key, found, record.size,
                            i % 4 < 2 ? &(fl_bytes){0} : NULL);
        memset(stored, i + 1, record.size);
        if (fl_record_file_append(&file, &record, 1,
                                  (fl_bytes){stored, fl_record_padded(record.size)}, &err) != FL_OK)
            continue; /* the disk is nearly full */
        require(fl_record_file_read(&file, record.key, found, record.size, NULL));
        require(memcmp(found, stored, record.size) == 0);
    }
    struct stat about;
    require(stat("records", &about) == 0 &&
            (size_t)about.st_size <= FL_MAX(file.mapping.size, length));
    fl_record_file_close(&file);
    return 0;
}
