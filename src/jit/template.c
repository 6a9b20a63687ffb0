// Finding the template for a segment, and widening one that is too narrow.
#include "src/jit/template.h"

#include <stdio.h>

#include "src/build/compose.h"
#include "src/jit/path.h"
#include "src/jit/varying.h"

enum { MOST_TEMPLATES_WHEN_OFF = 1024 }; // with `jit` off there is one for each statement

void ty_template_free(ty_template *t) {
  if (!t) return;
  ty_runner_forget(&t->runner);
  ty_program_release(t->runner.program);
  ty_signature_free(&t->signature);
  ty_free(t->leaders);
  TY_VEC_FREE(&t->sources);
  TY_VEC_FREE(&t->parameters);
  ty_free(t);
}

// The first figure that the template does not allow, or their number.
static size_t find_misfit(const ty_template *t, const ty_signature *signature) {
  const ty_figure *own = t->signature.figures.items, *given = signature->figures.items;
  size_t i = 0;
  while (i < signature->figures.count &&
         given[i].bits == (t->leaders[i] ? given[t->leaders[i] - 1] : own[i]).bits)
    i++;
  return i;
}

bool ty_template_fits(const ty_template *t, const ty_signature *signature) {
  return find_misfit(t, signature) == signature->figures.count;
}

typedef struct history {
  int64_t old, now;
  size_t leader;
  uint8_t sort;
} history;

static bool same_history(const void *entry, const void *wanted) {
  const history *a = entry, *b = wanted;
  return a->old == b->old && a->now == b->now && a->sort == b->sort;
}

// Two figures share a symbol or an input only if they were equal in every call so far.
static ty_status find_sets(ty_template *t, const ty_template *narrow) {
  size_t count = t->signature.figures.count;
  history *histories = ty_alloc_zeroed(count + 1, sizeof *histories);
  ty_map sets = {0};
  bool mapped = histories != NULL;
  for (size_t i = 0; i < count && mapped; i++) {
    ty_figure now = t->signature.figures.items[i];
    size_t leader = narrow->leaders[i];
    int64_t old = leader ? (int64_t)leader : narrow->signature.figures.items[i].bits;
    if (!leader && old == now.bits) continue;
    history *own = &histories[i];
    *own = (history){old, now.bits, i + 1, (uint8_t)(now.sort << 1 | (leader != 0))};
    uint64_t key = ty_hash_mix(ty_hash_mix(own->sort, old), now.bits);
    const history *first = ty_map_find(&sets, key, same_history, own);
    t->leaders[i] = (first ? first : own)->leader;
    if (!first) mapped = ty_map_add(&sets, key, own);
  }
  ty_map_free(&sets);
  ty_free(histories);
  return mapped ? TY_OK : ty_out_of_memory();
}

// What stands for a set of figures in the program, made when it is first needed.
typedef struct stand_in {
  int64_t symbol;
  ty_value *value;
} stand_in;

typedef struct widener {
  ty_template *template;
  ty_builder builder;
  stand_in *stand_ins;              // by leader
  ty_value *numbers[TY_MAX_PARAMS]; // by attribute: what stands for those of the current op
  bool has_numbers;
} widener;

static int64_t symbol_of(widener *w, size_t leader) {
  int64_t *symbol = &w->stand_ins[leader].symbol;
  if (!*symbol)
    ty_builder_fail(&w->builder, ty_program_symbol(w->builder.recording->program, NULL, symbol));
  return *symbol;
}

static void name_parameter(char name[32], size_t figure) {
  snprintf(name, 32, "number.%zu", figure);
}

// A size is fed as the shape of an empty tensor, since binding goes by shapes.
static ty_value *value_of(widener *w, size_t leader) {
  ty_builder *b = &w->builder;
  ty_value **value = &w->stand_ins[leader].value;
  if (*value) return *value;
  uint8_t sort = w->template->signature.figures.items[leader].sort;
  ty_type type = sort == TY_SIZE_SORT
                     ? ty_dense_type(TY_U8, 2, (int64_t[]){symbol_of(w, leader), 0})
                     : ty_scalar_type(sort);
  char name[32];
  name_parameter(name, leader);
  ty_value *input = ty_input(b, name, &type);
  if (!TY_VEC_PUSH(&w->template->parameters, (ty_parameter){NULL, leader}))
    ty_builder_fail(b, ty_out_of_memory());
  *value = sort == TY_SIZE_SORT ? ty_size(b, input, 0) : input;
  return *value;
}

// The operands that stand for sizes are the last ones, in the order of the shape.
static void open_attribute(ty_builder *b, ty_op *op, int64_t *size, ty_value *value) {
  const ty_attr *attr = op->attrs;
  for (const ty_param *param = op->def->params; param->type != TY_PARAM_SHAPE; param++)
    attr += !ty_is_operand(param);
  int at = op->n_in;
  for (const int64_t *later = size; later < attr->ints.at + attr->ints.count; later++)
    at -= *later == TY_SIZE_OPERAND;
  if (!ty_op_add_operand(op, value)) ty_builder_fail(b, ty_out_of_memory());
  if (b->status) return;
  for (int i = op->n_in - 1; i > at; i--) ty_op_set_operand(op, i, op->in[i - 1]);
  ty_op_set_operand(op, at, value);
  *size = TY_SIZE_OPERAND;
}

static void open_figure(widener *w, ty_figure_place place, size_t leader) {
  ty_builder *b = &w->builder;
  b->origin = place.op->origin;
  if (place.size && !place.is_attribute) {
    *place.size = symbol_of(w, leader);
    if (ty_op_is(place.op, TY_OP_constant))
      ((ty_tensor *)TY_ATTR(place.op, constant, value).tensor)->type =
          *ty_type_of(place.op->out[0]);
    return;
  }
  ty_value *value = value_of(w, leader);
  if (!b->status && place.size) open_attribute(b, place.op, place.size, value);
  if (b->status || place.size) return;
  bool is_size = w->template->signature.figures.items[leader].sort == TY_SIZE_SORT;
  const int64_t *old = place.number ? &place.number->i : place.op->out[0]->tensor.data;
  if (is_size && *old < 0) value = NEG(value);
  if (!value) return;
  if (place.number) {
    w->numbers[place.number - place.op->attrs] = value;
    w->has_numbers = true;
  } else {
    ty_value_replace(place.op->out[0], value);
  }
}

// This replaces the op, so it comes after all the op's figures.
static void open_numbers(widener *w, ty_op *op) {
  if (!w->has_numbers || w->builder.status) return;
  ty_builder_fail(&w->builder, ty_vary_attributes(op, w->numbers));
  memset(w->numbers, 0, sizeof w->numbers);
  w->has_numbers = false;
}

static ty_status widen(ty_trace *trace, ty_template *t, const ty_figure_places *places) {
  ty_program *program = t->runner.program;
  ty_recording recording = {program, &program->body, program->body.first};
  widener w = {t};
  ty_builder_begin(&w.builder, trace->context, &recording);
  w.stand_ins = ty_builder_alloc(&w.builder, places->count * sizeof(stand_in));
  for (size_t i = 0; i < places->count && !w.builder.status; i++) {
    ty_op *op = places->items[i].op;
    if (t->leaders[i]) open_figure(&w, places->items[i], t->leaders[i] - 1);
    if (i + 1 == places->count || places->items[i + 1].op != op) open_numbers(&w, op);
  }
  ty_map_free(&recording.constants);
  return ty_builder_finish(&w.builder);
}

static ty_status find_inputs(ty_template *t, size_t n_sources) {
  char name[32];
  for (size_t i = 0; i < t->parameters.count; i++) {
    name_parameter(name, t->parameters.items[i].figure);
    t->parameters.items[i].input = ty_program_value(t->runner.program, name);
  }
  for (size_t i = 1; i <= n_sources; i++) {
    snprintf(name, sizeof name, TY_SOURCE_NAME, i);
    if (!TY_VEC_PUSH(&t->sources, ty_program_value(t->runner.program, name)))
      return ty_out_of_memory();
  }
  return TY_OK;
}

static void note_compile(ty_trace *trace, const ty_template *t, const ty_template *narrow,
                         const ty_figure_places *places) {
  if (!trace->context->jit) return;
  size_t misfit = narrow ? find_misfit(narrow, &t->signature) : 0;
  const ty_op *op = narrow ? places->items[misfit].op : t->runner.program->body.first;
  const ty_frame *line = ty_keep_line(trace->lines, op->origin.stack);
  const char *reason = !narrow ? (trace->jit->stats.calls > 1 ? "new code ran" : "the first call")
                       : t->signature.figures.items[misfit].sort == TY_SIZE_SORT
                           ? "a size changed"
                           : "a number changed";
  ty_jit_note(trace->jit, false, !narrow && trace->new_line ? trace->new_line : line, reason);
}

static ty_status compile(ty_trace *trace, ty_template *t, const ty_template *narrow,
                         size_t n_sources) {
  TY_TRY(ty_signature_make(&t->signature, t->runner.program));
  t->leaders = ty_alloc_zeroed(t->signature.figures.count + 1, sizeof *t->leaders);
  if (!t->leaders) return ty_out_of_memory();
  ty_figure_places places = {0};
  ty_status status = narrow ? find_sets(t, narrow) : TY_OK;
  if (narrow && !status) status = ty_find_figures(t->runner.program, &places);
  if (!status) note_compile(trace, t, narrow, &places);
  if (narrow && !status) status = widen(trace, t, &places);
  TY_VEC_FREE(&places);
  TY_TRY(status);
  TY_TRY(trace->host->rewrite(trace, &t->runner.program));
  return find_inputs(t, n_sources);
}

static bool has_structure(const ty_template *t, const ty_words *structure) {
  return t->signature.structure.count == structure->count &&
         memcmp(t->signature.structure.items, structure->items,
                structure->count * sizeof(uint64_t)) == 0;
}

// The template of this structure, else the one to evict, else NULL.
static ty_template **find_slot(const ty_trace *trace, const ty_signature *signature) {
  ty_jit *jit = trace->jit;
  ty_template **oldest = jit->templates.items;
  for (size_t i = 0; i < jit->templates.count; i++) {
    if (has_structure(jit->templates.items[i], &signature->structure))
      return &jit->templates.items[i];
    if (jit->templates.items[i]->last_used < (*oldest)->last_used)
      oldest = &jit->templates.items[i];
  }
  size_t most = trace->context->jit ? TY_MOST_TEMPLATES : MOST_TEMPLATES_WHEN_OFF;
  return jit->templates.count < most ? NULL : oldest;
}

ty_status ty_find_template(ty_trace *trace, const ty_signature *signature, ty_program *program,
                           size_t n_sources, ty_template **template) {
  ty_jit *jit = trace->jit;
  if (!TY_VEC_RESERVE(&jit->templates, jit->templates.count + 1)) return ty_out_of_memory();
  ty_template **slot = find_slot(trace, signature);
  *template = slot && has_structure(*slot, &signature->structure) ? *slot : NULL;
  if (*template && ty_template_fits(*template, signature)) return TY_OK;
  ty_template *made = ty_alloc_zeroed(1, sizeof *made);
  if (!made) return ty_out_of_memory();
  made->serial = ++jit->clock;
  made->runner.program = ty_program_retain(program);
  ty_status status = compile(trace, made, *template, n_sources);
  if (status) {
    ty_template_free(made);
    return status;
  }
  if (slot) ty_template_free(*slot);
  else slot = &jit->templates.items[jit->templates.count++];
  *template = *slot = made;
  return TY_OK;
}
