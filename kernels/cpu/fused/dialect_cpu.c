// Generated code for the processor: C on the vectors of simd.h, over the rows of a block.
#include "kernels/cpu/fused/generate.h"

enum { COPIES = 2 }; // independent chains, to fill the waits of one

// simd.h, formulas.h, maths.h and lanes.h, put here by the build.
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
  return dtype == TY_BOOL ? "mask" : dtype == TY_BF16 ? "bf16" : "real";
}

static bool is_uniform(const writer *w, int position) {
  return ty_is_uniform(&w->plan->places[w->stage->values[position]], w->stage->level);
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
  for (int i = stage->n_operands; i < stage->n_operands + stage->n_results; i++)
    for (int copy = 0; copy < copies; copy++)
      ty_text_printf(w->out, "      F(write_%s)(p%d, i + %d * LANES, %s, x%d_%d);\n", kind_at(w, i),
                     i, copy, lanes, i, copy);
}

static void write_kernel(ty_text *out, const ty_tile_plan *plan, const ty_stage *stage) {
  writer w = {out, plan, stage};
  ty_text_printf(
      out,
      "#define T %s\n"
      "void KERNEL(char *const *at, const int64_t *step, int64_t rows, int64_t count) {\n"
      "  for (int64_t row = 0; row < rows; row++) {\n",
      ty_dtype_name(ty_lanes_of(&plan->program->steps[stage->steps[0]])));
  for (int i = 0; i < stage->n_operands + stage->n_results; i++) {
    ty_text_printf(out, "    char *p%d = at[%d] + row * step[%d];\n", i, i, i);
    if (is_uniform(&w, i))
      ty_text_printf(out, "    %s u%d = F(spread_%s)(p%d);\n", type_at(&w, i), i, kind_at(&w, i),
                     i);
  }
  ty_text_printf(out,
                 "    int64_t i = 0;\n"
                 "    for (; i + %d * LANES <= count; i += %d * LANES) {\n",
                 COPIES, COPIES);
  write_body(&w, COPIES, "LANES");
  ty_text_add(out, "    }\n    for (; i < count; i += LANES) {\n");
  write_body(&w, 1, "count - i");
  ty_text_add(out, "    }\n  }\n}\n#undef T\n");
}

const ty_dialect ty_cpu_dialect = {ty_cpu_prelude, write_kernel};
