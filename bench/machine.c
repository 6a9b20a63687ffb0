// What the machine can do, in the turns that bench/turns.py describes: OpenBLAS's matrix product,
// a number of operations at the peak rate of FMAs, and one read of a number of bytes.
#include <cblas.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 12 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#else
enum { LANES = 4, CHAINS = 16 };
#endif
typedef float vector __attribute__((vector_size(4 * LANES)));

static char loaded[256];
static void *a, *b, *c;
static volatile float sink;

static long setting(const char *key) {
  char pattern[32];
  snprintf(pattern, sizeof pattern, " %s=", key);
  const char *found = strstr(loaded, pattern);
  return found ? atol(found + strlen(pattern)) : 0;
}

static void *filled(void *old, long count, long bits) {
  free(old);
  void *data = aligned_alloc(64, (count * bits / 8 / 64 + 1) * 64);
  if (!data) exit(EXIT_FAILURE);
  for (long i = 0; i < count; i++) {
    double value = rand() / (double)RAND_MAX - 0.5;
    if (bits == 64) ((double *)data)[i] = value;
    else ((float *)data)[i] = (float)value;
  }
  return data;
}

static void keep(const vector *sums, int count) {
  for (int i = 0; i < count; i++)
    for (int lane = 0; lane < LANES; lane++) sink += sums[i][lane];
}

// The chains are independent, and enough to hide the latency of an FMA.
static void fma_peak(long repeats) {
  long turns = setting("flops") * repeats / (2L * LANES * CHAINS * omp_get_max_threads());
#pragma omp parallel
  {
    vector sums[CHAINS], result[CHAINS], half = (vector){0} + (sink * 0 + 0.5f);
    for (int i = 0; i < CHAINS; i++) sums[i] = half * (float)(i + 3);
    for (long turn = 0; turn < turns; turn++)
#pragma GCC unroll 16
      for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * half + half;
    for (int i = 0; i < CHAINS; i++) result[i] = sums[i];
    keep(result, CHAINS);
  }
}

// Each thread reads its own share again and again, from whichever cache that fits in.
static void stream(long repeats) {
  enum { WAYS = 8 };
  long share = setting("bytes") / (long)sizeof(vector) / omp_get_max_threads();
#pragma omp parallel
  {
    const vector *data = (const vector *)a + share * omp_get_thread_num();
    vector sums[WAYS] = {0}, result[WAYS];
    for (long turn = 0; turn < repeats; turn++)
      for (long at = 0; at + WAYS <= share; at += WAYS)
#pragma GCC unroll 8
        for (int i = 0; i < WAYS; i++) sums[i] += data[at + i];
    for (int i = 0; i < WAYS; i++) result[i] = sums[i];
    keep(result, WAYS);
  }
}

// A product with one row or column goes to gemv, as a careful caller would send it.
#define PRODUCT(type, gemm, gemv)                                                                  \
  do {                                                                                             \
    type *x = (type *)a + i * m * k, *y = (type *)b + i * k * n, *z = (type *)c + i * m * n;       \
    if (n == 1) gemv(CblasRowMajor, op[ta], ta ? k : m, lda, 1, x, lda, y, 1, 0, z, 1);            \
    else if (m == 1) gemv(CblasRowMajor, op[!tb], tb ? n : k, ldb, 1, y, ldb, x, 1, 0, z, 1);      \
    else gemm(CblasRowMajor, op[ta], op[tb], m, n, k, 1, x, lda, y, ldb, 0, z, n);                 \
  } while (0)

static void matmul(long repeats) {
  const CBLAS_TRANSPOSE op[] = {CblasNoTrans, CblasTrans};
  long m = setting("m"), n = setting("n"), k = setting("k"), batch = setting("batch");
  long ta = setting("ta"), tb = setting("tb"), bits = setting("bits");
  long lda = ta ? m : k, ldb = tb ? k : n;
  for (long turn = 0; turn < repeats; turn++)
    for (long i = 0; i < batch; i++) {
      if (bits == 64) PRODUCT(double, cblas_dgemm, cblas_dgemv);
      else PRODUCT(float, cblas_sgemm, cblas_sgemv);
    }
}

typedef void work(long repeats);

static work *load(const char *text) {
  snprintf(loaded, sizeof loaded, "%s", text);
  if (setting("flops")) return fma_peak;
  if (setting("bytes")) return a = filled(a, setting("bytes") / 4, 32), stream;
  long m = setting("m"), n = setting("n"), k = setting("k"), batch = setting("batch");
  a = filled(a, batch * m * k, setting("bits"));
  b = filled(b, batch * k * n, setting("bits"));
  c = filled(c, batch * m * n, setting("bits"));
  return matmul;
}

int main(void) {
  char line[sizeof loaded];
  work *run = NULL;
  long repeats;
  while (fgets(line, sizeof line, stdin)) {
    if (strncmp(line, "load ", 5) == 0) {
      run = load(line);
      run(3);
      puts("= ready");
    } else if (run && sscanf(line, "time %ld", &repeats) == 1) {
      double start = omp_get_wtime();
      run(repeats);
      printf("= %g\n", (omp_get_wtime() - start) / (double)repeats);
    } else {
      printf("= %s, on %d threads\n", openblas_get_config(), openblas_get_num_threads());
    }
    fflush(stdout);
  }
}
