#include "pipeline/support/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pipeline/support/file.h"
#include "pipeline/support/thread.h"

enum { MAX_FILE_BYTES = 64 << 10 };

/* Reads up to two numbers. "max", like a missing file, leaves zeros. */
static void read_numbers(const char *folder, const char *name, long long numbers[2])
{
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    fl_buffer text = {0};
    fl_error ignored;
    if (fl_file_read(path, MAX_FILE_BYTES, &text, &ignored) == FL_OK) {
        char *rest;
        numbers[0] = strtoll((char *)text.data, &rest, 10);
        numbers[1] = strtoll(rest, NULL, 10);
    }
    fl_buffer_free(&text);
}

static void apply_group_limits(const char *folder, fl_cgroup_limits *limits)
{
    long long cpu[3] = {0}, memory[2] = {0}; /* cpu holds the quota, then the period */
    read_numbers(folder, "cpu.max", cpu);
    read_numbers(folder, "cpu.cfs_quota_us", cpu);
    read_numbers(folder, "cpu.cfs_period_us", cpu + 1);
    if (cpu[0] > 0 && cpu[1] > 0)
        limits->cores = FL_MIN(limits->cores, (cpu[0] - 1) / cpu[1] + 1);
    read_numbers(folder, "memory.max", memory);
    read_numbers(folder, "memory.limit_in_bytes", memory);
    if (memory[0] > 0)
        limits->memory = FL_MIN(limits->memory, memory[0]);
}

/* A container often mounts its own group as the root, so folders on the way may not exist. */
static void apply_ancestor_limits(const char *mount, const char *controllers, const char *group,
                                  fl_cgroup_limits *limits)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s%s", mount, controllers, group);
    for (char *end = strchr(folder, '\0'); end && end >= folder + strlen(mount);) {
        *end = '\0';
        apply_group_limits(folder, limits);
        end = strrchr(folder, '/');
    }
}

fl_cgroup_limits fl_cgroup_read(const char *mount, const char *membership)
{
    fl_cgroup_limits limits = {INT64_MAX, INT64_MAX};
    char *lines = strdup(membership);
    for (char *rest = lines, *group; (group = strsep(&rest, "\n"));) {
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (group)
            apply_ancestor_limits(mount, controllers, group, &limits);
    }
    free(lines);
    return limits;
}

static fl_cgroup_limits own_limits(void)
{
    fl_buffer text = {0};
    fl_error ignored;
    bool known = fl_file_read("/proc/self/cgroup", MAX_FILE_BYTES, &text, &ignored) == FL_OK;
    fl_cgroup_limits limits = fl_cgroup_read("/sys/fs/cgroup", known ? (char *)text.data : "");
    fl_buffer_free(&text);
    return limits;
}

int fl_affinity_cores(void)
{
    cpu_set_t mask[FL_MAX_CPUS / CPU_SETSIZE];
    return sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
}

/* The kernel cuts a mask down to the cpuset, so asking for every core tells its size. */
static void *count_cpuset(void *count)
{
    cpu_set_t all[FL_MAX_CPUS / CPU_SETSIZE];
    memset(all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, all);
    *(int *)count = fl_affinity_cores();
    return NULL;
}

int fl_cpuset_cores(void)
{
    int count = fl_affinity_cores();
    pthread_t thread; /* a separate one, so that the caller's affinity does not change */
    if (fl_thread_start(&thread, "feedline", count_cpuset, &count, &(fl_error){0}) == FL_OK)
        pthread_join(thread, NULL);
    return count;
}

int fl_usable_cores(void)
{
    int cores = fl_affinity_cores();
    int64_t quota = own_limits().cores;
    return (int)FL_MIN(cores, quota);
}

int64_t fl_usable_memory(void)
{
    int64_t physical = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t limit = own_limits().memory;
    return FL_MIN(physical, limit);
}

bool fl_is_limited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}
