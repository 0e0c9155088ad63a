/* Listing on storage that fails for one name. The linker routes the listing's calls through the
 * wrappers here, which also hide the entries' types, as some network file systems do. */
#include "tars.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

static struct {
    enum { STAT, OPENDIR, READDIR } call;
    const char *name; /* the last part of the path for which it fails */
    int cause;
} fault;

static bool fails(unsigned call, const char *path)
{
    if (!fault.name || fault.call != call || strcmp(basename(path), fault.name) != 0)
        return false;
    errno = fault.cause;
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
int __real_stat(const char *path, struct stat *about);
int __wrap_stat(const char *path, struct stat *about);
int __real_fstatat(int folder, const char *path, struct stat *about, int flags);
int __wrap_fstatat(int folder, const char *path, struct stat *about, int flags);
DIR *__real_opendir(const char *path);
DIR *__wrap_opendir(const char *path);
struct dirent *__real_readdir(DIR *stream);
struct dirent *__wrap_readdir(DIR *stream);

int __wrap_stat(const char *path, struct stat *about)
{
    return fails(STAT, path) ? -1 : __real_stat(path, about);
}

int __wrap_fstatat(int folder, const char *path, struct stat *about, int flags)
{
    return fails(STAT, path) ? -1 : __real_fstatat(folder, path, about, flags);
}

DIR *__wrap_opendir(const char *path)
{
    return fails(OPENDIR, path) ? NULL : __real_opendir(path);
}

struct dirent *__wrap_readdir(DIR *stream)
{
    struct dirent *entry = __real_readdir(stream);
    if (!entry || fails(READDIR, entry->d_name))
        return NULL;
    entry->d_type = DT_UNKNOWN;
    return entry;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void assert_fault_stops(const fl_source_opts *opts, unsigned call, const char *name,
                               int cause, fl_status status)
{
    fl_error err;
    fl_dataset *dataset;
    fault.call = call;
    fault.name = name;
    fault.cause = cause;
    fl_status found = fl_dataset_open(opts, &(fl_log){0}, &dataset, &err);
    fault.name = NULL;
    assert_fails(found, status, strerror(cause));
}

static void a_tree_is_listed_whole_or_not_at_all(void **state)
{
    (void)state;
    make_files("t/a/1.jpg", "t/b/deep/2.jpg", "t/c/3.jpg");
    const fl_source_opts *opts = SOURCE(.path = "t");
    assert_samples(opts, "t/a/1.jpg=0 | t/b/deep/2.jpg=1 | t/c/3.jpg=2");
    for (unsigned call = STAT; call <= READDIR; call++) {
        assert_fault_stops(opts, call, "b", EIO, FL_ERR_IO);
        assert_fault_stops(opts, call, "deep", ESTALE, FL_ERR_IO);
        assert_fault_stops(opts, call, "b", EACCES, FL_ERR_VALUE);
    }
    assert_fault_stops(opts, STAT, "b", ENOENT, FL_ERR_VALUE);
}

static void a_glob_finds_every_shard_or_fails(void **state)
{
    (void)state;
    make_files("d/a/", "d/b/", "d/lost+found/", "d/README");
    make_tar("d/a/1.tar", "a.jpg");
    make_tar("d/b/1.tar", "b.jpg");
    const fl_source_opts *opts = SOURCE(.path = "d/*/*.tar");
    for (unsigned call = STAT; call <= READDIR; call++) {
        assert_fault_stops(opts, call, "b", EIO, FL_ERR_IO);
        assert_fault_stops(opts, call, "b", EACCES, FL_ERR_VALUE);
    }
    assert_fault_stops(SOURCE(.path = "d/*/1.tar"), STAT, "1.tar", EIO, FL_ERR_IO);

    fault.call = OPENDIR;
    fault.name = "lost+found";
    fault.cause = EACCES;
    assert_samples(opts, "d/a/1.tar:a.jpg=-100 | d/b/1.tar:b.jpg=-100");
    fault.name = NULL;
}

static void failing_storage_is_not_taken_for_a_missing_file(void **state)
{
    (void)state;
    make_files("alice", "masks/");
    write_file("list", "alice,ant\nbob,bee\n");
    assert_fault_stops(SOURCE(.path = "list"), STAT, "alice", EIO, FL_ERR_IO);
    assert_fault_stops(SOURCE(.path = "list", .masks = "masks"), STAT, "masks", EIO, FL_ERR_IO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(a_tree_is_listed_whole_or_not_at_all),
        source_test(a_glob_finds_every_shard_or_fails),
        source_test(failing_storage_is_not_taken_for_a_missing_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
