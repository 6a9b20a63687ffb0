// A value with an element for each row is computed once, in the order of the steps. Each fold is a
// loop over the line, which computes again the elements that it needs; a last loop writes results.
#include "kernels/gpu/generate.h"

#include <inttypes.h>
#include <stdio.h>

#include "kernels/gpu/code.h"

typedef enum family { REALS, WHOLES, DIVISIONS, TESTS } family;

static const struct formula {
  ty_op_id op;
  const char *text;
  family family;
} formulas[] = {
#define INLINE(name, operands, ...) {TY_OP_##name, #__VA_ARGS__, REALS},
#define INLINE_F32(name, operands, ...) {TY_OP_##name, #__VA_ARGS__, REALS},
#define WHOLE(name, operands, ...) {TY_OP_##name, #__VA_ARGS__, WHOLES},
#define DIVISION(name, ...) {TY_OP_##name, #__VA_ARGS__, DIVISIONS},
#define TEST(name, operands, ...) {TY_OP_##name, #__VA_ARGS__, TESTS},
#include "src/runtime/arithmetic.def"
};

typedef struct writer {
  ty_text *out;
  ty_device *device;
  const ty_call *call;
  const ty_tile_program *program;
} writer;

static const ty_loop_entry *loop_of(const ty_tile_step *step) {
  return ty_loop_at(TY_ISA_PLAIN, step->loop);
}

ty_reach ty_reach_of(const ty_call *call, const ty_tile_input *input) {
  const ty_walk *walk = &input->walk;
  if (!call->in[input->operand]->type.place) return TY_BY_VALUE;
  if (walk->rank == 1 && walk->strides[0] == 0) return TY_AS_ONE;
  return walk->rank == 1 && walk->strides[0] == 1 ? TY_IN_ORDER : TY_BY_WALK;
}

ty_sweep ty_sweep_of(const ty_tile_program *program) {
  for (int i = 0; i < program->n_steps; i++)
    if (program->steps[i].level != TY_PER_ELEMENT)
      return program->steps[i].level == TY_PER_ROW ? TY_ALONG_ROWS : TY_DOWN_COLUMNS;
  return TY_OVER_ELEMENTS;
}

bool ty_program_divides(const ty_tile_program *program) {
  for (int i = 0; i < program->n_steps; i++)
    if (program->steps[i].loop != TY_NO_LOOP && loop_of(&program->steps[i])->can_fail) return true;
  return false;
}

static const ty_tile_input *input_at(const writer *w, int value) {
  return value < w->program->n_steps ? NULL : &w->program->inputs[value - w->program->n_steps];
}

static const char *type_of(const writer *w, int value) {
  const ty_tile_input *input = input_at(w, value);
  return ty_gpu_type(w->device, input ? input->dtype : w->program->steps[value].dtype);
}

static bool is_per_element(const writer *w, int value) {
  const ty_tile_input *input = input_at(w, value);
  return (input ? input->level : w->program->steps[value].level) == TY_PER_ELEMENT;
}

static void write_parameters(const writer *w) {
  const ty_tile_program *program = w->program;
  ty_text_printf(w->out, "KERNEL(NAME)(%s%s", ty_sweep_of(program) ? "LINES" : "i64 count",
                 ty_program_divides(program) ? ", FAULTS" : "");
  for (int i = 0, value = program->n_steps; i < program->n_inputs; i++, value++) {
    ty_reach reach = ty_reach_of(w->call, &program->inputs[i]);
    ty_text_printf(w->out, reach == TY_BY_VALUE ? ", i64 x%d" : ", ARRAY(x%d)", value);
    if (reach != TY_BY_WALK) continue;
    ty_text_printf(w->out, ", i64 x%d_step0", value);
    for (int axis = 1; axis < program->inputs[i].walk.rank; axis++)
      ty_text_printf(w->out, ", AXIS(x%d, %d)", value, axis);
  }
  for (int i = 0; i < w->call->n_out; i++) ty_text_printf(w->out, ", ARRAY(y%d)", i);
  ty_text_add(w->out, ") {\n");
}

static void write_input(const writer *w, int value) {
  const ty_tile_input *input = input_at(w, value);
  const char *type = type_of(w, value), *number = is_per_element(w, value) ? "e" : "line";
  ty_reach reach = ty_reach_of(w->call, input);
  ty_text_printf(w->out, "  %s v%d", type, value);
  if (reach == TY_BY_VALUE) {
    bool is_real = TY_DTYPE_BIT(input->dtype) & TY_FLOATS;
    ty_text_printf(w->out, is_real ? " = of_bits_%s(x%d);\n" : " = (%s)x%d;\n", type, value);
  } else if (reach != TY_BY_WALK) {
    ty_text_printf(w->out, " = AT(%s, x%d)[%s];\n", type, value, reach == TY_AS_ONE ? "0" : number);
  } else {
    ty_text_printf(w->out, "; { i64 rest = %s, at = 0;", number);
    for (int axis = input->walk.rank - 1; axis > 0; axis--)
      ty_text_printf(w->out, " UNWIND(x%d, %d, at);", value, axis);
    ty_text_printf(w->out, " v%d = AT(%s, x%d)[at + rest * x%d_step0]; }\n", value, type, value,
                   value);
  }
}

// As the casts of kernels/cpu/simd/loops.c.
static void write_cast(ty_text *out, ty_dtype from, ty_dtype to) {
  ty_phrase a = {"a"};
  if (ty_is_half(from)) snprintf(a.text, sizeof a.text, "widen_%s(a)", ty_dtype_name(from));
  if (from == to) ty_text_add(out, "a");
  else if (to == TY_BOOL) ty_text_printf(out, "%s != 0", a.text);
  else if (ty_is_half(to)) ty_text_printf(out, "narrow_%s((f32)%s)", ty_dtype_name(to), a.text);
  else if (ty_is_float(from) && !ty_is_float(to))
    ty_text_printf(out, "truncate_%s%s(%s)", to == TY_U64 ? "unsigned_" : "",
                   ty_dtype_name(ty_accumulator(from)), a.text);
  else ty_text_add(out, a.text);
}

// NULL for `where` and `cast`.
static const struct formula *formula_of(const ty_loop_entry *loop) {
  for (const struct formula *f = formulas; f < formulas + TY_COUNT(formulas); f++)
    if (f->op == loop->op &&
        (f->family == TESTS || (f->family == REALS) == ty_is_float(loop->operand)))
      return f;
  return NULL;
}

static void write_step(const writer *w, int value) {
  const ty_tile_step *step = &w->program->steps[value];
  const ty_loop_entry *loop = loop_of(step);
  const struct formula *formula = formula_of(loop);
  bool widens = formula && (formula->family == WHOLES || formula->family == DIVISIONS);
  const char *wide = ty_dtypes[ty_accumulator(loop->operand)].device;
  ty_text_printf(w->out, "#define T %s\n  %s v%d; {", ty_gpu_type(w->device, loop->operand),
                 type_of(w, value), value);
  for (int k = 0; k < step->n_operands; k++)
    ty_text_printf(w->out, " %s %c = v%d;", widens ? wide : type_of(w, step->operands[k]), 'a' + k,
                   step->operands[k]);
  if (loop->can_fail) ty_text_printf(w->out, " if (b == 0) NOTE_FAULT(%d), b = 1;", value);
  ty_text_printf(w->out, " v%d = (%s)(", value, type_of(w, value));
  if (formula) ty_text_add(w->out, formula->text);
  else if (step->n_operands == 3) ty_text_add(w->out, "a ? b : c");
  else write_cast(w->out, loop->operand, loop->result);
  ty_text_add(w->out, "); }\n#undef T\n");
}

static void write_value(const writer *w, int value) {
  if (input_at(w, value)) write_input(w, value);
  else write_step(w, value);
}

// Writes the statements that give the wanted values for the element `e`.
static void write_elements(const writer *w, bool wanted[TY_TILE_VALUES]) {
  const ty_tile_program *program = w->program;
  for (int i = program->n_steps - 1; i >= 0; i--)
    for (int k = 0; wanted[i] && is_per_element(w, i) && k < program->steps[i].n_operands; k++)
      wanted[program->steps[i].operands[k]] = true;
  for (int i = 0, count = program->n_steps + program->n_inputs; i < count; i++) {
    int value = (i + program->n_steps) % count; // inputs first
    if (wanted[value] && is_per_element(w, value)) write_value(w, value);
  }
}

// The value that a fold begins with.
static ty_phrase identity_of(ty_fold fold, ty_dtype dtype) {
  static const ty_phrase reals[TY_FOLD_COUNT] = {{"0"}, {"1"}, {"-INFINITY"}, {"INFINITY"}};
  if (ty_is_float(dtype) || fold == TY_FOLD_SUM || fold == TY_FOLD_PROD) return reals[fold];
  uint64_t bits = fold == TY_FOLD_MAX ? (uint64_t)ty_dtype_least(dtype) : ty_dtype_greatest(dtype);
  ty_phrase limit;
  snprintf(limit.text, sizeof limit.text, "(%s)%" PRIu64 "UL", ty_dtypes[dtype].device, bits);
  return limit;
}

// A lane folds in runs of 256, which keeps the precision of a long sum.
static void write_fold(const writer *w, int value) {
  static const char *const names[TY_FOLD_COUNT] = {"sum", "product", "maximum", "minimum"};
  const ty_tile_step *step = &w->program->steps[value];
  const char *type = type_of(w, value), *fold = names[step->fold];
  const char *suffix = ty_is_float(step->dtype) ? type : "whole";
  ty_phrase identity = identity_of(step->fold, step->dtype);
  const char *none = identity.text;
  bool wanted[TY_TILE_VALUES] = {0};
  wanted[step->operands[0]] = true;
  ty_text_printf(w->out, "  %s v%d = %s; { %s run = %s; int terms = 0; EACH {\n", type, value, none,
                 type, none);
  write_elements(w, wanted);
  ty_text_printf(w->out, "  run = %s_%s(run, v%d);\n", fold, suffix, step->operands[0]);
  ty_text_printf(
      w->out,
      "  if (++terms == 256 || k + lanes >= end) v%d = %s_%s(v%d, run), run = %s, terms = 0;\n",
      value, fold, suffix, value, none);
  ty_text_printf(w->out, "  } }\n  FOLD_LANES(pool_%s, v%d, %s_%s)\n", type, value, fold, suffix);
}

static void write_results(const writer *w, bool per_element) {
  bool wanted[TY_TILE_VALUES] = {0};
  for (int i = 0; i < w->call->n_out; i++) wanted[w->program->outputs[i]] = true;
  if (per_element) write_elements(w, wanted);
  for (int i = 0; i < w->call->n_out; i++) {
    int value = w->program->outputs[i];
    if (is_per_element(w, value) == per_element)
      ty_text_printf(w->out, "  AT(%s, y%d)[%s] = v%d;\n", type_of(w, value), i,
                     per_element ? "e" : "line * parts + part", value);
  }
}

static void write_lines(const writer *w) {
  const ty_tile_program *program = w->program;
  unsigned pools = 0;
  for (int i = 0; i < program->n_steps; i++) {
    unsigned pool =
        program->steps[i].loop == TY_NO_LOOP ? TY_DTYPE_BIT(program->steps[i].dtype) : 0;
    if (pool & ~pools)
      ty_text_printf(w->out, "  SHARED %s pool_%s[GROUP];\n", type_of(w, i), type_of(w, i));
    pools |= pool;
  }
  ty_text_add(w->out,
              ty_sweep_of(program) == TY_ALONG_ROWS ? "  ALONG_ROWS\n" : "  DOWN_COLUMNS\n");
  for (int value = program->n_steps; value < program->n_steps + program->n_inputs; value++)
    if (!is_per_element(w, value)) write_input(w, value);
  for (int value = 0; value < program->n_steps; value++)
    if (program->steps[value].loop == TY_NO_LOOP) write_fold(w, value);
    else if (!is_per_element(w, value)) write_step(w, value);
  ty_text_add(w->out, "  if (is_live) EACH {\n");
  write_results(w, true);
  ty_text_add(w->out, "  }\n  if (is_live && lane == 0) {\n");
  write_results(w, false);
  ty_text_add(w->out, "  }\n");
}

void ty_gpu_write_kernel(ty_text *out, ty_device *device, const ty_call *call,
                         const ty_tile_program *program) {
  writer w = {out, device, call, program};
  write_parameters(&w);
  if (ty_sweep_of(program)) {
    write_lines(&w);
  } else {
    ty_text_add(out, "  i64 e = THREAD;\n  if (e >= count) return;\n");
    write_results(&w, true);
  }
  ty_text_add(out, "}\n");
}
