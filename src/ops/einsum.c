// Sums of products in Einstein's notation, as permutations, diagonals, sums and matrix products.
#include <math.h>

#include "src/build/compose.h"
#include "src/build/places.h"
#include "src/ops/table.h"

// A label is a letter, in the order of ASCII, or one of the axes that "..." stands for, counted
// from the last of those.
enum { LETTERS = 52, FIRST_DOTS_LABEL = LETTERS, LABEL_COUNT = LETTERS + TY_MAX_RANK };
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

typedef uint64_t label_set;

typedef struct labels {
  int count;
  uint8_t at[LABEL_COUNT + 1]; // one too many shows that a label is repeated
} labels;

// A tensor, with a label for each axis.
typedef struct term {
  labels axes;
  ty_value *x;
} term;

typedef struct einsum {
  ty_builder *b;
  ty_value *sizes[LABEL_COUNT];
} einsum;

static label_set only(int label) { return (label_set)1 << label; }

static void append(labels *list, int label) {
  if (list->count <= LABEL_COUNT) list->at[list->count++] = (uint8_t)label;
}

static label_set set_of(labels list) {
  label_set set = 0;
  for (int i = 0; i < list.count; i++) set |= only(list.at[i]);
  return set;
}

static int position(labels list, int label) {
  int i = 0;
  while (i < list.count && list.at[i] != label) i++;
  return i;
}

// Those that are in the set, each once.
static labels among(labels list, label_set set) {
  labels kept = {0};
  for (int i = 0; i < list.count; i++) {
    if (set & only(list.at[i])) append(&kept, list.at[i]);
    set &= ~only(list.at[i]);
  }
  return kept;
}

static labels joined(labels first, labels second) {
  for (int i = 0; i < second.count; i++) append(&first, second.at[i]);
  return first;
}

static ty_phrase show_label(int label) {
  return label < LETTERS ? (ty_phrase){{letters[label]}} : (ty_phrase){"..."};
}

// Reading the spec.

static void append_letters(labels *list, const char *text) {
  for (size_t i = 0, count = strspn(text, letters); i < count; i++)
    append(list, (int)(strchr(letters, text[i]) - letters));
}

static void append_dots(labels *list, int count) {
  while (count > 0) append(list, FIRST_DOTS_LABEL + --count);
}

// The dots stand for `dots` axes. Those of an operand leave one of these to each letter.
static ty_status read_labels(const char *text, int dots, bool is_operand, labels *list) {
  size_t before = strspn(text, letters);
  bool has_dots = strncmp(text + before, "...", 3) == 0;
  const char *rest = text + before + (has_dots ? 3 : 0);
  size_t after = strspn(rest, letters);
  if (rest[after]) return TY_INVALID("'%s' must be letters, with at most one '...'", text);
  if (is_operand) dots -= (int)TY_MIN(before + after, TY_MAX_RANK);
  append_letters(list, text);
  if (has_dots) append_dots(list, dots);
  append_letters(list, rest);
  return TY_OK;
}

static ty_status read_terms(char *text, const ty_args *args, term *terms) {
  size_t count = 1;
  for (const char *c = text; *c; c++) count += *c == ',';
  if (count != (size_t)args->n_in)
    return TY_INVALID("'%s' names %zu operands, but there are %d", text, count, args->n_in);
  for (int i = 0; i < args->n_in; i++) {
    ty_value *x = terms[i].x = args->in[i];
    if (x->weak) return TY_INVALID("operand %d must be a tensor, not a number", i + 1);
    size_t length = strcspn(text, ",");
    text[length] = '\0';
    TY_TRY(read_labels(text, ty_rank_of(x), true, &terms[i].axes));
    if (terms[i].axes.count != ty_rank_of(x))
      return TY_INVALID("'%s' does not name the axes of operand %d, %s", text, i + 1,
                        TY_SHOW(ty_type_of(x)));
    text += length + 1;
  }
  return TY_OK;
}

// Without an arrow, the result has the dots and then the letters that occur once, in order.
static ty_status read_result(const char *text, const term *terms, int count, labels *result) {
  label_set seen = 0, repeated = 0;
  for (int i = 0; i < count; i++)
    for (int axis = 0; axis < terms[i].axes.count; axis++) {
      repeated |= seen & only(terms[i].axes.at[axis]);
      seen |= only(terms[i].axes.at[axis]);
    }
  TY_TRY(read_labels(text ? text : "...", __builtin_popcountll(seen >> LETTERS), false, result));
  for (int label = 0; label < LETTERS && !text; label++)
    if (seen & ~repeated & only(label)) append(result, label);
  for (int i = 0; i < result->count; i++) {
    int label = result->at[i];
    if (!(seen & only(label)))
      return TY_INVALID("no operand has the result's '%s'", show_label(label).text);
    if (position(*result, label) < i)
      return TY_INVALID("the result has '%s' twice", show_label(label).text);
  }
  return TY_OK;
}

static ty_status read_spec(ty_builder *b, const ty_args *args, term *terms, labels *result) {
  const char *spec = TY_ATTR(args, einsum, spec).string;
  char *text = TY_NEW(&b->scratch, char, strlen(spec) + 1);
  if (!text) return ty_out_of_memory();
  for (char *end = text; *spec; spec++)
    if (*spec != ' ') *end++ = *spec;
  char *arrow = strstr(text, "->");
  if (arrow) *arrow = '\0';
  TY_TRY(read_terms(text, args, terms));
  return read_result(arrow ? arrow + 2 : NULL, terms, args->n_in, result);
}

// Sizes.

static bool is_one(const ty_value *size) { return size->weak && size->number.i == 1; }

// A size of 1 is overridden by any other, and a size that is known only at run time by a number.
static void measure(einsum *e, term t, int number) {
  for (int axis = 0; axis < t.axes.count; axis++) {
    int label = t.axes.at[axis];
    ty_value *old = e->sizes[label], *size = ty_size(e->b, t.x, axis);
    if (!size) return;
    if (!old || is_one(old) || (size->weak && !is_one(size))) e->sizes[label] = size;
    if (!old || !old->weak || !size->weak || old->number.i == size->number.i) continue;
    bool may_broadcast = (is_one(old) || is_one(size)) && position(t.axes, label) == axis;
    if (!may_broadcast)
      TY_REFUSE(e->b, "'%s' has size %" PRId64 ", but %" PRId64 " in operand %d, %s",
                show_label(label).text, old->number.i, size->number.i, number,
                TY_SHOW(ty_type_of(t.x)));
  }
}

static ty_sizes sizes_of(const einsum *e, labels list) {
  ty_sizes sizes = {0};
  for (int i = 0; i < list.count; i++) ty_sizes_insert(&sizes, sizes.count, e->sizes[list.at[i]]);
  return sizes;
}

static ty_value *times(ty_builder *b, ty_value *x, ty_value *y) {
  if (b->status) return NULL;
  if (is_one(x)) return y;
  return x->weak && y->weak ? INT((int64_t)((uint64_t)x->number.i * (uint64_t)y->number.i))
                            : MUL(x, y);
}

static ty_value *product(const einsum *e, labels list) {
  ty_value *count = ty_integer(e->b, 1);
  for (int i = 0; i < list.count; i++) count = times(e->b, count, e->sizes[list.at[i]]);
  return count;
}

// Computing.

// The tensor of a term, with one axis for each of `order`. The axes of a repeated label are merged,
// and their diagonal is every so many of those elements.
static ty_value *arrange(const einsum *e, term t, labels order) {
  ty_builder *b = e->b;
  if (b->status) return NULL;
  int64_t axes[TY_MAX_RANK];
  ty_value *steps[TY_MAX_RANK] = {0};
  ty_sizes merged = sizes_of(e, order);
  int count = 0;
  for (int i = 0; i < order.count; i++) {
    ty_value *size = e->sizes[order.at[i]];
    int first = count;
    for (int axis = 0; axis < t.axes.count; axis++)
      if (t.axes.at[axis] == order.at[i]) axes[count++] = axis;
    for (int repeat = first + 1; repeat < count; repeat++) {
      merged.at[i] = times(b, merged.at[i], size);
      steps[i] = ty_size_add(b, times(b, steps[i] ? steps[i] : INT(1), size), INT(1));
    }
  }
  ty_value *x = EMIT(permute, (t.x), .axes.ints = {count, axes});
  if (order.count < count) x = ty_reshape(b, x, merged);
  for (int i = 0; i < order.count; i++) {
    if (!steps[i]) continue;
    ty_value *diagonal = APPLY(range, (INT(1), merged.at[i], steps[i]), .dtype.i = TY_I64);
    x = APPLY(take, (x, ty_made_beside(b, diagonal, x)), .axis.i = i, .base.i = 1);
  }
  return x;
}

// The term with each label once, and summed over those that are not needed.
static term reduce(const einsum *e, term t, label_set needed) {
  ty_builder *b = e->b;
  labels distinct = among(t.axes, set_of(t.axes));
  int64_t summed = 0;
  for (int axis = 0; axis < distinct.count; axis++)
    if (!(needed & only(distinct.at[axis]))) summed |= (int64_t)1 << axis;
  ty_value *x = distinct.count < t.axes.count ? arrange(e, t, distinct) : t.x;
  if (summed && !b->status) x = APPLY(sum, (x), .axes.i = summed);
  return (term){among(distinct, needed), x};
}

static ty_value *as_matrices(const einsum *e, term t, labels batch, labels rows, labels columns) {
  ty_value *x = arrange(e, t, joined(joined(batch, rows), columns));
  ty_value *count = product(e, batch);
  ty_value *height = product(e, rows);
  return ty_reshape(e->b, x, (ty_sizes){3, {count, height, product(e, columns)}});
}

// Two terms become one by a batch of matrix products.
static term contract(const einsum *e, term left, term right, label_set needed) {
  ty_builder *b = e->b;
  label_set shared = set_of(left.axes) & set_of(right.axes);
  left = reduce(e, left, needed | shared);
  right = reduce(e, right, needed | shared);
  labels batch = among(left.axes, shared & needed), inner = among(left.axes, ~needed);
  labels rows = among(left.axes, ~shared), columns = among(right.axes, ~shared);
  ty_value *first = as_matrices(e, left, batch, rows, inner);
  ty_value *second = as_matrices(e, right, batch, inner, columns);
  ty_value *x = inner.count ? OP2(matmul, first, second) : MUL(first, second);
  labels axes = joined(joined(batch, rows), columns);
  return (term){axes, ty_reshape(b, x, sizes_of(e, axes))};
}

// The order of the products.

enum { MOST_COMPARED = 8 }; // terms, among which the next two are chosen

// A size that is known only at run time is guessed.
static double volume(const einsum *e, label_set set) {
  enum { SUPPOSED_SIZE = 256 };
  double count = 1;
  for (; set; set &= set - 1) {
    const ty_value *size = e->sizes[__builtin_ctzll(set)];
    count *= size->weak ? (double)size->number.i : SUPPOSED_SIZE;
  }
  return count;
}

// Those of `later`, and of all terms but two.
static label_set needed_without(const term *terms, int count, int first, int second,
                                label_set later) {
  for (int i = 0; i < count; i++)
    if (i != first && i != second) later |= set_of(terms[i].axes);
  return later;
}

// Replaces the two terms whose product costs least, in arithmetic and in memory, by that product.
// The first of all terms is then unused.
static void contract_cheapest(const einsum *e, term *terms, int count, label_set later) {
  int first = 0, second = 1;
  double least = INFINITY;
  for (int i = 0; i < count && count > 2; i++)
    for (int k = i + 1; k < count; k++) {
      label_set own = set_of(terms[i].axes) | set_of(terms[k].axes);
      label_set kept = own & needed_without(terms, count, i, k, later);
      double cost = volume(e, own) + volume(e, kept);
      if (cost >= least || __builtin_popcountll(kept) > TY_MAX_RANK) continue;
      least = cost;
      first = i;
      second = k;
    }
  terms[first] =
      contract(e, terms[first], terms[second], needed_without(terms, count, first, second, later));
  memmove(terms + 1, terms, second * sizeof *terms);
}

static ty_value *build_einsum(ty_builder *b, const ty_args *args) {
  int count = args->n_in;
  term *terms = ty_builder_alloc(b, count * sizeof *terms);
  label_set *needed = ty_builder_alloc(b, count * sizeof *needed); // after each term
  if (!terms || !needed) return NULL;
  labels result = {0};
  ty_builder_fail(b, read_spec(b, args, terms, &result));
  einsum e = {b};
  for (int i = 0; i < count && !b->status; i++) measure(&e, terms[i], i + 1);
  ty_dtype dtype; // a clash is reported here, with the types that the user knows
  if (!ty_common_dtype(b, args->in, count, &dtype)) return NULL;

  needed[count - 1] = set_of(result);
  for (int i = count - 1; i > 0; i--) needed[i - 1] = needed[i] | set_of(terms[i].axes);
  // With one dtype, the order cannot change where integers wrap round.
  for (int i = 0; i < count; i++)
    terms[i].x = ty_expand(b, count > 2 ? ty_cast(b, terms[i].x, dtype) : terms[i].x,
                           sizes_of(&e, terms[i].axes));
  for (int i = 0; i < count - 1 && !b->status; i++) {
    int compared = TY_MIN(count - i, MOST_COMPARED);
    contract_cheapest(&e, terms + i, compared, needed[i + compared - 1]);
  }
  return arrange(&e, reduce(&e, terms[count - 1], set_of(result)), result);
}

// clang-format off
ty_op_def ty_einsum_ops[] = {
  {TY_OP_einsum, "Sums of products in Einstein's notation, such as `\"bij,bjk->bik\"`. The two operands whose product "
   "costs least are multiplied first. In the spec, `...` stands for the other axes. Sizes of 1 broadcast.",
   {PARAM("spec", STRING), REST}, TY_TAKES_HALVES, .build = build_einsum,
   .example = "ty.einsum(\"ij,jk->ik\", ty.ones { 2, 3 }, ty.ones { 3, 4 })"},
  {0},
};
// clang-format on
