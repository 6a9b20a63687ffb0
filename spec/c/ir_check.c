// Checks of the IR that Lua cannot reach. `ir_check NAME` runs one; ir_spec.lua runs them all.
#include <stdio.h>

#include "src/build/compose.h"
#include "src/ops/table.h"

#define EXPECT(condition)                                                                          \
  do {                                                                                             \
    if (!(condition)) return printf("line %d: %s\n", __LINE__, #condition), false;                 \
  } while (0)

// The program `yield(exp(x) + exp(x))`, with a spare input of another shape.
typedef struct sample {
  ty_context context;
  ty_recording recording;
  ty_program *program;
  ty_value *x, *spare, *power, *sum;
} sample;

static bool succeeds(ty_status status) {
  if (status) puts(status->message);
  ty_error_free(status);
  return !status;
}

static bool fails(ty_status status, ty_error_kind kind, const char *words) {
  bool fits = status && status->kind == kind && strstr(status->message, words);
  if (!fits) puts(status ? status->message : "no error");
  ty_error_free(status);
  return fits;
}

static bool is_rejected(const sample *s, const char *words) {
  return fails(ty_program_verify(s->program), TY_INTERNAL, words);
}

static int count_uses(const ty_value *value) {
  int count = 0;
  for (const ty_use *use = value->uses; use; use = use->next)
    count += use->op->in[ty_use_index(use)] == value;
  return count;
}

static bool build(sample *s) {
  EXPECT(succeeds(ty_context_open(&s->context)) && succeeds(ty_recording_open(&s->recording)));
  s->program = s->recording.program;
  ty_builder builder, *b = &builder;
  ty_builder_begin(b, &s->context, &s->recording);
  s->x = ty_input(b, "x", &(ty_type){.dtype = TY_F32, .rank = 1, .shape = {2}});
  s->spare = ty_input(b, "spare", &(ty_type){.dtype = TY_F32, .rank = 1, .shape = {3}});
  s->power = EMIT(exp, (s->x), {0});
  s->sum = ADD(s->power, s->power);
  ty_yield(b, &s->sum, 1);
  return succeeds(ty_builder_finish(b)) && succeeds(ty_program_verify(s->program));
}

static bool wrong_result(sample *s) {
  s->sum->tensor.type.dtype = TY_F64;
  return is_rejected(s, "result 1 is f64[2], but its operands give f32[2]");
}

static bool wrong_operand(sample *s) {
  ty_op_set_operand(s->sum->def, 1, s->spare);
  return fails(ty_program_verify(s->program), TY_INVALID_ARGUMENT, "f32[3]");
}

static bool use_before_definition(sample *s) {
  ty_op_move(s->sum->def, &s->program->body, s->power->def);
  EXPECT(is_rejected(s, "operand 1 does not dominate its use"));
  ty_op_move(s->power->def, &s->program->body, s->sum->def);
  return succeeds(ty_program_verify(s->program));
}

static bool use_outside_block(sample *s) {
  const ty_origin *origin = &s->power->def->origin;
  ty_args args = {ty_op_def_of(TY_OP_fused), NULL, 0, NULL};
  ty_op *group = ty_op_insert(&s->program->body, s->sum->def, &args, ty_type_of(s->x), 1, origin);
  ty_block *block = group ? ty_op_add_block(group) : NULL;
  EXPECT(block);
  ty_op_move(s->power->def, block, NULL);
  args = (ty_args){ty_op_def_of(TY_OP_yield), &s->power, 1, NULL};
  EXPECT(ty_op_insert(block, NULL, &args, NULL, 0, origin));
  EXPECT(is_rejected(s, "does not dominate"));
  ty_op_set_operand(s->sum->def, 0, group->out[0]);
  ty_op_set_operand(s->sum->def, 1, group->out[0]);
  return succeeds(ty_program_verify(s->program));
}

static bool missing_origin(sample *s) {
  s->power->def->origin = (ty_origin){0};
  return is_rejected(s, "no origin");
}

static bool missing_yield(sample *s) {
  ty_op_erase(s->program->body.last);
  return is_rejected(s, "does not end with yield");
}

static bool use_lists(sample *s) {
  EXPECT(count_uses(s->x) == 1 && count_uses(s->power) == 2 && count_uses(s->spare) == 0);
  ty_op_set_operand(s->sum->def, 0, s->x);
  EXPECT(count_uses(s->x) == 2 && count_uses(s->power) == 1);
  ty_value_replace(s->power, s->x);
  EXPECT(count_uses(s->x) == 3 && !s->power->uses);
  ty_op_erase(s->power->def);
  EXPECT(count_uses(s->x) == 2);
  return succeeds(ty_program_verify(s->program));
}

static bool insertion_point(sample *s) {
  ty_builder builder, *b = &builder;
  s->recording.before = s->sum->def;
  ty_builder_begin(b, &s->context, &s->recording);
  ty_value *first = EMIT(neg, (s->x), {0}), *second = EMIT(abs, (first), {0});
  EXPECT(succeeds(ty_builder_finish(b)));
  EXPECT(s->power->def->next == first->def && first->def->next == second->def);
  EXPECT(second->def->next == s->sum->def && s->sum->def->previous == second->def);
  return succeeds(ty_program_verify(s->program));
}

static bool stable_ids(sample *s) {
  ty_op_erase(s->spare->def);
  ty_builder builder, *b = &builder;
  s->recording.before = s->power->def;
  ty_builder_begin(b, &s->context, &s->recording);
  ty_value *added = EMIT(neg, (s->x), {0});
  EXPECT(succeeds(ty_builder_finish(b)));
  EXPECT(added->def->id == 6 && !ty_program_op(s->program, 2));
  ty_program *copy;
  EXPECT(succeeds(ty_program_clone(s->program, &copy)));
  bool kept = ty_op_is(ty_program_op(copy, 3), TY_OP_exp) && ty_op_is(ty_program_op(copy, 6), TY_OP_neg);
  ty_program_release(copy);
  return kept;
}

static bool other_block(sample *s) {
  ty_builder builder;
  ty_builder_begin(&builder, &s->context, &s->recording);
  s->recording.block = ty_op_add_block(s->power->def);
  EXPECT(fails(ty_builder_finish(&builder), TY_PRECONDITION_NOT_MET, "another block"));
  return s->recording.block == &s->program->body;
}

#define CHECK(name)                                                                                \
  { #name, name }
static const struct {
  const char *name;
  bool (*holds)(sample *s);
} checks[] = {
    CHECK(wrong_result),      CHECK(wrong_operand),   CHECK(use_before_definition),
    CHECK(use_outside_block), CHECK(missing_origin),  CHECK(missing_yield),
    CHECK(use_lists),         CHECK(insertion_point), CHECK(stable_ids),
    CHECK(other_block),
};

int main(int argc, char **argv) {
  for (size_t i = 0; argc == 2 && i < TY_COUNT(checks); i++) {
    if (strcmp(argv[1], checks[i].name) != 0) continue;
    sample s = {0};
    bool holds = build(&s) && checks[i].holds(&s);
    ty_recording_close(&s.recording);
    ty_context_close(&s.context);
    return !holds;
  }
  puts("usage: ir_check NAME");
  return 2;
}
