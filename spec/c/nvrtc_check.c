// `nvrtc_check FOLDER` compiles the sources that TYCHO_GPU_SOURCES has put there to cubins, with
// the real NVRTC and with the dialect and options of the CUDA driver. No GPU is needed.
//
// A file is a prelude and then pieces: generated kernels, or one file of written ones. Each piece
// is compiled and counted once. Generated ones are joined, as the backend joins them, since NVRTC
// takes longer to start than to compile one.
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/gpu/cuda/compile.h"
#include "src/base/map.h"
#include "src/base/vec.h"

enum { ARCHITECTURE = 80, MOST_JOINED = 48, MOST_THREADS = 16 };
static const char START[] = "#define NAME ";

typedef struct piece {
  const char *file, *prelude, *text;
} piece;

typedef struct batch {
  piece pieces[MOST_JOINED];
  int count;
} batch;

static ty_cuda_compiler compiler;
static ty_arena arena;
static ty_map seen;
static TY_VEC(batch *) batches;
static atomic_size_t next;
static atomic_int passed, failed;

static void require(bool holds, const char *problem, const char *name) {
  if (holds) return;
  fprintf(stderr, "nvrtc: %s %s\n", problem, name);
  _Exit(1);
}

// Equal texts get one copy.
static const char *keep(const char *text, size_t length, bool *is_new) {
  uint64_t key = ty_hash_bytes(0, text, length);
  char *kept = ty_map_get(&seen, key);
  if ((*is_new = !kept)) kept = ty_arena_substring(&arena, text, length);
  require(kept && ty_map_set(&seen, key, kept), "out of", "memory");
  return kept;
}

static void add_piece(piece p) {
  static batch *joined;
  bool is_generated = strstr(p.text, "\nKERNEL(NAME)");
  batch *b = is_generated ? joined : NULL;
  if (!b || b->count == MOST_JOINED || b->pieces[0].prelude != p.prelude)
    require((b = TY_NEW(&arena, batch, 1)) && TY_VEC_PUSH(&batches, b), "out of", "memory");
  if (is_generated) joined = b;
  b->pieces[b->count++] = p;
}

static void add_file(const char *folder, const char *name) {
  char path[8192], *source = NULL;
  size_t room = 0;
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "r");
  require(file && getdelim(&source, &room, 0, file) > 0, "cannot read", path);
  fclose(file);
  const char *start = strstr(source, START), *end;
  if (!start) start = source;
  bool is_new;
  piece p = {keep(name, strlen(name), &is_new), keep(source, start - source, &is_new)};
  for (; *start; start = end) {
    if (!(end = strstr(start + 1, START))) end = strchr(start, 0);
    p.text = keep(start, end - start, &is_new);
    if (is_new) add_piece(p);
  }
  free(source);
}

static void check(const piece *pieces, int count) {
  ty_text source = {0}, binary = {0};
  ty_text_printf(&source, "%s%s", ty_cuda_dialect, pieces->prelude);
  for (int i = 0; i < count; i++) ty_text_add(&source, pieces[i].text);
  ty_status status =
      source.failed ? ty_out_of_memory() : ty_cuda_compile(&compiler, source.data, &binary);
  if (!status) {
    passed += count;
  } else if (count > 1) {
    check(pieces, count / 2);
    check(pieces + count / 2, count - count / 2);
  } else {
    failed++;
    printf("FAIL  %s: %s\n", pieces->file, status->message);
  }
  ty_error_free(status);
  ty_text_free(&source);
  ty_text_free(&binary);
}

static void *work(void *unused) {
  for (size_t i; (i = next++) < batches.count;)
    check(batches.items[i]->pieces, batches.items[i]->count);
  return NULL;
}

int main(int count, char **words) {
  require(count == 2, "usage:", "nvrtc_check FOLDER");
  ty_status status = ty_cuda_compiler_open(&compiler, ARCHITECTURE, TY_CUDA_NEWEST);
  if (status) {
    printf("nvrtc: skipped (%s)\n", status->message);
    ty_error_free(status);
    return 0;
  }
  DIR *folder = opendir(words[1]);
  require(folder, "cannot read", words[1]);
  for (struct dirent *file; (file = readdir(folder));)
    if (file->d_name[0] != '.') add_file(words[1], file->d_name);
  closedir(folder);
  require(batches.count, "there are no sources in", words[1]);

  pthread_t threads[MOST_THREADS];
  long wanted = TY_MIN(sysconf(_SC_NPROCESSORS_ONLN) - 1, MOST_THREADS);
  int started = 0;
  while (started < wanted && !pthread_create(&threads[started], NULL, work, NULL)) started++;
  work(NULL);
  while (started--) pthread_join(threads[started], NULL);
  printf("nvrtc: %d passed, %d failed\n", passed, failed);
  return failed > 0;
}
