// The rounds of messages that make up one collective, and the arithmetic of an all-reduce.
#include "kernels/dist/exchange.h"

#include "kernels/dist/launch.h"
#include "kernels/dist/wire.h"
#include "src/base/log.h"
#include "src/runtime/loops.h"
#include "src/runtime/ranks.h"
#include "src/tensor/tensor.h"

// The arithmetic of an all-reduce. It is Tycho's own and goes in the order of the ranks, so the
// bits depend neither on the network nor on the buckets, and NaN passes through `max`.

enum { BLOCK = 1024 };

static const ty_op_id loops[] = {[TY_SUM] = TY_OP_add,
                                 [TY_MEAN] = TY_OP_add,
                                 [TY_LARGEST] = TY_OP_maximum,
                                 [TY_SMALLEST] = TY_OP_minimum};

static ty_loop loop_of(ty_isa isa, ty_op_id op, ty_dtype operand, ty_dtype result) {
  return ty_loop_at(isa, ty_loop_find(op, operand, result))->run;
}

static ty_loop cast_of(ty_isa isa, ty_dtype from, ty_dtype to) {
  return from == to ? NULL : loop_of(isa, TY_OP_cast, from, to);
}

// Gives `from` itself if there is nothing to do.
static const void *convert(ty_loop cast, const void *from, void *to, int64_t count) {
  return cast ? cast(to, &from, 0, count), to : from;
}

// Each of the parts has `count` elements of `dtype`.
static void combine(ty_isa isa, ty_reduction how, ty_dtype dtype, const char *const *parts,
                    int n_parts, int64_t count, char *result) {
  ty_dtype narrow = ty_reduced_dtype(how, dtype), wide = ty_accumulator(dtype);
  if (!ty_is_float(dtype) && how == TY_MEAN) wide = TY_F64;
  ty_loop widen = cast_of(isa, dtype, wide), round = cast_of(isa, wide, narrow);
  ty_loop join = loop_of(isa, loops[how], wide, wide);
  ty_loop divide = how == TY_MEAN ? loop_of(isa, TY_OP_div, wide, wide) : NULL;
  _Alignas(TY_ALIGNMENT) char total[BLOCK * 8], term[BLOCK * 8], divisor[8];
  ty_store_integer(wide, divisor, n_parts);
  for (int64_t at = 0; at < count; at += BLOCK) {
    int64_t n = TY_MIN(count - at, BLOCK), offset = at * ty_dtype_size(dtype);
    char *out = result + at * ty_dtype_size(narrow), *into = round ? total : out;
    const void *in[TY_LOOP_OPERANDS] = {convert(widen, parts[0] + offset, into, n)};
    for (int i = 1; i < n_parts; i++, in[0] = into) {
      in[1] = convert(widen, parts[i] + offset, term, n);
      join(into, in, 0, n);
    }
    if (divide) {
      in[1] = divisor;
      divide(into, in, 1 << 1, n);
      in[0] = into;
    }
    if (convert(round, in[0], out, n) != out) memcpy(out, in[0], n * ty_dtype_size(narrow));
  }
}

// The rounds of messages.

// Up to here, sending all to everyone costs less than one more round.
enum { MOST_SENT_WHOLE = 32 << 10 };

#define FOR_OTHERS(e, r)                                                                           \
  for (int r = ((e)->rank + 1) % (e)->size; (r) != (e)->rank; (r) = ((r) + 1) % (e)->size)

static void release_inputs(ty_exchange *e) {
  while (e->n_operands) ty_tensor_release(&e->operands[--e->n_operands]);
  ty_tensor_release(&e->input);
  ty_buffer_release(e->received);
  e->received = NULL;
}

void ty_exchange_release(ty_exchange *e) {
  if (!e || --e->references) return;
  release_inputs(e);
  ty_tensor_release(&e->result);
  ty_free(e->intents);
  ty_free(e->bounds);
  ty_free((void *)e->parts);
  ty_free(e);
}

ty_status ty_exchange_new(const ty_runtime *runtime, const ty_intent *intent,
                          ty_tensor *const *operands, int count, ty_exchange **exchange) {
  ty_exchange *e = ty_alloc_zeroed(1, sizeof *e + count * sizeof(ty_tensor));
  if (!e) return ty_out_of_memory();
  atomic_init(&e->references, 1);
  e->dissenter = -1;
  e->runtime = (ty_runtime){.heap = runtime->heap, .threads = 1, .isa = runtime->isa};
  e->rank = ty_launch_of_process()->rank;
  e->size = ty_launch_of_process()->size;
  e->intents = ty_alloc_zeroed(e->size, sizeof *e->intents);
  e->bounds = ty_alloc_zeroed(e->size + 1, sizeof *e->bounds);
  e->parts = (const char **)ty_alloc_zeroed(e->size, sizeof *e->parts);
  if (!e->intents || !e->bounds || !e->parts) {
    ty_exchange_release(e);
    return ty_out_of_memory();
  }
  ty_status status = TY_OK;
  for (int i = 0; i < count && !status; i++, e->n_operands++) {
    ty_tensor kept = ty_tensor_to_keep(operands[i]);
    if (kept.buffer) e->operands[i] = ty_tensor_share(&kept);
    else status = ty_make_contiguous(runtime, &kept, &e->operands[i]);
  }
  if (status) {
    ty_exchange_release(e);
    return status;
  }
  e->intents[e->rank] = *intent;
  *exchange = e;
  return TY_OK;
}

static const ty_intent *intent_of(const ty_exchange *e) { return &e->intents[e->rank]; }

static bool reduces(const ty_exchange *e) { return intent_of(e)->collective <= TY_BUCKET; }

// -1 unless it is a broadcast.
static int root_of(const ty_exchange *e) {
  const ty_intent *own = intent_of(e);
  return own->collective == TY_BROADCAST || own->collective == TY_SHUFFLE ? own->detail : -1;
}

typedef struct span {
  char *data;
  int64_t bytes;
} span;

static span part_of(const ty_exchange *e, const ty_tensor *x, int rank) {
  int64_t width = ty_dtype_size(x->type.dtype);
  if (e->is_whole) return (span){x->data, ty_bytes(&x->type)};
  return (span){(char *)x->data + e->bounds[rank] * width,
                (e->bounds[rank + 1] - e->bounds[rank]) * width};
}

static void send_to(ty_exchange *e, int rank, span s) {
  ty_wire_send(rank, s.data, s.bytes);
  e->round_bytes += s.bytes;
}

static void receive_from(ty_exchange *e, int rank, span s) {
  ty_wire_receive(rank, s.data, s.bytes);
  e->round_bytes += s.bytes;
}

static void trade_intents(ty_exchange *e) {
  FOR_OTHERS(e, r) {
    receive_from(e, r, (span){(char *)&e->intents[r], sizeof(ty_intent)});
    send_to(e, r, (span){(char *)intent_of(e), sizeof(ty_intent)});
  }
}

static ty_status pack(ty_exchange *e) {
  const ty_intent *own = intent_of(e);
  ty_type type = ty_dense_type(own->dtype, own->rank, own->shape);
  if (e->n_operands == 1) TY_TRY(ty_make_contiguous(&e->runtime, &e->operands[0], &e->input));
  e->input.type = type;
  ty_tensor_set_contiguous_strides(&e->input);
  if (e->n_operands == 1) return TY_OK;
  TY_TRY(ty_tensor_allocate(e->runtime.heap, &e->input));
  char *at = e->input.data;
  for (int i = 0; i < e->n_operands; at += ty_bytes(&e->operands[i++].type)) {
    ty_tensor place = {e->operands[i].type, at};
    ty_tensor_set_contiguous_strides(&place);
    ty_copy(&e->runtime, &place, &e->operands[i]);
  }
  return TY_OK;
}

static void cut_evenly(ty_exchange *e) {
  int64_t count = ty_numel(&e->input.type), each = TY_CEIL_DIV(count, e->size);
  e->is_whole = e->size == 1 || ty_bytes(&e->input.type) <= MOST_SENT_WHOLE / (e->size - 1);
  for (int r = 1; r <= e->size; r++) e->bounds[r] = TY_MIN(each * r, count);
}

static ty_status begin_reduce(ty_exchange *e) {
  cut_evenly(e);
  span own = part_of(e, &e->input, e->rank);
  e->result.type.dtype = ty_reduced_dtype(intent_of(e)->detail, e->input.type.dtype);
  TY_TRY(ty_tensor_allocate(e->runtime.heap, &e->result));
  TY_TRY(ty_buffer_new(e->runtime.heap, own.bytes * (e->size - 1), &e->received));
  span next = {e->received->data, own.bytes};
  e->parts[e->rank] = own.data;
  FOR_OTHERS(e, r) {
    receive_from(e, r, next);
    e->parts[r] = next.data;
    next.data += next.bytes;
    send_to(e, r, part_of(e, &e->input, r));
  }
  return TY_OK;
}

static ty_status begin_broadcast(ty_exchange *e) {
  cut_evenly(e);
  e->is_whole |= e->size == 2;
  if (e->rank == root_of(e)) {
    e->result = ty_tensor_share(&e->input);
    FOR_OTHERS(e, r) send_to(e, r, part_of(e, &e->result, r));
    return TY_OK;
  }
  TY_TRY(ty_tensor_allocate(e->runtime.heap, &e->result));
  receive_from(e, root_of(e), part_of(e, &e->result, e->rank));
  return TY_OK;
}

// Each rank's part is finished from the start.
static ty_status begin_gather(ty_exchange *e) {
  ty_type *type = &e->result.type;
  bool stacks = intent_of(e)->collective == TY_ALL_GATHER;
  if (stacks) memmove(type->shape + 1, type->shape, type->rank++ * sizeof(int64_t));
  int64_t row = ty_size_product(type, 1, type->rank);
  type->shape[0] = 0;
  for (int r = 0; r < e->size; r++) {
    type->shape[0] += stacks ? 1 : e->intents[r].shape[0];
    e->bounds[r + 1] = type->shape[0] * row;
  }
  TY_TRY(ty_tensor_allocate(e->runtime.heap, &e->result));
  span own = part_of(e, &e->result, e->rank);
  if (own.bytes) memcpy(own.data, e->input.data, own.bytes);
  return TY_OK;
}

static ty_status trade_parts(ty_exchange *e) {
  TY_TRY(pack(e));
  e->result.type = e->input.type;
  return reduces(e) ? begin_reduce(e) : root_of(e) >= 0 ? begin_broadcast(e) : begin_gather(e);
}

static void trade_results(ty_exchange *e) {
  span own = part_of(e, &e->result, e->rank);
  if (reduces(e))
    combine(e->runtime.isa, intent_of(e)->detail, e->input.type.dtype, e->parts, e->size,
            own.bytes / ty_dtype_size(e->result.type.dtype), own.data);
  if (e->is_whole) return;
  FOR_OTHERS(e, r) {
    if (e->rank != root_of(e)) receive_from(e, r, part_of(e, &e->result, r));
    if (r != root_of(e)) send_to(e, r, own);
  }
}

static bool goes_on(ty_exchange *e) {
  if (e->round != TY_INTENTS) return e->round != TY_RESULTS;
  for (int r = e->size - 1; r >= 0; r--)
    if (!ty_intents_agree(intent_of(e), &e->intents[r])) e->dissenter = r;
  return e->dissenter < 0 && intent_of(e)->collective != TY_LEAVE;
}

ty_status ty_exchange_advance(ty_exchange *e, bool *is_complete) {
  for (;;) {
    *is_complete = true;
    if (e->round_bytes) TY_TRY(ty_wire_test(is_complete));
    if (!*is_complete) return TY_OK;
    if (!goes_on(e)) {
      release_inputs(e);
      return TY_OK;
    }
    e->round_bytes = 0;
    if (++e->round == TY_INTENTS) trade_intents(e);
    else if (e->round == TY_PARTS) TY_TRY(trade_parts(e));
    else trade_results(e);
    e->round_began = ty_seconds();
  }
}
