# For the specs: reads a cgroup's quota from made-up files.
add_executable(cgroup_cpus spec/c/cgroup_cpus.c src/base/processors.c)
