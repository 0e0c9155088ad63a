/* How much of the machine this process may really use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

enum {
    FL_MAX_CPUS = 8192,    /* in an affinity mask */
    FL_MAX_THREADS = 1024, /* the most workers that may be asked for */
};

/* The cores in the calling thread's affinity mask, and those that it could have if it were not
 * pinned. */
int fl_affinity_cores(void);
int fl_cpuset_cores(void);

/* The cores in the affinity mask, or the cgroup's CPU quota, rounded up, if that is smaller. */
int fl_usable_cores(void);

/* The machine's memory in bytes, or the cgroup's limit if that is smaller. */
int64_t fl_usable_memory(void);

/* Whether `ulimit` has set a limit on a resource, such as RLIMIT_AS. */
bool fl_is_limited(int resource);

/* INT64_MAX stands for no limit. */
typedef struct {
    int64_t cores, memory;
} fl_cgroup_limits;

/* The tightest limits on the way from a process's cgroup to the root, for version 1 or 2.
 * `membership` is the text of /proc/PID/cgroup. */
fl_cgroup_limits fl_cgroup_read(const char *mount, const char *membership);
