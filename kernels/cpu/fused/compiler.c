// Starting the system's C compiler, and waiting for it.
#include "kernels/cpu/fused/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "src/base/map.h"
#include "src/runtime/code_cache.h"

enum { PATIENCE_MILLISECONDS = 120000, POLL_MILLISECONDS = 2, NICENESS = 5, MOST_WORDS = 32 };

// As for the interpreter's loops: the compiler may not fuse or reorder float arithmetic.
static const char *const common[] = {
    "-std=c11", "-O2", "-ffp-contract=off", "-fno-math-errno", "-fPIC", "-shared", "-s",
    "-w",       NULL};
static const char *const by_isa[TY_ISA_COUNT][8] = {
    [TY_ISA_AVX2] = {"-mavx2", "-mfma", "-mf16c"},
    [TY_ISA_AVX512] = {"-mavx2", "-mfma", "-mf16c", "-mavx512f", "-mavx512bw", "-mavx512dq",
                       "-mavx512vl"},
    [TY_ISA_NEON] = {"-DTY_NEON"},
#ifdef __aarch64__ // the options name a cached library, and an x86 machine may share the cache
    [TY_ISA_PLAIN] = {"-march=armv8-a"},
#endif
};

static int list_options(ty_isa isa, const char **words) {
  int count = 0;
  for (const char *const *word = common; *word; word++) words[count++] = *word;
  for (const char *const *word = by_isa[isa]; *word; word++) words[count++] = *word;
  return count;
}

uint64_t ty_compiler_digest(ty_isa isa, uint64_t seed) {
  const char *words[MOST_WORDS];
  for (int i = 0, count = list_options(isa, words); i < count; i++)
    seed = ty_hash_string(seed, words[i]);
  return seed;
}

void ty_pause(int milliseconds, const atomic_bool *stopping) {
  for (; milliseconds > 0 && !atomic_load(stopping); milliseconds -= POLL_MILLISECONDS)
    nanosleep(&(struct timespec){.tv_nsec = POLL_MILLISECONDS * 1000000L}, NULL);
}

static bool write_source(const char *path, const ty_text *source) {
  FILE *file = fopen(path, "we");
  if (!file) return false;
  setbuf(file, NULL); // the child of a fork would write a buffer again as it exits
  bool is_whole = fwrite(source->data, 1, source->length, file) == source->length;
  return fclose(file) == 0 && is_whole;
}

// The compiler gets its own process group, so that Ctrl-C does not reach it and all its processes
// can be stopped together.
static pid_t spawn(const char *const *words, char *const *environment) {
  posix_spawn_file_actions_t files;
  posix_spawnattr_t attributes;
  sigset_t none;
  pid_t child = -1;
  sigemptyset(&none);
  if (posix_spawn_file_actions_init(&files)) return -1;
  if (posix_spawnattr_init(&attributes) == 0) {
    bool failed =
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK) ||
        posix_spawnattr_setsigmask(&attributes, &none);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
      failed |= posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0) != 0;
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 34
    failed |= posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1) != 0;
#endif
    if (failed || posix_spawnp(&child, words[0], &files, &attributes, (char **)words, environment))
      child = -1;
    posix_spawnattr_destroy(&attributes);
  }
  posix_spawn_file_actions_destroy(&files);
  return child;
}

// A host that reaps every child leaves no status to read; loading the library is the test then.
static bool await(pid_t child, const atomic_bool *stopping) {
  int status = 0;
  for (int waited = 0; waited < PATIENCE_MILLISECONDS && !atomic_load(stopping);
       waited += POLL_MILLISECONDS) {
    pid_t ended = waitpid(child, &status, WNOHANG);
    if (ended) return ended == child ? status == 0 : errno == ECHILD;
    ty_pause(POLL_MILLISECONDS, stopping);
  }
  kill(-child, SIGKILL);
  waitpid(child, NULL, 0);
  return false;
}

bool ty_compile(const ty_text *source, ty_isa isa, const char *folder, const char *library,
                const atomic_bool *stopping) {
  char file[TY_CACHE_PATH + 16], temporary[TY_CACHE_PATH + 16];
  snprintf(file, sizeof file, "%s/kernels.c", folder);
  snprintf(temporary, sizeof temporary, "TMPDIR=%s", folder);
  const char *chosen = getenv("TYCHO_CC"), *path = getenv("PATH");
  const char *words[MOST_WORDS] = {chosen && *chosen ? chosen : "cc", "-o", library, file, "-lm"};
  list_options(isa, words + 5);
  ty_text search = {0};
  ty_text_printf(&search, "PATH=%s", path ? path : "/usr/bin:/bin");
  pid_t child = !search.failed && write_source(file, source)
                    ? spawn(words, (char *[]){search.data, temporary, NULL})
                    : -1;
  ty_text_free(&search);
  if (child <= 0) return false;
  setpriority(PRIO_PGRP, child, NICENESS);
  return await(child, stopping);
}
