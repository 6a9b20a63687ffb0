// For the specs: a host that sees only tycho.h and libtycho. `api_check NAME` makes one check, in a
// folder with the files of api_spec.lua, and prints what is wrong; `api_check all` makes each.
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tycho.h"
#ifdef HAS_DLPACK
#include <dlpack/dlpack.h>
#endif

static _Thread_local tycho_context *context;
static _Thread_local tycho_builder *b;

static void require(bool holds, int line, const char *what) {
  if (holds) return;
  printf("api_check.c:%d: %s\n", line, what);
  exit(1);
}

static void fails(tycho_error *error, tycho_error_kind kind, const char *part, int line) {
  require(error, line, "it succeeded");
  require(tycho_error_kind_of(error) == kind && strstr(tycho_error_report(error), part), line,
          tycho_error_report(error));
  tycho_error_free(error);
}

static void succeeds(tycho_error *error, int line) {
  require(!error, line, tycho_error_report(error));
}

#define CHECK(...) require(__VA_ARGS__, __LINE__, #__VA_ARGS__)
#define OK(call) succeeds(call, __LINE__)
#define FAILS(kind, part, call) fails(call, TYCHO_##kind, part, __LINE__)
#define INVALID(part, call) FAILS(INVALID_ARGUMENT, part, call)
#define LIST(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define VALUES(...) LIST(tycho_value *, __VA_ARGS__)
#define APPLY(op, options, ...) tycho_apply(TYCHO_HERE(b), op, options, VALUES(__VA_ARGS__))
#define F32(rank, ...) (&(tycho_type){TYCHO_F32, rank, {__VA_ARGS__}})
#define HOLDS(tensor, ...) CHECK(holds(tensor, LIST(float, __VA_ARGS__)))

// Frees the tensor.
static bool holds(tycho_tensor *tensor, const float *wanted, size_t count) {
  tycho_type type = tycho_tensor_type(tensor);
  size_t own = type.dtype == TYCHO_F32;
  for (int i = 0; i < type.rank; i++) own *= type.shape[i];
  bool same = own == count;
  for (size_t i = 0; same && i < count; i++)
    same = fabsf(((const float *)tycho_tensor_data(tensor))[i] - wanted[i]) < 1e-4F;
  tycho_tensor_free(tensor);
  return same;
}

static tycho_tensor *borrow(const tycho_type *type, const void *data) {
  tycho_tensor *tensor;
  OK(tycho_tensor_borrow(context, type, data, NULL, NULL, &tensor));
  return tensor;
}

static tycho_program *load(const char *path) {
  tycho_program *program;
  OK(tycho_program_load(context, path, &program));
  return program;
}

// Begins a builder, and gives its input.
static tycho_value *begin(const tycho_type *type) {
  OK(tycho_builder_new(context, &b));
  return tycho_data(TYCHO_HERE(b), "x", type);
}

static tycho_program *finish(tycho_value *output) {
  tycho_program *program;
  OK(tycho_builder_finish(b, &output, 1, &program));
  return program;
}

static tycho_value *variable(const char *name, const tycho_type *type, const float *data) {
  tycho_tensor *first = borrow(type, data);
  tycho_value *made = tycho_variable(b, name, first);
  tycho_tensor_free(first);
  return made;
}

static tycho_tensor *run(tycho_program *program, const tycho_type *type, const void *data) {
  tycho_tensor *x = borrow(type, data), *y;
  OK(tycho_run(program, &x, 1, &y, 1));
  tycho_tensor_free(x);
  return y;
}

static tycho_tensor *run_once(tycho_value *output, const tycho_type *type, const void *data) {
  tycho_program *program = finish(output);
  tycho_tensor *y = run(program, type, data);
  tycho_program_free(program);
  return y;
}

static void count_call(void *calls) { ++*(int *)calls; }

static void tensors(void) {
  float data[] = {1, 2, 3, 4};
  int releases = 0;
  tycho_tensor *copy, *borrowed;
  OK(tycho_tensor_copy(context, F32(2, 2, 2), data, &copy));
  OK(tycho_tensor_borrow(context, F32(1, 4), data, count_call, &releases, &borrowed));
  data[0] = 9;
  CHECK(tycho_tensor_data(borrowed) == data && tycho_tensor_type(copy).rank == 2);
  HOLDS(copy, 1, 2, 3, 4);
  CHECK(releases == 0);
  HOLDS(borrowed, 9, 2, 3, 4);
  CHECK(releases == 1);
  OK(tycho_tensor_copy(context, &(tycho_type){TYCHO_BOOL, 1, {2}}, "\0\7", &copy));
  CHECK(memcmp(tycho_tensor_data(copy), "\0\1", 2) == 0);
  tycho_tensor_free(copy);
  INVALID("a multiple of 4 bytes", tycho_tensor_borrow(context, F32(1, 2), (char *)data + 1,
                                                       count_call, &releases, &borrowed));
  CHECK(!borrowed && releases == 1);
  HOLDS(run_once(APPLY("sum", NULL, begin(F32(1, -1))), F32(1, 0), NULL), 0);
}

static void saved(void) {
  tycho_program *program = load("affine.tycho");
  tycho_type type;
  CHECK(tycho_input_count(program) == 2 && tycho_output_count(program) == 2);
  CHECK(!strcmp(tycho_input(program, 0, &type), "x"));
  CHECK(type.dtype == TYCHO_F32 && type.rank == 2 && type.shape[0] == -1 && type.shape[1] == 2);
  CHECK(!strcmp(tycho_input(program, 1, NULL), "row") && !tycho_input(program, 2, &type));
  CHECK(!strcmp(tycho_output(program, 0, NULL), "y") && !tycho_output(program, 2, NULL));
  float x[] = {1, 1, 2, 0};
  int64_t row = 3;
  tycho_tensor *in[] = {borrow(F32(2, 2, 2), x), borrow(&(tycho_type){TYCHO_I64}, &row)}, *out[2];

  tycho_error *error = tycho_run(program, in, 2, out, 2);
  CHECK(!out[0] && !out[1] && tycho_error_kind_of(error) == TYCHO_OUT_OF_RANGE);
  printf("%s:%d %s #%d\n", tycho_error_file(error), tycho_error_line(error), tycho_error_op(error),
         (int)tycho_error_op_id(error));
  CHECK(strstr(tycho_error_report(error), tycho_error_message(error)));
  tycho_error_free(error);

  row = 2;
  OK(tycho_run(program, in, 2, out, 2));
  HOLDS(out[0], 4, 6, 2, 4);
  HOLDS(out[1], 2, 4);
  INVALID("takes 2 inputs, not 1", tycho_run(program, in, 1, out, 2));
  INVALID("gives 2 outputs, not 1", tycho_run(program, in, 2, out, 1));
  INVALID("'x' must be f32[n, 2]", tycho_run(program, (tycho_tensor *[]){in[1], in[1]}, 2, out, 2));
  INVALID("for 'row', is NULL", tycho_run(program, (tycho_tensor *[]){in[0], NULL}, 2, out, 2));
  OK(tycho_program_save(program, "again.tycho"));
  FAILS(NOT_FOUND, "none/p.tycho", tycho_program_save(program, "none/p.tycho"));
  tycho_tensor_free(in[0]), tycho_tensor_free(in[1]), tycho_program_free(program);

  FAILS(NOT_FOUND, "none.tycho", tycho_program_load(context, "none.tycho", &program));
  INVALID("not a saved program", tycho_program_load(context, "w.safetensors", &program));
  FAILS(UNIMPLEMENTED, "convert it", tycho_program_load(context, "model.onnx", &program));
  CHECK(!program);
  program = load("sparse.tycho");
  FAILS(UNIMPLEMENTED, "only dense", tycho_run(program, NULL, 0, out, 1));
  tycho_program_free(program);
}

// A copy would not fit under the cap.
static void no_copy(void) {
  enum { COUNT = 1 << 18 };
  float *data = calloc(COUNT, sizeof *data);
  OK(tycho_limit_memory(context, COUNT));
  tycho_program *program = finish(APPLY("max", NULL, begin(F32(1, COUNT))));
  tycho_tensor *x = borrow(F32(1, COUNT), data), *y;
  for (int i = 1; i <= 3; i++) {
    data[COUNT - i] = (float)i;
    OK(tycho_run(program, &x, 1, &y, 1));
    HOLDS(y, (float)i);
  }
  tycho_tensor_free(x), tycho_program_free(program), free(data);
}

// A product in a loop packs a weight that the loop does not change.
static void no_stale_forms(void) {
  enum { SIZE = 64 };
  static float weight[SIZE * SIZE];
  tycho_program *program = load("powers.tycho");
  tycho_tensor *x = borrow(F32(2, SIZE, SIZE), weight), *y;
  for (int n = 1; n <= 3; n++) {
    for (int i = 0; i < SIZE; i++) weight[i * SIZE + i] = (float)n;
    OK(tycho_run(program, &x, 1, &y, 1));
    HOLDS(y, (float)(n * n * n * n));
  }
  tycho_tensor_free(x), tycho_program_free(program);
}

static void no_aliases(void) {
  float data[] = {1, 2, 3, 4};
  tycho_tensor *same = run_once(begin(F32(1, 4)), F32(1, 4), data),
               *turned =
                   run_once(APPLY("transpose", NULL, begin(F32(2, 2, 2))), F32(2, 2, 2), data);
  // Each run gives the input of the one before, and 10 more.
  tycho_value *x = begin(F32(1, 4)), *last = variable("last", F32(1, 4), data);
  tycho_tensor *fixed = borrow(F32(0, 0), &(float){10});
  tycho_value *y = APPLY("add", NULL, last, tycho_constant(b, fixed));
  *(float *)tycho_tensor_data(fixed) = 0;
  tycho_tensor_free(fixed);
  tycho_assign(b, last, x);
  tycho_program *program = finish(y);
  data[0] = 5;
  HOLDS(same, 1, 2, 3, 4);
  HOLDS(turned, 1, 3, 2, 4);
  HOLDS(run(program, F32(1, 4), data), 11, 12, 13, 14);
  data[0] = 6;
  HOLDS(run(program, F32(1, 4), data), 15, 12, 13, 14);
  tycho_program_free(program);

  tycho_type flags = {TYCHO_BOOL, 1, {2}};
  program = finish(begin(&flags));
  tycho_tensor *odd = borrow(&flags, "\1\2"), *out;
  INVALID("the one at [2] is 2", tycho_run(program, &odd, 1, &out, 1));
  tycho_tensor_free(odd), tycho_program_free(program);
}

static void building(void) {
  float data[] = {1, 5, 3, 4, 2, 6};
  const tycho_type *type = F32(2, 2, 3), *open = F32(2, -1, 3);
  HOLDS(run_once(APPLY("sum", "axes=[-1] keepdims=true", begin(open)), type, data), 9, 12);
  HOLDS(run_once(APPLY("clamp", NULL, begin(open), NULL, tycho_number(b, 2.5)), type, data), 1,
        2.5F, 2.5F, 2.5F, 2, 2.5F);
  HOLDS(run_once(APPLY("einsum", "spec=\"ij->j\"", begin(open)), type, data), 5, 7, 9);
  tycho_value *padded = begin(open);
  padded = APPLY("pad", "padding=[0, 0, _, 1]", padded, tycho_number(b, 9), tycho_integer(b, 0));
  HOLDS(run_once(padded, type, data), 1, 5, 3, 9, 4, 2, 6, 9);
  tycho_value *whole = begin(open);
  whole = APPLY("put", NULL, whole, tycho_integer(b, 2), tycho_number(b, 9));
  HOLDS(run_once(whole, type, data), 1, 5, 3, 9, 9, 9);
  tycho_value *x = begin(open), *top = APPLY("topk", "k=1, axis=1", x);
  tycho_value *where = APPLY("mul", NULL, tycho_result(b, top, 1), tycho_integer(b, 2));
  CHECK(tycho_value_type(where).dtype == TYCHO_I64 && tycho_value_type(x).shape[0] == -1);
  HOLDS(run_once(APPLY("concat", NULL, top, APPLY("to", "dtype=f32", where)), type, data), 4, 5, 6,
        4, 2, 4);
  x = begin(open);
  HOLDS(run_once(APPLY("ones", "shape=[_, 2]", APPLY("size", "axis=1", x)), type, data), 1, 1, 1,
        1);
}

// Fits w in w * x = 3 * x, and saves the program for a script to look at.
static void training(void) {
  tycho_value *x = begin(F32(1, -1)), *w = variable("w", F32(0, 0), &(float){0}), *slope;
  tycho_value *miss = APPLY("mul", NULL, APPLY("sub", NULL, w, tycho_number(b, 3)), x);
  tycho_gradients(b, APPLY("mean", NULL, APPLY("mul", NULL, miss, miss)), &w, 1, &slope);
  tycho_assign(b, w, APPLY("sub", NULL, w, APPLY("mul", NULL, slope, tycho_number(b, 0.1))));
  tycho_program *program = finish(w);
  for (int i = 1; i <= 3; i++)
    HOLDS(run(program, F32(1, 2), (float[]){1, 2}), 3 - 3 * powf(0.5F, (float)i));
  OK(tycho_program_save(program, "trained.tycho"));
  tycho_program_free(program);
}

static void places(void) {
  tycho_program *program;
  tycho_value *x = begin(F32(2, 2, 3));
  int line = __LINE__ + 1;
  tycho_value *y = APPLY("matmul", NULL, x, x);
  CHECK(!y && !APPLY("neg", NULL, x) && !tycho_number(b, 1));
  tycho_error *error = tycho_builder_finish(b, &y, 1, &program);
  CHECK(!program && tycho_error_line(error) == line && !strcmp(tycho_error_file(error), __FILE__));
  CHECK(!strcmp(tycho_error_op(error), "matmul"));
  INVALID("matmul: inner sizes differ", error);

  x = begin(F32(1, 2));
  y = APPLY("neg", NULL, x);
  line = __LINE__ + 1;
  y = APPLY("take", "axis=1", y, APPLY("to", "dtype=i64", x));
  program = finish(y);
  tycho_tensor *in = borrow(F32(1, 2), (float[]){1, 7}), *out;
  error = tycho_run(program, &in, 1, &out, 1);
  CHECK(tycho_error_line(error) == line && tycho_error_op_id(error) == 4);
  FAILS(OUT_OF_RANGE, "#4: ", error);
  tycho_tensor_free(in), tycho_program_free(program);
}

#define REFUSED(kind, part, call)                                                                  \
  do {                                                                                             \
    tycho_value *x = begin(F32(1, 2));                                                             \
    call;                                                                                          \
    FAILS(kind, part, tycho_builder_finish(b, &x, 1, &(tycho_program *){0}));                      \
  } while (0)
#define BAD(part, call) REFUSED(INVALID_ARGUMENT, part, call)

static void bad_calls(void) {
  tycho_value *foreign = begin(F32(0, 0)), *slope;
  tycho_builder *other = b;
  REFUSED(NOT_FOUND, "did you mean 'relu'", APPLY("rellu", NULL, x));
  REFUSED(NOT_FOUND, "no op 'yield'", APPLY("yield", NULL, x));
  REFUSED(ALREADY_EXISTS, "'x'", tycho_data(b, "x", F32(0, 0)));
  REFUSED(OUT_OF_RANGE, "below 1, not 1", tycho_result(b, x, 1));
  BAD("`op` is NULL", APPLY(NULL, NULL, x));
  BAD("operand 2 (b) is missing", APPLY("add", NULL, x));
  BAD("operand 1 (x) is missing", APPLY("sum", NULL, NULL));
  BAD("operand 2 is one too many", APPLY("neg", NULL, x, x));
  BAD("`operands` is NULL", tycho_apply(b, "neg", NULL, NULL, 1));
  BAD("another builder", APPLY("add", NULL, x, foreign));
  BAD("the op is sum(x, axes?", APPLY("sum", "axis=1", x));
  BAD("given twice", APPLY("sum", "axes=1 axes=1", x));
  BAD("listed twice", APPLY("sum", "axes=[1, -1]", x));
  BAD("column 10: expected true or false", APPLY("sum", "keepdims=2", x));
  BAD("one pair, or a pair for each axis", APPLY("pad", "padding=[1, 2, 3]", x));
  BAD("the options lack shape", APPLY("reshape", NULL, x));
  BAD("a scalar integer", APPLY("reshape", "shape=[_]", x, x));
  BAD("needs an operand", APPLY("reshape", "shape=[_, _]", x));
  BAD("can be assigned", tycho_assign(b, x, x));
  BAD("the variable is f32[]", tycho_assign(b, variable("v", F32(0, 0), &(float){0}), x));
  BAD("must have one element", tycho_gradients(b, x, &x, 1, &slope));
  BAD("not computed from `wrt[0]`", tycho_gradients(b, tycho_number(b, 1), &x, 1, &slope));
  CHECK(!slope);
  BAD("`name` is NULL", tycho_data(b, NULL, F32(0, 0)));
  BAD("must be -1, 0 or more", tycho_data(b, "y", F32(1, -2)));
  BAD("`tensor` is NULL", tycho_constant(b, NULL));
  BAD("`tensor` is NULL", tycho_variable(b, "v", NULL));
  BAD("an output is NULL", x = NULL);
  tycho_builder_free(other);
}

static void nonsense(void) {
  tycho_tensor *t;
  tycho_program *program;
  INVALID("tycho_context_new: `context` is NULL", tycho_context_new(NULL));
  INVALID("is NULL", tycho_limit_memory(NULL, 1));
  INVALID("not -1", tycho_limit_threads(context, -1));
  INVALID("`path` is NULL", tycho_load_plugin(context, NULL));
  INVALID("`context` is NULL", tycho_tensor_copy(NULL, F32(0, 0), "data", &t));
  INVALID("`type` is NULL", tycho_tensor_copy(context, NULL, "data", &t));
  INVALID("`data` is NULL", tycho_tensor_borrow(context, F32(0, 0), NULL, NULL, NULL, &t));
  INVALID("`tensor` is NULL", tycho_tensor_copy(context, F32(0, 0), "data", NULL));
  INVALID("not 9", tycho_tensor_copy(context, F32(9, 0), "data", &t));
  INVALID("not -1", tycho_tensor_copy(context, F32(1, -1), "data", &t));
  INVALID("no tycho_dtype", tycho_tensor_copy(context, &(tycho_type){(tycho_dtype)-3}, "", &t));
  FAILS(RESOURCE_EXHAUSTED, "", tycho_tensor_copy(context, F32(2, INT64_MAX, 4), "data", &t));
  INVALID("`managed` is NULL", tycho_tensor_from_dlpack(context, NULL, &t));
  INVALID("is NULL", tycho_tensor_to_dlpack(NULL, NULL));
  INVALID("`path` is NULL", tycho_program_load(context, NULL, &program));
  INVALID("`program` is NULL", tycho_program_save(NULL, "p"));
  INVALID("`program` is NULL", tycho_run(NULL, NULL, 0, &t, 1));
  INVALID("`builder` is NULL", tycho_builder_new(context, NULL));
  INVALID("`builder` is NULL", tycho_builder_finish(NULL, NULL, 0, &program));
  CHECK(!t && !program && !tycho_tensor_data(NULL) && tycho_tensor_type(NULL).rank == -1);
  CHECK(!tycho_input(NULL, 0, NULL) && !tycho_output(NULL, 0, NULL) && !tycho_at(NULL, "", 1));
  CHECK(!tycho_apply(NULL, "neg", NULL, NULL, 0) && !tycho_data(NULL, "x", NULL));
  CHECK(!tycho_error_message(NULL) && !tycho_error_file(NULL) && !tycho_error_line(NULL));
  tycho_interrupt(NULL), tycho_assign(NULL, NULL, NULL), tycho_gradients(NULL, NULL, NULL, 1, NULL);
  tycho_error_free(NULL), tycho_context_free(NULL), tycho_tensor_free(NULL);
  tycho_program_free(NULL), tycho_builder_free(NULL);
  program = finish(begin(F32(0, 0)));
  INVALID("`inputs` is NULL", tycho_run(program, NULL, 1, &t, 1));
  tycho_program_free(program);
  CHECK(!strcmp(tycho_version(), TY_VERSION));
}

static void any_order(void) {
  tycho_tensor *x, *y;
  OK(tycho_tensor_copy(context, F32(0, 0), &(float){2}, &x));
  tycho_value *input = begin(F32(0, 0));
  tycho_context_free(context);
  context = NULL;
  tycho_program *program = finish(APPLY("neg", NULL, input));
  OK(tycho_run(program, &x, 1, &y, 1));
  tycho_program_free(program);
  HOLDS(x, 2);
  HOLDS(y, -2);
}

// The copy of the output is the last thing that a run allocates.
static void memory_cap(void) {
  enum { COUNT = 1 << 16 };
  static float data[COUNT];
  tycho_value *x = begin(F32(1, COUNT)), *runs = variable("runs", F32(1, 128), data);
  tycho_assign(b, runs, APPLY("add", NULL, runs, tycho_number(b, 1)));
  tycho_program *program;
  OK(tycho_builder_finish(b, VALUES(x, runs), &program));
  tycho_tensor *in = borrow(F32(1, COUNT), data), *out[2];
  OK(tycho_limit_memory(context, sizeof data / 2));
  FAILS(RESOURCE_EXHAUSTED, "of 128", tycho_tensor_copy(context, F32(1, COUNT), data, out));
  FAILS(RESOURCE_EXHAUSTED, "cannot allocate", tycho_run(program, &in, 1, out, 2));
  OK(tycho_limit_memory(context, 0));
  OK(tycho_run(program, &in, 1, out, 2));
  CHECK(*(const float *)tycho_tensor_data(out[1]) == 1);
  tycho_tensor_free(in), tycho_tensor_free(out[0]), tycho_tensor_free(out[1]);
  tycho_program_free(program);
}

// The cap has room for the variable and the tensors, but not for the cached double beside them.
static void cache_gives_way(void) {
  enum { COUNT = 1 << 16, TENSORS = 8 };
  static float data[COUNT] = {1};
  tycho_value *x = begin(F32(1, COUNT)), *weight = variable("weight", F32(1, COUNT), data);
  tycho_value *doubled = APPLY("mul", NULL, weight, tycho_number(b, 2));
  tycho_program *program = finish(APPLY("matmul", NULL, x, doubled));
  OK(tycho_limit_memory(context, 10 * sizeof data - sizeof data / 2));
  HOLDS(run(program, F32(1, COUNT), data), 2);
  tycho_tensor *held[TENSORS];
  for (int i = 0; i < TENSORS; i++) OK(tycho_tensor_copy(context, F32(1, COUNT), data, &held[i]));
  for (int i = 0; i < TENSORS; i++) tycho_tensor_free(held[i]);
  HOLDS(run(program, F32(1, COUNT), data), 2);
  tycho_program_free(program);
}

static int count_threads(void) {
  FILE *status = fopen("/proc/self/status", "r");
  char line[256];
  int count = 0;
  while (fgets(line, sizeof line, status) && sscanf(line, "Threads: %d", &count) != 1) {
  }
  fclose(status);
  return count;
}

// With TYCHO_THREADS at 2 or more.
static void thread_cap(void) {
  static float data[512 * 256];
  tycho_value *x = begin(F32(2, 512, 256));
  tycho_program *program = finish(APPLY("softmax", NULL, x));
  int before = count_threads();
  for (int cap = 1; cap >= 0; cap--) {
    OK(tycho_limit_threads(context, cap));
    tycho_tensor_free(run(program, F32(2, 512, 256), data));
    CHECK(cap ? count_threads() == before : count_threads() > before);
  }
  tycho_program_free(program);
}

static atomic_int wanted_threads;
static atomic_bool has_enough_threads;

static void *run_until_enough_threads(void *unused) {
  static const float data[512 * 256];
  OK(tycho_context_new(&context));
  OK(tycho_limit_threads(context, 2));
  tycho_value *x = begin(F32(2, 512, 256));
  tycho_program *program = finish(APPLY("softmax", NULL, x));
  for (int i = 0; i < 100000 && !has_enough_threads; i++) {
    tycho_tensor_free(run(program, F32(2, 512, 256), data));
    if (count_threads() >= wanted_threads) has_enough_threads = true;
  }
  tycho_program_free(program);
  tycho_context_free(context);
  return unused;
}

// Once the runs of two threads have overlapped, each has a worker of its own.
static void two_crews(void) {
  pthread_t threads[2];
  wanted_threads = count_threads() + 4;
  for (int i = 0; i < 2; i++)
    CHECK(!pthread_create(&threads[i], NULL, run_until_enough_threads, NULL));
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  CHECK(has_enough_threads);
}

static void *interrupt_soon(void *target) {
  usleep(20000);
  tycho_interrupt(target);
  return NULL;
}

static void interrupt(void) {
  tycho_program *program = load("count.tycho");
  tycho_tensor *never = borrow(F32(0, 0), &(float){INFINITY}), *y;
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, interrupt_soon, context));
  FAILS(INTERRUPTED, "interrupted", tycho_run(program, &never, 1, &y, 1));
  pthread_join(thread, NULL);
  HOLDS(run(program, F32(0, 0), &(float){3}), 3);
  tycho_interrupt(context);
  FAILS(INTERRUPTED, "interrupted", tycho_run(program, &never, 1, &y, 1));
  tycho_tensor_free(never), tycho_program_free(program);
}

static void *use_plugin(void *barrier) {
  OK(tycho_context_new(&context));
  pthread_barrier_wait(barrier);
  OK(tycho_load_plugin(context, "discount.so"));
  tycho_program *program = finish(APPLY("discount", "gamma=0.5", begin(F32(1, -1))));
  for (int i = 0; i < 200; i++)
    HOLDS(run(program, F32(1, 2), (float[]){(float)i, 4}), (float)i + 2, 4);
  tycho_program_free(program), tycho_context_free(context);
  return NULL;
}

static void two_threads(void) {
  pthread_t threads[2];
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, 2);
  for (int i = 0; i < 2; i++) CHECK(!pthread_create(&threads[i], NULL, use_plugin, &barrier));
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  pthread_barrier_destroy(&barrier);
}

#ifdef HAS_DLPACK
static void count_deletion(DLManagedTensor *managed) { count_call(managed->manager_ctx); }

static void dlpack(void) {
  float data[] = {0, 1, 2, 3, 4};
  int deletions = 0;
  DLManagedTensor in = {{data, {kDLCPU}, 2, {kDLFloat, 32, 1}, (int64_t[]){2, 2}, NULL, 4},
                        &deletions,
                        count_deletion},
                  *out;
  tycho_tensor *t;
  OK(tycho_tensor_from_dlpack(context, &in, &t));
  OK(tycho_tensor_to_dlpack(t, &out));
  HOLDS(t, 1, 2, 3, 4);
  const DLTensor *given = &out->dl_tensor;
  CHECK((char *)given->data + given->byte_offset == (char *)&data[1] && deletions == 0);
  CHECK(given->ndim == 2 && given->shape[1] == 2 && given->strides[0] == 2);
  CHECK(given->device.device_type == kDLCPU && !memcmp(&given->dtype, &in.dl_tensor.dtype, 4));
  out->deleter(out);
  CHECK(deletions == 1);

  in.dl_tensor.strides = (int64_t[]){1, 2};
  OK(tycho_tensor_from_dlpack(context, &in, &t));
  HOLDS(t, 1, 3, 2, 4);
  memmove((char *)data + 1, &data[1], 4 * sizeof(float));
  in.dl_tensor.byte_offset = 1;
  OK(tycho_tensor_from_dlpack(context, &in, &t));
  HOLDS(t, 1, 3, 2, 4);
  in.dl_tensor.dtype = (DLDataType){kDLBfloat, 16, 1};
  OK(tycho_tensor_from_dlpack(context, &in, &t));
  CHECK(tycho_tensor_type(t).dtype == TYCHO_BF16 && deletions == 4);
  tycho_tensor_free(t);
  in.dl_tensor.dtype = (DLDataType){kDLUInt, 16, 1};
  OK(tycho_tensor_from_dlpack(context, &in, &t));
  CHECK(tycho_tensor_type(t).dtype == TYCHO_U16 && deletions == 5);
  tycho_tensor_free(t);

  in.dl_tensor.ndim = 9, in.dl_tensor.shape = (int64_t[9]){0};
  INVALID("not 9", tycho_tensor_from_dlpack(context, &in, &t));
  in.dl_tensor.dtype = (DLDataType){kDLComplex, 64, 1};
  FAILS(UNIMPLEMENTED, "no dtype", tycho_tensor_from_dlpack(context, &in, &t));
  in.dl_tensor.device.device_type = kDLCUDA;
  FAILS(UNIMPLEMENTED, "on the CPU", tycho_tensor_from_dlpack(context, &in, &t));
  CHECK(!t && deletions == 5);
}
#else
static void dlpack(void) { require(false, __LINE__, "this check needs libdlpack-dev"); }
#endif

int main(int argc, char **argv) {
#define NAMED(check)                                                                               \
  { #check, check }
  static const struct {
    const char *name;
    void (*run)(void);
  } checks[] = {NAMED(thread_cap), NAMED(tensors),    NAMED(saved),    NAMED(no_stale_forms),
                NAMED(no_copy),    NAMED(no_aliases), NAMED(building), NAMED(training),
                NAMED(places),     NAMED(bad_calls),  NAMED(nonsense), NAMED(any_order),
                NAMED(memory_cap), NAMED(interrupt),  NAMED(dlpack),   NAMED(two_threads),
                NAMED(two_crews), NAMED(cache_gives_way)};
  int made = 0;
  for (size_t i = 0; argc == 2 && i < sizeof checks / sizeof *checks; i++) {
    if (strcmp(argv[1], checks[i].name) != 0 && strcmp(argv[1], "all") != 0) continue;
    OK(tycho_context_new(&context));
    checks[i].run();
    tycho_context_free(context);
    made++;
  }
  return !made;
}
