#include "pipeline/dataset/sources.h"

#include "pipeline/support/cores.h"
#include "pipeline/support/text.h"

static void the_tightest_cgroup_limit_counts(void **state)
{
    (void)state;
    write_file("v2/cpu.max", "max 100000\n");
    write_file("v2/job/cpu.max", "250000 100000\n");
    write_file("v2/job/memory.max", "max\n");
    write_file("v2/job/step/cpu.max", "800000 100000\n");
    write_file("v2/job/step/memory.max", "1073741824\n");
    fl_cgroup_limits limits = fl_cgroup_read("v2", "0::/job/step\n");
    assert_int_equal(limits.cores, 3);
    assert_int_equal(limits.memory, 1 << 30);
    assert_int_equal(fl_cgroup_read("v2", "0::/\n").cores, INT64_MAX);

    /* As a container sees version 1: its own group is the root of the mount. */
    write_file("v1/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    write_file("v1/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    write_file("v1/memory/memory.limit_in_bytes", "4096\n");
    limits = fl_cgroup_read("v1", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n");
    assert_int_equal(limits.cores, 1);
    assert_int_equal(limits.memory, 4096);
    write_file("v1/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(fl_cgroup_read("v1", "4:cpu,cpuacct:/\n").cores, INT64_MAX);
}

static void escaping_keeps_letters_and_disarms_the_rest(void **state)
{
    (void)state;
    char out[64];
    assert_string_equal(fl_text_escape("caf\xc3\xa9 \xf0\x9f\x90\x88", out, sizeof out),
                        "caf\xc3\xa9 \xf0\x9f\x90\x88");
    assert_string_equal(fl_text_escape("\x1b[0m\n\xe9 \xc2\x9b", out, sizeof out),
                        "\\x1b[0m\\x0a\\xe9 \\xc2\\x9b");
    assert_string_equal(fl_text_escape("\xed\xa0\x80", out, sizeof out), "\\xed\\xa0\\x80");
    assert_string_equal(fl_text_escape("abc\xf0\x9f\x90\x88", out, 7), "abc");
}

static void sizes_are_read_as_people_write_them(void **state)
{
    (void)state;
    static const char *const good[] = {"1572864", "1536K", "1.5M", "1.5 MiB", "1536kb"};
    static const char *const bad[] = {"", "M", "-1G", "1X", "1,5G", "1e30", "8 gigs"};
    int64_t bytes;
    for (size_t i = 0; i < FL_COUNT(good); i++)
        assert_true(fl_text_to_bytes(good[i], &bytes) && bytes == 1572864);
    for (size_t i = 0; i < FL_COUNT(bad); i++)
        assert_false(fl_text_to_bytes(bad[i], &bytes));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(the_tightest_cgroup_limit_counts),
        cmocka_unit_test(escaping_keeps_letters_and_disarms_the_rest),
        cmocka_unit_test(sizes_are_read_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
