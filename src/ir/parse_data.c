// Attributes, and the data of constants.
#include <math.h>

#include "src/ir/parser.h"

// "nan(0x7fc00001)" gives the bits of the element.
static ty_status parse_nan_bits(ty_parser *p, ty_dtype dtype, void *element) {
  static const char digits[] = "0123456789abcdef";
  ty_word token = p->lex.token;
  uint64_t bits = 0;
  bool is_valid = token.length > 2 && token.length <= 2 + 2 * (size_t)ty_dtype_size(dtype) &&
                  memcmp(token.at, "0x", 2) == 0;
  for (size_t i = 2; is_valid && i < token.length; i++) {
    const char *digit = memchr(digits, token.at[i], 16);
    is_valid = digit != NULL;
    if (is_valid) bits = bits << 4 | (digit - digits);
  }
  memcpy(element, &bits, ty_dtype_size(dtype));
  if (!is_valid || !isnan(ty_load_double(dtype, element)))
    return ty_unexpected(p, "the bits of a NaN");
  ty_lexer_advance(&p->lex);
  return ty_expect(p, ')');
}

static ty_status parse_element(ty_parser *p, ty_dtype dtype, void *element) {
  ty_word token = p->lex.token;
  double number = 0;
  ty_whole whole = {ty_span_is(token, "true")};
  if (ty_is_float(dtype)) {
    if (!ty_span_float(token, &number)) return ty_unexpected(p, "a number");
    ty_store_double(dtype, element, number);
  } else {
    bool is_truth = dtype == TY_BOOL && (whole.magnitude || ty_span_is(token, "false"));
    if (!is_truth && !ty_span_whole(token, &whole)) return ty_unexpected(p, "an integer");
    if (!ty_store_whole(dtype, element, whole))
      return TY_BAD_TEXT(p, token.at, "%s%" PRIu64 " does not fit in %s",
                         whole.is_negative ? "-" : "", whole.magnitude, ty_dtype_name(dtype));
  }
  ty_lexer_advance(&p->lex);
  return isnan(number) && ty_accept(p, '(') ? parse_nan_bits(p, dtype, element) : TY_OK;
}

// One number may stand for a list of one.
static ty_status parse_ints(ty_parser *p, const ty_param *param, ty_ints *ints) {
  bool is_shape = ty_holds_sizes(param->type), is_extent = param->type == TY_PARAM_PER_AXIS;
  bool is_list = ty_accept(p, '[');
  int most = param->type == TY_PARAM_PADDING ? TY_MAX_SIZES : TY_MAX_RANK;
  int64_t *at = TY_NEW(&p->scratch->arena, int64_t, most);
  TY_NEED(at);
  for (*ints = (ty_ints){0, at}; is_list ? !ty_accept(p, ']') : !ints->count; ints->count++, at++) {
    if (ints->count && !ty_accept(p, ',')) return ty_unexpected(p, "',' or ']'");
    if (ints->count == most)
      return TY_BAD_TEXT(p, p->lex.token.at, "%s has over %d entries", param->name, most);
    if (is_shape && ty_accept_word(p, "_")) *at = TY_SIZE_OPERAND;
    else if (is_shape) TY_TRY(ty_parse_integer(p, "a size", -1, INT64_MAX, at));
    else if (is_extent) TY_TRY(ty_parse_integer(p, param->name, 0, INT32_MAX, at));
    else TY_TRY(ty_parse_integer(p, "an axis", 1, TY_MAX_RANK, at));
    *at -= !is_shape && !is_extent;
  }
  return TY_OK;
}

static ty_status parse_list_attr(ty_parser *p, const ty_param *param, ty_attr *attr) {
  ty_ints ints = {0};
  TY_TRY(parse_ints(p, param, &ints));
  if (param->type == TY_PARAM_AXES) {
    attr->i = 0;
    for (int64_t i = 0; i < ints.count; i++) attr->i |= 1 << ints.at[i];
  } else {
    attr->ints = ints;
  }
  return TY_OK;
}

ty_status ty_fit_to_axes(const ty_param *param, ty_ints given, int64_t count, ty_arena *arena,
                         ty_ints *list) {
  static const char *const lists[] = {"", " or a pair", " or a list of 3"};
  if (given.count != 1 && given.count != count)
    return TY_INVALID("%s must be a number%s, not a list of %" PRId64, param->name,
                      lists[count - 1], given.count);
  int64_t *at = TY_NEW(arena, int64_t, count);
  TY_NEED(at);
  for (int64_t i = 0; i < count; i++) at[i] = given.at[given.count == 1 ? 0 : i];
  *list = (ty_ints){count, at};
  return TY_OK;
}

ty_status ty_parse_attr(ty_parser *p, const ty_param *param, ty_attr *attr) {
  ty_dtype dtype;
  switch (param->type) {
  case TY_PARAM_INT: return ty_parse_integer(p, param->name, -INT64_MAX - 1, INT64_MAX, &attr->i);
  case TY_PARAM_BASE: return ty_parse_integer(p, param->name, 0, 1, &attr->i);
  case TY_PARAM_FLOAT: return parse_element(p, TY_F64, &attr->f);
  case TY_PARAM_STRING: return ty_parse_string(p, &attr->string);
  case TY_PARAM_BOOL:
    attr->i = ty_accept_word(p, "true");
    return attr->i || ty_accept_word(p, "false") ? TY_OK : ty_unexpected(p, "true or false");
  case TY_PARAM_DTYPE:
    TY_TRY(ty_parse_dtype(p, &dtype));
    attr->i = dtype;
    return TY_OK;
  case TY_PARAM_AXIS:
  case TY_PARAM_NEW_AXIS:
    TY_TRY(ty_parse_integer(p, "an axis", 1, TY_MAX_RANK, &attr->i));
    attr->i--;
    return TY_OK;
  default: return parse_list_attr(p, param, attr);
  }
}

static ty_status keep(ty_parser *p, ty_tensor *tensor) {
  if (TY_VEC_PUSH(&p->tensors, *tensor)) return TY_OK;
  ty_tensor_release(tensor);
  return ty_out_of_memory();
}

static ty_status allocate(ty_parser *p, const ty_type *type, ty_tensor *tensor) {
  *tensor = (ty_tensor){.type = *type};
  TY_TRY(ty_tensor_allocate(p->options->runtime->heap, tensor));
  TY_NEED(tensor->data);
  return keep(p, tensor);
}

static ty_status compose(ty_parser *p, ty_tensor *whole, ty_tensor *const *parts, size_t count) {
  TY_TRY(ty_tensor_compose(p->options->runtime->heap, whole, parts, (int64_t)count));
  return keep(p, whole);
}

// What a constant's line shows of it.
typedef struct shown {
  int64_t count;
  bool is_list, is_cut_short, is_truth;
} shown;

static ty_status survey(ty_parser *p, shown *s) {
  *s = (shown){0};
  if (ty_accept(p, '<')) {
    s->is_cut_short = true;
    TY_TRY(ty_parse_integer(p, "the count", 0, INT64_MAX, &s->count));
    return ty_accept_word(p, "elements") ? ty_expect(p, '>') : ty_unexpected(p, "'elements'");
  }
  s->is_list = ty_accept(p, '[');
  for (; s->is_list ? !ty_accept(p, ']') : !s->count; s->count++) {
    if (s->count && !ty_accept(p, ',')) return ty_unexpected(p, "',' or ']'");
    s->is_truth = ty_span_is(p->lex.token, "true") || ty_span_is(p->lex.token, "false");
    if (ty_accept(p, TY_TOKEN_DOTS)) s->is_cut_short = true;
    else if (ty_accept_word(p, "nan") && !ty_accept(p, '(')) continue;
    else if (!ty_accept(p, TY_TOKEN_NUMBER) && !ty_accept(p, TY_TOKEN_WORD))
      return ty_unexpected(p, "a number");
    ty_accept(p, ')');
  }
  return TY_OK;
}

ty_status ty_skip_data(ty_parser *p) { return survey(p, &(shown){0}); }

static void repeat(ty_tensor *tensor, const ty_type *type) {
  for (int axis = 0; axis < type->rank; axis++)
    if (axis >= tensor->type.rank || tensor->type.shape[axis] != type->shape[axis])
      tensor->strides[axis] = 0;
  tensor->type = *type;
}

static ty_status find_row(ty_parser *p, const char *label, const ty_type *type, const shown *s,
                          ty_tensor *tensor) {
  const char *at = p->lex.token.at;
  const ty_tensor *row = ty_map_get(&p->constants, ty_key(label));
  if (!row && type && type->kind == TY_ARRAY && !s->count) {
    *tensor = (ty_tensor){.type = *type};
    return compose(p, tensor, NULL, 0);
  }
  if (!row)
    return ty_hint(TY_BAD_TEXT(p, at, "the section 'constants' lacks the data of %%%s", label + 1),
                   "write out every element, or keep the sections that follow the program");
  *tensor = *row;
  if (type && !ty_types_agree_deeply(type, &row->type))
    return TY_BAD_TEXT(p, at, "the constant is %s, but its data is %s", TY_SHOW(type),
                       TY_SHOW(&row->type));
  if (type && type->kind == TY_ARRAY) tensor->type = *type; // it may have symbols
  return TY_OK;
}

ty_status ty_parse_data(ty_parser *p, const char *label, const ty_type *type, ty_tensor *tensor) {
  ty_lexer start = p->lex;
  shown s;
  TY_TRY(survey(p, &s));
  p->lex = start;
  if (s.is_cut_short) return find_row(p, label, type, &s, tensor);
  ty_dtype dtype = type ? type->dtype : s.is_truth ? TY_BOOL : TY_F32;
  ty_type given = ty_dense_type(dtype, s.is_list, &s.count);
  if (!type) type = &given;
  if (!ty_is_allocated_by_caller(type) || (s.is_list && s.count != ty_numel(type)))
    return TY_BAD_TEXT(p, start.token.at, "%" PRId64 " numbers do not make a %s", s.count,
                       TY_SHOW(type));
  TY_TRY(allocate(p, s.is_list ? type : &given, tensor));
  for (int64_t i = 0; i < s.count; i++) {
    if (s.is_list) TY_TRY(ty_expect(p, i ? ',' : '['));
    TY_TRY(parse_element(p, dtype, (char *)tensor->data + i * ty_dtype_size(dtype)));
  }
  repeat(tensor, type);
  return TY_OK;
}

static int base64_digit(char c) {
  if (c >= 'A' && c <= 'Z') return c - 'A';
  if (c >= 'a' && c <= 'z') return c - 'a' + 26;
  if (c >= '0' && c <= '9') return c - '0' + 52;
  return c == '+' ? 62 : c == '/' ? 63 : -1;
}

static ty_status parse_base64(ty_parser *p, const ty_type *type, ty_tensor *tensor) {
  if (p->lex.kind != TY_TOKEN_STRING) return ty_unexpected(p, "a string of base64");
  const char *at = p->lex.token.at + 1;
  int64_t bytes = ty_bytes(type), wanted = TY_CEIL_DIV(bytes, 3) * 4;
  if ((int64_t)p->lex.token.length - 2 != wanted)
    return TY_BAD_TEXT(p, at, "%s takes %" PRId64 " characters of base64, not %zu", TY_SHOW(type),
                       wanted, p->lex.token.length - 2);
  TY_TRY(allocate(p, type, tensor));
  unsigned bits = 0, held = 0;
  for (uint8_t *out = tensor->data, *end = out + bytes; out < end; at++) {
    int digit = base64_digit(*at);
    if (digit < 0) return TY_BAD_TEXT(p, at, "this is no digit of base64");
    bits = bits << 6 | digit;
    held += 6;
    if (held < 8) continue;
    held -= 8;
    *out++ = bits >> held;
    if (type->dtype == TY_BOOL && out[-1] > 1) return TY_BAD_TEXT(p, at, "a bool must be 0 or 1");
  }
  ty_lexer_advance(&p->lex);
  return TY_OK;
}

ty_status ty_parse_external(ty_parser *p, const ty_type *type, ty_tensor *tensor) {
  const char *name, *at = p->lex.token.at;
  TY_TRY(ty_parse_string(p, &name));
  if (!p->options->get_tensor)
    return ty_parser_locate(p, at, ty_fail(TY_NOT_FOUND, "'%s' is kept outside the text", name));
  ty_tensor given = {0};
  TY_TRY(ty_parser_locate(p, at, p->options->get_tensor(p->options->user, name, &given)));
  TY_TRY(keep(p, &given));
  if (!ty_same_type(type, &given.type))
    return TY_BAD_TEXT(p, at, "'%s' must be %s, not %s", name, TY_SHOW(type), TY_SHOW(&given.type));
  TY_TRY(ty_make_contiguous(p->options->runtime, &given, tensor));
  return keep(p, tensor);
}

static ty_status parse_dense(ty_parser *p, const ty_type *type, bool is_part, ty_tensor *tensor) {
  const char *at = p->lex.token.at;
  ty_type stored = *type;
  if (!is_part && ty_accept_word(p, "from")) TY_TRY(ty_parse_type(p, &stored));
  bool fits = stored.kind == TY_DENSE && stored.dtype == type->dtype && stored.rank == type->rank;
  for (int axis = 0; axis < type->rank && fits; axis++)
    fits = stored.shape[axis] == 1 || stored.shape[axis] == type->shape[axis];
  if (!fits) return TY_BAD_TEXT(p, at, "%s does not expand to %s", TY_SHOW(&stored), TY_SHOW(type));
  TY_TRY(ty_accept_key(p, "external") ? ty_parse_external(p, &stored, tensor)
                                      : parse_base64(p, &stored, tensor));
  repeat(tensor, type);
  return TY_OK;
}

static ty_status assemble(ty_parser *p, ty_tensor *whole, ty_tensor *const *parts, size_t count) {
  const ty_type *type = &whole->type;
  if (type->kind != TY_ARRAY && type->kind != TY_TUPLE) {
    TY_TRY(p->options->make_sparse(p->options->user, whole, parts, (int)count));
    return keep(p, whole);
  }
  if (type->kind == TY_TUPLE && (int64_t)count != type->tuple.count)
    return TY_INVALID("%s cannot have %zu parts", TY_SHOW(type), count);
  for (size_t i = 0; i < count; i++) {
    ty_type wanted = type->kind == TY_TUPLE ? type->tuple.types[i] : ty_element_type(type);
    if (!ty_types_agree_deeply(&wanted, &parts[i]->type))
      return TY_INVALID("%s cannot hold %s", TY_SHOW(type), TY_SHOW(&parts[i]->type));
  }
  return compose(p, whole, parts, count);
}

static ty_status parse_tensor(ty_parser *p, ty_tensor *tensor, int depth) {
  const char *at = p->lex.token.at;
  ty_type type;
  if (depth > TY_DEEPEST_TEXT) return TY_BAD_TEXT(p, at, "the data is nested too deep");
  TY_TRY(ty_parse_type(p, &type));
  if (type.kind != TY_ARRAY && !ty_type_is_static(&type))
    return TY_BAD_TEXT(p, at, "the sizes of data must be numbers");
  if (type.kind == TY_DENSE) return parse_dense(p, &type, depth > 0, tensor);
  TY_VEC(ty_tensor *) parts = {0};
  ty_status status = ty_expect(p, '(');
  while (!status && !ty_accept(p, ')')) {
    ty_tensor *part = TY_NEW(&p->scratch->arena, ty_tensor, 1);
    if (parts.count) status = ty_expect(p, ',');
    if (!status && !(part && TY_VEC_PUSH(&parts, part))) status = ty_out_of_memory();
    if (!status) status = parse_tensor(p, part, depth + 1);
  }
  *tensor = (ty_tensor){.type = type};
  if (!status) status = ty_parser_locate(p, at, assemble(p, tensor, parts.items, parts.count));
  TY_VEC_FREE(&parts);
  return status;
}

ty_status ty_parse_tensor(ty_parser *p, ty_tensor *tensor) { return parse_tensor(p, tensor, 0); }
