#include "src/jit/key.h"

#include "src/build/compose.h"

enum { SITE, KIND, DEF, COUNT, BODY };
enum { TAG_BITS = 8 };
enum { ABSENT, VALUE, VARIABLE, SCALAR, WEAK, DYNAMIC };

_Static_assert(sizeof(ty_type) % sizeof(uint64_t) == 0, "a type is stored as words");
enum { TYPE_WORDS = sizeof(ty_type) / sizeof(uint64_t) };

static bool begin(ty_words *key, uint64_t site, ty_statement_kind kind, uint64_t def,
                  size_t count) {
  if (!TY_VEC_RESERVE(key, BODY + 2 * count)) return false;
  key->items[SITE] = site;
  key->items[KIND] = kind;
  key->items[DEF] = def;
  key->items[COUNT] = count;
  key->count = BODY;
  return true;
}

static bool add_bytes(ty_words *key, const void *data, size_t size) {
  size_t words = TY_CEIL_DIV(size, sizeof(uint64_t));
  if (!TY_VEC_RESERVE(key, key->count + words + 1)) return false;
  key->items[key->count + words] = 0;
  key->items[key->count] = size;
  if (size) memcpy(key->items + key->count + 1, data, size);
  key->count += words + 1;
  return true;
}

static const void *take_bytes(const uint64_t **at, size_t *size) {
  const uint64_t *data = *at + 1;
  *size = **at;
  *at = data + TY_CEIL_DIV(*size, sizeof(uint64_t));
  return data;
}

// What m:to may change of a variable.
static uint64_t form_of(const ty_type *type) { return type->dtype | type->place << 8; }

bool ty_key_add_attr(ty_words *key, ty_param_type type, const ty_attr *attr) {
  if (type == TY_PARAM_STRING)
    return add_bytes(key, attr->string, attr->string ? strlen(attr->string) + 1 : 0);
  if (ty_is_list(type)) return add_bytes(key, attr->ints.at, attr->ints.count * sizeof(int64_t));
  if (type == TY_PARAM_VARIABLE)
    return TY_VEC_PUSH(key, attr->i) &&
           TY_VEC_PUSH(key, form_of(&((const ty_variable *)attr->pointer)->value.type));
  return TY_VEC_PUSH(key, attr->i);
}

bool ty_key_add_attrs(ty_words *key, const ty_args *args) {
  const ty_attr *attr = args->attrs;
  for (const ty_param *param = args->def->params; args->def->n_attrs && param->name; param++)
    if (!ty_is_operand(param) && !ty_key_add_attr(key, param->type, attr++)) return false;
  return true;
}

static ty_attr read_attr(const uint64_t **at, ty_param_type type) {
  size_t size;
  if (type == TY_PARAM_VARIABLE) {
    *at += 2;
    return (ty_attr){.i = (int64_t)(*at)[-2]};
  }
  if (type != TY_PARAM_STRING && !ty_is_list(type)) return (ty_attr){.i = (int64_t) * (*at)++};
  const void *data = take_bytes(at, &size);
  return type == TY_PARAM_STRING ? (ty_attr){.string = size ? data : NULL}
                                 : (ty_attr){.ints = {(int64_t)(size / sizeof(int64_t)), data}};
}

static bool takes_any_number(const ty_args *args, int index) {
  const ty_value *other = args->n_in == 2 ? args->in[!index] : NULL;
  return other && ty_only_promotes(args->def) && !other->weak &&
         ty_type_of(other)->kind == TY_DENSE && TY_DTYPE_BIT(ty_dtype_of(other)) & TY_FLOATS;
}

// An integer that a double cannot hold would be rounded twice.
static bool is_exact_as_double(const ty_value *x) {
  return ty_dtype_of(x) == TY_F64 || (x->number.i > -(1LL << 53) && x->number.i < 1LL << 53);
}

bool ty_key_write_call(ty_words *key, uint64_t site, ty_statement_kind kind, const ty_args *args,
                       const ty_value **number) {
  if (!begin(key, site, kind, ty_key(args->def), args->n_in)) return false;
  for (int i = 0; i < args->n_in; i++) {
    const ty_value *x = args->in[i];
    uint64_t tag = !x ? ABSENT : x->weak ? WEAK : x->tensor.data ? SCALAR : VALUE, payload = 0;
    if (tag == VALUE && x->id == TY_TRACED_VARIABLE) {
      tag = VARIABLE;
      payload = ty_key(x->number.pointer);
    } else if (tag == VALUE) {
      payload = x->id;
    } else if (tag == WEAK && number && takes_any_number(args, i) && is_exact_as_double(x)) {
      tag = DYNAMIC;
      *number = x;
    } else if (x) {
      memcpy(&payload, x->tensor.data, ty_dtype_size(ty_dtype_of(x)));
    }
    key->items[key->count++] = tag | (x && tag != DYNAMIC ? form_of(ty_type_of(x)) << TAG_BITS : 0);
    key->items[key->count++] = payload;
  }
  return ty_key_add_attrs(key, args);
}

static void *pointer_of(uint64_t word) { return (ty_attr){.i = (int64_t)word}.pointer; }

static int tag_of(const uint64_t *operand) { return (int)(*operand & ((1 << TAG_BITS) - 1)); }

static ty_value *read_operand(const uint64_t *at, ty_builder *b, const ty_path *path) {
  int tag = tag_of(at);
  if (tag == ABSENT) return NULL;
  if (tag == VALUE) return path->values.items[at[1]];
  if (tag == VARIABLE) return ty_read_variable(b, pointer_of(at[1]));
  ty_value *scalar = INT((int64_t)at[1]);
  if (scalar) {
    scalar->tensor.type.dtype = at[0] >> TAG_BITS;
    scalar->weak = tag == WEAK;
  }
  return scalar;
}

ty_args ty_key_read_call(const uint64_t *key, ty_builder *b, const ty_path *path,
                         const double *number, int *dynamic_operand) {
  const ty_op_def *def = pointer_of(key[DEF]);
  ty_value **in = ty_builder_alloc(b, key[COUNT] * sizeof(ty_value *));
  ty_attr *attrs = ty_builder_alloc(b, TY_MAX_PARAMS * sizeof *attrs), *attr = attrs;
  const uint64_t *at = key + BODY;
  *dynamic_operand = -1;
  for (int i = 0; i < (int)key[COUNT] && attrs; i++, at += 2) {
    if (*at == DYNAMIC) {
      *dynamic_operand = i;
      in[i] = NUM(*number);
    } else {
      in[i] = read_operand(at, b, path);
    }
  }
  for (const ty_param *param = def->params; param->name && attrs; param++)
    if (!ty_is_operand(param)) *attr++ = read_attr(&at, param->type);
  return (ty_args){def, in, (int)key[COUNT], attrs};
}

// Copied field by field, so that equal types have equal bytes.
static bool add_type(ty_words *key, const ty_type *type) {
  ty_type plain;
  memset(&plain, 0, sizeof plain);
  plain.kind = type->kind;
  plain.dtype = type->dtype;
  plain.rank = type->rank;
  plain.depth = type->depth;
  plain.element = type->element;
  plain.place = type->place;
  for (int i = 0; i < type->rank; i++) plain.shape[i] = TY_MAX(type->shape[i], TY_UNKNOWN);
  if (!TY_VEC_RESERVE(key, key->count + TYPE_WORDS)) return false;
  memcpy(key->items + key->count, &plain, sizeof plain);
  key->count += TYPE_WORDS;
  return true;
}

bool ty_key_write_input(ty_words *key, uint64_t site, const ty_type *type) {
  int64_t parts = ty_leaf_kind(type) == TY_TUPLE ? type->tuple.count : 0;
  bool added = begin(key, site, TY_INPUT, 0, parts) && add_type(key, type);
  for (int64_t i = 0; i < parts && added; i++) added = add_type(key, &type->tuple.types[i]);
  return added;
}

ty_type ty_key_read_input(const uint64_t *key) {
  ty_type type;
  memcpy(&type, key + BODY, sizeof type);
  if (ty_leaf_kind(&type) != TY_TUPLE) return type;
  type.tuple.types = (const void *)(key + BODY + TYPE_WORDS);
  type.tuple.count = (int64_t)key[COUNT];
  return type;
}

bool ty_key_write_break(ty_words *key, uint64_t site, uint64_t flags, const int32_t *ids,
                        int count) {
  if (!begin(key, site, TY_BREAK, flags, count)) return false;
  for (int i = 0; i < count; i++) key->items[key->count++] = ids[i];
  return true;
}

ty_statement_kind ty_key_kind(const uint64_t *key) { return key[KIND]; }

const ty_op_def *ty_key_def(const uint64_t *key) {
  return key[KIND] == TY_CALL || key[KIND] == TY_PRIMITIVE ? pointer_of(key[DEF]) : NULL;
}

int ty_key_count_operands(const uint64_t *key) { return ty_key_def(key) ? (int)key[COUNT] : 0; }

int32_t ty_key_operand(const uint64_t *key, int index) {
  const uint64_t *operand = key + BODY + 2 * (size_t)index;
  return tag_of(operand) == VALUE ? (int32_t)operand[1] : TY_NO_VALUE;
}

// Outlines, and the differences between keys.

// What a word of a key holds.
typedef enum role { CODE, TYPE, OPERAND, OPTION, WHICH_VARIABLE, SIZE, INTEGER, FLOAT } role;

static role role_in_attr(const ty_op_def *def, ty_param_type type, size_t offset) {
  if (type == TY_PARAM_VARIABLE) return offset ? TYPE : WHICH_VARIABLE;
  if (def->id == TY_OUTSIDE_OP) return OPTION;
  if (ty_holds_sizes(type)) return offset ? SIZE : OPTION;
  return type == TY_PARAM_INT ? INTEGER : type == TY_PARAM_FLOAT ? FLOAT : OPTION;
}

static role role_of_payload(const uint64_t *operand) {
  if (tag_of(operand) == VARIABLE) return WHICH_VARIABLE;
  if (tag_of(operand) != SCALAR && tag_of(operand) != WEAK) return OPERAND;
  return (ty_dtype)(*operand >> TAG_BITS) == TY_I64 ? INTEGER : FLOAT;
}

typedef void (*word_visitor)(void *state, const uint64_t *word, role what);

static inline void visit_words(const uint64_t *key, size_t length, word_visitor visit,
                               void *state) {
  const ty_op_def *def = ty_key_def(key);
  const uint64_t *at = key, *end = key + length;
  while (at < key + BODY) visit(state, at++, CODE);
  if (key[KIND] == TY_INPUT) {
    const uint64_t *shape = at + offsetof(ty_type, shape) / sizeof *at;
    for (; at < end; at++) visit(state, at, at < shape || key[COUNT] ? TYPE : SIZE);
  }
  for (int i = 0; def && i < (int)key[COUNT]; i++, at += 2) {
    visit(state, at, TYPE);
    visit(state, at + 1, role_of_payload(at));
  }
  for (int i = 0; def && at < end; i++) {
    if (ty_is_operand(&def->params[i])) continue;
    const uint64_t *first = at;
    read_attr(&at, def->params[i].type);
    for (const uint64_t *word = first; word < at; word++)
      visit(state, word, role_in_attr(def, def->params[i].type, word - first));
  }
  while (at < end) visit(state, at++, CODE);
}

// Builders often make other ops for a size of 0 or 1, as they need no sum to undo a broadcast. So
// those belong to the outline, and a path for them is kept beside the usual one.
static void add_to_outline(void *digest, const uint64_t *word, role what) {
  int64_t kept = (int64_t)*word;
  if (what == SIZE) kept = TY_MIN(kept, 2);
  if (what == INTEGER) kept = kept < 0;
  if (what != FLOAT) *(uint64_t *)digest = ty_hash_mix(*(uint64_t *)digest, kept);
}

uint64_t ty_key_outline(const uint64_t *key, size_t length) {
  uint64_t digest = length;
  visit_words(key, length, add_to_outline, &digest);
  return digest;
}

typedef struct comparison {
  const ty_statement *earlier;
  const uint64_t *key;
  const char *difference;
} comparison;

static void compare_word(void *state, const uint64_t *word, role what) {
  static const char *const differences[] = {[CODE] = "new code ran",
                                            [TYPE] = "a dtype, a rank or a place changed",
                                            [OPERAND] = "an op got another operand",
                                            [OPTION] = "an option changed",
                                            [WHICH_VARIABLE] = "another variable was used",
                                            [SIZE] = "a size changed",
                                            [INTEGER] = "a number changed",
                                            [FLOAT] = "a number changed"};
  comparison *c = state;
  size_t at = word - c->key;
  if (!c->difference && (at >= c->earlier->key_length || *word != c->earlier->key[at]))
    c->difference = differences[what];
}

// With an equal key, the difference is in an operand.
const char *ty_key_difference(const ty_statement *earlier, const ty_words *key) {
  const ty_op_def *def = ty_key_def(key->items);
  comparison c = {earlier, key->items};
  visit_words(key->items, key->count, compare_word, &c);
  bool is_gradient = def && def == ty_key_def(earlier->key) && def->traits & TY_DIFFERENTIATES;
  if (is_gradient && key->items[key->count - 1] != earlier->key[earlier->key_length - 1] &&
      key->items[COUNT])
    return "a custom op was differentiated";
  return c.difference ? c.difference : "a size changed";
}
