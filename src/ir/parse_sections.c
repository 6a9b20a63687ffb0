// The sections that follow the body, and what stands in for them in a text that has none.
#include "src/ir/parser.h"

enum { DEEPEST_STACK = 1024, LONGEST_SOURCE = 240 };
// Unbound variables take memory that the size of the text does not limit, so they have a limit of
// their own.
#define MOST_UNSET_BYTES ((int64_t)4 << 30)

static ty_status new_variable(ty_parser *p, const char *name, const ty_type *type,
                              const ty_tensor *data, ty_variable **variable) {
  ty_tensor value = data ? ty_tensor_share(data) : (ty_tensor){.type = *type};
  value.type.place = TY_CPU;
  if (!data) p->unset_bytes += ty_bytes(type);
  if (!data && p->unset_bytes > MOST_UNSET_BYTES)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "the variables that are not bound take over %s",
                   ty_show_bytes(MOST_UNSET_BYTES).text);
  if (!data) TY_TRY(ty_tensor_zeros(p->options->runtime->heap, &value));
  TY_TRY(ty_variable_new(value, variable));
  if (!TY_VEC_PUSH(&p->made, *variable)) {
    ty_variable_release(*variable);
    return ty_out_of_memory();
  }
  (*variable)->is_unset = !data;
  return ty_variable_rename(*variable, name);
}

typedef enum variable_role { PARAM, STATE, RANDOM } variable_role;

static ty_status declare(ty_parser *p, const char *name, variable_role role, const ty_type *type,
                         const ty_tensor *data, ty_variable **variable) {
  const ty_parse_options *options = p->options;
  *variable = role == RANDOM           ? options->random
              : options->find_variable ? options->find_variable(options->user, name)
                                       : NULL;
  if (!*variable && !type)
    return ty_hint(ty_fail(TY_NOT_FOUND, "the variable '%s' is not known", name),
                   "give its type, as in %%w = variable() : f32[3]");
  if (type && !ty_is_allocated_by_caller(type))
    return TY_INVALID("a variable is dense, with fixed sizes, and cannot be %s", TY_SHOW(type));
  if (!*variable) {
    TY_TRY(new_variable(p, name, type, data, variable));
    TY_NEED(*variable);
    (*variable)->is_parameter = role == PARAM && ty_is_float(type->dtype);
  }
  if (type && !ty_same_type(type, &(*variable)->value.type))
    return TY_INVALID("the variable '%s' is %s in the text, but is bound to one of %s", name,
                      TY_SHOW(type), TY_SHOW(&(*variable)->value.type));
  char *label = ty_arena_string(&p->program->arena, name);
  TY_NEED(label && ty_map_set(&p->program->labels, ty_key(*variable), label) &&
          ty_map_set(&p->variables, ty_key(name), *variable));
  return TY_OK;
}

ty_status ty_parser_variable(ty_parser *p, const char *name, const ty_type *type,
                             ty_variable **variable) {
  *variable = ty_map_get(&p->variables, ty_key(name));
  if (*variable) return TY_OK;
  return declare(p, name, strcmp(name, "random_state") ? PARAM : RANDOM, type, NULL, variable);
}

static ty_status parse_variable_row(ty_parser *p) {
  static const char *const roles[] = {"param", "state", "random"};
  const char *name, *at = p->lex.token.at;
  if (p->lex.kind != TY_TOKEN_VARIABLE) return ty_unexpected(p, "a variable, such as @w");
  TY_TRY(ty_parse_name(p, &name));
  if (ty_map_get(&p->variables, ty_key(name))) return TY_BAD_TEXT(p, at, "@%s has two rows", name);
  variable_role role = PARAM;
  while (role <= RANDOM && !ty_accept_word(p, roles[role])) role++;
  if (role > RANDOM) return ty_unexpected(p, "'param', 'state' or 'random'");
  ty_type type;
  ty_tensor data = {0};
  ty_variable *variable;
  TY_TRY(ty_parse_type(p, &type));
  if (ty_accept_key(p, "external")) TY_TRY(ty_parse_external(p, &type, &data));
  return ty_parser_locate(p, at,
                          declare(p, name, role, &type, data.buffer ? &data : NULL, &variable));
}

static ty_status parse_constant_row(ty_parser *p) {
  const char *label, *at = p->lex.token.at;
  ty_tensor *tensor = TY_NEW(&p->scratch->arena, ty_tensor, 1);
  TY_TRY(ty_parse_label(p, &label));
  if (ty_map_get(&p->constants, ty_key(label)))
    return TY_BAD_TEXT(p, at, "%%%s has two rows", label + 1);
  TY_NEED(tensor && ty_map_set(&p->constants, ty_key(label), tensor));
  TY_TRY(ty_expect(p, '='));
  return ty_parse_tensor(p, tensor);
}

typedef struct frame_row {
  const ty_frame *frame;
  int depth;
} frame_row;
typedef TY_VEC(frame_row) frame_rows;

// "^3", for a frame that has had its row.
static ty_status parse_frame_number(ty_parser *p, const frame_rows *frames, frame_row *row) {
  int64_t number;
  if (!frames->count) return TY_BAD_TEXT(p, p->lex.token.at, "no frame has had a row yet");
  TY_TRY(ty_expect(p, '^'));
  TY_TRY(ty_parse_integer(p, "the number of a frame", 1, (int64_t)frames->count, &number));
  *row = frames->items[number - 1];
  return TY_OK;
}

static ty_status parse_frame_row(ty_parser *p, frame_rows *frames) {
  const char *at = p->lex.token.at;
  int64_t number = (int64_t)frames->count + 1, line, skipped = 0;
  ty_frame frame = {0};
  frame_row caller = {0};
  TY_TRY(ty_expect(p, '^'));
  TY_TRY(ty_parse_integer(p, "the number of this frame", number, number, &number));
  TY_TRY(ty_parse_string(p, &frame.file));
  TY_TRY(ty_expect(p, ':'));
  TY_TRY(ty_parse_integer(p, "the line", 0, INT32_MAX, &line));
  if (ty_accept_key(p, "caller")) TY_TRY(parse_frame_number(p, frames, &caller));
  if (ty_accept_key(p, "skipped")) TY_TRY(ty_parse_integer(p, "skipped", 0, INT32_MAX, &skipped));
  if (ty_accept_key(p, "role")) TY_TRY(ty_parse_string(p, &frame.role));
  if (ty_accept_key(p, "name")) TY_TRY(ty_parse_string(p, &frame.name));
  if (ty_accept_key(p, "source")) TY_TRY(ty_parse_string(p, &frame.source));
  if (caller.depth == DEEPEST_STACK)
    return TY_BAD_TEXT(p, at, "a stack has at most %d frames", DEEPEST_STACK);
  frame.caller = caller.frame;
  frame.line = (int)line;
  frame.skipped = (int)skipped;
  frame_row row = {ty_intern_frame(p->program, &frame), caller.depth + 1};
  TY_NEED(row.frame && TY_VEC_PUSH(frames, row));
  return TY_OK;
}

static ty_status parse_id(ty_parser *p, int64_t *id) {
  TY_TRY(ty_expect(p, '#'));
  return ty_parse_integer(p, "an id", 1, p->largest_id, id);
}

static ty_status parse_origin(ty_parser *p, const frame_rows *frames, ty_origin *origin) {
  frame_row stack = {0};
  if (p->lex.kind == '^') TY_TRY(parse_frame_number(p, frames, &stack));
  origin->stack = stack.frame;
  if (ty_accept_key(p, "of")) TY_TRY(parse_id(p, &origin->op_id));
  if (ty_accept_key(p, "call")) TY_TRY(ty_parse_string(p, &origin->call));
  if (ty_accept_key(p, "layer")) TY_TRY(ty_parse_string(p, &origin->layer));
  origin->backward = ty_accept_word(p, "backward");
  return TY_OK;
}

static ty_status parse_origin_row(ty_parser *p, const frame_rows *frames) {
  ty_origin_row row = {0};
  TY_TRY(parse_id(p, &row.id));
  for (ty_origin *origin = &row.origin, *next; origin; origin->next = next, origin = next) {
    origin->op_id = row.id;
    TY_TRY(parse_origin(p, frames, origin));
    next = NULL;
    if (ty_accept(p, ',')) {
      next = TY_NEW(&p->program->arena, ty_origin, 1);
      TY_NEED(next);
    }
  }
  TY_NEED(TY_VEC_PUSH(&p->rows, row));
  return TY_OK;
}

static ty_status parse_built_row(ty_parser *p) {
  int64_t id;
  ty_built *built = TY_NEW(&p->program->arena, ty_built, 1);
  TY_TRY(parse_id(p, &id));
  TY_NEED(built && ty_map_set(&p->program->built, id, built));
  TY_TRY(ty_parse_string(p, &built->name));
  return ty_parse_string(p, &built->text);
}

static ty_status parse_section(ty_parser *p, frame_rows *frames) {
  enum { VARIABLES, FRAMES, ORIGINS, BUILT, CONSTANTS, COUNT } section = VARIABLES;
  static const char *const names[] = {"variables", "frames", "origins", "built", "constants"};
  if (ty_span_is(p->lex.token, "results") && !p->results.at) {
    p->results = ty_lexer_rest_of_line(&p->lex);
    return TY_OK;
  }
  while (section < COUNT && !ty_accept_word(p, names[section])) section++;
  if (section == COUNT) return ty_unexpected(p, "a section or the end of the text");
  TY_TRY(ty_expect(p, '{'));
  while (!ty_accept(p, '}'))
    TY_TRY(section == VARIABLES ? parse_variable_row(p)
           : section == FRAMES  ? parse_frame_row(p, frames)
           : section == ORIGINS ? parse_origin_row(p, frames)
           : section == BUILT   ? parse_built_row(p)
                                : parse_constant_row(p));
  return TY_OK;
}

ty_status ty_parse_sections(ty_parser *p) {
  frame_rows frames = {0};
  ty_status status = TY_OK;
  while (!status && p->lex.kind != TY_TOKEN_END) status = parse_section(p, &frames);
  TY_VEC_FREE(&frames);
  return status;
}

static bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r'; }

// Splits "FILE:LINE in LAYER (backward)", whose last two parts may be missing.
static bool split_comment(ty_word text, ty_word *file, int64_t *line, ty_word *layer,
                          bool *backward) {
  static const char mark[] = " (backward)";
  if (!text.length || memchr(text.at, '\0', text.length)) return false;
  const char *at = text.at, *end = at + text.length;
  while (at < end && is_space(*at)) at++;
  while (at < end && is_space(end[-1])) end--;
  *backward = (size_t)(end - at) > strlen(mark) && !memcmp(end - strlen(mark), mark, strlen(mark));
  if (*backward) end -= strlen(mark);
  for (const char *colon = at + 1, *stop; colon < end; colon++) {
    if (*colon != ':') continue;
    for (stop = colon + 1; stop < end && *stop >= '0' && *stop <= '9';) stop++;
    bool has_layer = end - stop > 4 && memcmp(stop, " in ", 4) == 0;
    if ((stop < end && !has_layer) ||
        !ty_span_integer((ty_word){colon + 1, stop - colon - 1}, line) || *line > INT32_MAX)
      continue;
    *file = (ty_word){at, colon - at};
    if (has_layer) *layer = (ty_word){stop + 4, end - stop - 4};
    return true;
  }
  *backward = false;
  return false;
}

ty_status ty_parse_location(ty_parser *p, const ty_lexer *start, ty_origin *origin) {
  ty_word file = {p->options->name, strlen(p->options->name)}, layer = {0};
  ty_frame frame = {.line = start->line};
  int64_t line;
  if (split_comment(p->lex.comment, &file, &line, &layer, &origin->backward)) {
    frame.line = (int)line;
  } else {
    const char *source = start->line_start, *end = source;
    while (end < start->end && end - source < LONGEST_SOURCE && *end && !strchr("\r\n", *end))
      end++;
    frame.source = ty_intern_string(p->program, source, end - source);
    TY_NEED(frame.source);
  }
  if (layer.at) {
    origin->layer = ty_intern_string(p->program, layer.at, layer.length);
    TY_NEED(origin->layer);
  }
  frame.file = ty_intern_string(p->program, file.at, file.length);
  TY_NEED(frame.file);
  origin->stack = ty_intern_frame(p->program, &frame);
  TY_NEED(origin->stack);
  return TY_OK;
}
