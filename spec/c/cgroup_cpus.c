// `cgroup_cpus FOLDER` prints the quota that it finds when FOLDER stands in for the root.
#include <stdio.h>

#include "src/base/processors.h"

int main(int argc, char **argv) {
  if (argc != 2) return puts("usage: cgroup_cpus FOLDER"), 2;
  printf("%d", ty_cgroup_cpus(argv[1]));
  return 0;
}
