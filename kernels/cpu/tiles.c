#include "kernels/cpu/tiles.h"

#include <limits.h>

#include "kernels/cpu/walk.h"

enum {
  SCRATCH_BYTES = 24 << 10, // for all registers: most of a first-level cache
  LONGEST_TILE = 512,
  SHORTEST_ROW = 96, // shorter rows are gathered into longer tiles
  DIRECT_LIMIT = 16384,
  VALUES = TY_TILE_INPUTS + TY_TILE_STEPS,
};

// How a tile gets an input.
typedef enum access {
  FLAT,     // contiguous as a whole
  SCALAR,   // one element
  ROW,      // contiguous or constant along a row, and the tile lies within one row
  GATHERED, // copied to a register
} access;

typedef struct input {
  ty_walk walk;
  access access;
  int reg;
} input;

typedef struct step {
  ty_loop run;
  int operands[TY_LOOP_OPERANDS];
  unsigned uniform;
  int output, reg; // one of them is -1
  int64_t item;
} step;

typedef struct plan {
  input *inputs;
  step *steps;
  int n_steps;
  int64_t row, tile, tiles_per_row, tiles, register_bytes;
} plan;

typedef struct job {
  const ty_call *call;
  atomic_int failed;
} job;

int ty_loop_find(const char *name, ty_dtype operand, ty_dtype result) {
  for (int i = 0; i < ty_loops_plain.count; i++) {
    const ty_loop_entry *entry = &ty_loops_plain.entries[i];
    if (entry->operand == operand && entry->result == result && strcmp(entry->name, name) == 0)
      return i;
  }
  return -1;
}

bool ty_tile_program_can_fail(const ty_tile_program *program) {
  for (int i = 0; i < program->n_steps; i++)
    if (ty_loop_at(TY_ISA_PLAIN, program->steps[i].loop)->can_fail) return true;
  return false;
}

// Chooses the row: the longest run in which every input that can be read in place is regular.
static void plan_inputs(const ty_call *call, plan *p, uint64_t *busy) {
  p->row = ty_numel(&call->out[0]->type);
  for (int i = 0; i < call->n_in; i++) {
    input *in = &p->inputs[i];
    in->walk = ty_walk_over(call->in[i], &call->out[0]->type);
    int64_t run = in->walk.shape[in->walk.rank - 1], stride = in->walk.strides[in->walk.rank - 1];
    if (stride != 0 && stride != 1) in->access = GATHERED;
    else if (in->walk.rank == 1) in->access = stride ? FLAT : SCALAR;
    else in->access = run >= SHORTEST_ROW ? ROW : GATHERED;
    if (in->access == ROW) p->row = TY_MIN(p->row, run);
    if (in->access == GATHERED) in->reg = __builtin_popcountll(*busy), *busy |= 1ULL << in->reg;
  }
}

static bool is_uniform(const input *in) {
  return in->access != GATHERED && in->walk.strides[in->walk.rank - 1] == 0;
}

// Returns the number of registers. One is freed after its last reader has been given its own.
static int plan_steps(const ty_call *call, const ty_tile_program *program, plan *p, uint64_t busy) {
  int last_reader[VALUES] = {0}, registers = __builtin_popcountll(busy);
  for (int i = 0; i < p->n_steps; i++) {
    p->steps[i].output = p->steps[i].reg = -1;
    for (int k = 0; k < program->steps[i].n_operands; k++)
      last_reader[program->steps[i].operands[k]] = i;
  }
  for (int i = 0; i < call->n_out; i++) p->steps[program->outputs[i]].output = i;
  for (int i = 0; i < p->n_steps; i++) {
    const ty_tile_step *given = &program->steps[i];
    const ty_loop_entry *loop = ty_loop_at(call->runtime->isa, given->loop);
    step *s = &p->steps[i];
    s->run = loop->run;
    s->item = ty_dtype_size(loop->result);
    if (s->output < 0) s->reg = __builtin_ctzll(~busy), busy |= 1ULL << s->reg;
    registers = TY_MAX(registers, s->reg + 1);
    for (int k = 0; k < given->n_operands; k++) {
      int value = s->operands[k] = given->operands[k];
      if (value < call->n_in) s->uniform |= (unsigned)is_uniform(&p->inputs[value]) << k;
      else if (last_reader[value] == i && p->steps[value - call->n_in].reg >= 0)
        busy &= ~(1ULL << p->steps[value - call->n_in].reg);
    }
  }
  return registers;
}

static int64_t widest_item(const ty_call *call, const plan *p) {
  int64_t widest = 1;
  for (int i = 0; i < p->n_steps; i++) widest = TY_MAX(widest, p->steps[i].item);
  for (int i = 0; i < call->n_in; i++) widest = TY_MAX(widest, p->inputs[i].walk.item);
  return widest;
}

static ty_status prepare(ty_call *call) {
  const ty_tile_program *program = call->attrs[0].pointer;
  plan *p = call->state = TY_NEW(call->arena, plan, 1);
  if (!p || !(p->inputs = TY_NEW(call->arena, input, call->n_in)) ||
      !(p->steps = TY_NEW(call->arena, step, program->n_steps)))
    return ty_out_of_memory();
  int64_t total = ty_numel(&call->out[0]->type);
  uint64_t busy = 0;
  if (!total) return TY_OK;
  p->n_steps = program->n_steps;
  plan_inputs(call, p, &busy);
  int64_t registers = plan_steps(call, program, p, busy), item = widest_item(call, p);
  p->tile = TY_MIN(LONGEST_TILE, SCRATCH_BYTES / (TY_MAX(registers, 1) * item) / 16 * 16);
  p->register_bytes = p->tile * item;
  p->tiles_per_row = TY_CEIL_DIV(p->row, p->tile);
  p->tile = TY_ROUND_UP(TY_CEIL_DIV(p->row, p->tiles_per_row), 16);
  p->tiles_per_row = TY_CEIL_DIV(p->row, p->tile);
  p->tiles = total / p->row * p->tiles_per_row;
  return TY_OK;
}

// Returns the step that failed, or -1.
static int run_tile(const ty_call *call, int64_t first, int64_t count, char *scratch) {
  const plan *p = call->state;
  const void *values[VALUES] = {NULL};
  for (int i = 0; i < call->n_in; i++) {
    const input *in = &p->inputs[i];
    const char *data = values[i] = call->in[i]->data;
    if (in->access == FLAT) values[i] = data + first * in->walk.item;
    else if (in->access == ROW) values[i] = data + ty_walk_offset(&in->walk, first);
    else if (in->access == GATHERED) {
      values[i] = scratch + in->reg * p->register_bytes;
      ty_walk_read(&in->walk, data, first, count, scratch + in->reg * p->register_bytes);
    }
  }
  for (int i = 0; i < p->n_steps; i++) {
    const step *s = &p->steps[i];
    const void *operands[] = {values[s->operands[0]], values[s->operands[1]],
                              values[s->operands[2]]};
    char *to = s->output < 0 ? scratch + s->reg * p->register_bytes
                             : (char *)call->out[s->output]->data + first * s->item;
    if (!s->run(to, operands, s->uniform, count)) return i;
    values[call->n_in + i] = to;
  }
  return -1;
}

static void run_tiles(void *arg, int64_t begin, int64_t end, int worker) {
  job *j = arg;
  const plan *p = j->call->state;
  _Alignas(TY_ALIGNMENT) char scratch[SCRATCH_BYTES];
  int64_t row_start = begin / p->tiles_per_row * p->row, at = begin % p->tiles_per_row * p->tile;
  for (int64_t i = begin; i < end; i++) {
    int failed = run_tile(j->call, row_start + at, TY_MIN(p->tile, p->row - at), scratch);
    // The earliest step wins, as it would if the steps ran one after another.
    for (int seen = INT_MAX; failed >= 0 && failed < seen;)
      if (atomic_compare_exchange_weak(&j->failed, &seen, failed)) break;
    if ((at += p->tile) >= p->row) row_start += p->row, at = 0;
  }
}

static ty_status division_by_zero(void) { return TY_INVALID("integer division by zero"); }

static ty_status run(ty_call *call) {
  const plan *p = call->state;
  job j = {call, INT_MAX};
  ty_parallel(call->runtime->threads, p->tiles, ty_grain(p->tile * p->n_steps), run_tiles, &j);
  call->failed_step = j.failed;
  return j.failed == INT_MAX ? TY_OK : division_by_zero();
}

const ty_kernel ty_tile_kernel = {"fused", "cpu", TY_ALL_DTYPES, TY_KERNEL_STRIDED, prepare, run};

ty_status ty_tile_run_loop(ty_call *call, int loop) {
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
  if (direct) {
    ty_loop whole = ty_loop_at(call->runtime->isa, loop)->run;
    return whole(call->out[0]->data, operands, uniform, count) ? TY_OK : division_by_zero();
  }
  ty_tile_program program = {1, &(ty_tile_step){loop, call->n_in, {0, 1, 2}}, &(int){0}};
  ty_call tiled = *call;
  tiled.attrs = &(ty_attr){.pointer = &program};
  TY_TRY(prepare(&tiled));
  return run(&tiled);
}
