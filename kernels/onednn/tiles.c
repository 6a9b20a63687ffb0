// Running oneDNN's primitives on tiles, and falling back to the CPU's kernels.
#include "kernels/onednn/tiles.h"

#include <limits.h>

#include "src/base/map.h"
#include "src/runtime/backend.h"
#include "src/runtime/paging.h"

// The bits of 2^48. No sum of products of smaller numbers overflows, in any order.
enum { ORDINARY_BELOW = (127 + 48) << 23 };

enum {
  MOST_TENSORS = 3 + TY_MOST_WINDOW_AXES
}; // the operands and the result of a gradient of a convolution

typedef struct job {
  const ty_call *call;
  const ty_onednn_tiles *tiles;
  dnnl_primitive_t primitive;
  char *scratch;
  size_t scratch_bytes; // of each worker
  atomic_int failure;
  atomic_bool is_declined;
} job;

// oneDNN's max pooling drops NaN and -inf, and its convolutions skip the padding, which an infinity
// turns into NaN, but multiply the zeros that fill a block.
static bool is_ordinary(const char *data, size_t bytes) {
  typedef int32_t quad __attribute__((vector_size(16), aligned(4), may_alias));
  quad found = {0};
  size_t at = 0;
  for (; at + sizeof(quad) <= bytes; at += sizeof(quad))
    found |= (*(const quad *)(data + at) & INT32_MAX) >= ORDINARY_BELOW;
  for (int32_t bits; at < bytes; at += sizeof bits) {
    memcpy(&bits, data + at, sizeof bits);
    found[0] |= (bits & INT32_MAX) >= ORDINARY_BELOW;
  }
  return !(found[0] | found[1] | found[2] | found[3]);
}

static const dnnl_memory_desc_t *memory_of(const_dnnl_primitive_desc_t plan, int role) {
  return ty_dnnl.primitive_desc_query_md(plan, dnnl_query_exec_arg_md, role);
}

// The first of `args` is the scratch memory.
static dnnl_status_t run_tile(job *j, int64_t tile, dnnl_stream_t stream,
                              const dnnl_exec_arg_t *args, int count) {
  const ty_onednn_tiles *t = j->tiles;
  int64_t across = tile % t->across, down = tile / t->across % t->down;
  char *data[TY_ONEDNN_ARGS];
  for (int i = 0; i < count - 1; i++)
    data[i] = t->args[i].data + down * t->args[i].steps[0] + across * t->args[i].steps[1];
  if (t->locate) t->locate(j->call, tile / t->across / t->down, data);
  for (int i = 0; i < count - 1; i++) {
    if (t->args[i].is_checked && (!across || t->args[i].steps[1]) &&
        !is_ordinary(data[i], ty_dnnl.memory_desc_get_size(memory_of(t->plan, t->args[i].role))))
      j->is_declined = true;
    dnnl_status_t status = ty_dnnl.memory_set_data_handle(args[i + 1].memory, data[i]);
    if (status) return status;
  }
  return j->is_declined ? dnnl_success
                        : ty_dnnl.primitive_execute(j->primitive, stream, count, args);
}

static void run_tiles(void *arg, int64_t begin, int64_t end, int worker) {
  job *j = arg;
  int entered = ty_onednn_enter(), count = 1;
  dnnl_exec_arg_t args[1 + TY_ONEDNN_ARGS] = {{DNNL_ARG_SCRATCHPAD}};
  for (; count <= TY_ONEDNN_ARGS && j->tiles->args[count - 1].role; count++)
    args[count].arg = j->tiles->args[count - 1].role;
  dnnl_stream_t stream = NULL;
  dnnl_status_t status = ty_dnnl.stream_create(&stream, ty_dnnl.engine, dnnl_stream_default_flags);
  for (int i = 0; i < count && !status; i++)
    status = ty_dnnl.memory_create(&args[i].memory, memory_of(j->tiles->plan, args[i].arg),
                                   ty_dnnl.engine,
                                   i ? DNNL_MEMORY_NONE : j->scratch + worker * j->scratch_bytes);
  for (int64_t tile = begin; tile < end && !status && !j->is_declined; tile++)
    status = run_tile(j, tile, stream, args, count);
  if (status) j->failure = status;
  for (int i = 0; i < count; i++) ty_dnnl.memory_destroy(args[i].memory);
  ty_dnnl.stream_destroy(stream);
  ty_onednn_leave(entered);
}

ty_buffer *ty_onednn_allocate(ty_onednn_run *run, size_t bytes) {
  ty_buffer *buffer = NULL;
  if (ty_onednn_goes_on(run)) run->status = ty_buffer_new(run->call->runtime->heap, bytes, &buffer);
  return buffer;
}

// oneDNN remembers the primitives that it has made, so making one again is only a look-up.
void ty_onednn_run_tiles(ty_onednn_run *run, const ty_onednn_tiles *tiles) {
  run->is_declined |= !tiles->plan;
  if (!tiles->plan) return;
  int64_t count = tiles->down * tiles->across * (tiles->locate ? tiles->batch : 1);
  int threads = (int)TY_MIN(run->call->runtime->threads, count);
  size_t bytes = ty_dnnl.memory_desc_get_size(memory_of(tiles->plan, DNNL_ARG_SCRATCHPAD));
  job j = {run->call, tiles, .scratch_bytes = TY_ROUND_UP(bytes, TY_ALIGNMENT)};
  ty_buffer *scratch = ty_onednn_allocate(run, j.scratch_bytes * threads);
  if (scratch) run->status = ty_need_room("oneDNN", TY_ONEDNN_WORKING_BYTES);
  if (scratch && !run->status) j.failure = ty_dnnl.primitive_create(&j.primitive, tiles->plan);
  if (j.primitive) {
    j.scratch = scratch->data;
    ty_parallel(threads, count, TY_CEIL_DIV(count, 8 * threads), run_tiles, &j);
  }
  run->is_declined |= j.is_declined;
  if (j.failure)
    run->status = ty_fail(j.failure == dnnl_out_of_memory ? TY_RESOURCE_EXHAUSTED : TY_EXTERNAL,
                          "oneDNN failed: %s", ty_dnnl.status2str(j.failure));
  ty_buffer_release(scratch);
  ty_dnnl.primitive_destroy(j.primitive);
  ty_dnnl.primitive_desc_destroy(tiles->plan);
}

// Its reference kernels take anything, and are many times slower than Tycho's.
dnnl_primitive_desc_t ty_onednn_plan(const_dnnl_op_desc_t description) {
  dnnl_primitive_desc_t plan;
  const char *name = "";
  if (ty_dnnl.primitive_desc_create(&plan, description, ty_dnnl.attr, ty_dnnl.engine, NULL))
    return NULL;
  ty_dnnl.primitive_desc_query(plan, dnnl_query_impl_info_str, 0, &name);
  if (strncmp(name, "ref", 3) != 0) return plan;
  ty_dnnl.primitive_desc_destroy(plan);
  return NULL;
}

void ty_onednn_reorder(ty_onednn_run *run, const dnnl_memory_desc_t *from,
                       const dnnl_memory_desc_t *to, int64_t count, const ty_onednn_arg *args) {
  ty_onednn_tiles tiles = {NULL, 1, count, {args[0], args[1]}};
  tiles.args[0].role = DNNL_ARG_FROM;
  tiles.args[1].role = DNNL_ARG_TO;
  ty_dnnl.reorder_primitive_desc_create(&tiles.plan, from, ty_dnnl.engine, to, ty_dnnl.engine,
                                        ty_dnnl.attr);
  ty_onednn_run_tiles(run, &tiles);
}

static uint64_t hash_memory(uint64_t hash, const dnnl_memory_desc_t *memory) {
  const dnnl_blocking_desc_t *blocks = &memory->format_desc.blocking;
  hash = ty_hash_bytes(hash, memory->dims, memory->ndims * sizeof(dnnl_dim_t));
  hash = ty_hash_bytes(hash, blocks->strides, memory->ndims * sizeof(dnnl_dim_t));
  hash = ty_hash_bytes(hash, blocks->inner_blks, blocks->inner_nblks * sizeof(dnnl_dim_t));
  return ty_hash_bytes(hash, blocks->inner_idxs, blocks->inner_nblks * sizeof(dnnl_dim_t));
}

ty_buffer *ty_onednn_pack(ty_onednn_run *run, ty_onednn_tiles *tiles,
                          const dnnl_memory_desc_t *given) {
  if (!tiles->plan) return NULL;
  const dnnl_memory_desc_t *wanted = memory_of(tiles->plan, DNNL_ARG_WEIGHTS);
  ty_onednn_arg from = tiles->args[1], to = {from.role};
  to.steps[1] = (int64_t)TY_ROUND_UP(ty_dnnl.memory_desc_get_size(wanted), TY_ALIGNMENT);
  int64_t identity[] = {(intptr_t)from.data, from.steps[1], tiles->across};
  uint64_t key =
      hash_memory(hash_memory(ty_hash_bytes(0, identity, sizeof identity), given), wanted);
  ty_buffer *home = run->call->lasting & 2 ? run->call->in[1]->buffer : NULL;
  ty_buffer *form = home ? ty_cache_find(&home->derived, key) : NULL;
  if (!form && (form = ty_onednn_allocate(run, to.steps[1] * tiles->across))) {
    to.data = form->data;
    run->is_declined =
        from.is_checked && !is_ordinary(from.data, ty_bytes(&run->call->in[1]->type));
    from.is_checked = false;
    ty_onednn_reorder(run, given, wanted, tiles->across, (ty_onednn_arg[]){from, to});
    if (home && ty_onednn_goes_on(run) && ty_cache_offer(&home->derived, key, form))
      ty_page_out(run->call->runtime, run->call->in[1]);
  }
  to.data = form ? form->data : NULL;
  tiles->args[1] = to;
  return form;
}

static ty_status change_layout(const ty_call *call, ty_tensor *to, ty_tensor *from) {
  ty_kernel_request request = {TY_OP_transfer, from->type.dtype, .layout = from->type.layout,
                               .backend = "onednn"};
  return ty_run_kernel(ty_choose_kernel(&request),
                       &(ty_call){&from, &to, 1, 1, .runtime = call->runtime});
}

static ty_status run_plain(const ty_call *call, const ty_kernel *kernel, ty_tensor *plain,
                           ty_arena *scratch) {
  assert(call->n_in < MOST_TENSORS);
  ty_tensor *tensors[MOST_TENSORS];
  for (int i = 0; i <= call->n_in; i++) {
    ty_tensor *own = i < call->n_in ? call->in[i] : call->out[0];
    tensors[i] = &plain[i];
    plain[i] = own->type.layout ? (ty_tensor){own->type} : ty_tensor_share(own);
    if (!own->type.layout) continue;
    plain[i].type.layout = TY_PLAIN;
    TY_TRY(ty_tensor_allocate(call->runtime->heap, &plain[i]));
    if (i < call->n_in) TY_TRY(change_layout(call, &plain[i], own));
  }
  ty_call inner = {tensors,     tensors + call->n_in, call->n_in, 1,
                   call->attrs, call->runtime,        scratch,    .lasting = call->lasting};
  TY_TRY(ty_run_kernel(kernel, &inner));
  return call->out[0]->type.layout ? change_layout(call, call->out[0], inner.out[0]) : TY_OK;
}

static ty_status fall_back(const ty_call *call, ty_op_id op) {
  ty_tensor plain[MOST_TENSORS] = {0};
  ty_arena scratch = {0};
  ty_status status =
      run_plain(call, ty_choose_kernel(&(ty_kernel_request){op, TY_F32}), plain, &scratch);
  for (int i = 0; i <= call->n_in; i++) ty_tensor_release(&plain[i]);
  ty_arena_free(&scratch);
  return status;
}

// oneDNN counts bytes in `int` here and there.
static bool has_usual_size(const ty_tensor *tensor) {
  return ty_bytes(&tensor->type) > 0 && ty_bytes(&tensor->type) <= INT_MAX;
}

ty_status ty_onednn_compute(ty_call *call, ty_op_id op, void (*compute)(ty_onednn_run *run)) {
  TY_TRY(ty_onednn_load());
  TY_TRY(ty_need_room("oneDNN", TY_ONEDNN_WORKING_BYTES));
  ty_onednn_run run = {call, .is_declined = !has_usual_size(call->out[0])};
  for (int i = 0; i < call->n_in; i++) run.is_declined |= !has_usual_size(call->in[i]);
  int entered = ty_onednn_enter();
  if (!run.is_declined) compute(&run);
  ty_onednn_leave(entered);
  return run.status || !run.is_declined ? run.status : fall_back(call, op);
}

dnnl_memory_desc_t ty_onednn_images(const ty_type *type) {
  static const dnnl_format_tag_t tags[TY_MOST_WINDOW_AXES][TY_LAYOUT_COUNT] = {
      {dnnl_ncw, dnnl_nCw8c, dnnl_nCw16c},
      {dnnl_nchw, dnnl_nChw8c, dnnl_nChw16c},
      {dnnl_ncdhw, dnnl_nCdhw8c, dnnl_nCdhw16c}};
  dnnl_memory_desc_t memory = {0};
  dnnl_dims_t sizes = {0};
  memcpy(sizes, type->shape, type->rank * sizeof *sizes);
  ty_dnnl.memory_desc_init_by_tag(&memory, type->rank, sizes, dnnl_f32,
                                  tags[type->rank - 3][type->layout]);
  return memory;
}

int64_t ty_onednn_exact_part(int64_t size, int64_t unit, int64_t most) {
  for (int64_t part = TY_MIN(size, most) / unit * unit; part > 0; part -= unit)
    if (size % part == 0) return part;
  return size;
}
