// What all dialects share: the formula of each loop, and the statements of a stage.
#include "kernels/cpu/fused/generate.h"

#include "src/base/fork.h"

enum { MOST_LOOPS = 1024, F32 = TY_DTYPE_BIT(TY_F32), BOOL = TY_DTYPE_BIT(TY_BOOL) };

// In generated code a bool is a mask, and an f16 or a bf16 is an f32 with the same value.
static const struct formula {
  ty_op_id op;
  unsigned operands, results; // sets of dtypes
  const char *text;
} formulas[] = {
#define INLINE(name, operands, ...) {TY_OP_##name, TY_FLOATS, TY_FLOATS, #__VA_ARGS__},
#define INLINE_F32(name, operands, ...) {TY_OP_##name, F32, F32, #__VA_ARGS__},
#define TEST(name, operands, ...) {TY_OP_##name, TY_FLOATS, BOOL, "(M)(" #__VA_ARGS__ ")"},
#define WHOLE(...)
#define DIVISION(...)
#include "src/runtime/arithmetic.def"
    {TY_OP_where, TY_FLOATS, TY_FLOATS, "F(select)(a, b, c)"},
    {TY_OP_cast, BOOL, TY_FLOATS, "F(select)(a, K(1), K(0))"},
    {TY_OP_cast, TY_DTYPE_BIT(TY_F16) | TY_DTYPE_BIT(TY_BF16), F32, "a"},
    {TY_OP_cast, F32, TY_DTYPE_BIT(TY_F16), "rounded_as(a, TY_F16)"},
    {TY_OP_cast, F32, TY_DTYPE_BIT(TY_BF16), "rounded_as(a, TY_BF16)"},
    {TY_OP_band, BOOL, BOOL, "a & b"},
    {TY_OP_bor, BOOL, BOOL, "a | b"},
    {TY_OP_bxor, BOOL, BOOL, "a ^ b"},
};

static const char *by_loop[MOST_LOOPS];

static void index_formulas(void) {
  for (int i = 0; i < TY_MIN(ty_get_loop_service()->table(TY_ISA_PLAIN)->count, MOST_LOOPS); i++) {
    const ty_loop_entry *loop = ty_loop_at(TY_ISA_PLAIN, i);
    for (const struct formula *f = formulas; f < formulas + TY_COUNT(formulas); f++)
      if (f->operands & TY_DTYPE_BIT(loop->operand) && f->results & TY_DTYPE_BIT(loop->result) &&
          f->op == loop->op)
        by_loop[i] = f->text;
  }
}

static const char *formula_of(const ty_tile_step *step) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  ty_once(&once, index_formulas);
  return step->loop != TY_NO_LOOP && step->loop < MOST_LOOPS ? by_loop[step->loop] : NULL;
}

ty_fold_formula ty_fold_formula_of(const ty_tile_step *step) {
  static const ty_fold_formula folds[TY_FOLD_COUNT] = {
      [TY_FOLD_SUM] = {"a + b", "0"},
      [TY_FOLD_MAX] = {"F(fold_max)(a, b)", "-INFINITY"},
      [TY_FOLD_MIN] = {"F(fold_min)(a, b)", "INFINITY"},
  };
  bool fits = step->loop == TY_NO_LOOP && (step->dtype == TY_F32 || step->dtype == TY_F64);
  return fits ? folds[step->fold] : (ty_fold_formula){0};
}

ty_dtype ty_lanes_of(const ty_tile_step *step) {
  if (ty_fold_formula_of(step).text) return step->dtype;
  if (!formula_of(step)) return TY_BOOL;
  return TY_DTYPE_BIT(step->dtype) & TY_FLOATS ? step->dtype
                                               : ty_loop_at(TY_ISA_PLAIN, step->loop)->operand;
}

bool ty_can_generate(const ty_tile_step *step, ty_dtype lanes) {
  return formula_of(step) && (ty_lanes_of(step) == lanes || ty_lanes_of(step) == TY_BOOL);
}

static ty_dtype dtype_of(const ty_tile_program *program, int value) {
  return value < program->n_steps ? program->steps[value].dtype
                                  : program->inputs[value - program->n_steps].dtype;
}

ty_dtype ty_stage_dtype(const ty_tile_plan *plan, const ty_stage *stage, int position) {
  return dtype_of(plan->program, stage->values[position]);
}

// Values are named by their order in the stage, so that equal stages have equal text.
void ty_write_value(ty_text *out, const ty_stage *stage, int value, int copy) {
  int count = stage->n_operands + stage->n_results, at = 0;
  while (at < count && stage->values[at] != value) at++;
  while (at >= count && stage->steps[at - count] != value) at++;
  ty_text_printf(out, "x%d_%d", at, copy);
}

static const char *type_of(const ty_tile_program *program, int value) {
  return dtype_of(program, value) == TY_BOOL ? "M" : "V";
}

static void write_step(ty_text *out, const ty_tile_program *program, const ty_stage *stage,
                       int index, int copy) {
  const ty_tile_step *step = &program->steps[index];
  ty_text_printf(out, "      %s ", type_of(program, index));
  ty_write_value(out, stage, index, copy);
  ty_text_add(out, "; {");
  for (int k = 0; k < step->n_operands; k++) {
    ty_text_printf(out, " %s %c = ", type_of(program, step->operands[k]), 'a' + k);
    ty_write_value(out, stage, step->operands[k], copy);
    ty_text_add(out, ";");
  }
  ty_text_add(out, " ");
  ty_write_value(out, stage, index, copy);
  ty_text_printf(out, " = %s; }\n", formula_of(step));
}

void ty_write_formulas(ty_text *out, const ty_tile_plan *plan, const ty_stage *stage, int copies) {
  for (int i = 0; i < stage->n_steps; i++)
    for (int copy = 0; copy < copies; copy++)
      write_step(out, plan->program, stage, stage->steps[i], copy);
}
