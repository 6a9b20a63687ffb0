// Drives the CUDA driver itself through cases that a script cannot arrange: `cuda_check CASE`
// prints numbers, for spec/gpu/cuda_spec.lua to judge. It needs a GPU, or mock_cuda.c.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/runtime/driver.h"

extern const ty_driver ty_cuda_driver;

static const char SOURCE[] =
    "#define GROUP 128\n"
    "KERNEL(add)(ARRAY(to), ARRAY(from), i64 number) {\n"
    "  SHARED float seen[GROUP];\n"
    "  seen[MEMBER] = AT(float, from)[MEMBER % 4];\n"
    "  BARRIER;\n"
    "  if (MEMBER < 4) AT(float, to)[MEMBER] = seen[MEMBER + 4] + number;\n"
    "}\n"
    "KERNEL(count)(ARRAY(total)) { if (!MEMBER) ++*AT(float, total); }\n";

static const ty_driver *const driver = &ty_cuda_driver;
static ty_session *session;
static ty_device_facts facts;
static void *add_kernel, *count_kernel;

static void must(ty_status status) {
  if (!status) return;
  printf("%s: %s\n", ty_error_kind_name(status->kind), status->message);
  if (status->hint) printf("hint: %s\n", status->hint);
  fflush(stdout);
  _Exit(1);
}

static float *make(const float *values, size_t count) {
  float *memory = driver->allocate(session, 32 * sizeof(float));
  must(driver->upload(session, memory, values, count * sizeof(float)));
  return memory;
}

static float *make_square(void) { return make((float[]){1, 2, 3, 4, 5}, 5); }

static void show(const float *memory, int count) {
  float values[32];
  must(driver->download(session, values, memory, count * sizeof(float)));
  for (int i = 0; i < count; i++) printf("%g%c", values[i], i + 1 < count ? ' ' : '\n');
}

static void add(float *to, const float *from, int64_t number) {
  ty_gpu_argument arguments[] = {{true, {to}}, {true, {from}}, {.number = number}};
  must(driver->launch(session, add_kernel, 1, arguments, 3));
}

static void multiply(ty_gpu_product product) {
  if (!driver->can_multiply(session)) must(ty_fail(TY_NOT_FOUND, "no cuBLAS"));
  must(driver->multiply(session, &product));
}

// Prints x x + number + 1, for a matrix x of 2 by 2.
static void step(const float *x, float *y, int64_t number) {
  driver->begin_run(session);
  multiply((ty_gpu_product){TY_F32, 1, 2, 2, 2, {x, false, 2}, {x, false, 2}, y + 8});
  add(y + 4, y + 8, number);
  add(y, y + 4, 1);
  must(driver->end_run(session));
  show(y, 4);
}

// The number changes, then the operand of the product, and then its alignment.
static void *steps(void *unused) {
  float *x = make_square(), *other = make((float[]){2, 0, 0, 2}, 4), *y = make_square();
  const float *operands[] = {x, x, x, x, other, x + 1, x + 1, x + 1, x + 1};
  for (int i = 0; i < 9; i++) step(operands[i], y, i < 3 ? 0 : 10);
  driver->release(session, x);
  driver->release(session, other);
  driver->release(session, y);
  return NULL;
}

static void steps_on_a_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, steps, NULL);
  pthread_join(thread, NULL);
}

static void products(void) {
  float *x = make((float[]){1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, 12), *y = make_square();
  const ty_gpu_product cases[] = {
      {TY_F32, 1, 2, 1, 3, {x, false, 4}, {x, false, 2}, y},
      {TY_F32, 1, 2, 3, 2, {x, true, 3}, {x, false, 3}, y},
      {TY_F32, 1, 1, 2, 3, {x, false, 0}, {x, true, 4}, y},
      {TY_F32, 2, 2, 1, 2, {x, false, 2, 4}, {x, true, 1, 0}, y},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    multiply(cases[i]);
    show(y, cases[i].batch * cases[i].m * cases[i].n);
  }
  driver->release(session, x);
  driver->release(session, y);
}

// There is room for only one of the large blocks at a time.
static void releases(void) {
  float *y = make_square();
  driver->begin_run(session);
  for (int i = 0; i < 3; i++) {
    float *large = driver->allocate(session, facts.memory / 3 * 2);
    if (!large) must(ty_fail(TY_RESOURCE_EXHAUSTED, "no room"));
    add(large, y, 1);
    add(y, large, 1);
    driver->release(session, large);
  }
  must(driver->end_run(session));
  show(y, 4);
  driver->release(session, y);
}

static void run_of(float *y, int length) {
  driver->begin_run(session);
  for (int i = 0; i < length; i++)
    must(driver->launch(session, count_kernel, 1, &(ty_gpu_argument){true, {y}}, 1));
  must(driver->end_run(session));
}

// A hundred sequences, twice each, and one very long one.
static void variety(void) {
  float *y = make_square();
  for (int i = 0; i < 200; i++) run_of(y, 3 + i / 2);
  run_of(y, 5000);
  show(y, 1);
  driver->release(session, y);
}

int main(int count, char **words) {
  must(driver->open(&session, &facts));
  ty_text source = {0}, binary = {0};
  void *module;
  ty_text_printf(&source, "%s%s", driver->dialect, SOURCE);
  must(driver->compile(session, source.data, &binary));
  must(driver->load(session, &binary, &module));
  must(driver->find(session, module, "add", &add_kernel));
  must(driver->find(session, module, "count", &count_kernel));
  ty_text_free(&source);
  ty_text_free(&binary);

  const char *name = count > 1 ? words[1] : "";
  if (!strcmp(name, "steps")) steps_on_a_thread();
  else if (!strcmp(name, "products")) products();
  else if (!strcmp(name, "releases")) releases();
  else if (!strcmp(name, "variety")) variety();
  else printf("%s, %s\n", facts.name, facts.version);
  driver->close(session);
}
