// Reading batches. A read takes the random state and gives the next, as a random op does. So a
// program shuffles just as an eager loop would, and its reads keep their order.
#include "src/ops/reader.h"
#include "src/ops/table.h"

#include "src/ops/containers.h"
#include "src/runtime/ranks.h"

// A smaller batch is gathered in less time than a thread takes to start.
enum { LEAST_PREFETCHED_BYTES = 64 << 10 };

static const ty_tensor *data_of(const ty_column *column) {
  return column->variable ? &column->variable->value : &column->tensor;
}

static int64_t rows_of_next(const ty_reader *r) {
  return TY_MIN(r->size, r->rows / r->shards - r->at.done * r->size);
}

static int64_t first_of_next(const ty_reader *r) {
  return r->at.done * r->size * r->shards + r->shard * rows_of_next(r);
}

static ty_status infer_read(ty_call *call) {
  const ty_reader *r = TY_ATTR(call, read, batches).pointer;
  ty_type batch = {.kind = TY_TUPLE}, *parts = TY_NEW(call->arena, ty_type, r->n_columns);
  if (!parts) return ty_out_of_memory();
  bool ends_short = r->count > 1 && r->count * r->size > r->rows / r->shards;
  for (int i = 0; i < r->n_columns; i++) {
    parts[i] = r->columns[i].tensor.type;
    parts[i].shape[0] = ends_short ? TY_UNKNOWN : TY_MIN(r->size, r->rows / r->shards);
    batch.dtype = ty_wider_dtype(batch.dtype, parts[i].dtype);
  }
  batch.tuple.types = parts;
  batch.tuple.count = r->n_columns;
  call->out[1]->type = call->in[0]->type;
  return ty_result(call, batch);
}

// Begins a pass in a new order, and gives the random state after the shuffle. All shards use the
// order of the first, and each keeps its own random numbers.
static ty_status shuffle(ty_reader *r, const ty_call *call) {
  ty_tensor order = {0};
  ty_call permute = *call;
  permute.out = (ty_tensor *[]){&order, call->out[1]};
  permute.attrs = TY_ATTRS(permutation, .shape.ints = {1, &r->rows}, .base.i = 0);
  TY_TRY(ty_evaluate(ty_op_def_of(TY_OP_permutation), &permute));
  if (r->shards > 1) {
    ty_tensor unused = {0};
    ty_tensor_release(&order);
    if (!r->agreed.buffer)
      TY_TRY(ty_get_rank_service()->agree_on_shuffle(call->runtime, call->in[0], &r->agreed));
    permute.in = (ty_tensor *[]){&r->agreed};
    permute.out = (ty_tensor *[]){&order, &unused};
    TY_TRY(ty_evaluate(ty_op_def_of(TY_OP_permutation), &permute));
    ty_tensor_release(&unused);
    if (!r->runs) ty_tensor_release(&r->agreed);
  }
  ty_tensor_release(&r->at.order);
  r->at.order = order;
  return TY_OK;
}

static void drop_ahead(ty_reader *r) {
  ty_gathering_free(r->ahead);
  r->ahead = NULL;
}

// False, with nothing ahead, if that fails.
static bool plan_next(ty_reader *r, const ty_call *call, ty_status *status) {
  drop_ahead(r);
  r->ahead = ty_gathering_new(call->runtime, r->n_columns, &r->at.order, first_of_next(r),
                              rows_of_next(r));
  *status = r->ahead ? TY_OK : ty_out_of_memory();
  for (int i = 0; r->ahead && i < r->n_columns; i++) {
    *status = ty_gathering_set(r->ahead, i, data_of(&r->columns[i]));
    if (*status) drop_ahead(r);
  }
  return r->ahead != NULL;
}

// A gathering holds its sources, so no other tensor can have reused their addresses.
static bool is_next(const ty_reader *r, const ty_gathering *g) {
  if (!g || !g->is_complete || g->order.data != r->at.order.data || g->first != first_of_next(r))
    return false;
  for (int i = 0; i < r->n_columns; i++)
    if (g->from[i].data != data_of(&r->columns[i])->data) return false;
  return true;
}

static ty_status gather(ty_reader *r, const ty_call *call, ty_tensor *parts) {
  ty_gathering_wait(r->ahead);
  if (is_next(r, r->ahead)) {
    r->prefetched++;
  } else {
    ty_status status;
    if (!plan_next(r, call, &status)) return status;
    ty_gathering_run(r->ahead);
  }
  for (int i = 0; i < r->n_columns; i++) parts[i] = ty_tensor_share(&r->ahead->to[i]);
  drop_ahead(r);
  return TY_OK;
}

static ty_status cut(const ty_reader *r, const ty_call *call, ty_tensor *parts) {
  for (int i = 0; i < r->n_columns; i++) {
    ty_tensor window = *data_of(&r->columns[i]);
    int64_t offset = first_of_next(r) * window.strides[0];
    window.type.shape[0] = rows_of_next(r);
    if (ty_numel(&window.type))
      window.data = (char *)window.data + offset * ty_dtype_size(window.type.dtype);
    TY_TRY(ty_make_contiguous(call->runtime, &window, &parts[i]));
  }
  return TY_OK;
}

// What goes wrong here is met again, and reported, by the read that needs the batch.
static void prefetch(ty_reader *r, const ty_call *call) {
  int64_t bytes = 0;
  for (int i = 0; i < r->n_columns; i++)
    bytes += ty_bytes(&data_of(&r->columns[i])->type) / r->rows * r->size;
  if (bytes < LEAST_PREFETCHED_BYTES) return;
  ty_status status;
  if (plan_next(r, call, &status)) ty_gathering_start(r->ahead);
  ty_error_free(status);
}

static ty_status take_batch(ty_reader *r, const ty_call *call) {
  ty_tensor *parts = TY_NEW(call->arena, ty_tensor, r->n_columns);
  ty_tensor **list = TY_NEW(call->arena, ty_tensor *, r->n_columns);
  if (!parts || !list) return ty_out_of_memory();
  for (int i = 0; i < r->n_columns; i++) list[i] = &parts[i];
  ty_status status = r->shuffles ? gather(r, call, parts) : cut(r, call, parts);
  if (!status) status = ty_tensor_compose(call->runtime->heap, call->out[0], list, r->n_columns);
  for (int i = 0; i < r->n_columns; i++) ty_tensor_release(&parts[i]);
  return status;
}

static ty_status check_column(const ty_column *column) {
  const ty_type *first = &column->tensor.type, *now = &data_of(column)->type;
  if (now->place)
    return ty_hint(TY_INVALID("the data must be on the CPU, but %s is on %s", TY_SHOW(now),
                              ty_place_name(now->place)),
                   "move each batch instead, as in batch.x:to(\"gpu\")");
  if (ty_same_type(first, now)) return TY_OK;
  return ty_hint(ty_fail(TY_PRECONDITION_NOT_MET,
                         "a variable in the data was %s, and has become %s", TY_SHOW(first),
                         TY_SHOW(now)),
                 "make the batches again after m:to");
}

static ty_status run_read(ty_call *call) {
  ty_reader *r = TY_ATTR(call, read, batches).pointer;
  for (int i = 0; i < r->n_columns; i++) TY_TRY(check_column(&r->columns[i]));
  r->is_resumed = false;
  if (r->at.done == r->count) {
    r->at.done = 0;
    r->has_ended = true;
    return ty_hint(ty_fail(TY_EOF, "no batch is left, of %" PRId64, r->count),
                   "the next read begins a new pass; catch this with pcall and test err.kind");
  }
  TY_TRY(r->shuffles && r->at.done == 0
             ? shuffle(r, call)
             : ty_make_contiguous(call->runtime, call->in[0], call->out[1]));
  TY_TRY(take_batch(r, call));
  if (++r->at.done < r->count && r->shuffles && r->runs) prefetch(r, call);
  return TY_OK;
}

static const ty_kernel read_kernel = {TY_OP_read, TY_DTYPE_BIT(TY_I64), TY_KERNEL_HOSTED,
                                      .backend = "host", .run = run_read};

static const ty_op_def read_def = {
    .id = TY_OP_read,
    .name = "read",
    .params = {TENSOR("random_state"), PARAM("batches", HOSTED)},
    .traits = TY_PRIVATE | TY_UNIQUE | TY_ANY_KIND | TY_TAKES_HALVES,
    .infer = infer_read,
    .n_results = 2,
    .n_attrs = 1,
    .own_kernel = &read_kernel,
};

ty_reader *ty_reader_of(const ty_op *op) {
  return op->def == &read_def ? TY_ATTR(op, read, batches).pointer : NULL;
}

// The columns have equally many rows, which one symbol tells the passes.
static void share_symbol(ty_builder *b, const ty_value *batch) {
  ty_type *parts = (ty_type *)ty_type_of(batch)->tuple.types; // the program's own copy
  int64_t symbol = parts[0].shape[0];
  if (symbol == TY_UNKNOWN)
    ty_builder_fail(b, ty_program_symbol(b->recording->program, NULL, &symbol));
  for (int i = 0; i < ty_type_of(batch)->tuple.count; i++) parts[i].shape[0] = symbol;
}

ty_value *ty_read_batch(ty_builder *b, ty_reader *reader) {
  ty_value *state = ty_read_variable(b, b->context->random);
  ty_value *batch = ty_emit(b, &(ty_args){&read_def, &state, 1, &(ty_attr){.pointer = reader}});
  if (!batch) return NULL;
  if (b->recording) share_symbol(b, batch);
  ty_assign_variable(b, b->context->random, b->results[1]);
  int count;
  ty_value **parts = ty_tuple_parts(b, batch, &count);
  for (int i = 0; parts && i < count; i++) ty_give_lineage(b, parts[i], reader->columns[i].lineage);
  return parts ? ty_give(b, parts, count) : NULL;
}

static void begin_run(ty_hosted *hosted) {
  ty_reader *r = (ty_reader *)hosted;
  if (r->runs++) return;
  r->before = (ty_position){r->at.done, ty_tensor_share(&r->at.order)};
  r->has_ended = false;
}

// No thread outlives the run. A failed run gives back what it read. An EOF rewinds every reader
// that is at its end, not just the first that was asked, so that two of one length stay in step.
static void end_run(ty_hosted *hosted, const ty_error *outcome) {
  ty_reader *r = (ty_reader *)hosted;
  if (--r->runs) return;
  ty_gathering_wait(r->ahead);
  if (outcome) {
    bool rewinds = outcome->kind == TY_EOF && (r->has_ended || r->before.done == r->count);
    ty_tensor_release(&r->at.order);
    r->at = (ty_position){rewinds ? 0 : r->before.done, ty_tensor_share(&r->before.order)};
  }
  if (!outcome) ty_tensor_release(&r->agreed);
  ty_tensor_release(&r->before.order);
}

static void destroy(ty_hosted *hosted) {
  ty_reader *r = (ty_reader *)hosted;
  drop_ahead(r);
  ty_tensor_release(&r->at.order);
  ty_tensor_release(&r->agreed);
  for (int i = 0; i < r->n_columns; i++) {
    ty_tensor_release(&r->columns[i].tensor);
    ty_variable_release(r->columns[i].variable);
    ty_lineage_release(r->columns[i].lineage);
  }
  ty_free(r);
}

ty_reader *ty_reader_new(int n_columns) {
  ty_reader *r = ty_alloc_zeroed(1, sizeof *r + n_columns * sizeof(ty_column));
  if (!r) return NULL;
  r->hosted = (ty_hosted){1, false, destroy, begin_run, end_run};
  r->n_columns = n_columns;
  r->shards = 1;
  return r;
}
