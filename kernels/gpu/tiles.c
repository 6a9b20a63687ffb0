// Launching generated kernels for fused groups, element-wise ops and reductions.
#include "kernels/gpu/tiles.h"

#include "kernels/gpu/faults.h"
#include "kernels/gpu/generate.h"

bool ty_gpu_tiles_fit(const ty_call *call) {
  const ty_tile_program *program = ty_tile_program_of(call);
  int addresses = 1 + call->n_out, numbers = 5; // with LINES and FAULTS
  for (const ty_tile_input *input = program->inputs; input < program->inputs + program->n_inputs;
       input++) {
    ty_reach reach = ty_reach_of(call, input);
    addresses += reach != TY_BY_VALUE;
    numbers += reach == TY_BY_VALUE ? 1 : reach == TY_BY_WALK ? 2 * input->walk.rank - 1 : 0;
  }
  return addresses + numbers <= TY_GPU_ARGUMENTS &&
         16 * addresses + 8 * numbers <= TY_GPU_ARGUMENT_BYTES;
}

static ty_gpu_code *request(ty_device *device, const ty_call *call,
                            const ty_tile_program *program) {
  if (!program->elements) return NULL;
  ty_text source = {0};
  ty_gpu_write_kernel(&source, device, call, program);
  if (source.failed) ty_device_fail(device, ty_out_of_memory());
  ty_gpu_code *code = ty_gpu_request(device, ty_text_string(&source));
  ty_text_free(&source);
  return code;
}

static void add_input(ty_gpu_launch *launch, const ty_call *call, const ty_tile_input *input) {
  const ty_tensor *x = call->in[input->operand];
  ty_reach reach = ty_reach_of(call, input);
  if (reach == TY_BY_VALUE) ty_gpu_add_element(launch, x);
  else ty_gpu_add_address(launch, x->data);
  for (int axis = 0; reach == TY_BY_WALK && axis < input->walk.rank; axis++) {
    if (axis) ty_gpu_add_number(launch, input->walk.shape[axis]);
    ty_gpu_add_number(launch, input->walk.strides[axis]);
  }
}

// A line may be cut in parts unless some step needs what has been found for the whole of it.
static ty_gpu_lines divide_lines(const ty_device *device, const ty_tile_program *program) {
  bool may_cut = true, are_columns = ty_sweep_of(program) == TY_DOWN_COLUMNS;
  for (const ty_tile_step *step = program->steps; step < program->steps + program->n_steps;
       step++) {
    may_cut &= step->loop == TY_NO_LOOP || step->level == TY_PER_ELEMENT;
    for (int k = 0; k < step->n_operands; k++)
      may_cut &= step->operands[k] >= program->n_steps ||
                 program->steps[step->operands[k]].level == TY_PER_ELEMENT;
  }
  int64_t rows = program->elements / program->row;
  return ty_gpu_divide_lines(device, are_columns ? program->row : rows,
                             are_columns ? rows : program->row, are_columns, may_cut);
}

static const ty_tile_step *fold_at(const ty_tile_program *program, int result) {
  const ty_tile_step *step = &program->steps[program->outputs[result]];
  return program->outputs[result] < program->n_steps && step->loop == TY_NO_LOOP ? step : NULL;
}

static void launch_program(ty_device *device, const ty_call *call, const ty_tile_program *program,
                           ty_gpu_code *code) {
  if (!code) return;
  ty_gpu_lines lines = ty_sweep_of(program) ? divide_lines(device, program) : (ty_gpu_lines){0};
  int64_t threads = program->elements;
  ty_gpu_launch launch;
  ty_gpu_begin(&launch, device);
  if (lines.lines) threads = ty_gpu_add_lines(&launch, lines);
  else ty_gpu_add_number(&launch, threads);
  if (ty_program_divides(program)) ty_gpu_add_faults(&launch, (ty_suspect){0});
  for (int i = 0; i < program->n_inputs; i++) add_input(&launch, call, &program->inputs[i]);
  ty_tensor partial[TY_TILE_OUTPUTS] = {0};
  for (int i = 0; i < call->n_out; i++) {
    if (lines.parts > 1 && fold_at(program, i))
      partial[i] = ty_gpu_scratch_for_parts(device, call->out[i]->type.dtype, lines);
    ty_gpu_add_address(&launch, partial[i].data ? partial[i].data : call->out[i]->data);
  }
  ty_gpu_run_code(&launch, code, threads);
  for (int i = 0; i < call->n_out; i++)
    if (partial[i].data)
      ty_gpu_fold(device, fold_at(program, i)->fold, &partial[i], 1 << 1, call->out[i]);
}

static ty_status prepare(ty_call *call) {
  call->state = request(ty_gpu_device(call), call, ty_tile_program_of(call));
  return ty_gpu_finish(ty_gpu_device(call));
}

static ty_status run(ty_call *call) {
  launch_program(ty_gpu_device(call), call, ty_tile_program_of(call), call->state);
  return ty_gpu_finish(ty_gpu_device(call));
}

// A thread reads all of its element before it writes any result.
static bool may_overwrite(const ty_call *call, int operand, int result) {
  const ty_tile_program *program = ty_tile_program_of(call);
  if (ty_sweep_of(program) || call->in[operand]->type.place != call->out[result]->type.place)
    return false;
  for (int i = 0; i < program->n_inputs; i++)
    if (program->inputs[i].operand == operand &&
        ty_reach_of(call, &program->inputs[i]) != TY_IN_ORDER)
      return false;
  return true;
}

// Its first launch may also fail to compile, which the executor allows for.
static bool can_fail(const ty_call *call) {
  const ty_tile_program *program = ty_tile_program_of(call);
  return ty_sweep_of(program) || ty_program_divides(program);
}

const ty_kernel ty_gpu_tile_kernel = {.op = TY_OP_fused,
                                      .backend = "gpu",
                                      .dtypes = TY_ALL_DTYPES,
                                      .flags = TY_KERNEL_STRIDED,
                                      .prepare = prepare,
                                      .run = run,
                                      .may_overwrite = may_overwrite,
                                      .can_fail = can_fail};

static void run_one_step(ty_device *device, const ty_call *call, ty_tile_step step,
                         const ty_tile_input *inputs, int64_t elements, int64_t row) {
  for (int i = 0; i < step.n_operands; i++) step.operands[i] = 1 + i;
  ty_tile_program program = {elements, row, 1, step.n_operands, &step, inputs, &(int){0}};
  launch_program(device, call, &program, request(device, call, &program));
}

ty_status ty_gpu_run_loop(ty_call *call, int loop) {
  const ty_type *type = &call->out[0]->type;
  ty_tile_input inputs[TY_LOOP_OPERANDS];
  for (int i = 0; i < call->n_in; i++)
    inputs[i] = (ty_tile_input){i, TY_PER_ELEMENT, call->in[i]->type.dtype,
                                ty_walk_over(call->in[i], type)};
  run_one_step(ty_gpu_device(call), call,
               (ty_tile_step){loop, .dtype = type->dtype, .n_operands = call->n_in}, inputs,
               ty_numel(type), 1);
  return ty_gpu_finish(ty_gpu_device(call));
}

// `x` with the axes of `first` before the others.
static ty_tensor reordered(const ty_tensor *x, uint64_t first) {
  ty_tensor view = *x;
  for (int pass = 1, at = 0; pass >= 0; pass--) {
    for (int axis = 0; axis < x->type.rank; axis++) {
      if ((int)(first >> axis & 1) == pass) {
        view.type.shape[at] = x->type.shape[axis];
        view.strides[at++] = x->strides[axis];
      }
    }
  }
  return view;
}

// The last axis stays last, so that neighbouring threads read neighbouring elements.
void ty_gpu_fold(ty_device *device, ty_fold fold, const ty_tensor *x, uint64_t axes,
                 const ty_tensor *result) {
  int64_t elements = ty_numel(&x->type), lines = ty_numel(&result->type);
  if (!elements) {
    ty_gpu_fill(device, result, fold == TY_FOLD_PROD);
    return;
  }
  int last = x->type.rank - 1;
  while (last > 0 && x->type.shape[last] == 1) last--;
  bool by_rows = last < 0 || axes >> last & 1;
  ty_tensor view = reordered(x, by_rows ? ~axes : axes), out = *result;
  ty_tile_input input = {0, TY_PER_ELEMENT, x->type.dtype, ty_walk_over(&view, &view.type)};
  ty_call call = {(ty_tensor *[]){&view}, (ty_tensor *[]){&out}, 1, 1};
  run_one_step(
      device, &call,
      (ty_tile_step){TY_NO_LOOP, fold, by_rows ? TY_PER_ROW : TY_PER_COLUMN, out.type.dtype, 1},
      &input, elements, by_rows ? elements / lines : lines);
}
