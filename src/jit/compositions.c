#include "src/jit/compositions.h"

#include <stdio.h>

#include "src/build/compose.h"
#include "src/grad/flow.h"
#include "src/jit/key.h"

enum {
  MOST_ENTRIES = 64,
  // Below these the intermediate tensors stay in the processor's cache, and fusion gains nothing.
  LEAST_ELEMENTS = 1 << 15, // of the largest operand
  LEAST_BYTES = 1 << 18,    // of the intermediate tensors of one call
  // Writing this many bytes takes several times as long as compiling, so compiling then pays.
  BYTES_BEFORE_COMPILING = 1 << 23,
};

// The other optimizations may round differently, or keep a large constant.
#define WANTED_PASSES (1U << TY_DEAD_CODE | 1U << TY_MERGE | 1U << TY_FUSE)

// The calls that have one op, equal attributes and numbers, and operands of the same types.
typedef struct entry {
  ty_words key;
  uint64_t last_used;
  size_t intermediate_bytes;             // of all its eager calls
  bool stays_eager;                      // it could not be recorded
  ty_runner runner;                      // has no program until one is worth its cost
  const ty_value *inputs[TY_MAX_PARAMS]; // for each operand that is a tensor
  bool gives_list;
  ty_flow flow;
} entry;

struct ty_compositions {
  entry entries[MOST_ENTRIES];
  ty_words key; // of the call in progress
  uint64_t clock;
};

static void clear(entry *e) {
  ty_runner_forget(&e->runner);
  ty_program_release(e->runner.program);
  ty_flow_free(&e->flow);
  TY_VEC_FREE(&e->key);
  *e = (entry){0};
}

void ty_compositions_free(ty_compositions *cache) {
  if (!cache) return;
  for (size_t i = 0; i < MOST_ENTRIES; i++) clear(&cache->entries[i]);
  TY_VEC_FREE(&cache->key);
  ty_free(cache);
}

// An operand that is not a tensor is absent, or a number.
static bool is_tensor(const ty_value *x) { return x && x->tensor.buffer; }

// A primitive has several steps if it must convert its operands, or if it is a small power. The
// first eager calls show whether it has.
static bool may_have_steps(const ty_op_def *def) {
  return !def->infer || def->traits & TY_ELEMENTWISE || def->fusion >= TY_FUSED_SUM;
}

// An op without operands, such as `linspace`, has its size in an attribute.
static bool makes_many(const ty_args *args) {
  const ty_param *params = args->def->params;
  for (int i = 0; !args->n_in && params[i].name; i++)
    if (params[i].type == TY_PARAM_INT && args->attrs[i].i >= LEAST_ELEMENTS) return true;
  return false;
}

// Checking for NaNs, profiling and logging all need to see the ops one by one.
static bool is_candidate(const ty_builder *b, const ty_args *args) {
  const ty_context *context = b->context;
  if (!may_have_steps(args->def) || b->recording || b->tracer || b->status) return false;
  if (context->check_nan || context->observer || context->log || !context->jit) return false;
  bool is_large = makes_many(args);
  for (int i = 0; i < args->n_in && !is_large; i++)
    is_large = is_tensor(args->in[i]) && ty_numel(ty_type_of(args->in[i])) >= LEAST_ELEMENTS;
  if (!is_large || args->n_in > TY_MAX_PARAMS) return false;
  for (int i = 0; i < args->n_in; i++) {
    const ty_tensor *x = args->in[i] ? &args->in[i]->tensor : NULL;
    if (x && (!x->data || x->type.kind != TY_DENSE || x->type.place || !ty_tensor_is_contiguous(x)))
      return false;
  }
  return true;
}

static bool add_operand(ty_words *key, const ty_value *x) {
  if (!x) return TY_VEC_PUSH(key, 0);
  const ty_type *type = ty_type_of(x);
  ty_attr detail = {.ints = {type->rank, type->shape}};
  if (!is_tensor(x)) {
    detail.i = 0;
    memcpy(&detail.i, x->tensor.data, ty_dtype_size(type->dtype));
  }
  return TY_VEC_PUSH(key, 1 | is_tensor(x) << 1 | x->weak << 2 | type->dtype << 3) &&
         ty_key_add_attr(key, is_tensor(x) ? TY_PARAM_SHAPE : TY_PARAM_INT, &detail);
}

static bool write_key(ty_words *key, const ty_args *args) {
  key->count = 0;
  bool written = TY_VEC_PUSH(key, ty_key(args->def)) && TY_VEC_PUSH(key, args->n_in);
  for (int i = 0; i < args->n_in && written; i++) written = add_operand(key, args->in[i]);
  return written && ty_key_add_attrs(key, args);
}

// The entry of the call in progress, or NULL.
static entry *find(ty_compositions *cache) {
  for (entry *e = cache->entries; e < cache->entries + MOST_ENTRIES; e++)
    if (e->key.count == cache->key.count &&
        memcmp(e->key.items, cache->key.items, e->key.count * sizeof *e->key.items) == 0)
      return e;
  return NULL;
}

// The call in progress replaces the least recently used entry.
static entry *add(ty_compositions *cache) {
  entry *oldest = cache->entries;
  for (entry *e = cache->entries; e < cache->entries + MOST_ENTRIES; e++)
    if (e->last_used < oldest->last_used) oldest = e;
  clear(oldest);
  oldest->key = cache->key;
  cache->key = (ty_words){0};
  return oldest;
}

static ty_status record(entry *e, ty_context *context, const ty_args *args) {
  ty_recording recording;
  TY_TRY(ty_recording_open(&recording));
  recording.program->without = ~WANTED_PASSES;
  ty_builder b;
  ty_builder_begin(&b, context, &recording);
  b.origin.call = args->def->name;
  ty_value *in[TY_MAX_PARAMS];
  for (int i = 0; i < args->n_in; i++) {
    in[i] = args->in[i];
    if (!is_tensor(in[i])) continue;
    char name[16];
    snprintf(name, sizeof name, "%d", i + 1);
    e->inputs[i] = in[i] = ty_input(&b, name, ty_type_of(in[i]));
  }
  ty_value *first = ty_apply(&b, &(ty_args){args->def, in, args->n_in, args->attrs});
  e->gives_list = ty_was_given(&b, first);
  ty_yield(&b, e->gives_list ? b.given : &first, e->gives_list ? b.n_given : 1);
  ty_status status = ty_builder_finish(&b);
  if (!status) e->runner.program = ty_program_retain(recording.program);
  ty_recording_close(&recording);
  return status;
}

static ty_status find_lineages(ty_builder *b, entry *e, const ty_args *args) {
  const ty_program *program = e->runner.program;
  const ty_op *yield = program->body.last;
  ty_entry inputs[TY_MAX_PARAMS];
  size_t n_inputs = 0;
  for (int i = 0; i < args->n_in; i++)
    if (e->inputs[i] && args->in[i]->from.lineage)
      inputs[n_inputs++] = (ty_entry){e->inputs[i]->id, {args->in[i]->from.lineage}};
  int32_t *results = TY_NEW(&b->scratch, int32_t, yield->n_in);
  if (!results) return ty_out_of_memory();
  for (int i = 0; i < yield->n_in; i++) results[i] = yield->in[i]->id;
  return ty_flow_find(&e->flow, &(ty_flow_request){program, program->ops.count, inputs, n_inputs,
                                                   results, yield->n_in});
}

// An eager call leaves no memory in use but its results.
static ty_status run(ty_context *context, entry *e, const ty_args *args, ty_tensor *results) {
  ty_feed feeds[TY_MAX_PARAMS];
  size_t n_feeds = 0;
  for (int i = 0; i < args->n_in; i++)
    if (e->inputs[i]) feeds[n_feeds++] = (ty_feed){e->inputs[i], args->in[i]->tensor};
  ty_status status = ty_run(&e->runner, context, &(ty_request){feeds, n_feeds}, results);
  ty_runner_release_memory(&e->runner);
  return status;
}

// A run that fails has changed nothing, so the eager call can follow it and report the fault as
// it always does.
static ty_value *apply_compiled(ty_builder *b, entry *e, const ty_args *args) {
  int count = e->runner.program->body.last->n_in;
  ty_tensor *results = ty_builder_alloc(b, count * sizeof *results);
  ty_value **values = ty_builder_alloc(b, count * sizeof(ty_value *));
  if (!results || !values) return NULL;
  ty_status status = find_lineages(b, e, args);
  if (!status) status = run(b->context, e, args, results);
  if (status && status->kind == TY_INTERRUPTED) return ty_builder_fail(b, status);
  if (status) {
    ty_error_free(status);
    return ty_apply(b, args);
  }
  for (int i = 0; i < count; i++)
    values[i] = ty_give_lineage(b, ty_adopt(b, results[i]), e->flow.results.items[i].from.lineage);
  return e->gives_list ? ty_give(b, values, count) : values[0];
}

// The heap counts whole buffers, which may be larger than their tensors.
static size_t bytes_held(const ty_value *x) {
  return x->tensor.buffer ? x->tensor.buffer->capacity : 0;
}

static size_t bytes_of_results(const ty_builder *b, ty_value *first) {
  if (!ty_was_given(b, first)) return bytes_held(first);
  size_t bytes = 0;
  for (int i = 0; i < b->n_given; i++) bytes += bytes_held(b->given[i]);
  return bytes;
}

// The eager call shows what a program could save. Some compositions look at their data, and
// need fewer intermediate tensors than a recording of them has.
static ty_value *apply_measured(ty_builder *b, const ty_args *args, size_t *intermediate_bytes) {
  ty_heap *heap = b->context->runtime.heap;
  size_t before = ty_heap_measure(heap).allocated;
  ty_value *first = ty_apply(b, args);
  if (!first || b->status) return first;
  size_t allocated = ty_heap_measure(heap).allocated - before, kept = bytes_of_results(b, first);
  *intermediate_bytes = allocated - TY_MIN(allocated, kept);
  return first;
}

ty_value *ty_apply_cached(ty_builder *b, const ty_args *args, ty_compositions **cache) {
  if (!is_candidate(b, args)) return ty_apply(b, args);
  if (!*cache) *cache = ty_alloc_zeroed(1, sizeof **cache);
  if (!*cache || !write_key(&(*cache)->key, args)) return ty_builder_fail(b, ty_out_of_memory());
  entry *e = find(*cache);
  if (e) e->last_used = ++(*cache)->clock;
  if (e && !e->runner.program && !e->stays_eager &&
      e->intermediate_bytes >= BYTES_BEFORE_COMPILING) {
    ty_status status = record(e, b->context, args);
    e->stays_eager = status != TY_OK;
    ty_error_free(status);
  }
  if (e && e->runner.program) return apply_compiled(b, e, args);

  size_t bytes = 0;
  ty_value *first = apply_measured(b, args, &bytes);
  if (bytes < LEAST_BYTES) return first;
  if (!e) e = add(*cache);
  e->last_used = ++(*cache)->clock;
  e->intermediate_bytes += bytes;
  return first;
}
