# For the specs: reads a cgroup's quota from made-up files.
if(TYCHO_BUILD_SPECS)
  add_executable(cgroup_cpus spec/c/cgroup_cpus.c src/base/processors.c)
endif()
