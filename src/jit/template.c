// Templates: computing the signature of a segment's program, finding the template that fits it, and
// generalizing one whose fixed literals no longer match.
#include "src/jit/template.h"

#include <stdio.h>
#include <stdlib.h>

#include "src/build/compose.h"
#include "src/jit/key.h"
#include "src/jit/path.h"
#include "src/jit/varying.h"

// A literal, and where it stands in its program.
typedef struct literal_location {
  ty_op *op;
  int64_t *size; // in a type, or in the shape of `op`; NULL for a constant
  bool is_attribute;
  ty_attr *number; // or an attribute of `op` that is one number
} literal_location;

typedef TY_VEC(literal_location) literal_locations;

typedef struct reader {
  ty_signature *signature;
  literal_locations *locations; // or NULL
  const ty_map *sources;        // or NULL
  ty_op *op;
  ty_map digests; // of frames
  ty_arena arena;
  bool failed;
} reader;

static void add_word(reader *r, uint64_t word) {
  r->failed |= !TY_VEC_PUSH(&r->signature->structure, word);
}

static void add_literal(reader *r, ty_literal literal, literal_location location) {
  ty_signature *s = r->signature;
  const void *own = location.size     ? (void *)location.size
                    : location.number ? (void *)location.number
                                      : location.op->out[0]->tensor.data;
  ty_moving_literal moving = {s->literals.count};
  if (r->sources && !literal.dynamic_index) moving.source = ty_map_get(r->sources, ty_key(own));
  r->failed |= ((literal.dynamic_index || moving.source) && !TY_VEC_PUSH(&s->moving, moving)) ||
               !TY_VEC_PUSH(&s->literals, literal) ||
               (r->locations && !TY_VEC_PUSH(r->locations, location));
}

// A negative size is a symbol or a marker, and so is part of the structure.
static void add_size(reader *r, int64_t *size, bool is_attribute) {
  add_word(r, TY_MIN(*size, 0));
  if (*size >= 0)
    add_literal(r, (ty_literal){*size, TY_SIZE_LITERAL},
                (literal_location){r->op, size, is_attribute});
}

static void add_type(reader *r, ty_type *type) {
  add_word(r, type->kind | type->dtype << 8 | type->rank << 16 | type->place << 20 |
                  (uint64_t)type->depth << 24 | (uint64_t)(uint32_t)type->holds << 32);
  for (int i = 0; i < type->rank; i++) add_size(r, &type->shape[i], false);
  for (int64_t i = 0; ty_leaf_kind(type) == TY_TUPLE && i < type->tuple.count; i++)
    add_type(r, (ty_type *)&type->tuple.types[i]);
}

// Binding must know a number that decides a shape, such as the end of a range.
static bool decides_shape(const ty_value *value) {
  if (ty_type_of(value)->dtype != TY_I64) return false;
  for (const ty_use *use = value->uses; use; use = use->next)
    if (use->op->n_out && !use->op->n_blocks &&
        !(use->op->def->traits & (TY_ELEMENTWISE | TY_RANDOM)))
      return true;
  return false;
}

static void add_number(reader *r, ty_literal literal, bool decides, literal_location location) {
  int sign = decides ? ty_sign_of_size(literal.bits) : 0;
  add_word(r, sign);
  if (sign) literal = (ty_literal){sign * literal.bits, TY_SIZE_LITERAL};
  add_literal(r, literal, location);
}

static void add_constant(reader *r, const ty_value *value) {
  const ty_tensor *x = &value->tensor;
  if (x->type.kind != TY_DENSE) return;
  ty_literal literal = {0, x->type.dtype, value->dynamic_index};
  memcpy(&literal.bits, x->data, ty_dtype_size(x->type.dtype));
  add_number(r, literal, decides_shape(value), (literal_location){r->op});
}

static void add_attrs(reader *r, ty_op *op) {
  ty_attr *attr = op->attrs;
  for (const ty_param *param = op->def->params; param->name; param++) {
    if (ty_is_operand(param)) continue;
    if (param->type == TY_PARAM_DATA) {
      add_constant(r, op->out[0]);
    } else if (ty_shape_may_vary(op, param)) {
      add_word(r, attr->ints.count);
      for (int i = 0; i < attr->ints.count; i++) add_size(r, (int64_t *)&attr->ints.at[i], true);
    } else if (ty_attribute_may_vary(op, param)) {
      add_number(r, (ty_literal){attr->i, param->type == TY_PARAM_FLOAT ? TY_F64 : TY_I64},
                 ty_attribute_is_size(op->def, param), (literal_location){op, .number = attr});
    } else {
      r->failed |= !ty_key_add_attr(&r->signature->structure, param->type, attr);
    }
    attr++;
  }
}

static uint64_t digest_of(reader *r, const ty_frame *frame) {
  if (!frame) return 0;
  uint64_t *known = ty_map_get(&r->digests, ty_key(frame));
  if (known) return *known;
  uint64_t digest =
      ty_hash_string(ty_hash_mix(digest_of(r, frame->caller), frame->line), frame->file);
  known = ty_arena_copy(&r->arena, &digest, sizeof digest);
  if (known) ty_map_set(&r->digests, ty_key(frame), known);
  return digest;
}

// The origin belongs to the structure, since an error must name the line of this call.
static void add_op(reader *r, ty_op *op) {
  r->op = op;
  add_word(r, ty_key(op->def));
  add_word(
      r, ty_hash_string(digest_of(r, op->origin.stack), op->origin.layer ? op->origin.layer : ""));
  add_word(r, (uint64_t)op->n_in << 32 | (uint64_t)op->n_out << 1 | op->origin.backward);
  for (int i = 0; i < op->n_in; i++) add_word(r, op->in[i]->id);
  add_attrs(r, op);
  for (int i = 0; i < op->n_out; i++) add_type(r, &op->out[i]->tensor.type);
  for (int i = 0; i < op->n_blocks; i++)
    for (int k = 0; k < op->blocks[i]->n_args; k++)
      add_type(r, &op->blocks[i]->args[k]->tensor.type);
}

static ty_status read_program(reader r, ty_program *program) {
  r.signature->structure.count = r.signature->literals.count = r.signature->moving.count = 0;
  for (ty_op *op = program->body.first; op && !r.failed; op = ty_op_following(op)) add_op(&r, op);
  ty_map_free(&r.digests);
  ty_arena_free(&r.arena);
  return r.failed ? ty_out_of_memory() : TY_OK;
}

ty_status ty_signature_make(ty_signature *signature, ty_program *program, const ty_map *sources) {
  return read_program((reader){signature, .sources = sources}, program);
}

bool ty_signature_update(ty_signature *signature, const double *dynamic_numbers) {
  bool has_changed = false;
  for (size_t i = 0; i < signature->moving.count; i++) {
    ty_moving_literal moving = signature->moving.items[i];
    ty_literal *literal = &signature->literals.items[moving.index];
    int64_t old = literal->bits;
    if (!moving.source)
      ty_store_double(literal->kind, &literal->bits, dynamic_numbers[literal->dynamic_index - 1]);
    else if (literal->kind == TY_SIZE_LITERAL)
      literal->bits = llabs(*(const int64_t *)moving.source);
    else memcpy(&literal->bits, moving.source, ty_dtype_size(literal->kind));
    has_changed |= literal->bits != old;
  }
  return has_changed;
}

void ty_signature_free(ty_signature *signature) {
  TY_VEC_FREE(&signature->structure);
  TY_VEC_FREE(&signature->literals);
  TY_VEC_FREE(&signature->moving);
}

// Lists the locations in the order of the literals.
static ty_status locate_literals(ty_program *program, literal_locations *locations) {
  ty_signature unused = {0};
  ty_status status = read_program((reader){&unused, locations}, program);
  ty_signature_free(&unused);
  return status;
}

// Matching signatures, and compiling templates.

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

// The index of the first literal that the template does not accept, or the number of literals if it
// accepts all.
static size_t find_mismatch(const ty_template *t, const ty_signature *signature) {
  const ty_literal *own = t->signature.literals.items, *given = signature->literals.items;
  size_t i = 0;
  while (i < signature->literals.count &&
         given[i].bits == (t->leaders[i] ? given[t->leaders[i] - 1] : own[i]).bits)
    i++;
  return i;
}

bool ty_template_fits(const ty_template *t, const ty_signature *signature) {
  return find_mismatch(t, signature) == signature->literals.count;
}

typedef struct class_key {
  int64_t old, now;
  size_t leader;
  uint8_t kind;
} class_key;

static bool same_class(const void *entry, const void *wanted) {
  const class_key *a = entry, *b = wanted;
  return a->old == b->old && a->now == b->now && a->kind == b->kind;
}

// Two literals share a symbol or an input only if they were equal in every call so far.
static ty_status find_classes(ty_template *t, const ty_template *previous) {
  size_t count = t->signature.literals.count;
  class_key *keys = ty_alloc_zeroed(count + 1, sizeof *keys);
  ty_map classes = {0};
  bool mapped = keys != NULL;
  for (size_t i = 0; i < count && mapped; i++) {
    ty_literal now = t->signature.literals.items[i];
    size_t leader = previous->leaders[i];
    int64_t old = leader ? (int64_t)leader : previous->signature.literals.items[i].bits;
    if (!leader && old == now.bits) continue;
    class_key *own = &keys[i];
    *own = (class_key){old, now.bits, i + 1, (uint8_t)(now.kind << 1 | (leader != 0))};
    uint64_t hash = ty_hash_mix(ty_hash_mix(own->kind, old), now.bits);
    const class_key *first = ty_map_find(&classes, hash, same_class, own);
    t->leaders[i] = (first ? first : own)->leader;
    if (!first) mapped = ty_map_add(&classes, hash, own);
  }
  ty_map_free(&classes);
  ty_free(keys);
  return mapped ? TY_OK : ty_out_of_memory();
}

// The symbol or the value that replaces a class of literals. It is made when it is first needed.
typedef struct placeholder {
  int64_t symbol;
  ty_value *value;
} placeholder;

typedef struct generalizer {
  ty_template *template;
  ty_builder builder;
  placeholder *placeholders;        // by leader
  ty_value *numbers[TY_MAX_PARAMS]; // the placeholders for the attributes of the current op
  bool has_numbers;
} generalizer;

static int64_t symbol_of(generalizer *g, size_t leader) {
  int64_t *symbol = &g->placeholders[leader].symbol;
  if (!*symbol)
    ty_builder_fail(&g->builder, ty_program_symbol(g->builder.recording->program, NULL, symbol));
  return *symbol;
}

static void name_parameter(char name[32], size_t literal) {
  snprintf(name, 32, "number.%zu", literal);
}

// A size is fed as the shape of an empty tensor, since binding goes by shapes.
static ty_value *value_of(generalizer *g, size_t leader) {
  ty_builder *b = &g->builder;
  ty_value **value = &g->placeholders[leader].value;
  if (*value) return *value;
  uint8_t kind = g->template->signature.literals.items[leader].kind;
  ty_type type = kind == TY_SIZE_LITERAL
                     ? ty_dense_type(TY_U8, 2, (int64_t[]){symbol_of(g, leader), 0})
                     : ty_scalar_type(kind);
  char name[32];
  name_parameter(name, leader);
  ty_value *input = ty_input(b, name, &type);
  if (!TY_VEC_PUSH(&g->template->parameters, (ty_parameter){NULL, leader}))
    ty_builder_fail(b, ty_out_of_memory());
  *value = kind == TY_SIZE_LITERAL ? ty_size(b, input, 0) : input;
  return *value;
}

// The operands that stand for sizes are the last ones, in the order of the shape.
static void parameterize_shape(ty_builder *b, ty_op *op, int64_t *size, ty_value *value) {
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

static void parameterize_literal(generalizer *g, literal_location location, size_t leader) {
  ty_builder *b = &g->builder;
  b->origin = location.op->origin;
  if (location.size && !location.is_attribute) {
    *location.size = symbol_of(g, leader);
    if (ty_op_is(location.op, TY_OP_constant))
      ((ty_tensor *)TY_ATTR(location.op, constant, value).tensor)->type =
          *ty_type_of(location.op->out[0]);
    return;
  }
  ty_value *value = value_of(g, leader);
  if (!b->status && location.size) parameterize_shape(b, location.op, location.size, value);
  if (b->status || location.size) return;
  bool is_size = g->template->signature.literals.items[leader].kind == TY_SIZE_LITERAL;
  const int64_t *old = location.number ? &location.number->i : location.op->out[0]->tensor.data;
  if (is_size && *old < 0) value = NEG(value);
  if (!value) return;
  if (location.number) {
    g->numbers[location.number - location.op->attrs] = value;
    g->has_numbers = true;
  } else {
    ty_value_replace(location.op->out[0], value);
  }
}

// This replaces the op, so it comes after all the op's literals.
static void parameterize_attributes(generalizer *g, ty_op *op) {
  if (!g->has_numbers || g->builder.status) return;
  ty_builder_fail(&g->builder, ty_vary_attributes(op, g->numbers));
  memset(g->numbers, 0, sizeof g->numbers);
  g->has_numbers = false;
}

static ty_status generalize(ty_trace *trace, ty_template *t, const literal_locations *locations) {
  ty_program *program = t->runner.program;
  ty_recording recording = {program, &program->body, program->body.first};
  generalizer g = {t};
  ty_builder_begin(&g.builder, trace->context, &recording);
  g.placeholders = ty_builder_alloc(&g.builder, locations->count * sizeof(placeholder));
  for (size_t i = 0; i < locations->count && !g.builder.status; i++) {
    ty_op *op = locations->items[i].op;
    if (t->leaders[i]) parameterize_literal(&g, locations->items[i], t->leaders[i] - 1);
    if (i + 1 == locations->count || locations->items[i + 1].op != op)
      parameterize_attributes(&g, op);
  }
  ty_map_free(&recording.constants);
  return ty_builder_finish(&g.builder);
}

static ty_status find_inputs(ty_template *t, size_t n_sources) {
  char name[32];
  for (size_t i = 0; i < t->parameters.count; i++) {
    name_parameter(name, t->parameters.items[i].literal);
    t->parameters.items[i].input = ty_program_value(t->runner.program, name);
  }
  for (size_t i = 1; i <= n_sources; i++) {
    snprintf(name, sizeof name, TY_SOURCE_NAME, i);
    if (!TY_VEC_PUSH(&t->sources, ty_program_value(t->runner.program, name)))
      return ty_out_of_memory();
  }
  return TY_OK;
}

static void note_compile(ty_trace *trace, const ty_template *t, const ty_template *previous,
                         const literal_locations *locations, const char *reason) {
  if (!trace->context->jit) return;
  size_t mismatch = previous ? find_mismatch(previous, &t->signature) : 0;
  const ty_op *op = previous ? locations->items[mismatch].op : t->runner.program->body.first;
  const ty_frame *line = ty_keep_line(trace->lines, op->origin.stack);
  if (previous) reason = locations->items[mismatch].size ? "a size changed" : "a number changed";
  else if (trace->new_line) line = trace->new_line;
  ty_jit_note(trace->jit, TY_JIT_COMPILE, line, reason);
}

static ty_status compile(ty_trace *trace, ty_template *t, const ty_template *previous,
                         size_t n_sources, const char *reason) {
  TY_TRY(ty_signature_make(&t->signature, t->runner.program, NULL));
  t->leaders = ty_alloc_zeroed(t->signature.literals.count + 1, sizeof *t->leaders);
  if (!t->leaders) return ty_out_of_memory();
  literal_locations locations = {0};
  ty_status status = previous ? find_classes(t, previous) : TY_OK;
  if (previous && !status) status = locate_literals(t->runner.program, &locations);
  if (!status) note_compile(trace, t, previous, &locations, reason);
  if (previous && !status) status = generalize(trace, t, &locations);
  TY_VEC_FREE(&locations);
  TY_TRY(status);
  TY_TRY(trace->host->rewrite(trace, &t->runner.program));
  return find_inputs(t, n_sources);
}

static bool has_structure(const ty_template *t, const ty_words *structure) {
  return t->signature.structure.count == structure->count &&
         memcmp(t->signature.structure.items, structure->items,
                structure->count * sizeof(uint64_t)) == 0;
}

// The slot of the template with this structure, or else the slot to evict. NULL if there is no such
// template and the cache has space.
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
                           size_t n_sources, const char *reason, ty_template **template) {
  ty_jit *jit = trace->jit;
  if (!TY_VEC_RESERVE(&jit->templates, jit->templates.count + 1)) return ty_out_of_memory();
  ty_template **slot = find_slot(trace, signature);
  *template = slot && has_structure(*slot, &signature->structure) ? *slot : NULL;
  if (*template && ty_template_fits(*template, signature)) return TY_OK;
  ty_template *made = ty_alloc_zeroed(1, sizeof *made);
  if (!made) return ty_out_of_memory();
  made->serial = ++jit->clock;
  made->runner.program = ty_program_retain(program);
  ty_status status = compile(trace, made, *template, n_sources, reason);
  if (status) {
    ty_template_free(made);
    return status;
  }
  if (slot) ty_template_free(*slot);
  else slot = &jit->templates.items[jit->templates.count++];
  *template = *slot = made;
  return TY_OK;
}
