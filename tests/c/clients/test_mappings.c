/* Mappings that are kept between leases, against the daemon's own shared memory. */
#include "testing.h"

#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clients/c/transport/mapping.h"
#include "pipeline/protocol/lease.h"
#include "pipeline/server/memfd.h"

/* More pages than one read of the page map covers, and a last one that is not full. */
enum { SIZE = (9 << 20) + 5, NOBODY = 65534 };

static fl_error err;
static fl_memfd slot;
static fl_kept_mappings kept;

static int make_slot(void **state)
{
    (void)state;
    return fl_memfd_reserve(&slot, SIZE, &err);
}

static int free_slot(void **state)
{
    (void)state;
    fl_kept_mappings_trim(&kept, INT64_MAX);
    fl_memfd_free(&slot);
    return 0;
}

static fl_slot_mapping lease_and_map(const fl_memfd *memory, size_t size)
{
    fl_slot_mapping mapping;
    int lease = fl_memfd_lease(memory);
    assert_ok(fl_slot_map(&kept, lease, size, &mapping, &err));
    close(lease);
    assert_true(fl_memfd_is_leased(memory));
    return mapping;
}

/* Fills the slot as the daemon does, and expects the trainer to see just that. */
static fl_slot_mapping deliver(uint8_t value, size_t size)
{
    assert_false(fl_memfd_is_leased(&slot));
    memset(slot.data, value, size);
    fl_slot_mapping mapping = lease_and_map(&slot, size);
    assert_int_equal(memcmp(mapping.data, slot.data, size), 0);
    return mapping;
}

static int count_private_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[512]; maps && fgets(line, sizeof line, maps);)
        count += strstr(line, "feedline-slot") && strstr(line, "p 00000000");
    if (maps)
        fclose(maps);
    return count;
}

static void a_mapping_outlasts_its_lease_and_shows_the_next_batch(void **state)
{
    (void)state;
    for (uint8_t batch = 1; batch < 4; batch++) {
        fl_slot_mapping mapping = deliver(batch, SIZE);
        assert_int_equal(kept.count, 0);
        assert_int_equal(mapping.kept_since != 0, batch > 1);
        fl_kept_mappings_add(&kept, &mapping);
        assert_int_equal(count_private_mappings(), 1);
    }
    fl_kept_mappings_trim(&kept, kept.at[0].kept_since);
    assert_int_equal(count_private_mappings(), 1);
    fl_kept_mappings_trim(&kept, kept.at[0].kept_since + 1);
    assert_int_equal(count_private_mappings(), 0);
}

static void a_write_reaches_neither_the_slot_nor_a_later_batch(void **state)
{
    (void)state;
    const size_t places[] = {0, 4096, (8 << 20) - 1, 8 << 20, SIZE - 1};
    for (size_t i = 0; i < FL_COUNT(places); i++) {
        fl_slot_mapping mapping = deliver(1, SIZE);
        fl_kept_mappings_add(&kept, &mapping);
        mapping = deliver(2, SIZE);
        mapping.data[places[i]] = 9;
        assert_int_equal(slot.data[places[i]], 2);
        fl_kept_mappings_add(&kept, &mapping);
        assert_int_equal(count_private_mappings(), 0);
    }
}

static void a_write_by_the_kernel_counts_too(void **state)
{
    (void)state;
    fl_slot_mapping mapping = deliver(1, SIZE);
    assert_int_equal(getentropy(mapping.data + SIZE / 2, 16), 0);
    fl_kept_mappings_add(&kept, &mapping);
    assert_int_equal(kept.count, 0);
}

/* As in a sandbox that has none. Here it cannot be opened for lack of a descriptor. */
static void without_the_page_map_nothing_is_kept(void **state)
{
    (void)state;
    fl_slot_mapping mapping = deliver(1, SIZE);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    fl_kept_mappings_add(&kept, &mapping);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(count_private_mappings(), 0);
    assert_false(fl_memfd_is_leased(&slot));
}

static void two_leases_of_one_slot_do_not_share_writes(void **state)
{
    (void)state;
    fl_slot_mapping first = deliver(1, SIZE);
    fl_kept_mappings_add(&kept, &first);
    first = deliver(2, SIZE);
    fl_slot_mapping second = lease_and_map(&slot, SIZE);
    first.data[0] = 9;
    assert_int_equal(second.data[0], 2);
    fl_kept_mappings_add(&kept, &first);
    assert_true(fl_memfd_is_leased(&slot));
    fl_kept_mappings_add(&kept, &second);
    assert_false(fl_memfd_is_leased(&slot));
}

static void batches_of_a_slot_may_shrink_and_grow(void **state)
{
    (void)state;
    assert_ok(fl_memfd_reserve(&slot, 2 * SIZE, &err));
    const size_t sizes[] = {SIZE, SIZE + 1, SIZE / 2, 2 * SIZE, 100};
    for (size_t i = 0; i < FL_COUNT(sizes); i++) {
        fl_slot_mapping mapping = deliver((uint8_t)(i + 1), sizes[i]);
        fl_kept_mappings_add(&kept, &mapping);
        assert_int_equal(count_private_mappings(), 1);
    }
}

static void only_the_latest_are_kept_and_each_shows_its_own_slot(void **state)
{
    (void)state;
    fl_memfd slots[FL_MAX_KEPT_MAPPINGS + 3] = {0};
    for (size_t turn = 0; turn < 2 * FL_COUNT(slots); turn++) {
        fl_memfd *memory = &slots[turn < FL_COUNT(slots) ? turn : 2 * FL_COUNT(slots) - 1 - turn];
        assert_ok(fl_memfd_reserve(memory, FL_MIN_KEPT_BYTES, &err));
        memory->data[0] = (uint8_t)turn;
        fl_slot_mapping mapping = lease_and_map(memory, FL_MIN_KEPT_BYTES);
        assert_int_equal(mapping.data[0], turn);
        fl_kept_mappings_add(&kept, &mapping);
    }
    assert_int_equal(count_private_mappings(), FL_MAX_KEPT_MAPPINGS);
    for (size_t i = 0; i < FL_COUNT(slots); i++)
        fl_memfd_free(&slots[i]);
}

/* The child ends when `go` is closed, with the number of slot mappings that it has. */
static pid_t fork_counter(int *go)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        _exit(read(ends[0], ends, 1) == 0 ? count_private_mappings() : 99);
    }
    close(ends[0]);
    *go = ends[1];
    return child;
}

static int end_counter(pid_t child, int go)
{
    int status = 0;
    close(go);
    assert_int_equal(waitpid(child, &status, 0), child);
    return WEXITSTATUS(status);
}

/* QEMU accepts the advice and does nothing. */
static bool system_ignores_dontfork(void)
{
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(madvise(page, 1, MADV_DONTFORK), 0);
    pid_t child = fork();
    if (child == 0)
        _exit(mincore(page, 1, &(unsigned char){0}) == 0);
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    munmap(page, 1);
    return WEXITSTATUS(status) != 0;
}

static void a_forked_child_holds_a_lease_but_no_kept_mapping(void **state)
{
    (void)state;
    if (system_ignores_dontfork()) {
        print_message("This system ignores MADV_DONTFORK.\n");
        skip();
    }
    int go;
    fl_slot_mapping mapping = deliver(1, SIZE);
    fl_kept_mappings_add(&kept, &mapping);
    pid_t child = fork_counter(&go);
    assert_int_equal(end_counter(child, go), 0);

    mapping = deliver(2, SIZE);
    child = fork_counter(&go);
    fl_kept_mappings_add(&kept, &mapping);
    assert_true(fl_memfd_is_leased(&slot));
    assert_int_equal(end_counter(child, go), 2); /* the batch and its lease */
    assert_false(fl_memfd_is_leased(&slot));
}

static bool can_keep_as_nobody(void)
{
    fl_slot_mapping mapping;
    int lease = fl_memfd_lease(&slot);
    setfsuid(NOBODY);
    fl_status status = fl_slot_map(&kept, lease, SIZE, &mapping, &err);
    setfsuid(0);
    assert_ok(status);
    close(lease);
    bool can_keep = mapping.lease != NULL;
    assert_true(fl_memfd_is_leased(&slot));
    fl_slot_unmap(&mapping);
    assert_false(fl_memfd_is_leased(&slot));
    return can_keep;
}

static void another_user_can_keep_a_mapping_unless_the_daemon_is_old(void **state)
{
    (void)state;
    if (geteuid() != 0) {
        print_message("Only root can act as another user.\n");
        skip();
    }
    assert_true(can_keep_as_nobody());
    assert_int_equal(fchmod(slot.descriptor, S_IRUSR | S_IWUSR), 0); /* as release 0.1.0 has it */
    assert_false(can_keep_as_nobody());
}

#define slot_test(test) cmocka_unit_test_setup_teardown(test, make_slot, free_slot)

int main(void)
{
    const struct CMUnitTest tests[] = {
        slot_test(a_mapping_outlasts_its_lease_and_shows_the_next_batch),
        slot_test(a_write_reaches_neither_the_slot_nor_a_later_batch),
        slot_test(a_write_by_the_kernel_counts_too),
        slot_test(without_the_page_map_nothing_is_kept),
        slot_test(two_leases_of_one_slot_do_not_share_writes),
        slot_test(batches_of_a_slot_may_shrink_and_grow),
        slot_test(only_the_latest_are_kept_and_each_shows_its_own_slot),
        slot_test(a_forked_child_holds_a_lease_but_no_kept_mapping),
        slot_test(another_user_can_keep_a_mapping_unless_the_daemon_is_old),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
