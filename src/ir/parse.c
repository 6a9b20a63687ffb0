// Reading a program from text: its ops, blocks and values. Each op is verified as it is read, so
// that the next can rely on it, and so that a fault has a line and a column.
#include "src/ir/parser.h"

// Ids may be this much larger than the text is long, since passes erase ops.
enum { SPARE_IDS = 1 << 22 };

// What a label stands for.
typedef struct binding {
  ty_value *value; // NULL once its block has ended
  int n_named;     // values inside blocks that have taken it as their name
  struct binding *older;
} binding;

typedef struct scope {
  ty_block *block;
  binding *newest;
  int depth;
} scope;

// The parts of an op's line, before the op is made.
typedef struct op_line {
  ty_lexer start, data; // `data` is where a constant's elements are
  const ty_op_def *def;
  TY_VEC(const char *) labels;
  TY_VEC(ty_value *) in;
  TY_VEC(ty_type) types;
  ty_attr attrs[TY_MAX_PARAMS];
  unsigned given;      // a bit for each attribute
  int64_t window_axes; // if the op's name tells
  const char *variable, *backend;
  ty_dtype key_dtype;
  ty_tensor tensor;
} op_line;

static ty_status blame(const ty_parser *p, const op_line *l, ty_status error) {
  return ty_parser_locate(p, l->start.token.at, ty_prefix(error, "%s: ", l->def->name));
}

static bool is_array_of_tuples(const ty_value *value) {
  return ty_type_of(value)->kind == TY_ARRAY && ty_type_of(value)->element == TY_TUPLE;
}

// Inside blocks names may repeat. Two values are enough to show that one does.
static ty_status give_name(ty_parser *p, binding *b, const char *name) {
  if (is_array_of_tuples(b->value)) return TY_OK; // it must not be fetched
  if (!b->value->block->owner) return ty_value_set_name(b->value, name);
  if (b->n_named++ >= 2) return TY_OK;
  b->value->name = ty_arena_string(&p->program->arena, name);
  TY_NEED(b->value->name && ty_map_add(&p->program->names, ty_hash_string(0, name), b->value));
  return TY_OK;
}

static ty_status define(ty_parser *p, scope *s, const char *at, const char *label,
                        ty_value *value) {
  binding *b = ty_map_get(&p->values, ty_key(label));
  if (b && b->value)
    return ty_parser_locate(p, at, ty_fail(TY_ALREADY_EXISTS, "%%%s is defined twice", label + 1));
  if (!b) {
    b = TY_NEW(&p->scratch->arena, binding, 1);
    TY_NEED(b && ty_map_set(&p->values, ty_key(label), b));
  }
  b->value = value;
  b->older = s->newest;
  s->newest = b;
  return *label == '%' ? give_name(p, b, label + 1) : TY_OK;
}

static ty_status parse_operands(ty_parser *p, op_line *l) {
  TY_TRY(ty_expect(p, '('));
  while (!ty_accept(p, ')')) {
    if (l->in.count && !ty_accept(p, ',')) return ty_unexpected(p, "',' or ')'");
    const char *label, *at = p->lex.token.at;
    TY_TRY(ty_parse_label(p, &label));
    const binding *b = ty_map_get(&p->values, ty_key(label));
    if (!b || !b->value)
      return ty_parser_locate(p, at,
                              ty_fail(TY_NOT_FOUND, "%%%s %s", label + 1,
                                      b ? "belongs to a block that has ended" : "is not defined"));
    TY_NEED(TY_VEC_PUSH(&l->in, b->value));
  }
  return TY_OK;
}

// Files hold these names from when pooling had two axes alone.
static const char *present_name(const char *name, op_line *l) {
  static const char *const renamed[][2] = {{"max_pool2d", "max_pool"},
                                           {"argmax_pool2d", "argmax_pool"},
                                           {"max_unpool2d", "max_unpool"},
                                           {"avg_pool2d", "avg_pool"},
                                           {"avg_unpool2d", "avg_unpool"}};
  for (size_t i = 0; i < TY_COUNT(renamed); i++) {
    if (strcmp(name, renamed[i][0]) != 0) continue;
    l->window_axes = 2;
    return renamed[i][1];
  }
  return name;
}

static ty_status parse_head(ty_parser *p, op_line *l) {
  if (p->lex.kind == TY_TOKEN_VALUE) {
    do {
      const char *label;
      TY_TRY(ty_parse_label(p, &label));
      TY_NEED(TY_VEC_PUSH(&l->labels, label));
    } while (ty_accept(p, ','));
    TY_TRY(ty_expect(p, '='));
  }
  const char *name, *at = p->lex.token.at;
  int kind = p->lex.kind;
  if (kind != TY_TOKEN_WORD && kind != TY_TOKEN_STRING && kind != TY_TOKEN_NUMBER)
    return ty_unexpected(p, "an op");
  TY_TRY(ty_parse_name(p, &name));
  if (p->lex.kind != '(') return ty_unexpected(p, "'('");
  name = present_name(name, l);
  TY_TRY(ty_parser_locate(p, at, p->options->find_op(p->options->user, name, &l->def)));
  return parse_operands(p, l);
}

static ty_status parse_one_attr(ty_parser *p, op_line *l, ty_word key) {
  const ty_param *param = l->def->params;
  int index = 0;
  for (; param->name && (ty_is_operand(param) || !ty_span_is(key, param->name)); param++)
    index += !ty_is_operand(param);
  if (!param->name)
    return TY_BAD_TEXT(p, key.at, "%s has no attribute '%.*s'", l->def->name,
                       (int)TY_MIN(key.length, 40), key.at);
  if (l->given >> index & 1) return TY_BAD_TEXT(p, key.at, "%s is given twice", param->name);
  l->given |= 1U << index;
  if (param->type == TY_PARAM_DATA) {
    l->data = p->lex;
    return ty_skip_data(p);
  }
  if (param->type != TY_PARAM_VARIABLE) return ty_parse_attr(p, param, &l->attrs[index]);
  return p->lex.kind == TY_TOKEN_VARIABLE ? ty_parse_name(p, &l->variable)
                                          : ty_unexpected(p, "a variable, such as @w");
}

// The attributes, the types of the results, and the key of the kernel.
static ty_status parse_tail(ty_parser *p, op_line *l) {
  for (ty_lexer before = p->lex; ty_accept(p, TY_TOKEN_WORD); before = p->lex) {
    if (!ty_accept(p, '=')) { // the word begins the next op
      p->lex = before;
      return TY_OK;
    }
    TY_TRY(parse_one_attr(p, l, before.token));
  }
  for (char separator = ':'; ty_accept(p, separator); separator = ',') {
    ty_type type;
    TY_TRY(ty_parse_value_type(p, &type));
    TY_NEED(TY_VEC_PUSH(&l->types, type));
  }
  if (!ty_accept(p, '<')) return TY_OK;
  if (p->lex.kind != TY_TOKEN_WORD) return ty_unexpected(p, "a backend");
  TY_TRY(ty_parse_name(p, &l->backend));
  TY_TRY(ty_expect(p, ','));
  TY_TRY(ty_parse_dtype(p, &l->key_dtype));
  return ty_expect(p, '>');
}

// Without `variable=`, a variable goes by its result, and an assignment by its first operand.
static ty_status find_variable(ty_parser *p, const op_line *l, ty_attr *attr) {
  bool is_read = l->def->id == TY_OP_variable;
  const char *name = l->variable;
  const ty_op *old = l->in.count && l->def->id == TY_OP_assign ? l->in.items[0]->def : NULL;
  if (!name && (ty_op_is(old, TY_OP_variable) || ty_op_is(old, TY_OP_assign))) {
    *attr = TY_ATTR(old, variable, variable);
    return TY_OK;
  }
  if (!name && is_read) {
    const char *own = l->labels.items[0] + 1;
    name = ty_intern_string(p->scratch, own, strlen(own));
    TY_NEED(name);
  }
  if (!name) return TY_INVALID("it needs its variable, as in variable=@w");
  ty_variable *variable;
  TY_TRY(ty_parser_variable(p, name, is_read && l->types.count ? l->types.items : NULL, &variable));
  attr->pointer = variable;
  return TY_OK;
}

static ty_status fall_back(const op_line *l, const ty_param *param, ty_attr *attr) {
  int rank = l->in.count ? ty_type_of(l->in.items[0])->rank : 0;
  bool is_axis = param->type == TY_PARAM_AXIS;
  *attr = param->fallback;
  if (l->def->id == TY_OP_input) {
    if (!l->types.count) return TY_INVALID("it needs a type, as in %%x = input() : f32[2, n]");
    attr->i = param->type == TY_PARAM_DTYPE ? l->types.items->dtype : l->types.items->rank;
  } else if (param->form == TY_REQUIRED || (is_axis && !attr->i)) {
    return TY_INVALID("it needs the attribute %s", param->name);
  } else if (is_axis) {
    attr->i += attr->i < 0 ? rank : -1;
  } else if (param->type == TY_PARAM_AXES) {
    attr->i = (1 << rank) - 1;
  }
  return TY_OK;
}

static ty_status read_data(ty_parser *p, op_line *l, ty_attr *attr) {
  ty_lexer after = p->lex;
  p->lex = l->data;
  attr->tensor = &l->tensor;
  if (l->types.count) l->types.items->place = TY_CPU;
  TY_TRY(ty_parse_data(p, l->labels.items[0], l->types.count ? l->types.items : NULL, &l->tensor));
  p->lex = after;
  return TY_OK;
}

// One number stands for all axes of a window. Pooling has as many as its size, which is required
// and comes first, and a convolution has those that follow the batch and the channels.
static ty_status fit_to_window(ty_parser *p, op_line *l, const ty_param *param, ty_ints *list) {
  if (!l->window_axes && param->form == TY_REQUIRED) l->window_axes = list->count;
  else if (!l->window_axes && l->in.count) l->window_axes = ty_type_of(l->in.items[0])->rank - 2;
  if (l->window_axes < 1 || l->window_axes > TY_MOST_WINDOW_AXES)
    return TY_INVALID("a window must have from 1 to %d axes", TY_MOST_WINDOW_AXES);
  return ty_fit_to_axes(param, *list, l->window_axes, &p->scratch->arena, list);
}

static ty_status complete_attrs(ty_parser *p, op_line *l) {
  int index = 0;
  for (const ty_param *param = l->def->params; param->name; index += !ty_is_operand(param++)) {
    ty_attr *attr = &l->attrs[index];
    bool is_given = l->given >> index & 1;
    if (param->type == TY_PARAM_VARIABLE) TY_TRY(blame(p, l, find_variable(p, l, attr)));
    else if (param->type == TY_PARAM_DATA && is_given) TY_TRY(read_data(p, l, attr));
    else if (!ty_is_operand(param) && !is_given) TY_TRY(blame(p, l, fall_back(l, param, attr)));
    if (param->type == TY_PARAM_PER_AXIS)
      TY_TRY(blame(p, l, fit_to_window(p, l, param, &attr->ints)));
  }
  return TY_OK;
}

// Gives the results the types that the line does not.
static ty_status infer(op_line *l, ty_arena *arena) {
  ty_tensor results[TY_MAX_RESULTS] = {0}, *out[TY_MAX_RESULTS];
  ty_tensor **in = TY_NEW(arena, ty_tensor *, l->in.count);
  TY_NEED(in);
  for (size_t i = 0; i < l->in.count; i++) in[i] = &l->in.items[i]->tensor;
  for (int i = 0; i < TY_MAX_RESULTS; i++) out[i] = &results[i];
  ty_call call = {in, out, (int)l->in.count, (int)l->labels.count, l->attrs, .arena = arena};
  TY_TRY(ty_infer_checked(l->def, &call));
  for (size_t i = 0; i < l->labels.count; i++) {
    if (i == l->types.count) TY_NEED(TY_VEC_PUSH(&l->types, results[i].type));
    ty_type *type = &l->types.items[i];
    if (!type->holds) type->holds = results[i].type.holds;
    results[i].type.place = type->place;
    if (l->variable || l->def->id == TY_OP_variable)
      if (ty_types_agree(type, &results[i].type)) *type = results[i].type;
  }
  return TY_OK;
}

// The lists of arguments and of results are copied whole by each addition. So each value is added
// to an empty list, and gathered here.
typedef TY_VEC(ty_value *) value_list;

static ty_status gather(value_list *list, ty_value *value) {
  TY_NEED(value && TY_VEC_PUSH(list, value));
  value->index = (int32_t)list->count - 1;
  return TY_OK;
}

static ty_status settle(ty_parser *p, ty_status status, value_list *list, ty_value ***values,
                        int *count) {
  *values = ty_arena_copy(&p->program->arena, list->items, list->count * sizeof(ty_value *));
  *count = *values ? (int)list->count : 0;
  TY_VEC_FREE(list);
  return status || *values ? status : ty_out_of_memory();
}

static ty_status parse_args(ty_parser *p, scope *s, value_list *args) {
  while (!ty_accept(p, ')')) {
    if (args->count && !ty_accept(p, ',')) return ty_unexpected(p, "',' or ')'");
    const char *label, *at = p->lex.token.at;
    ty_type type;
    TY_TRY(ty_parse_label(p, &label));
    if (!ty_usual_arg_type(s->block->owner, (int)args->count, &type))
      return TY_BAD_TEXT(p, at, "the op has no operand for the argument %%%s", label + 1);
    if (ty_accept(p, ':')) TY_TRY(ty_parse_value_type(p, &type));
    s->block->n_args = 0;
    ty_value *arg = ty_block_add_arg(s->block, &type);
    TY_NEED(arg);
    TY_TRY(gather(args, arg));
    TY_TRY(define(p, s, at, label, arg));
  }
  return TY_OK;
}

static ty_status parse_op(ty_parser *p, scope *s);

static ty_status parse_block(ty_parser *p, ty_block *block, int depth) {
  scope s = {block, NULL, depth};
  TY_NEED(block);
  if (depth > TY_DEEPEST_TEXT)
    return TY_BAD_TEXT(p, p->lex.token.at, "blocks are nested over %d deep", TY_DEEPEST_TEXT);
  if (block->owner && ty_accept(p, '(')) {
    value_list args = {0};
    TY_TRY(settle(p, parse_args(p, &s, &args), &args, &block->args, &block->n_args));
  }
  TY_TRY(ty_expect(p, '{'));
  while (p->lex.kind != '}' && p->lex.kind != TY_TOKEN_END) TY_TRY(parse_op(p, &s));
  if (p->lex.kind == '}' && !ty_op_is(block->last, TY_OP_yield))
    return TY_BAD_TEXT(p, p->lex.token.at, "a block must end with yield(...)");
  for (binding *b = s.newest; b; b = b->older) b->value = NULL;
  return ty_expect(p, '}');
}

// Without types, the results are what the last block yields, or what a loop carries.
static ty_status add_results(const op_line *l, ty_op *op, value_list *results) {
  const ty_op *yield = op->blocks[op->n_blocks - 1]->last;
  if ((size_t)yield->n_in != l->labels.count)
    return TY_INVALID("it has %zu results, but its last block yields %d", l->labels.count,
                      yield->n_in);
  for (int i = 0; i < yield->n_in; i++) {
    ty_type type = l->types.count ? l->types.items[i] : *ty_type_of(yield->in[i]);
    if (!l->types.count && ty_op_is(op, TY_OP_while)) ty_usual_arg_type(op, i, &type);
    if (!l->types.count && ty_op_is(op, TY_OP_if)) {
      const ty_op *other = op->blocks[0]->last;
      type.holds = 0;
      for (int axis = 0; axis < type.rank && i < other->n_in; axis++)
        if (type.shape[axis] < 0 && type.shape[axis] != ty_type_of(other->in[i])->shape[axis])
          type.shape[axis] = TY_UNKNOWN;
    }
    op->n_out = 0;
    TY_TRY(gather(results, ty_op_add_result(op, &type)));
  }
  return TY_OK;
}

static ty_status parse_blocks(ty_parser *p, const scope *s, const op_line *l, ty_op *op) {
  do TY_TRY(parse_block(p, ty_op_add_block(op), s->depth + 1));
  while (op->n_blocks < 2 && (p->lex.kind == '(' || p->lex.kind == '{'));
  value_list results = {0};
  return blame(p, l, settle(p, add_results(l, op, &results), &results, &op->out, &op->n_out));
}

// A result such as %7 or %7.1 asks for the id 7.
static int64_t wanted_id(const ty_parser *p, const op_line *l) {
  const char *label = l->labels.count ? l->labels.items[0] : "";
  int64_t id;
  return *label == '#' && ty_span_integer((ty_word){label + 1, strcspn(label + 1, ".")}, &id) &&
                 id <= p->largest_id
             ? id
             : 0;
}

static ty_status check_counts(const op_line *l) {
  if (l->def->infer && l->labels.count != (size_t)ty_result_count(l->def))
    return TY_INVALID("it has %d results, not %zu", ty_result_count(l->def), l->labels.count);
  if (l->types.count && l->types.count != l->labels.count)
    return TY_INVALID("it has %zu results, but %zu types", l->labels.count, l->types.count);
  return TY_OK;
}

static ty_status check_made(ty_parser *p, const op_line *l, ty_op *op) {
  TY_TRY(ty_op_verify(op));
  if (ty_op_is(op, TY_OP_fused)) TY_TRY(ty_group_verify(op->blocks[0]));
  for (int i = 0; i < op->n_in && ty_op_is(op, TY_OP_yield) && !op->block->owner; i++)
    if (is_array_of_tuples(op->in[i]))
      return TY_INVALID("a program cannot give an array of tuples");
  if (l->backend && (!op->n_out || ty_type_of(op->out[0])->dtype != l->key_dtype))
    return TY_INVALID("the dtype in its key must be that of its first result");
  return p->options->find_kernel(p->options->user, op, l->backend);
}

static ty_status make_op(ty_parser *p, scope *s, op_line *l, ty_arena *arena) {
  TY_TRY(parse_head(p, l));
  TY_TRY(parse_tail(p, l));
  TY_TRY(blame(p, l, check_counts(l)));
  TY_TRY(complete_attrs(p, l));
  if (l->def->infer) TY_TRY(blame(p, l, infer(l, arena)));
  size_t index = p->ids.count;
  ty_args args = {l->def, l->in.items, (int)l->in.count, l->attrs};
  ty_op *op = ty_op_insert(s->block, NULL, &args, l->types.items,
                           l->def->infer ? (int)l->labels.count : 0, &(ty_origin){.op_id = -1});
  TY_NEED(op && TY_VEC_PUSH(&p->ids, wanted_id(p, l)));
  if (!l->def->infer) TY_TRY(parse_blocks(p, s, l, op));
  if (index < p->rows.count) op->origin = p->rows.items[index].origin;
  else TY_TRY(ty_parse_location(p, &l->start, &op->origin));
  for (int i = 0; i < op->n_out; i++)
    TY_TRY(define(p, s, l->start.token.at, l->labels.items[i], op->out[i]));
  return blame(p, l, check_made(p, l, op));
}

static ty_status parse_op(ty_parser *p, scope *s) {
  _Alignas(16) char storage[512];
  ty_arena arena = ty_arena_over(storage, sizeof storage);
  op_line l = {.start = p->lex};
  ty_status status = make_op(p, s, &l, &arena);
  TY_VEC_FREE(&l.labels);
  TY_VEC_FREE(&l.in);
  TY_VEC_FREE(&l.types);
  ty_arena_free(&arena);
  return status;
}

// Ops get the ids of their rows, or else those that they ask for, or else the lowest free ones.
static ty_status assign_ids(ty_parser *p, const char *sections) {
  ty_program *program = p->program;
  size_t count = p->ids.count, top = count, free = 0;
  const char *stale = "after adding or removing ops, remove the section too";
  if (p->rows.count && p->rows.count != count)
    return ty_hint(TY_BAD_TEXT(p, sections, "the section 'origins' has %zu rows for %zu ops",
                               p->rows.count, count),
                   "%s", stale);
  for (size_t i = 0; i < count; i++) {
    if (p->rows.count) p->ids.items[i] = p->rows.items[i].id;
    top = TY_MAX(top, (size_t)p->ids.items[i]);
  }
  TY_NEED(TY_VEC_RESERVE(&program->ops, top));
  ty_op **by_id = memset(program->ops.items, 0, top * sizeof(ty_op *));
  const int64_t *id = p->ids.items;
  program->ops.count = top;
  for (ty_op *op = program->body.first; op; op = ty_op_following(op), id++) {
    op->id = *id && !by_id[*id - 1] ? *id : 0;
    if (op->id) by_id[op->id - 1] = op;
    else if (p->rows.count) return TY_BAD_TEXT(p, sections, "two ops have the id %" PRId64, *id);
  }
  for (ty_op *op = program->body.first; op; op = ty_op_following(op)) {
    for (; !op->id; free++) {
      if (by_id[free]) continue;
      by_id[free] = op;
      op->id = (int64_t)free + 1;
    }
    if (!p->rows.count) op->origin.op_id = op->id;
  }
  ty_program_link_derived(program);
  return TY_OK;
}

// Passes over the body, and makes room for its symbols that have numbers. False if it has no end.
static ty_status skim_body(ty_parser *p, bool *ends) {
  int64_t depth = 0, symbols = 0, number;
  for (*ends = false; !*ends && p->lex.kind != TY_TOKEN_END;) {
    int kind = p->lex.kind;
    if (kind == TY_TOKEN_UNFINISHED) return ty_unexpected(p, "a string");
    ty_lexer_advance(&p->lex);
    depth += (kind == '{') - (kind == '}');
    *ends = kind == '}' && depth <= 0;
    if (kind == '?' && ty_span_integer(p->lex.token, &number))
      symbols = TY_MAX(symbols, TY_MIN(number, p->largest_id));
  }
  while (symbols--) TY_NEED(TY_VEC_PUSH(&p->program->symbols, NULL));
  return TY_OK;
}

static ty_status parse_program(ty_parser *p) {
  TY_NEED(p->program && p->scratch);
  if (!ty_accept_word(p, "program")) return ty_unexpected(p, "'program'");
  ty_lexer body = p->lex;
  bool ends;
  TY_TRY(skim_body(p, &ends));
  const char *sections = p->lex.token.at;
  if (!ends) return ty_unexpected(p, "'}'");
  TY_TRY(ty_parse_sections(p));
  p->lex = body;
  TY_TRY(parse_block(p, &p->program->body, 0));
  TY_TRY(assign_ids(p, sections));
  return ty_program_verify(p->program);
}

ty_status ty_program_parse(const char *text, size_t length, const ty_parse_options *options,
                           ty_parsed *parsed) {
  *parsed = (ty_parsed){0};
  if (length > INT32_MAX - SPARE_IDS)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "a text of %s is too long",
                   ty_show_bytes((double)length).text);
  ty_parser p = {ty_lexer_start(text, length),
                 options,
                 {text, length},
                 ty_program_new(),
                 ty_program_new(),
                 .largest_id = (int64_t)length + SPARE_IDS};
  ty_status status = parse_program(&p);
  if (status) ty_program_release(p.program);
  else *parsed = (ty_parsed){p.program, p.results.at, p.results.length};
  while (p.made.count) ty_variable_release(TY_VEC_POP(&p.made));
  while (p.tensors.count) ty_tensor_release(&TY_VEC_POP(&p.tensors));
  ty_map *maps[] = {&p.values, &p.symbols, &p.variables, &p.constants};
  for (size_t i = 0; i < TY_COUNT(maps); i++) ty_map_free(maps[i]);
  TY_VEC_FREE(&p.made);
  TY_VEC_FREE(&p.tensors);
  TY_VEC_FREE(&p.rows);
  TY_VEC_FREE(&p.ids);
  ty_program_release(p.scratch);
  return status;
}
