#include "pipeline/storage/storage.h"

#include <assert.h>

#include "pipeline/storage/deferral.h"
#include "pipeline/storage/files.h"
#include "pipeline/support/clock.h"

/* Linux stamps files from a clock that ticks at least 100 times a second. Lustre and most object
 * stores keep whole seconds, and FAT only even ones. */
#define FINE_TICK (10 * FL_MILLISECOND)
#define COARSE_TICK (2 * FL_SECOND)

_Thread_local fl_deferral *fl_current_deferral;

static const fl_storage *or_files(const fl_storage *storage)
{
    return storage ? storage : &fl_file_storage;
}

fl_status fl_storage_describe(const fl_storage *storage, const char *path, fl_object_info *info,
                              fl_error *err)
{
    storage = or_files(storage);
    return storage->describe(storage, path, info, err);
}

fl_status fl_storage_list(const fl_storage *storage, const char *folder,
                          const fl_folder_visitor *visitor, fl_error *err)
{
    storage = or_files(storage);
    return storage->list(storage, folder, visitor, err);
}

fl_status fl_storage_match(const fl_storage *storage, const char *pattern, fl_path_visitor *visit,
                           void *context, fl_error *err)
{
    storage = or_files(storage);
    return storage->match(storage, pattern, visit, context, err);
}

fl_status fl_storage_resolve(const fl_storage *storage, const char *path, char resolved[PATH_MAX],
                             fl_error *err)
{
    storage = or_files(storage);
    return storage->resolve(storage, path, resolved, err);
}

fl_status fl_storage_open(const fl_storage *storage, const char *path, fl_object *object,
                          fl_error *err)
{
    *object = (fl_object){.storage = or_files(storage)};
    return object->storage->open(object->storage, path, object, err);
}

fl_status fl_object_describe(fl_object object, fl_object_info *info, fl_error *err)
{
    return object.storage->describe_open(object, info, err);
}

fl_status fl_object_read(fl_object object, int64_t offset, void *out, size_t size, size_t *got,
                         fl_error *err)
{
    assert(offset >= 0);
    return object.storage->read(object, offset, out, size, got, err);
}

fl_status fl_object_read_exactly(fl_object object, int64_t offset, void *out, size_t size,
                                 fl_error *err)
{
    size_t got;
    FL_TRY(fl_object_read(object, offset, out, size, &got, err));
    return got == size ? FL_OK : fl_fail(err, FL_ERR_IO, "the file has become shorter");
}

fl_status fl_object_read_range(fl_object object, int64_t offset, int64_t size, fl_buffer *bytes,
                               fl_error *err)
{
    assert(size >= 0);
    FL_TRY(fl_buffer_resize(bytes, size, err));
    return fl_object_read_exactly(object, offset, bytes->data, size, err);
}

void fl_object_close(fl_object object)
{
    object.storage->close(object);
}

bool fl_object_was_written_at(const fl_object_info *info, int64_t time)
{
    uint64_t apart =
        (uint64_t)FL_MAX(time, info->modified) - (uint64_t)FL_MIN(time, info->modified);
    return apart < (uint64_t)(info->modified % FL_SECOND == 0 ? COARSE_TICK : FINE_TICK);
}

void fl_object_await_next_tick(const fl_object_info *info)
{
    int64_t deadline = fl_now() + 2 * COARSE_TICK; /* in case the wall clock stands still */
    while (fl_object_was_written_at(info, fl_clock_read(CLOCK_REALTIME_COARSE)) &&
           fl_now() < deadline)
        fl_sleep(FL_MILLISECOND);
}
