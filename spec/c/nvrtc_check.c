// `nvrtc_check FOLDER` compiles each file there to a cubin, with the real NVRTC and with the dialect
// and options of the CUDA driver. TYCHO_GPU_SOURCES makes such a folder. No GPU is needed.
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/gpu/cuda/compile.h"

enum { ARCHITECTURE = 80, MOST_THREADS = 16 };

static ty_cuda_compiler compiler;
static const char *folder;
static struct dirent **files;
static int file_count;
static atomic_int next, failed;

static ty_status read_source(const char *name, ty_text *source) {
  char buffer[8192];
  snprintf(buffer, sizeof buffer, "%s/%s", folder, name);
  FILE *file = fopen(buffer, "r");
  if (!file) return ty_fail(TY_NOT_FOUND, "cannot open it");
  ty_text_printf(source, "%s#line 1 \"%s\"\n", ty_cuda_dialect, name);
  for (size_t size; (size = fread(buffer, 1, sizeof buffer, file));)
    ty_text_append(source, buffer, size);
  fclose(file);
  return source->failed ? ty_out_of_memory() : TY_OK;
}

static void *work(void *unused) {
  for (int i; (i = next++) < file_count;) {
    ty_text source = {0}, binary = {0};
    ty_status status = read_source(files[i]->d_name, &source);
    if (!status) status = ty_cuda_compile(&compiler, source.data, &binary);
    if (status) failed++, printf("FAIL  %s: %s\n", files[i]->d_name, status->message);
    ty_error_free(status);
    ty_text_free(&source);
    ty_text_free(&binary);
    free(files[i]);
  }
  return NULL;
}

static int is_visible(const struct dirent *file) { return file->d_name[0] != '.'; }

int main(int count, char **words) {
  if (count != 2) return fputs("usage: nvrtc_check FOLDER\n", stderr), 2;
  folder = words[1];
  ty_status status = ty_cuda_compiler_open(&compiler, ARCHITECTURE, TY_CUDA_NEWEST);
  if (status) {
    printf("nvrtc: skipped (%s)\n", status->message);
    ty_error_free(status);
    return 0;
  }
  file_count = scandir(folder, &files, is_visible, alphasort);
  if (file_count <= 0) return printf("nvrtc: there are no files in %s\n", folder), 1;

  pthread_t threads[MOST_THREADS];
  long wanted = sysconf(_SC_NPROCESSORS_ONLN) - 1;
  int started = 0;
  while (started < wanted && started < MOST_THREADS &&
         !pthread_create(&threads[started], NULL, work, NULL))
    started++;
  work(NULL);
  while (started--) pthread_join(threads[started], NULL);
  free(files);
  printf("nvrtc: %d passed, %d failed\n", file_count - failed, failed);
  return failed > 0;
}
