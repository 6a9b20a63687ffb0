// /proc/self/cgroup names the process's group, /proc/self/mountinfo says where that lies among the
// files, and any folder from there up to the mount may hold a quota. See cgroups(7) and proc(5).
#include "src/base/processors.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/alloc.h"
#include "src/base/pool.h"

enum { MOST_PROCESSORS = 8192 }; // Linux's limit; it refuses a mask with fewer bits than it has

typedef struct group {
  int version; // 1 or 2, or 0 for no group
  char path[PATH_MAX];
} group;

static FILE *open_in(const char *folder, const char *name) {
  char path[PATH_MAX];
  return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

static bool lists_cpu(char *names) {
  for (const char *name; (name = strsep(&names, ",\n"));)
    if (strcmp(name, "cpu") == 0) return true;
  return false;
}

// A line is "NUMBER:CONTROLLERS:PATH", and version 2 lists no controllers. Where both versions are
// in use, version 2 has only the controllers that version 1 left.
static void find_group(const char *root, group *found) {
  char *line = NULL;
  size_t capacity = 0;
  found->version = 0;
  FILE *file = open_in(root, "proc/self/cgroup");
  if (!file) return;
  while (found->version != 1 && getline(&line, &capacity, file) > 0) {
    char *path = line;
    strsep(&path, ":");
    char *controllers = strsep(&path, ":");
    if (!path) continue;
    int version = !*controllers ? 2 : lists_cpu(controllers) ? 1 : 0;
    if (!version) continue;
    found->version = version;
    snprintf(found->path, sizeof found->path, "%.*s", (int)strcspn(path, "\n"), path);
  }
  free(line);
  fclose(file);
}

// mountinfo writes a space or a backslash in a path as a backslash and three octal digits.
static char *unescape(char *path) {
  char *to = path;
  for (const char *from = path; *from; from++, to++) {
    if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
      *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
      from += 3;
    } else *to = *from;
  }
  *to = '\0';
  return path;
}

// What `path` adds to `top`: "" or "/a/b". NULL if it lies elsewhere, as "/.." does, which is a
// group outside the cgroup namespace.
static const char *below(const char *top, const char *path) {
  size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
  if (strncmp(top, path, length) != 0) return NULL;
  path += length;
  if (!*path || strcmp(path, "/") == 0) return "";
  return *path != '/' || strcmp(path, "/..") == 0 || strncmp(path, "/../", 4) == 0 ? NULL : path;
}

// A line is "ID PARENT DEVICE TOP POINT OPTIONS... - TYPE SOURCE CONTROLLERS". A container may have
// only the groups from TOP down. Gives the group's path within the mount, if it is there.
static const char *path_in_mount(char *line, const group *own, const char **point) {
  char *fields[5], *rest = strstr(line, " - ");
  if (!rest) return NULL;
  *rest = '\0';
  rest += 3;
  if (strcmp(strsep(&rest, " "), own->version == 1 ? "cgroup" : "cgroup2") != 0) return NULL;
  strsep(&rest, " ");
  if (own->version == 1 && !lists_cpu(rest)) return NULL;
  for (size_t i = 0; i < TY_COUNT(fields); i++) {
    fields[i] = strsep(&line, " ");
    if (!fields[i]) return NULL;
  }
  *point = unescape(fields[4]);
  return below(unescape(fields[3]), own->path);
}

// Gives the file's first number, and its second in `next`. Either is 0 if it is not there.
static long long read_number(const char *folder, const char *name, long long *next) {
  char line[64], *rest;
  FILE *file = open_in(folder, name);
  if (!file) return 0;
  if (!fgets(line, sizeof line, file)) line[0] = '\0';
  fclose(file);
  long long first = strtoll(line, &rest, 10);
  if (next) *next = strtoll(rest, NULL, 10);
  return first;
}

// A group with no limit has "max" or -1 for its quota.
static int quota_in(const char *folder, int version) {
  long long period = 0;
  long long quota = read_number(folder, version == 1 ? "cpu.cfs_quota_us" : "cpu.max", &period);
  if (version == 1 && quota > 0) period = read_number(folder, "cpu.cfs_period_us", NULL);
  if (quota <= 0 || period <= 0) return TY_MAX_THREADS;
  return (int)TY_MIN((quota - 1) / period + 1, TY_MAX_THREADS);
}

static int least_quota(const char *root, const char *point, const char *subpath, int version) {
  char folder[PATH_MAX];
  int least = TY_MAX_THREADS;
  if (snprintf(folder, sizeof folder, "%s%s%s", root, point, subpath) >= PATH_MAX) return least;
  for (char *inner = folder + strlen(root) + strlen(point);;) {
    int quota = quota_in(folder, version);
    least = TY_MIN(least, quota);
    char *last = strrchr(inner, '/');
    if (!last) return least;
    *last = '\0';
  }
}

int ty_cgroup_cpus(const char *root) {
  group own;
  find_group(root, &own);
  FILE *file = own.version ? open_in(root, "proc/self/mountinfo") : NULL;
  if (!file) return TY_MAX_THREADS;
  char *line = NULL;
  size_t capacity = 0;
  const char *point = NULL, *subpath = NULL;
  while (!subpath && getline(&line, &capacity, file) > 0)
    subpath = path_in_mount(line, &own, &point);
  int cpus = subpath ? least_quota(root, point, subpath, own.version) : TY_MAX_THREADS;
  free(line);
  fclose(file);
  return cpus;
}

int ty_available_cpus(void) {
  cpu_set_t mask[MOST_PROCESSORS / CPU_SETSIZE];
  int cpus = sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
  if (cpus <= 1) return 1;
  int quota = ty_cgroup_cpus("");
  return TY_MIN(cpus, quota);
}
