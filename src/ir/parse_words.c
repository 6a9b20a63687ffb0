// The small parts of a program's text: names, numbers and types, and errors that point at them.
#include "src/ir/parser.h"

enum { SHOWN_TOKEN = 40, SHOWN_LINE = 200 };

ty_status ty_error_in_text(ty_status error, const char *name, const char *text, size_t length,
                           const char *at) {
  if (!ty_error_is_open(error)) return error;
  char source[SHOWN_LINE + 1] = "";
  ty_frame frame = {.file = name, .line = 1, .source = source};
  const char *start = text;
  for (const char *c = text; c < at; c++) {
    if (*c == '\n') {
      frame.line++;
      start = c + 1;
    }
  }
  for (size_t i = 0; i < SHOWN_LINE && start + i < text + length && start[i] != '\n'; i++)
    source[i] = (char)((unsigned char)start[i] < ' ' ? ' ' : start[i]);
  // The verifier reports an internal error, but here the fault is in the user's text.
  if (error->kind == TY_INTERNAL) error->kind = TY_INVALID_ARGUMENT;
  ty_prefix(error, "line %d, column %zu: ", frame.line, (size_t)(at - start) + 1);
  return ty_add_note(error, "text at", &frame);
}

ty_status ty_parser_locate(const ty_parser *p, const char *at, ty_status error) {
  return ty_error_in_text(error, p->options->name, p->text.at, p->text.length, at);
}

ty_status ty_parser_fail(const ty_parser *p, const char *at, ty_status error) {
  ty_parser_locate(p, at, error);
  return error;
}

ty_status ty_unexpected(const ty_parser *p, const char *wanted) {
  ty_word token = p->lex.token;
  int kind = p->lex.kind;
  if (kind == TY_TOKEN_END)
    return TY_BAD_TEXT(p, token.at, "expected %s, but the text ends", wanted);
  if (kind == TY_TOKEN_UNFINISHED) return TY_BAD_TEXT(p, token.at, "the string does not end");
  if (kind < ' ' || (kind > '~' && kind < TY_TOKEN_END))
    return TY_BAD_TEXT(p, token.at, "expected %s, not the byte %d", wanted, kind);
  return TY_BAD_TEXT(p, token.at, "expected %s, not '%.*s'", wanted,
                     (int)TY_MIN(token.length, SHOWN_TOKEN), token.at);
}

bool ty_accept(ty_parser *p, int kind) {
  if (p->lex.kind != kind) return false;
  ty_lexer_advance(&p->lex);
  return true;
}

bool ty_accept_word(ty_parser *p, const char *word) {
  return ty_span_is(p->lex.token, word) && ty_accept(p, TY_TOKEN_WORD);
}

bool ty_accept_key(ty_parser *p, const char *key) {
  ty_lexer before = p->lex;
  if (ty_accept_word(p, key) && ty_accept(p, '=')) return true;
  p->lex = before;
  return false;
}

ty_status ty_expect(ty_parser *p, char kind) {
  return ty_accept(p, kind) ? TY_OK : ty_unexpected(p, (char[]){'\'', kind, '\'', '\0'});
}

ty_status ty_parse_integer(ty_parser *p, const char *what, int64_t low, int64_t high, int64_t *n) {
  if (!ty_span_integer(p->lex.token, n)) return ty_unexpected(p, "an integer");
  if (*n < low || *n > high)
    return TY_BAD_TEXT(p, p->lex.token.at,
                       "%s must be from %" PRId64 " to %" PRId64 ", not %" PRId64, what, low, high,
                       *n);
  ty_lexer_advance(&p->lex);
  return TY_OK;
}

// Takes the token, of which `span` is the part that counts.
static ty_status intern(ty_parser *p, ty_program *home, const char *prefix, ty_word span,
                        const char **string) {
  ty_text text = {0};
  bool is_valid = true;
  ty_text_add(&text, prefix);
  if (span.length && *span.at == '"') is_valid = ty_span_unquote(span, &text);
  else ty_text_append(&text, span.at, span.length);
  *string = text.failed ? NULL : ty_intern_string(home, ty_text_string(&text), text.length);
  ty_text_free(&text);
  TY_NEED(*string);
  if (!is_valid) return TY_BAD_TEXT(p, span.at, "the string has a zero byte or an unknown escape");
  if (home == p->scratch && !(*string)[strlen(prefix)]) return ty_unexpected(p, "a name");
  ty_lexer_advance(&p->lex);
  return TY_OK;
}

ty_status ty_parse_string(ty_parser *p, const char **string) {
  if (p->lex.kind != TY_TOKEN_STRING) return ty_unexpected(p, "a string");
  return intern(p, p->program, "", p->lex.token, string);
}

ty_status ty_parse_name(ty_parser *p, const char **name) {
  size_t sigil = p->lex.kind == TY_TOKEN_VARIABLE;
  return intern(p, p->scratch, "", (ty_word){p->lex.token.at + sigil, p->lex.token.length - sigil},
                name);
}

ty_status ty_parse_label(ty_parser *p, const char **label) {
  if (p->lex.kind != TY_TOKEN_VALUE) return ty_unexpected(p, "a value, such as %x");
  ty_word name = {p->lex.token.at + 1, p->lex.token.length - 1};
  size_t digits = 0;
  while (digits < name.length && strchr("0123456789.:", name.at[digits])) digits++;
  return intern(p, p->scratch, digits == name.length ? "#" : "%", name, label);
}

ty_status ty_parse_dtype(ty_parser *p, ty_dtype *dtype) {
  for (*dtype = 0; (int)*dtype < TY_DTYPE_COUNT; ++*dtype)
    if (ty_accept_word(p, ty_dtype_name(*dtype))) return TY_OK;
  return ty_unexpected(p, "a dtype, such as f32");
}

// Named symbols come after the numbered ones, whose indices are already reserved.
static ty_status parse_symbol(ty_parser *p, int64_t *size) {
  const char *name, *at = p->lex.token.at;
  TY_TRY(ty_parse_name(p, &name));
  TY_NEED(name);
  if (strchr("0123456789?-", *name)) return TY_BAD_TEXT(p, at, "a size cannot be named '%s'", name);
  int64_t *known = ty_map_get(&p->symbols, ty_key(name));
  if (!known) {
    known = TY_NEW(&p->scratch->arena, int64_t, 1);
    TY_NEED(known);
    *known = ty_symbol_size(p->program->symbols.count);
    const char *kept = ty_arena_string(&p->program->arena, name);
    TY_NEED(kept && TY_VEC_PUSH(&p->program->symbols, kept) &&
            ty_map_set(&p->symbols, ty_key(name), known));
  }
  *size = *known;
  return TY_OK;
}

static ty_status parse_size(ty_parser *p, int64_t *size) {
  if (p->lex.kind == TY_TOKEN_WORD || p->lex.kind == TY_TOKEN_STRING) return parse_symbol(p, size);
  if (!ty_accept(p, '?')) return ty_parse_integer(p, "a size", 0, INT64_MAX, size);
  *size = TY_UNKNOWN;
  if (p->lex.kind != TY_TOKEN_NUMBER) return TY_OK;
  int64_t most = TY_MIN(p->largest_id, (int64_t)p->program->symbols.count);
  TY_TRY(ty_parse_integer(p, "the number of a size", 1, most, size));
  *size = ty_symbol_size(*size - 1);
  return TY_OK;
}

// "f32[2, n]"
static ty_status parse_dense_type(ty_parser *p, ty_type *type) {
  const char *at = p->lex.token.at;
  *type = (ty_type){0};
  TY_TRY(ty_parse_dtype(p, &type->dtype));
  TY_TRY(ty_expect(p, '['));
  while (!ty_accept(p, ']')) {
    if (type->rank && !ty_accept(p, ',')) return ty_unexpected(p, "',' or ']'");
    if (type->rank == TY_MAX_RANK)
      return TY_BAD_TEXT(p, at, "a tensor has at most %d axes", TY_MAX_RANK);
    TY_TRY(parse_size(p, &type->shape[type->rank++]));
  }
  return ty_parser_locate(p, at, ty_check_extent(type));
}

static ty_status parse_tuple_type(ty_parser *p, ty_type *type) {
  TY_VEC(ty_type) parts = {0};
  ty_status status = TY_OK;
  *type = (ty_type){.kind = TY_TUPLE};
  while (!status && p->lex.kind != '>') {
    ty_type part = {0};
    if (parts.count == TY_MOST_TUPLE_PARTS)
      status = TY_BAD_TEXT(p, p->lex.token.at, "a tuple has at most %d parts", TY_MOST_TUPLE_PARTS);
    if (!status && parts.count) status = ty_expect(p, ',');
    if (!status) status = parse_dense_type(p, &part);
    if (!status && !TY_VEC_PUSH(&parts, part)) status = ty_out_of_memory();
    type->dtype = ty_wider_dtype(type->dtype, part.dtype);
  }
  type->tuple.count = (int64_t)parts.count;
  type->tuple.types = ty_arena_copy(&p->program->arena, parts.items, parts.count * sizeof *type);
  TY_VEC_FREE(&parts);
  return status || type->tuple.types ? status : ty_out_of_memory();
}

static ty_status parse_type(ty_parser *p, ty_type *type, int depth) {
  const char *at = p->lex.token.at;
  ty_kind kind = TY_COO;
  while (kind < TY_KIND_COUNT && !ty_accept_word(p, ty_kind_name(kind))) kind++;
  if (kind == TY_KIND_COUNT) return parse_dense_type(p, type);
  if (depth == TY_DEEPEST_TEXT) return TY_BAD_TEXT(p, at, "types are nested over %d deep", depth);
  TY_TRY(ty_expect(p, '<'));
  if (kind == TY_TUPLE) {
    TY_TRY(parse_tuple_type(p, type));
  } else if (kind == TY_ARRAY) {
    TY_TRY(parse_type(p, type, depth + 1));
    *type = ty_array_type(type);
  } else {
    TY_TRY(parse_dense_type(p, type));
    type->kind = kind;
    if (kind == TY_CSR ? type->rank != 2 : !type->rank)
      return TY_BAD_TEXT(p, at, "%s has the wrong number of axes", TY_SHOW(type));
  }
  return ty_expect(p, '>');
}

ty_status ty_parse_type(ty_parser *p, ty_type *type) { return parse_type(p, type, 0); }

// A block may begin with a brace too, so this looks ahead.
static void accept_layout(ty_parser *p, ty_type *type) {
  ty_lexer before = p->lex;
  if (ty_can_be_blocked(type) && ty_accept(p, '{') &&
      ty_layout_parse(p->lex.token.at, p->lex.token.length, &type->layout) &&
      ty_accept(p, TY_TOKEN_WORD) && ty_accept(p, '}'))
    return;
  p->lex = before;
  type->layout = TY_PLAIN;
}

static void accept_place(ty_parser *p, ty_type *type) {
  ty_lexer before = p->lex;
  if (type->kind == TY_DENSE && !type->layout && ty_accept(p, '{') &&
      ty_place_parse(p->lex.token.at, p->lex.token.length, &type->place) &&
      ty_accept(p, TY_TOKEN_WORD) && ty_accept(p, '}'))
    return;
  p->lex = before;
  type->place = TY_CPU;
}

ty_status ty_parse_value_type(ty_parser *p, ty_type *type) {
  const char *at = p->lex.token.at;
  int64_t size;
  TY_TRY(ty_parse_type(p, type));
  accept_layout(p, type);
  accept_place(p, type);
  if (!ty_accept(p, '=')) return TY_OK;
  TY_TRY(parse_size(p, &size));
  if (!ty_is_symbol(size) || !ty_same_type(type, &(ty_type){.dtype = TY_I64}))
    return TY_BAD_TEXT(p, at, "only an i64[] can equal a size, and that must be a symbol");
  type->holds = (int32_t)size;
  return TY_OK;
}
