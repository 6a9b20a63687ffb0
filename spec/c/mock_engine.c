// For the specs: the engine "mock", which interprets a few of ONNX's ops, in doubles. Like many
// runtimes it counts a negative index from the end. Its options:
//   log=FILE   appends a line to the file for each build, run and free
//   fail=OP    fails in each run of a node of this type; for "build", in building a model that has
//   one
//              that is no Identity
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <onnx.pb-c.h>
#include <tycho_plugin.h>

#define IS(a, b) (strcmp(a, b) == 0)
#define FAIL(failure, ...) (snprintf((failure)->message, sizeof(failure)->message, __VA_ARGS__), 0)

typedef struct mock {
  Onnx__ModelProto *model;
  char log[512], fail[32];
} mock;

typedef struct value {
  const char *name;
  tycho_type type; // only its shape counts
  size_t count;
  double *at;
} value;

static void note(const mock *m, const char *what, size_t first, size_t second) {
  FILE *file = *m->log ? fopen(m->log, "a") : NULL;
  if (file) fprintf(file, what, first, second), fclose(file);
}

static bool supports(const char *op, const tycho_type *inputs, size_t n_inputs,
                     const tycho_type *outputs, size_t n_outputs) {
  static const char *const ops[] = {"identity", "add", "sub", "mul", "neg", "relu", "take", NULL};
  for (int i = 0; ops[i]; i++)
    if (IS(op, ops[i])) return outputs[0].dtype == TYCHO_F32;
  return false;
}

static void free_mock(void *built) {
  mock *m = built;
  if (m->model) note(m, "free\n", 0, 0), onnx__model_proto__free_unpacked(m->model, NULL);
  free(m);
}

static void *build(const tycho_build_call *call) {
  mock *m = calloc(1, sizeof *m);
  for (const tycho_engine_option *option = call->options; option->name; option++)
    if (IS(option->name, "log")) snprintf(m->log, sizeof m->log, "%s", option->value);
    else if (IS(option->name, "fail")) snprintf(m->fail, sizeof m->fail, "%s", option->value);
    else return (void)FAIL(call->failure, "no option '%s'", option->name), free(m), NULL;
  m->model = onnx__model_proto__unpack(NULL, call->model_size, call->model);
  const Onnx__GraphProto *graph = m->model->graph;
  if (IS(m->fail, "build") && graph->n_node && !IS(graph->node[0]->op_type, "Identity"))
    return (void)FAIL(call->failure, "told not to"), free_mock(m), NULL;
  note(m, "build inputs=%zu threads=%zu\n", graph->n_input, call->threads);
  return m;
}

static void allocate(value *x, const char *name, const tycho_type *type) {
  *x = (value){name, *type, 1};
  for (int axis = 0; axis < type->rank; axis++) x->count *= type->shape[axis];
  x->at = calloc(x->count, sizeof(double));
}

static void load(value *x, const char *name, const tycho_type *type, const void *data) {
  allocate(x, name, type);
  for (size_t i = 0; i < x->count; i++)
    x->at[i] =
        type->dtype == TYCHO_F32 ? ((const float *)data)[i] : (double)((const int64_t *)data)[i];
}

static void load_initializer(value *x, const Onnx__TensorProto *proto) {
  tycho_type type = {proto->data_type == 1 ? TYCHO_F32 : TYCHO_I64, (int)proto->n_dims};
  for (int axis = 0; axis < type.rank; axis++) type.shape[axis] = proto->dims[axis];
  load(x, proto->name, &type, proto->raw_data.data);
}

static const value *find(const value *values, const char *name) {
  while (!IS(values->name, name)) values++;
  return values;
}

static double arithmetic(const char *op, double a, double b, double c) {
  return IS(op, "Add")              ? a + b
         : IS(op, "Sub")            ? a - b
         : IS(op, "Mul")            ? a * b
         : IS(op, "Neg")            ? -a
         : IS(op, "Relu")           ? (a < 0 ? 0 : a)
         : IS(op, "Less")           ? a < b
         : IS(op, "GreaterOrEqual") ? a >= b
         : IS(op, "Or")             ? a || b
         : IS(op, "Where")          ? (a ? b : c)
                                    : a; // Identity and Cast
}

// On the first axis.
static void gather(value *y, const char *name, const value *x, const value *indices) {
  tycho_type type = indices->type;
  for (int axis = 1; axis < x->type.rank; axis++) type.shape[type.rank++] = x->type.shape[axis];
  allocate(y, name, &type);
  int64_t rows = x->type.shape[0], width = (int64_t)x->count / rows;
  for (size_t i = 0; i < y->count; i++)
    y->at[i] = x->at[((int64_t)indices->at[i / width] % rows + rows) % rows * width + i % width];
}

// Operands broadcast only over leading axes.
static void compute(const Onnx__NodeProto *node, const value *values, value *y) {
  const value *in[3], *largest = NULL;
  for (size_t i = 0; i < 3; i++) {
    in[i] = find(values, node->input[i < node->n_input ? i : 0]);
    if (!largest || in[i]->type.rank > largest->type.rank) largest = in[i];
  }
  if (IS(node->op_type, "Gather")) {
    gather(y, node->output[0], in[0], in[1]);
  } else if (IS(node->op_type, "Shape")) {
    load(y, node->output[0], &(tycho_type){TYCHO_I64, 1, {in[0]->type.rank}}, in[0]->type.shape);
  } else if (IS(node->op_type, "ReduceMax")) {
    allocate(y, node->output[0], &(tycho_type){0});
    for (size_t i = 0; i < in[0]->count; i++) y->at[0] = y->at[0] || in[0]->at[i];
  } else {
    allocate(y, node->output[0], &largest->type);
    for (size_t i = 0; i < y->count; i++)
      y->at[i] = arithmetic(node->op_type, in[0]->at[i % in[0]->count], in[1]->at[i % in[1]->count],
                            in[2]->at[i % in[2]->count]);
  }
}

static bool run(void *built, const tycho_kernel_call *call) {
  const mock *m = built;
  const Onnx__GraphProto *graph = m->model->graph;
  note(m, "run inputs=%zu outputs=%zu\n", call->n_inputs, call->n_outputs);
  for (size_t i = 0; i < graph->n_node; i++)
    if (IS(graph->node[i]->op_type, m->fail))
      return FAIL(call->failure, "the node '%s' broke", graph->node[i]->name);
  value *values = calloc(graph->n_input + graph->n_initializer + graph->n_node, sizeof *values);
  value *next = values;
  for (size_t i = 0; i < graph->n_input; i++)
    load(next++, graph->input[i]->name, &call->inputs[i].type, call->inputs[i].data);
  for (size_t i = 0; i < graph->n_initializer; i++) load_initializer(next++, graph->initializer[i]);
  for (size_t i = 0; i < graph->n_node; i++) compute(graph->node[i], values, next++);
  for (size_t k = 0; k < graph->n_output; k++) {
    const value *y = find(values, graph->output[k]->name);
    const tycho_array *out = &call->outputs[k];
    for (size_t i = 0; i < y->count; i++)
      if (out->type.dtype == TYCHO_F32) ((float *)out->data)[i] = (float)y->at[i];
      else ((int32_t *)out->data)[i] = (int32_t)y->at[i];
  }
  while (next > values) free((--next)->at);
  free(values);
  return true;
}

const tycho_plugin tycho_plugin_entry = {
    TYCHO_PLUGIN_INTERFACE, "mock_engine",
    .engines = (const tycho_engine[]){{"mock", supports, build, run, free_mock}, {0}}};
