// How many processors this process may use.
#pragma once

// By the affinity mask and the cgroup's quota: from 1 to TY_MAX_THREADS.
int ty_available_cpus(void);

// The least quota of this process's cgroup and those above it, rounded up to whole processors.
// TY_MAX_THREADS if there is none, or none can be read. `root` goes before every path: "" for /.
int ty_cgroup_cpus(const char *root);
