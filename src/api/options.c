// The arguments of an op that are not tensors, from text.
#include "src/api/builder.h"
#include "src/build/compose.h"
#include "src/ir/parser.h"

typedef struct reader {
  ty_parser parser;
  ty_builder *b;
  const ty_type *first;
} reader;

static ty_status resolve(const reader *r, const ty_param *param, int64_t *axis) {
  return ty_resolve_axis(*axis, r->first->rank + (param->type == TY_PARAM_NEW_AXIS), r->first,
                         axis);
}

static ty_status read_axis(reader *r, const ty_param *param, int64_t *axis) {
  TY_TRY(ty_parse_integer(&r->parser, "an axis", INT64_MIN, INT64_MAX, axis));
  return resolve(r, param, axis);
}

// One axis may stand for a list of one.
static ty_status read_axis_list(reader *r, const ty_param *param, ty_ints *axes) {
  ty_parser *p = &r->parser;
  int64_t *at = TY_NEW(&r->b->scratch, int64_t, TY_MAX_RANK);
  TY_NEED(at);
  bool is_list = ty_accept(p, '[');
  for (*axes = (ty_ints){0, at}; is_list ? !ty_accept(p, ']') : !axes->count; axes->count++) {
    if (axes->count && !ty_accept(p, ',')) return ty_unexpected(p, "',' or ']'");
    if (axes->count == TY_MAX_RANK) return TY_INVALID("a tensor has at most %d axes", TY_MAX_RANK);
    TY_TRY(read_axis(r, param, at++));
  }
  return TY_OK;
}

static ty_status read_axes(reader *r, const ty_param *param, int64_t *bits) {
  ty_ints axes = {0};
  TY_TRY(read_axis_list(r, param, &axes));
  *bits = axes.count ? 0 : ty_all_axes(r->first->rank);
  for (int64_t i = 0; i < axes.count; i++) {
    if (*bits >> axes.at[i] & 1)
      return TY_INVALID("axis %" PRId64 " is listed twice", axes.at[i] + 1);
    *bits |= 1 << axes.at[i];
  }
  return TY_OK;
}

static ty_status read_attr(reader *r, const ty_param *param, ty_attr *attr) {
  switch (param->type) {
  case TY_PARAM_AXIS:
  case TY_PARAM_NEW_AXIS: return read_axis(r, param, &attr->i);
  case TY_PARAM_AXES: return read_axes(r, param, &attr->i);
  case TY_PARAM_AXIS_LIST: return read_axis_list(r, param, &attr->ints);
  case TY_PARAM_PER_AXIS:
    TY_TRY(ty_parse_attr(&r->parser, param, attr));
    return ty_fit_to_axes(param, attr->ints, param->fallback.ints.count, &r->b->scratch,
                          &attr->ints);
  default: return ty_parse_attr(&r->parser, param, attr);
  }
}

static ty_status fall_back(const reader *r, const ty_param *param, ty_attr *attr) {
  if (param->form == TY_REQUIRED) return TY_INVALID("the options lack %s", param->name);
  *attr = param->fallback;
  if (param->type == TY_PARAM_AXES) attr->i = ty_all_axes(r->first->rank);
  if (param->type != TY_PARAM_AXIS && param->type != TY_PARAM_NEW_AXIS) return TY_OK;
  if (attr->i) return resolve(r, param, &attr->i);
  attr->i = -1;
  return TY_OK;
}

static ty_status read_option(reader *r, const ty_op_def *def, ty_attr *attrs, unsigned *given) {
  ty_parser *p = &r->parser;
  int index = 0;
  if (p->lex.kind != TY_TOKEN_WORD) return ty_unexpected(p, "the name of an option");
  for (const ty_param *param = def->params; param->name; index += !ty_is_operand(param++)) {
    if (ty_is_operand(param) || param->form == TY_HIDDEN || !ty_accept_word(p, param->name))
      continue;
    if (*given >> index & 1) return TY_INVALID("%s is given twice", param->name);
    *given |= 1U << index;
    TY_TRY(ty_expect(p, '='));
    return read_attr(r, param, &attrs[index]);
  }
  return TY_INVALID("unknown option '%.*s'", (int)TY_MIN(p->lex.token.length, 40), p->lex.token.at);
}

ty_status ty_api_read_options(ty_builder *b, const ty_op_def *def, const char *text,
                              const ty_value *first, ty_attr *attrs) {
  ty_word span = {text ? text : "", text ? strlen(text) : 0};
  ty_program *program = b->recording->program;
  reader r = {{ty_lexer_start(span.at, span.length), &(ty_parse_options){.name = "(options)"}, span,
               program, program},
              b,
              first ? ty_type_of(first) : &(ty_type){0}};
  unsigned given = 0;
  while (r.parser.lex.kind != TY_TOKEN_END) {
    TY_TRY(read_option(&r, def, attrs, &given));
    ty_accept(&r.parser, ',');
  }
  int index = 0;
  for (const ty_param *param = def->params; param->name; index += !ty_is_operand(param++))
    if (!ty_is_operand(param) && !(given >> index & 1)) TY_TRY(fall_back(&r, param, &attrs[index]));
  return TY_OK;
}
