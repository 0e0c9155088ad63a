#include "pipeline/support/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/support/file.h"

enum { MAX_FILE_BYTES = 64 << 10, MAX_CPUS = 8192 };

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

static int folder_cores(const char *folder)
{
    long long limit[3] = {0}; /* the quota, then the period */
    read_numbers(folder, "cpu.max", limit);
    read_numbers(folder, "cpu.cfs_quota_us", limit);
    read_numbers(folder, "cpu.cfs_period_us", limit + 1);
    if (limit[0] <= 0 || limit[1] <= 0)
        return INT_MAX;
    return (int)FL_MIN((limit[0] - 1) / limit[1] + 1, INT_MAX);
}

/* A container often mounts its own group as the root, so folders on the way may not exist. */
static int hierarchy_cores(const char *mount, const char *controllers, const char *group)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s%s", mount, controllers, group);
    int cores = INT_MAX;
    for (char *end = strchr(folder, '\0'); end && end >= folder + strlen(mount);) {
        *end = '\0';
        int here = folder_cores(folder);
        cores = FL_MIN(cores, here);
        end = strrchr(folder, '/');
    }
    return cores;
}

int fl_cgroup_cores(const char *mount, const char *membership)
{
    int cores = INT_MAX;
    char *lines = strdup(membership);
    for (char *rest = lines, *group; (group = strsep(&rest, "\n"));) {
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        int here = group ? hierarchy_cores(mount, controllers, group) : INT_MAX;
        cores = FL_MIN(cores, here);
    }
    free(lines);
    return cores;
}

int fl_usable_cores(void)
{
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
    int cores = sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
    fl_buffer membership = {0};
    fl_error ignored;
    if (fl_file_read("/proc/self/cgroup", MAX_FILE_BYTES, &membership, &ignored) == FL_OK) {
        int quota = fl_cgroup_cores("/sys/fs/cgroup", (char *)membership.data);
        cores = FL_MIN(cores, quota);
    }
    fl_buffer_free(&membership);
    return cores;
}
