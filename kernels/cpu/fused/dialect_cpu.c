// Generated code for the processor: C on the vectors of simd.h, over the rows of a block.
#include "kernels/cpu/fused/generate.h"

enum {
  COPIES = 2, // independent chains, which hide each other's latency
  PARTS = 4,  // likewise, of a fold
};

// lanes.h and all that it includes, put here by the build.
extern const char ty_cpu_prelude[];

typedef struct writer {
  ty_text *out;
  const ty_tile_plan *plan;
  const ty_stage *stage;
} writer;

// The type that holds the value, and the suffix of the functions of lanes.h that move it.
static const char *type_at(const writer *w, int position) {
  return ty_stage_dtype(w->plan, w->stage, position) == TY_BOOL ? "M" : "V";
}

static const char *kind_at(const writer *w, int position) {
  ty_dtype dtype = ty_stage_dtype(w->plan, w->stage, position);
  return dtype == TY_BOOL ? "mask" : ty_is_half(dtype) ? ty_dtype_name(dtype) : "real";
}

static bool is_uniform(const writer *w, int position) {
  return ty_is_uniform(&w->plan->storages[w->stage->values[position]], w->stage->level);
}

// The position of the first result that is a fold.
static int first_fold(const ty_stage *stage) {
  return stage->n_operands + stage->n_results - stage->n_folds;
}

static const ty_tile_step *step_at(const writer *w, int position) {
  return &w->plan->program->steps[w->stage->values[position]];
}

// All loads come before all stores, so a result may lie on an operand.
static void write_body(const writer *w, int copies, const char *lanes) {
  const ty_stage *stage = w->stage;
  for (int copy = 0; copy < copies; copy++)
    for (int i = 0; i < stage->n_operands; i++) {
      ty_text_printf(w->out, "      %s x%d_%d = ", type_at(w, i), i, copy);
      if (is_uniform(w, i)) ty_text_printf(w->out, "u%d;\n", i);
      else
        ty_text_printf(w->out, "F(read_%s)(p%d, i + %d * LANES, %s);\n", kind_at(w, i), i, copy,
                       lanes);
    }
  ty_write_formulas(w->out, w->plan, stage, copies);
  for (int i = stage->n_operands; i < first_fold(stage); i++)
    for (int copy = 0; copy < copies; copy++)
      ty_text_printf(w->out, "      F(write_%s)(p%d, i + %d * LANES, %s, x%d_%d);\n", kind_at(w, i),
                     i, copy, lanes, i, copy);
}

// Adds one copy of each fold's operand to one of its partial results, `r<position>_<part>`.
static void write_fold_step(const writer *w, int copy, int part, bool is_ragged) {
  for (int i = first_fold(w->stage); i < first_fold(w->stage) + w->stage->n_folds; i++) {
    ty_fold_formula fold = ty_fold_formula_of(step_at(w, i));
    ty_text_printf(w->out, "      { V a = r%d_%d, b = ", i, part);
    ty_write_value(w->out, w->stage, step_at(w, i)->operands[0], copy);
    if (is_ragged)
      ty_text_printf(w->out, "; b = F(select)(F(first_lanes)(count - i), b, K(%s))", fold.neutral);
    ty_text_printf(w->out, "; r%d_%d = %s; }\n", i, part, fold.text);
  }
}

static void write_fold_end(const writer *w, int i) {
  const char *formula = ty_fold_formula_of(step_at(w, i)).text;
  static const int pairs[][2] = {{0, 1}, {2, 3}, {0, 2}};
  for (size_t k = 0; k < TY_COUNT(pairs); k++)
    ty_text_printf(w->out, "    { V a = r%d_%d, b = r%d_%d; r%d_%d = %s; }\n", i, pairs[k][0], i,
                   pairs[k][1], i, pairs[k][0], formula);
  ty_text_printf(w->out, "    { V a = r%d_0; FOLD_LANES(T, a, b, %s) *(T *)p%d = a[0]; }\n", i,
                 formula, i);
}

// The order is that of `fold_run` in kernels/cpu/simd/rows.inc, so that the bits are the same.
static void write_folding_loops(const writer *w) {
  int end = first_fold(w->stage) + w->stage->n_folds;
  for (int i = first_fold(w->stage); i < end; i++)
    for (int part = 0; part < PARTS; part++)
      ty_text_printf(w->out, "    V r%d_%d = K(%s);\n", i, part,
                     ty_fold_formula_of(step_at(w, i)).neutral);
  ty_text_printf(w->out, "    for (; i + %d * LANES <= count; i += %d * LANES) {\n", PARTS, PARTS);
  write_body(w, PARTS, "LANES");
  for (int part = 0; part < PARTS; part++) write_fold_step(w, part, part, false);
  ty_text_add(w->out, "    }\n    for (; i + LANES <= count; i += LANES) {\n");
  write_body(w, 1, "LANES");
  write_fold_step(w, 0, 0, false);
  ty_text_add(w->out, "    }\n    if (i < count) {\n");
  write_body(w, 1, "count - i");
  write_fold_step(w, 0, 1, true);
  ty_text_add(w->out, "    }\n");
  for (int i = first_fold(w->stage); i < end; i++) write_fold_end(w, i);
}

static void write_plain_loops(const writer *w) {
  ty_text_printf(w->out, "    for (; i + %d * LANES <= count; i += %d * LANES) {\n", COPIES,
                 COPIES);
  write_body(w, COPIES, "LANES");
  ty_text_add(w->out, "    }\n    for (; i < count; i += LANES) {\n");
  write_body(w, 1, "count - i");
  ty_text_add(w->out, "    }\n");
}

// Opens the loop over the rows. The lists are copied to locals, since the compiler must otherwise
// assume that a store changes them.
static void begin_rows(const writer *w, int n_values) {
  for (int i = 0; i < n_values; i++)
    ty_text_printf(w->out, "  char *p%d = at[%d]; int64_t s%d = step[%d];\n", i, i, i, i);
  ty_text_add(w->out, "  for (int64_t row = 0; row < rows; row++) {\n");
  for (int i = 0; i < w->stage->n_operands; i++)
    if (is_uniform(w, i))
      ty_text_printf(w->out, "    %s u%d = F(spread_%s)(p%d);\n", type_at(w, i), i, kind_at(w, i),
                     i);
}

static void end_rows(const writer *w, int n_values) {
  for (int i = 0; i < n_values; i++) ty_text_printf(w->out, "    p%d += s%d;\n", i, i);
  ty_text_add(w->out, "  }\n");
}

// Folds a strip of columns from top to bottom. Adding to -0 changes no number.
static void write_strip(const writer *w, int copies, const char *lanes) {
  int first = first_fold(w->stage), end = first + w->stage->n_folds;
  for (int i = first; i < end; i++) {
    const ty_tile_step *fold = step_at(w, i);
    const char *neutral = fold->fold == TY_FOLD_SUM ? "-0.0" : ty_fold_formula_of(fold).neutral;
    for (int copy = 0; copy < copies; copy++)
      ty_text_printf(w->out,
                     "  V r%d_%d = step[%d] ? F(read_real)(at[%d], i + %d * LANES, %s) : K(%s);\n",
                     i, copy, i, i, copy, lanes, neutral);
  }
  begin_rows(w, first);
  write_body(w, copies, lanes);
  for (int copy = 0; copy < copies; copy++) write_fold_step(w, copy, copy, false);
  end_rows(w, first);
  for (int i = first; i < end; i++)
    for (int copy = 0; copy < copies; copy++)
      ty_text_printf(w->out, "  F(write_real)(at[%d], i + %d * LANES, %s, r%d_%d);\n", i, copy,
                     lanes, i, copy);
}

static void write_by_columns(const writer *w) {
  ty_text_printf(w->out, "  int64_t i = 0;\n  for (; i + %d * LANES <= count; i += %d * LANES) {\n",
                 PARTS, PARTS);
  write_strip(w, PARTS, "LANES");
  ty_text_add(w->out, "  }\n  for (; i < count; i += LANES) {\n");
  write_strip(w, 1, "count - i");
  ty_text_add(w->out, "  }\n");
}

static void write_by_rows(const writer *w) {
  int n_values = w->stage->n_operands + w->stage->n_results;
  begin_rows(w, n_values);
  ty_text_add(w->out, "    int64_t i = 0;\n");
  if (w->stage->n_folds) write_folding_loops(w);
  else write_plain_loops(w);
  end_rows(w, n_values);
}

static void write_kernel(ty_text *out, const ty_tile_plan *plan, const ty_stage *stage) {
  writer w = {out, plan, stage};
  ty_text_printf(
      out,
      "#define T %s\n"
      "void KERNEL(char *const *at, const int64_t *step, int64_t rows, int64_t count) {\n",
      ty_dtype_name(ty_lanes_of(&plan->program->steps[stage->steps[0]])));
  if (stage->n_folds && step_at(&w, first_fold(stage))->level == TY_PER_COLUMN)
    write_by_columns(&w);
  else write_by_rows(&w);
  ty_text_add(out, "}\n#undef T\n");
}

const ty_dialect ty_cpu_dialect = {ty_cpu_prelude, write_kernel};
