/* Shared memory on Linux before 5.1, which knows no F_SEAL_FUTURE_WRITE. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pipeline/server/memfd.h"
#include "testing.h"

enum { SIZE = 4096, NOBODY = 65534 };
enum { OLD_SEALS = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE };

/* The linker sends every call of fcntl to the second of these. */
int real_fcntl(int fd, int command, ...) __asm__("__real_fcntl");
int old_fcntl(int fd, int command, long argument) __asm__("__wrap_fcntl");

int old_fcntl(int fd, int command, long argument)
{
    if (command == F_ADD_SEALS && ((int)argument & ~OLD_SEALS)) {
        errno = EINVAL;
        return -1;
    }
    return real_fcntl(fd, command, argument);
}

static void a_lease_is_read_only_and_keeps_its_size(void **state)
{
    (void)state;
    fl_error err;
    fl_memfd memory = {0};
    assert_ok(fl_memfd_reserve(&memory, SIZE, &err));
    int lease = fl_memfd_lease(&memory);
    assert_int_equal(real_fcntl(lease, F_GET_SEALS), F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW);
    assert_ptr_equal(mmap(NULL, SIZE, PROT_WRITE, MAP_SHARED, lease, 0), MAP_FAILED);
    close(lease);
    fl_memfd_free(&memory);
}

static void another_user_cannot_reopen_a_lease_for_writing(void **state)
{
    (void)state;
    if (geteuid() != 0) {
        print_message("Only root can act as another user.\n");
        skip();
    }
    fl_error err;
    fl_memfd memory = {0};
    assert_ok(fl_memfd_reserve(&memory, SIZE, &err));
    int lease = fl_memfd_lease(&memory);
    assert_true(lease >= 0);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", lease);

    setfsuid(NOBODY);
    int writable = open(path, O_RDWR | O_CLOEXEC), reason = errno;
    setfsuid(0);
    assert_int_equal(writable, -1);
    assert_int_equal(reason, EACCES);
    close(lease);
    fl_memfd_free(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lease_is_read_only_and_keeps_its_size),
        cmocka_unit_test(another_user_cannot_reopen_a_lease_for_writing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
