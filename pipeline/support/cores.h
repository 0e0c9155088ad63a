/* How many cores this process may really use. */
#pragma once

/* The cores in the affinity mask, or the cgroup's CPU quota, rounded up, if that is smaller. */
int fl_usable_cores(void);

/* The tightest quota, in cores, on the way from a process's cgroup to the root, for version 1 or
 * 2; INT_MAX if there is none. `membership` is the text of /proc/PID/cgroup. */
int fl_cgroup_cores(const char *mount, const char *membership);
