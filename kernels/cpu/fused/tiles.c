// The fused kernel: preparing it, changing to generated code once it is hot, and running it.
#include <limits.h>

#include "kernels/cpu/fused/generate.h"
#include "kernels/cpu/fused/run.h"
#include "src/runtime/faults.h"

enum {
  DIRECT_LIMIT = 16384,
  // The work after which a kernel is hot, in steps on one element. It takes the interpreter a few
  // milliseconds.
  HOT = 1 << 24,
  COST_OF_A_CALL = 256,
};

static void ask_for_code(ty_tile_plan *p, const ty_runtime *runtime) {
  p->heat = -1;
  for (ty_stage *stage = p->generated.stages; stage < p->generated.stages + p->generated.n_stages;
       stage++) {
    if (stage->kind != TY_GENERATED) continue;
    ty_text source = {0};
    ty_cpu_dialect.write_kernel(&source, p, stage);
    if (!source.failed) stage->code = ty_native_request(runtime->native, runtime->isa, source.data);
    ty_text_free(&source);
  }
}

__attribute__((noinline)) static void consider_generated_code(ty_tile_plan *p,
                                                              const ty_runtime *runtime) {
  if (p->heat >= 0) {
    p->heat += (p->program->elements + COST_OF_A_CALL) * p->program->n_steps;
    if (p->heat < HOT) return;
    ask_for_code(p, runtime);
  }
  for (int i = 0; i < p->generated.n_stages; i++) {
    const ty_stage *stage = &p->generated.stages[i];
    if (stage->kind == TY_GENERATED && !ty_native_is_ready(runtime->native, stage->code)) return;
  }
  p->schedule = &p->generated;
}

static ty_status prepare_generated(ty_tile_plan *p, const ty_call *call) {
  TY_TRY(ty_tile_schedule(p, call, true, &p->generated));
  bool has_code = false;
  for (int i = 0; i < p->generated.n_stages; i++)
    has_code |= p->generated.stages[i].kind == TY_GENERATED;
  if (!has_code) p->generated = (ty_schedule){0};
  // Asking now lets all the kernels of a program share one run of the compiler.
  else if (ty_native_waits(call->runtime->native)) ask_for_code(p, call->runtime);
  return TY_OK;
}

static bool may_share(const ty_tile_plan *p, int operand, int result) {
  const ty_tile_program *program = p->program;
  for (int i = 0; i < program->n_inputs; i++)
    if (program->inputs[i].operand == operand &&
        !ty_tile_is_read_before(p, program->n_steps + i, program->outputs[result]))
      return false;
  return true;
}

static ty_status prepare_product(ty_tile_plan *p, const ty_call *call) {
  const ty_tile_product *product = p->program->product;
  int count = product->n_operands;
  ty_tensor **ends = TY_NEW(call->arena, ty_tensor *, count + 1);
  if (!ends) return ty_out_of_memory();
  p->product =
      (ty_call){ends, ends + count, count, 1, product->attrs, call->runtime, .arena = call->arena};
  for (int i = 0; i < count; i++) {
    ends[i] = call->in[product->operands[i]];
    p->product.lasting |= (call->lasting >> product->operands[i] & 1) << i;
  }
  p->product.is_repeated = call->is_repeated;
  ends[count] = &p->product_result;
  p->product_result.type = product->type;
  ty_tensor_set_contiguous_strides(&p->product_result);
  p->short_form = ty_find_short_form(p->program, call->n_out);
  p->product_home = -1;
  for (int i = 0; i < call->n_out; i++)
    if (p->program->outputs[i] >= p->program->n_steps) p->product_home = i;
  for (int i = 0; i < call->n_out && p->product_home < 0; i++)
    if (may_share(p, TY_FROM_PRODUCT, i)) p->product_home = i;
  return product->kernel->prepare ? product->kernel->prepare(&p->product) : TY_OK;
}

static ty_status prepare(ty_call *call) {
  ty_tile_plan *p = call->state = TY_NEW(call->arena, ty_tile_plan, 1);
  if (!p) return ty_out_of_memory();
  p->program = ty_tile_program_of(call);
  assert(p->program->n_steps <= TY_TILE_STEPS && p->program->n_inputs <= TY_TILE_INPUTS);
  assert(call->n_out <= TY_TILE_OUTPUTS);
  if (!p->program->elements) return TY_OK;
  TY_TRY(ty_tile_plan_make(p, call));
  if (call->runtime->native) TY_TRY(prepare_generated(p, call));
  return p->program->product ? prepare_product(p, call) : TY_OK;
}

static ty_status run_after_product(ty_tile_plan *p, ty_tile_job *j) {
  if (p->product_home >= 0) p->product_result.data = j->call->out[p->product_home]->data;
  else TY_TRY(ty_tensor_allocate(j->call->runtime->heap, &p->product_result));
  ty_short_epilogue in_short;
  bool is_short =
      p->product_home >= 0 && ty_fill_short_epilogue(&p->short_form, j->call, &in_short);
  ty_epilogue *epilogue = &j->epilogue;
  epilogue->in_short = is_short ? &in_short : NULL;
  p->product.epilogue = epilogue;
  ty_status status = p->program->product->kernel->run(&p->product);
  p->product.epilogue = NULL;
  epilogue->in_short = NULL;
  if (p->product_home < 0) ty_tensor_release(&p->product_result);
  return status;
}

// The partial results of a fold that spans several tasks; the type has no axes for other results.
static ty_type partial_type(const ty_tile_plan *p, int value) {
  const ty_tile_step *step = &p->program->steps[value];
  int64_t down = TY_CEIL_DIV(p->rows, p->task_rows);
  if (step->level == TY_PER_ROW && p->column_tasks > 1)
    return ty_dense_type(step->dtype, 2, (int64_t[]){p->rows, p->column_tasks});
  return ty_dense_type(step->dtype, step->level == TY_PER_COLUMN && down > 1 ? 2 : 0,
                       (int64_t[]){down, p->row});
}

__attribute__((noinline)) static ty_status run_with_memory(const ty_tile_plan *p, ty_tile_job *j) {
  const ty_call *call = j->call;
  ty_tensor partials[TY_TILE_OUTPUTS] = {0};
  ty_buffer *scratch = NULL;
  ty_status status = TY_OK;
  if (p->schedule->scratch_bytes > TY_STACK_SCRATCH)
    status = ty_buffer_new(call->runtime->heap, call->runtime->threads * p->schedule->scratch_bytes,
                           &scratch);
  for (int i = 0; i < call->n_out && !status; i++) {
    partials[i].type = partial_type(p, p->program->outputs[i]);
    if (!partials[i].type.rank) continue;
    status = ty_tensor_allocate(call->runtime->heap, &partials[i]);
    if (!status) j->results[i] = partials[i].data;
  }
  j->scratch = scratch ? scratch->data : NULL;
  if (!status) ty_parallel(call->runtime->threads, p->tasks, p->grain, ty_tile_run_tasks, j);
  for (int i = 0; i < call->n_out; i++) {
    const ty_tile_step *step = &p->program->steps[p->program->outputs[i]];
    if (partials[i].data && !status)
      status = ty_fold_axes(call->runtime, step->fold, &partials[i],
                            step->level == TY_PER_ROW ? 2 : 1, call->out[i]);
    ty_tensor_release(&partials[i]);
  }
  ty_buffer_release(scratch);
  return status;
}

static ty_status run(ty_call *call) {
  ty_tile_plan *p = call->state;
  if (!p->schedule) return TY_OK;
  if (p->generated.stages && p->schedule != &p->generated)
    consider_generated_code(p, call->runtime);
  ty_tile_job j; // its many results are not cleared
  j.epilogue.run = ty_tile_run_area;
  j.call = call;
  j.plan = p;
  j.scratch = NULL;
  atomic_init(&j.failed, INT_MAX);
  for (int i = 0; i < call->n_out; i++) j.results[i] = call->out[i]->data;
  call->failed_step = -1;
  if (p->program->product) TY_TRY(run_after_product(p, &j));
  else if (p->has_partials || p->schedule->scratch_bytes > TY_STACK_SCRATCH)
    TY_TRY(run_with_memory(p, &j));
  else if (p->tasks == 1) ty_tile_run_area(&j.epilogue, &(ty_area){0, 0, p->rows, p->row});
  else ty_parallel(call->runtime->threads, p->tasks, p->grain, ty_tile_run_tasks, &j);
  if (j.failed == INT_MAX) return TY_OK;
  call->failed_step = j.failed;
  return ty_division_by_zero();
}

static bool can_fail(const ty_call *call) {
  const ty_tile_plan *p = call->state;
  for (int i = 0; i < p->program->n_steps; i++) {
    int loop = p->program->steps[i].loop;
    if (loop != TY_NO_LOOP && ty_loop_at(TY_ISA_PLAIN, loop)->can_fail) return true;
  }
  return p->program->product || p->has_partials ||
         TY_MAX(p->interpreted.scratch_bytes, p->generated.scratch_bytes) > TY_STACK_SCRATCH;
}

static bool may_overwrite(const ty_call *call, int operand, int result) {
  const ty_tile_plan *p = call->state;
  const ty_tile_product *product = p->program->product;
  for (int i = 0; product && i < product->n_operands; i++)
    if (result == p->product_home || operand == product->operands[i]) return false;
  return p->schedule && may_share(p, operand, result);
}

const ty_kernel ty_tile_kernel = {.op = TY_OP_fused,
                                  .backend = "cpu",
                                  .dtypes = TY_ALL_DTYPES,
                                  .flags = TY_KERNEL_STRIDED,
                                  .prepare = prepare,
                                  .run = run,
                                  .can_fail = can_fail,
                                  .may_overwrite = may_overwrite};

static ty_status run_planned_loop(const ty_call *call, int loop) {
  const ty_type *type = &call->out[0]->type;
  ty_tile_input inputs[TY_LOOP_OPERANDS];
  for (int i = 0; i < call->n_in; i++)
    inputs[i] = (ty_tile_input){i, TY_PER_ELEMENT, call->in[i]->type.dtype,
                                ty_walk_over(call->in[i], type)};
  ty_tile_step step = {loop, .dtype = type->dtype, .n_operands = call->n_in, .operands = {1, 2, 3}};
  ty_tile_program program = {ty_numel(type), 0, 1, call->n_in, &step, inputs, &(int){0}, NULL};
  ty_tile_plan plan = {.program = &program};
  ty_call tiled = *call;
  tiled.state = &plan;
  TY_TRY(ty_tile_plan_make(&plan, &tiled));
  return run(&tiled);
}

ty_status ty_tile_run_loop(ty_call *call, int loop) {
  assert(call->n_in <= TY_LOOP_OPERANDS && call->out[0]->type.place == TY_CPU);
  int64_t count = ty_numel(&call->out[0]->type);
  const void *operands[TY_LOOP_OPERANDS];
  unsigned uniform = 0;
  bool direct = count <= DIRECT_LIMIT;
  if (!count) return TY_OK;
  for (int i = 0; i < call->n_in && direct; i++) {
    int64_t own = ty_numel(&call->in[i]->type);
    direct = own == 1 || (own == count && ty_tensor_is_contiguous(call->in[i]));
    uniform |= (unsigned)(own == 1) << i;
    operands[i] = call->in[i]->data;
  }
  if (!direct) return run_planned_loop(call, loop);
  ty_loop whole = ty_loop_at(call->runtime->isa, loop)->run;
  return whole(call->out[0]->data, operands, uniform, count) ? TY_OK : ty_division_by_zero();
}
