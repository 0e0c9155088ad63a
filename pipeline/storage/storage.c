#include "pipeline/storage/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include <xxhash.h>

#include "pipeline/support/clock.h"

/* Linux stamps files from a clock that ticks at least 100 times a second. Lustre and most object
 * stores keep whole seconds, and FAT only even ones. */
#define FINE_TICK (10 * FL_MILLISECOND)
#define COARSE_TICK (2 * FL_SECOND)

fl_status fl_storage_open(const char *path, int *file, fl_error *err)
{
    /* Without O_NONBLOCK, a FIFO would wait for a writer. */
    if ((*file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) >= 0)
        return FL_OK;
    fl_status status = errno == ENOENT || errno == ENOTDIR ? FL_ERR_MISSING : FL_ERR_IO;
    return fl_fail(err, status, "%m");
}

fl_status fl_storage_read(int file, int64_t offset, int64_t size, fl_buffer *bytes, fl_error *err)
{
    FL_TRY(fl_buffer_resize(bytes, size, err));
    for (int64_t done = 0, got; done < size; done += got) {
        got = TEMP_FAILURE_RETRY(pread(file, bytes->data + done, size - done, offset + done));
        if (got <= 0)
            return fl_fail(err, FL_ERR_IO, got < 0 ? "%m" : "the file has become shorter");
    }
    return FL_OK;
}

uint64_t fl_storage_version(const struct stat *about)
{
    int64_t facts[] = {(int64_t)about->st_ino, about->st_size,        about->st_mtim.tv_sec,
                       about->st_mtim.tv_nsec, about->st_ctim.tv_sec, about->st_ctim.tv_nsec};
    return XXH3_64bits(facts, sizeof facts);
}

bool fl_storage_was_written_at(const struct stat *about, struct timespec time)
{
    struct timespec written = about->st_mtim;
    double apart = (double)time.tv_sec - (double)written.tv_sec;
    apart += fl_seconds(time.tv_nsec - written.tv_nsec);
    double tick = fl_seconds(written.tv_nsec == 0 ? COARSE_TICK : FINE_TICK);
    return apart > -tick && apart < tick;
}

void fl_storage_await_next_tick(const struct stat *about)
{
    int64_t deadline = fl_now() + 2 * COARSE_TICK; /* in case the wall clock stands still */
    while (fl_storage_was_written_at(about, fl_timespec(fl_clock_read(CLOCK_REALTIME_COARSE))) &&
           fl_now() < deadline)
        fl_sleep(FL_MILLISECOND);
}
