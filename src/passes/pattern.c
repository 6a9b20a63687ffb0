// Parsing, writing and matching patterns of ops.
#include "src/passes/pattern.h"

#include <ctype.h>
#include <math.h>

#include "src/ops/table.h"
#include "src/passes/passes.h"

// A search backtracks over commutative ops and alternatives; this bounds a hopeless one.
enum { MOST_STEPS = 100000 };

typedef struct node {
  const char *op;       // NULL for a value or a number
  const ty_op_def *def; // unless it is a custom op
  const struct node *first, *next, *alternative;
  int name; // from 1, or 0
  bool is_number, is_rough;
  double number;
} node;

struct ty_pattern {
  const node *root;
  const char *names[TY_MOST_NAMES];
  int n_names;
};

typedef struct parser {
  const char *at;
  ty_arena *arena;
  ty_pattern *pattern;
} parser;

static bool skip(parser *p, char wanted) {
  p->at += strspn(p->at, " ");
  return *p->at == wanted && p->at++;
}

static int find_name(const ty_pattern *pattern, const char *name) {
  int index = pattern->n_names;
  while (index && strcmp(pattern->names[index - 1], name) != 0) index--;
  return index;
}

static ty_status read_name(parser *p, const char *word, node *n) {
  if (strcmp(word, "_") == 0) return TY_OK;
  n->name = find_name(p->pattern, word);
  if (n->name) return TY_OK;
  if (p->pattern->n_names == TY_MOST_NAMES) return TY_INVALID("the pattern is too large");
  n->name = ++p->pattern->n_names;
  p->pattern->names[n->name - 1] = word;
  return TY_OK;
}

// Parses a number by hand, because strtod depends on the locale.
static double read_number(const char *word) {
  double sign = *word == '-' ? -1 : 1, digits = 0, scale = 1;
  if (sign < 0) word++;
  if (strcmp(word, "inf") == 0) return sign * INFINITY;
  for (const char *point = strchr(word, '.'), *c = word; *c; c++) {
    if (c != point) {
      digits = digits * 10 + (*c - '0');
      scale *= point && c > point ? 10 : 1;
    }
  }
  return sign * digits / scale;
}

static ty_status read_choice(parser *p, const node **choice);

static ty_status read_operands(parser *p, const char *word, node *n) {
  n->op = word;
  n->def = ty_op_find(word);
  if (skip(p, ')')) return TY_OK;
  const node **link = &n->first;
  do {
    TY_TRY(read_choice(p, link));
    link = &((node *)*link)->next;
  } while (skip(p, ','));
  return skip(p, ')') ? TY_OK : ty_fail(TY_INTERNAL, "a pattern lacks ')' before '%s'", p->at);
}

static ty_status read_term(parser *p, node *n) {
  n->is_rough = skip(p, '~');
  size_t length = strcspn(p->at, " (),=|");
  if (!length) return TY_INVALID("a pattern cannot hold '%s'", p->at);
  char *word = TY_NEW(p->arena, char, length + 1);
  if (!word) return ty_out_of_memory();
  memcpy(word, p->at, length);
  p->at += length;
  n->is_number = *word == '-' || isdigit((unsigned char)*word);
  if (n->is_number) n->number = read_number(word);
  else if (skip(p, '(')) return read_operands(p, word, n);
  else TY_TRY(read_name(p, word, n));
  return skip(p, '=') ? read_term(p, n) : TY_OK;
}

static ty_status read_choice(parser *p, const node **choice) {
  do {
    node *n = TY_NEW(p->arena, node, 1);
    if (!n) return ty_out_of_memory();
    TY_TRY(read_term(p, n));
    *choice = n;
    choice = &n->alternative;
  } while (skip(p, '|'));
  return TY_OK;
}

ty_status ty_pattern_parse(const char *text, ty_arena *arena, const ty_pattern **pattern) {
  parser p = {text, arena, TY_NEW(arena, ty_pattern, 1)};
  *pattern = p.pattern;
  if (!*pattern) return ty_out_of_memory();
  TY_TRY(read_choice(&p, &p.pattern->root));
  return *p.at ? ty_fail(TY_INTERNAL, "a pattern goes on at '%s'", p.at) : TY_OK;
}

typedef struct value_facts {
  bool depends_on_input, has_label;
} value_facts;

// `facts` are by the id of a value.
static ty_status sketch(ty_text *out, value_facts *facts, const ty_value *value, int *n_ops) {
  ty_op *op = value->def;
  if (ty_op_is(op, TY_OP_input)) ty_text_add(out, value->name);
  else if (!facts[value->id].depends_on_input || value->index) ty_text_add(out, "_");
  else if (facts[value->id].has_label) ty_text_printf(out, "v%d", value->id);
  else if (op->n_blocks) return TY_INVALID("a pattern cannot hold a branch or a loop");
  else if (++*n_ops >= TY_MOST_MATCHED / 2) return TY_INVALID("the pattern is too large");
  else {
    int shown = op->n_in;
    while (!facts[op->in[shown - 1]->id].depends_on_input) shown--;
    if (op->def->commutes) shown = op->n_in;
    if (!ty_only_user(value)) {
      facts[value->id].has_label = true;
      ty_text_printf(out, "v%d=", value->id);
    }
    ty_text_printf(out, "%s(", op->def->name);
    for (int i = 0; i < shown; i++) {
      if (i) ty_text_add(out, ", ");
      TY_TRY(sketch(out, facts, op->in[i], n_ops));
    }
    ty_text_add(out, ")");
  }
  return TY_OK;
}

ty_status ty_pattern_sketch(ty_text *out, const ty_value *result) {
  value_facts *facts = ty_alloc_zeroed(result->block->program->n_values, sizeof *facts);
  if (!facts) return ty_out_of_memory();
  for (const ty_op *op = result->block->first; op; op = op->next) {
    bool depends = ty_op_is(op, TY_OP_input);
    for (int i = 0; i < op->n_in && !ty_op_is(op, TY_OP_size); i++)
      depends |= facts[op->in[i]->id].depends_on_input;
    for (int i = 0; i < op->n_out; i++) facts[op->out[i]->id].depends_on_input = depends;
  }
  bool is_computed =
      facts[result->id].depends_on_input && !ty_op_is(result->def, TY_OP_input) && !result->index;
  ty_status status = is_computed
                         ? sketch(out, facts, result, &(int){0})
                         : TY_INVALID("match must give the result of an op on its arguments");
  ty_free(facts);
  return status;
}

bool ty_uniform_number(const ty_value *value, double *number) {
  const ty_tensor *x = &value->tensor;
  if (!x->data || x->type.kind != TY_DENSE || ty_numel(&x->type) < 1) return false;
  for (int axis = 0; axis < x->type.rank; axis++)
    if (x->type.shape[axis] != 1 && x->strides[axis]) return false;
  *number = ty_load_double(x->type.dtype, x->data);
  return true;
}

static bool is_number(const node *n, const ty_value *value) {
  double number, tolerance = ty_type_of(value)->dtype == TY_F64 ? 1e-15 : 2e-7;
  if (!ty_uniform_number(value, &number)) return false;
  if (n->is_rough) return fabs(number - n->number) <= tolerance * fabs(n->number);
  return number == n->number && !signbit(number) == !signbit(n->number);
}

// What is still to be matched, as a list on the stack.
typedef struct goal {
  const node *node;
  const ty_op *user; // NULL for the root
  int operand, step; // `step` leads to the operand for the node's next sibling
  const struct goal *rest;
} goal;

static bool pursue(ty_match *m, const goal *g);

static bool is_op_of(const node *n, const ty_op *op) {
  return n->def ? op->def == n->def : strcmp(op->def->name, n->op) == 0;
}

static bool match_op(ty_match *m, const node *n, const ty_value *value, const goal *rest) {
  ty_op *op = value->def;
  if (!op || !is_op_of(n, op) || value->index || m->n_ops == TY_MOST_MATCHED) return false;
  m->ops[m->n_ops++] = op;
  if (pursue(m, n->first ? &(goal){n->first, op, 0, 1, rest} : rest)) return true;
  bool may_swap = n->first && op->def->commutes && op->in[0] != op->in[1];
  if (may_swap && pursue(m, &(goal){n->first, op, 1, -1, rest})) return true;
  m->n_ops--;
  return false;
}

static bool match_node(ty_match *m, const node *n, ty_value *value, const goal *rest) {
  ty_value **slot = n->name ? &m->bound[n->name - 1] : NULL, *old = slot ? *slot : NULL;
  if ((old && old != value) || (n->is_number && !is_number(n, value))) return false;
  if (slot) *slot = value;
  if (n->op ? match_op(m, n, value, rest) : pursue(m, rest)) return true;
  if (slot) *slot = old;
  return false;
}

static bool pursue(ty_match *m, const goal *g) {
  if (!g) return m->accept(m);
  if (++m->steps > MOST_STEPS || (g->user && (g->operand < 0 || g->operand >= g->user->n_in)))
    return false;
  ty_value *value = g->user ? g->user->in[g->operand] : m->root->out[0];
  goal sibling = {g->node->next, g->user, g->operand + g->step, g->step, g->rest};
  for (const node *n = g->node; n; n = n->alternative)
    if (match_node(m, n, value, sibling.node ? &sibling : g->rest)) return true;
  return false;
}

bool ty_pattern_may_fit(const ty_pattern *pattern, const ty_op *op) {
  const node *n = pattern->root;
  while (n && n->op && !is_op_of(n, op)) n = n->alternative;
  return n != NULL;
}

bool ty_pattern_match(ty_match *m) {
  memset(m->bound, 0, m->pattern->n_names * sizeof(ty_value *));
  m->n_ops = 0;
  m->steps = 0;
  return pursue(m, &(goal){.node = m->pattern->root});
}

ty_value *ty_bound(const ty_match *m, const char *name) {
  int index = find_name(m->pattern, name);
  return index ? m->bound[index - 1] : NULL;
}

static bool same_elements(const ty_tensor *a, const ty_tensor *b) {
  if (a->type.kind != TY_DENSE || !ty_same_type(&a->type, &b->type)) return false;
  for (int64_t i = 0; i < ty_numel(&a->type); i++)
    if (memcmp(ty_tensor_element(a, i), ty_tensor_element(b, i), ty_dtype_size(a->type.dtype)) != 0)
      return false;
  return true;
}

static bool is_alike(const ty_value *a, const ty_value *b, long *steps) {
  const ty_op *x = a->def, *y = b->def;
  if (a == b || (ty_type_of(a)->holds && ty_type_of(a)->holds == ty_type_of(b)->holds)) return true;
  if (a->tensor.data && b->tensor.data) return same_elements(&a->tensor, &b->tensor);
  if (!x || !y || x->def != y->def || x->n_in != y->n_in || a->index != b->index || x->n_blocks ||
      !x->n_in || !ty_same_attrs(x, y) || --*steps < 0)
    return false;
  bool in_order = true;
  for (int i = 0; i < x->n_in && in_order; i++) in_order = is_alike(x->in[i], y->in[i], steps);
  return in_order || (x->def->commutes && is_alike(x->in[0], y->in[1], steps) &&
                      is_alike(x->in[1], y->in[0], steps));
}

bool ty_same_computation(const ty_value *a, const ty_value *b) {
  return is_alike(a, b, &(long){TY_MOST_MATCHED * 16L});
}
