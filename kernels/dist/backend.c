// The backend of the collectives, on MPI.
#include "kernels/dist/launch.h"
#include "kernels/dist/world.h"
#include "src/base/map.h"
#include "src/runtime/ranks.h"

static ty_status recall(ty_journal *journal, const ty_intent *intent, ty_exchange **e) {
  ty_exchange *old = journal->exchanges.items[journal->at++];
  if (!ty_intents_agree(intent, &old->intents[old->rank]))
    return ty_fail(TY_PRECONDITION_NOT_MET, "this rank has to compute a value again, and does not "
                                            "meet the collectives that it met the first time");
  *e = ty_exchange_retain(old);
  return TY_OK;
}

static ty_status begin(ty_journal *journal, const ty_call *call, const ty_intent *intent,
                       ty_exchange **e) {
  if (!journal) {
    TY_TRY(ty_world_join(call->runtime));
    TY_TRY(ty_exchange_new(call->runtime, intent, call->in, call->n_in, e));
    ty_world_begin(*e, intent->collective != TY_BUCKET);
    return TY_OK;
  }
  if (journal->at < journal->exchanges.count) return recall(journal, intent, e);
  if (!TY_VEC_RESERVE(&journal->exchanges, journal->at + 1)) return ty_out_of_memory();
  TY_TRY(begin(journal->outer, call, intent, e));
  journal->exchanges.items[journal->at++] = ty_exchange_retain(*e);
  journal->exchanges.count = journal->at;
  return TY_OK;
}

static ty_status finish(const ty_call *call, ty_exchange *e) {
  TY_TRY(ty_world_await(call->runtime, e));
  *call->out[0] = ty_tensor_share(&e->result);
  return TY_OK;
}

static ty_status exchange(ty_journal *journal, const ty_call *call, ty_collective collective,
                          int detail) {
  ty_intent intent = ty_intent_for(collective, detail, &call->in[0]->type);
  ty_exchange *e;
  TY_TRY(begin(journal, call, &intent, &e));
  ty_status status = finish(call, e);
  ty_exchange_release(e);
  return status;
}

static ty_status agree_on_shuffle(const ty_runtime *runtime, ty_tensor *own, ty_tensor *agreed) {
  return exchange(NULL, &(ty_call){&own, &agreed, 1, 1, .runtime = runtime}, TY_SHUFFLE, 0);
}

static ty_status run_all_reduce(ty_call *call) {
  ty_reduction how;
  TY_TRY(ty_reduction_find(TY_ATTR(call, all_reduce, op).string, &how));
  return exchange(ty_journal_in_use(), call, TY_ALL_REDUCE, (int)how);
}

static ty_status run_broadcast(ty_call *call) {
  return exchange(ty_journal_in_use(), call, TY_BROADCAST,
                  (int)TY_ATTR(call, broadcast, root).i - 1);
}

static ty_status run_all_gather(ty_call *call) {
  return exchange(ty_journal_in_use(), call, TY_ALL_GATHER, 0);
}

static ty_status run_all_concat(ty_call *call) {
  return exchange(ty_journal_in_use(), call, TY_ALL_CONCAT, 0);
}

// A ticket is a tensor without elements, whose buffer holds the exchange. So it goes wherever a
// value does, but never to a device, and a run that fails drops it like any other.
static ty_exchange **held_by(const ty_buffer *ticket) { return (ty_exchange **)ticket->data; }
static void release_ticket(ty_buffer *ticket) { ty_exchange_release(*held_by(ticket)); }

static ty_status run_start(ty_call *call) {
  ty_tensor *ticket = call->out[0];
  ty_type flat = ty_dense_type(ticket->type.dtype, 1, &ticket->type.shape[1]);
  ty_intent intent = ty_intent_for(TY_BUCKET, TY_MEAN, &flat);
  intent.contents = TY_ATTR(call, all_reduce_start, bucket).i;
  for (int i = 0; i < call->n_in; i++) {
    const ty_type *type = &call->in[i]->type;
    intent.contents = ty_hash_bytes(intent.contents, type->shape, type->rank * sizeof(int64_t));
  }
  TY_TRY(ty_buffer_new(call->runtime->heap, sizeof(ty_exchange *), &ticket->buffer));
  ticket->data = ticket->buffer->data;
  ty_tensor_set_contiguous_strides(ticket);
  TY_TRY(begin(ty_journal_in_use(), call, &intent, held_by(ticket->buffer)));
  ticket->buffer->finalize = release_ticket;
  return TY_OK;
}

static ty_status run_wait(ty_call *call) {
  const ty_tensor *ticket = call->in[0];
  ty_exchange *e = ticket->buffer && ticket->buffer->finalize == release_ticket
                       ? *held_by(ticket->buffer)
                       : NULL;
  if (!e || e->intents[e->rank].shape[0] != ticket->type.shape[1])
    return TY_INVALID("the operand must be what all_reduce_start gave");
  return finish(call, e);
}

static ty_status run_own_rank(ty_call *call) {
  *(int64_t *)call->out[0]->data = ty_launch_of_process()->rank + 1;
  return TY_OK;
}

enum { IN_ORDER = TY_KERNEL_STRIDED | TY_KERNEL_HOSTED };

static const ty_kernel kernels[] = {
    {TY_OP_all_reduce, TY_ALL_DTYPES, IN_ORDER, .run = run_all_reduce},
    {TY_OP_broadcast, TY_ALL_DTYPES, IN_ORDER, .run = run_broadcast},
    {TY_OP_all_gather, TY_ALL_DTYPES, IN_ORDER, .run = run_all_gather},
    {TY_OP_all_concat, TY_ALL_DTYPES, IN_ORDER, .run = run_all_concat},
    {TY_OP_all_reduce_start, TY_ALL_DTYPES, IN_ORDER, .run = run_start, .host_results = 1},
    {TY_OP_all_reduce_wait, TY_ALL_DTYPES, IN_ORDER, .run = run_wait},
    {TY_OP_own_rank, TY_ALL_DTYPES, TY_KERNEL_STRIDED, .run = run_own_rank, .host_results = 1},
    {0},
};

static const ty_kernel *const families[] = {kernels, NULL};

static const ty_rank_service ranks = {
    ty_launch_of_process, ty_launch_threads,   ty_world_join,     agree_on_shuffle,
    ty_exchange_release,  ty_world_watch_exit, ty_world_note_exit};

const ty_backend ty_mpi_backend = {"mpi", families, .rank = &ranks};
