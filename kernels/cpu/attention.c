// Attention and its gradient: dividing heads and their blocks among threads.
#include "kernels/cpu/attention.h"

#include "kernels/cpu/matmul.h"
#include "src/runtime/finite.h"

enum { Q, K, V, SCALE, MASK, Y, NORMS, DY }; // the operands

typedef struct job {
  const ty_call *call;
  const ty_attention_loops *loops;
  ty_head head; // what all heads have in common
  int64_t heads, query_block, query_blocks, key_blocks;
  int64_t head_cost; // as ty_grain counts
  ty_tensor scratch;
} job;

static int64_t size_from_end(const ty_tensor *x, int axis) {
  return x->type.shape[x->type.rank - axis];
}

static job plan(const ty_call *call) {
  const ty_attention *all = TY_SIMD_PICK(ty_attention, call->runtime->isa);
  const ty_type *result = &call->out[0]->type;
  ty_head h = {.queries = size_from_end(call->in[Q], 2),
               .keys = size_from_end(call->in[K], 2),
               .dim = size_from_end(call->in[Q], 1),
               .value_dim = size_from_end(call->in[V], 1),
               .scale = ty_load_double(TY_F64, call->in[SCALE]->data),
               .causal = TY_ATTR(call, attention, causal).i,
               .adds_mask = call->in[MASK]->type.dtype != TY_BOOL};
  job j = {.call = call, .loops = result->dtype == TY_F32 ? &all->f32 : &all->f64, .head = h};
  j.heads = ty_size_product(result, 0, result->rank - 2);
  j.query_block = j.loops->query_block;
  j.query_blocks = TY_CEIL_DIV(h.queries, j.query_block);
  j.key_blocks = TY_CEIL_DIV(h.keys, TY_KEY_BLOCK);
  double scores = (double)TY_MAX(h.queries, 8) * (double)h.keys;
  j.head_cost = (int64_t)TY_MIN(scores * (4 + (double)(h.dim + h.value_dim) / 8), 1e15);
  return j;
}

// The rows of a result may lie in any order, but they have no gaps.
static bool is_finite(const ty_call *call, int result) {
  ty_tensor all = *call->out[result];
  ty_tensor_set_contiguous_strides(&all);
  return ty_is_finite(call->runtime, &all);
}

// Runs `task` on `per_head` items of each head. A NaN or an infinity that leaks from a masked pair
// shows in the first `telling` results, so only those are checked.
static ty_status run_on_heads(job *j, int64_t per_head, ty_task task, int telling) {
  TY_TRY(ty_check_expanded(j->call, V + 1));
  int64_t count = j->heads * per_head, grain = ty_grain(j->head_cost / per_head);
  int threads = (int)TY_MIN(j->call->runtime->threads, TY_CEIL_DIV(count, grain));
  int64_t longest = TY_MAX(TY_MAX(j->head.dim, j->head.value_dim), TY_KEY_BLOCK);
  int64_t shape[] = {threads, TY_ATTENTION_PARTS, TY_ROUND_UP(longest, j->query_block),
                     j->query_block};
  j->scratch.type = ty_dense_type(j->call->out[0]->type.dtype, 4, shape);
  TY_TRY(ty_check_extent(&j->scratch.type));
  TY_TRY(ty_tensor_allocate(j->call->runtime->heap, &j->scratch));
  j->head.part_size = shape[2] * shape[3];
  ty_parallel(threads, count, grain, task, j);
  for (int i = 0; i < telling && !j->head.is_careful; i++)
    j->head.is_careful = !is_finite(j->call, i);
  if (j->head.is_careful) ty_parallel(threads, count, grain, task, j);
  ty_tensor_release(&j->scratch);
  return TY_OK;
}

static ty_matrix operand_at(const job *j, int operand, int64_t head) {
  return ty_matrix_at(j->call->in[operand], &j->call->out[0]->type, head);
}

// Matrix number `index` of a contiguous tensor.
static void *matrix_data(const ty_tensor *x, int64_t index) {
  int64_t size = size_from_end(x, 2) * size_from_end(x, 1);
  return (char *)x->data + index * size * ty_dtype_size(x->type.dtype);
}

static ty_head_result result_at(const job *j, int result, int64_t head) {
  ty_matrix x = ty_matrix_at(j->call->out[result], &j->call->out[0]->type, head);
  return (ty_head_result){(void *)x.data, x.row_step};
}

static ty_head head_at(const job *j, int64_t index, int worker) {
  ty_head h = j->head;
  h.q = operand_at(j, Q, index);
  h.k = operand_at(j, K, index);
  h.v = operand_at(j, V, index);
  h.mask = operand_at(j, MASK, index);
  if (size_from_end(j->call->in[MASK], 2) == 1) h.mask.row_step = 0;
  if (size_from_end(j->call->in[MASK], 1) == 1) h.mask.column_step = 0;
  h.scratch = matrix_data(&j->scratch, (int64_t)worker * TY_ATTENTION_PARTS);
  return h;
}

static ty_span block_at(int64_t index, int64_t size, int64_t end) {
  return (ty_span){index * size, TY_MIN((index + 1) * size, end)};
}

static void forward_blocks(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  for (int64_t i = begin; i < end; i++) {
    int64_t index = i / j->query_blocks;
    ty_head h = head_at(j, index, worker);
    j->loops->forward(&h, block_at(i % j->query_blocks, j->query_block, h.queries),
                      result_at(j, 0, index), matrix_data(j->call->out[1], index));
  }
}

static ty_status attend(const ty_call *call, bool causal) {
  job j = plan(call);
  j.head.causal = causal;
  j.head.reads_hidden = TY_ATTR(call, attention, reads_hidden).i;
  j.head.empty_is_nan = TY_ATTR(call, attention, empty_is_nan).i;
  return run_on_heads(&j, j.query_blocks, forward_blocks, 1);
}

static bool is_shared_by_heads(const ty_tensor *x) {
  return x->type.rank < 3 || size_from_end(x, 3) == 1 || !x->strides[x->type.rank - 3];
}

// Many heads of one query each that share their keys and values are one head of many queries.
static bool can_join_heads(const ty_call *call) {
  enum { LEAST_HEADS = 6 }; // that are faster as a block of queries
  const ty_tensor *q = call->in[Q];
  return q->type.rank >= 3 && size_from_end(q, 2) == 1 && size_from_end(q, 3) >= LEAST_HEADS &&
         is_shared_by_heads(call->in[K]) && is_shared_by_heads(call->in[V]);
}

static void join_heads(ty_tensor *x) {
  int axis = x->type.rank - 3;
  if (axis < 0) return;
  x->type.shape[axis + 1] = x->type.shape[axis];
  x->strides[axis + 1] = x->strides[axis];
  x->type.shape[axis] = 1;
}

static ty_status run_forward(ty_call *call) {
  if (!ty_numel(&call->out[1]->type)) return TY_OK;
  if (!can_join_heads(call)) return attend(call, TY_ATTR(call, attention, causal).i);
  ty_tensor q = *call->in[Q], mask = *call->in[MASK], y = *call->out[0], norms = *call->out[1];
  ty_tensor *joined[] = {&q, &mask, &y, &norms};
  for (size_t i = 0; i < TY_COUNT(joined); i++) join_heads(joined[i]);
  ty_call own = *call;
  own.in = (ty_tensor *[]){&q, call->in[K], call->in[V], call->in[SCALE], &mask};
  own.out = joined + 2;
  return attend(&own, false);
}

static ty_head_gradient gradient_at(const job *j, int64_t index) {
  return (ty_head_gradient){operand_at(j, Y, index),  operand_at(j, NORMS, index),
                            operand_at(j, DY, index), result_at(j, Q, index),
                            result_at(j, K, index),   result_at(j, V, index)};
}

static void backward_heads(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  for (int64_t index = begin; index < end; index++) {
    ty_head h = head_at(j, index, worker);
    ty_head_gradient g = gradient_at(j, index);
    j->loops->backward(&h, (ty_span){0, h.queries}, (ty_span){0, h.keys}, &g);
  }
}

// An item is a block of dq, or one of dk and dv. Weights are computed twice, but no two items add
// to the same element, and each sum keeps the order that it has in `backward_heads`.
static void backward_blocks(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  int64_t per_head = j->query_blocks + j->key_blocks;
  for (int64_t i = begin; i < end; i++) {
    ty_head h = head_at(j, i / per_head, worker);
    ty_head_gradient g = gradient_at(j, i / per_head);
    ty_span queries = {0, h.queries}, keys = {0, h.keys};
    int64_t block = i % per_head;
    if (block < j->key_blocks) {
      keys = block_at(block, TY_KEY_BLOCK, h.keys);
      g.dq.data = NULL;
    } else {
      queries = block_at(block - j->key_blocks, j->query_block, h.queries);
      g.dk.data = g.dv.data = NULL;
    }
    j->loops->backward(&h, queries, keys, &g);
  }
}

static ty_status run_backward(ty_call *call) {
  if (!ty_numel(&call->in[Y]->type)) {
    for (int i = Q; i <= V; i++) memset(call->out[i]->data, 0, ty_bytes(&call->out[i]->type));
    return TY_OK;
  }
  job j = plan(call);
  if (j.heads > call->runtime->threads / 2) return run_on_heads(&j, 1, backward_heads, 2);
  return run_on_heads(&j, j.query_blocks + j.key_blocks, backward_blocks, 2);
}

const ty_kernel ty_cpu_attention_kernels[] = {
    {TY_OP_attention, TY_FLOATS, TY_KERNEL_STRIDED | TY_KERNEL_ANY_ORDER, NULL, run_forward},
    {TY_OP_attention_backward, TY_FLOATS, TY_KERNEL_STRIDED, NULL, run_backward},
    {0},
};
