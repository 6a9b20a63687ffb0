// Gives each member of a group its level, by union-find. Values of one shape have the same level,
// and so do the two sides of a reshape. A reduction or a broadcast along rows fixes the levels of
// its two sides. A group is valid if no set gets two levels, and all agree on the length of a row.
#include "src/passes/levels.h"

// A row that later steps read must stay in the cache, and one thread processes all of it.
enum { LONGEST_REREAD_ROW = 16384, LEVELS = 3 };

int64_t ty_folded_axes(const ty_op *op) {
  if (op->def->params[1].type == TY_PARAM_AXES) return TY_ATTR(op, sum, axes).i;
  const ty_type *from = ty_type_of(op->in[0]), *to = ty_type_of(op->out[0]);
  int64_t axes = 0;
  for (int axis = 0, own = to->rank - from->rank; axis < from->rank; axis++, own++)
    if (own < 0 || to->shape[own] == 1) axes |= 1 << axis;
    else if (to->shape[own] != from->shape[axis]) return -1;
  return axes;
}

// Also gives the first axis of a row. Axes of size 1 may be on either side.
static ty_role role_of_fold(const ty_op *op, int *row_axis) {
  const ty_type *type = ty_type_of(op->in[0]);
  int64_t axes = ty_folded_axes(op);
  int changes = 0, last = -1;
  *row_axis = 0;
  for (int axis = 0; axis < type->rank && axes >= 0; axis++) {
    if (type->shape[axis] == 1) continue;
    int is_folded = (int)(axes >> axis & 1);
    if (last >= 0 && is_folded != last) {
      changes++;
      *row_axis = axis;
    }
    last = is_folded;
  }
  if (changes > 1 || last < 0 || (!changes && !last)) return TY_STANDS_ALONE;
  return last ? TY_FOLDS_ROWS : TY_FOLDS_COLUMNS;
}

int64_t ty_first_pass_axes(const ty_op *op) {
  enum { SHORTEST_ROW = 32 };
  if (op->def->fusion < TY_FUSED_SUM || !(TY_DTYPE_BIT(ty_type_of(op->in[0])->dtype) & TY_FLOATS))
    return 0;
  const ty_type *type = ty_type_of(op->in[0]);
  int64_t axes = ty_folded_axes(op), last = 0, row = 1;
  for (int axis = type->rank - 1; axis >= 0 && axes >= 0 && axes >> axis & 1; axis--) {
    last |= (int64_t)1 << axis;
    row = TY_MIN(
        row * (type->shape[axis] < 0 ? SHORTEST_ROW : TY_MIN(type->shape[axis], SHORTEST_ROW)),
        SHORTEST_ROW);
  }
  return row == SHORTEST_ROW && !role_of_fold(op, &(int){0}) ? last : 0;
}

// Arithmetic on sizes is not fused, so that binding can compute it.
ty_role ty_role_of(const ty_op *op) {
  if (op->n_out != 1 || op->n_blocks || !op->n_in) return TY_STANDS_ALONE;
  const ty_type *type = ty_type_of(op->out[0]);
  if (op->def->traits & TY_ELEMENTWISE)
    return type->rank || type->dtype != TY_I64 ? TY_MAPS : TY_STANDS_ALONE;
  if (op->def->fusion == TY_NOT_FUSED) return TY_STANDS_ALONE;
  if (op->def->fusion == TY_FUSED_RESHAPE) return TY_RESHAPES;
  if (!(TY_DTYPE_BIT(type->dtype) & TY_FLOATS)) return TY_STANDS_ALONE;
  if (!ty_is_product(op->def)) return role_of_fold(op, &(int){0});
  if (op->def->fusion == TY_FUSED_IMAGE && type->rank < 3) return TY_STANDS_ALONE;
  const ty_kernel *kernel = ty_kernel_of(op->def, type->dtype, TY_CPU, NULL);
  return kernel && kernel->flags & TY_KERNEL_EPILOGUE ? TY_MULTIPLIES : TY_STANDS_ALONE;
}

bool ty_is_likely_same_shape(const ty_type *a, const ty_type *b) {
  for (int axis = 0; axis < a->rank && a->rank == b->rank; axis++)
    if (a->shape[axis] != b->shape[axis] && (a->shape[axis] >= 0 || b->shape[axis] >= 0))
      return false;
  return a->rank == b->rank;
}

ty_extent ty_extent_of(const ty_type *type, int64_t from, int64_t to) {
  ty_extent e = {1, 0};
  for (int64_t axis = from; axis < to; axis++)
    if (type->shape[axis] >= 0) e.numbers *= type->shape[axis];
    else e.symbols += ty_hash_mix(0, type->shape[axis]);
  return e;
}

enum { ID_BUCKETS = 4 * TY_TILE_STEPS };

typedef struct solver {
  ty_op *const *members;
  int count;
  ty_levels *levels;
  uint8_t parents[LEVELS + TY_TILE_STEPS + TY_TILE_OPERANDS]; // the levels are the first sets
  const ty_value *outer[TY_TILE_OPERANDS];
  ty_extent row;
  bool is_one_row, is_broken;
  uint8_t by_id[ID_BUCKETS]; // a hash table: the position of each member from 1, by its result
} solver;

static uint8_t *bucket_of(solver *s, const ty_value *value) {
  int at = value->id % ID_BUCKETS;
  while (s->by_id[at] && s->members[s->by_id[at] - 1]->out[0] != value) at = (at + 1) % ID_BUCKETS;
  return &s->by_id[at];
}

// The position of the member that gives a value, or -1.
static int maker_of(solver *s, const ty_value *value) { return *bucket_of(s, value) - 1; }

static int set_of(const solver *s, int node) {
  while (s->parents[node] != node) node = s->parents[node];
  return node;
}

static void unite(solver *s, int a, int b) {
  a = set_of(s, a);
  b = set_of(s, b);
  s->is_broken |= a != b && a < LEVELS && b < LEVELS;
  s->parents[TY_MAX(a, b)] = (uint8_t)TY_MIN(a, b);
}

static void set_row(solver *s, int member, const ty_type *type, int axis) {
  ty_extent row = ty_extent_of(type, axis, type->rank), rows = ty_extent_of(type, 0, axis);
  if (s->levels->row_member >= 0) {
    s->is_broken |= row.numbers != s->row.numbers || row.symbols != s->row.symbols;
    return;
  }
  s->row = row;
  s->is_one_row = rows.numbers == 1 && !rows.symbols;
  s->levels->row_member = member;
  s->levels->row_axis = axis;
}

static int outer_node(solver *s, const ty_value *value) {
  int *count = &s->levels->n_operands, at = 0;
  while (at < *count && s->outer[at] != value) at++;
  if (at == TY_TILE_OPERANDS) {
    s->is_broken = true;
    return 0;
  }
  if (at == *count) s->outer[(*count)++] = value;
  return LEVELS + s->count + at;
}

// A member's result may be broadcast only along the last axes.
static void tie_broadcast(solver *s, int from, int to) {
  const ty_type *small = ty_type_of(s->members[from]->out[0]),
                *large = ty_type_of(s->members[to]->out[0]);
  int axis = small->rank;
  while (axis && small->shape[axis - 1] == 1) axis--;
  s->is_broken |= axis && (small->rank != large->rank ||
                           memcmp(small->shape, large->shape, axis * sizeof(int64_t)) != 0);
  unite(s, LEVELS + from, TY_PER_ROW);
  unite(s, LEVELS + to, TY_PER_ELEMENT);
  set_row(s, to, large, axis);
}

static void tie_operands(solver *s, int index, ty_role role) {
  const ty_op *op = s->members[index];
  for (int i = 0; i < op->n_in; i++) {
    int maker = maker_of(s, op->in[i]);
    int node = maker >= 0 ? LEVELS + maker : outer_node(s, op->in[i]);
    if (role == TY_MULTIPLIES || (role != TY_MAPS && i > 0)) s->is_broken |= maker >= 0;
    else if (role == TY_FOLDS_ROWS || role == TY_FOLDS_COLUMNS) unite(s, node, TY_PER_ELEMENT);
    else if (role == TY_RESHAPES ||
             ty_is_likely_same_shape(ty_type_of(op->in[i]), ty_type_of(op->out[0])))
      unite(s, node, LEVELS + index);
    else if (maker >= 0) tie_broadcast(s, maker, index);
  }
}

static void tie_result(solver *s, int index, ty_role role) {
  const ty_op *op = s->members[index];
  int axis;
  if (role == TY_MULTIPLIES) {
    const ty_type *type = ty_type_of(op->out[0]);
    unite(s, LEVELS + index, TY_PER_ELEMENT);
    set_row(s, index, type, op->def->fusion == TY_FUSED_MATRIX ? type->rank - 1 : 2);
  } else if (role == TY_FOLDS_ROWS || role == TY_FOLDS_COLUMNS) {
    role_of_fold(op, &axis);
    unite(s, LEVELS + index, role == TY_FOLDS_ROWS ? TY_PER_ROW : TY_PER_COLUMN);
    set_row(s, index, ty_type_of(op->in[0]), axis);
  }
}

bool ty_assign_levels(ty_op *const *members, const ty_role *roles, int count, ty_levels *levels) {
  solver s = {members, count, levels, .is_broken = false};
  assert(count <= TY_TILE_STEPS);
  levels->row_member = -1;
  levels->n_operands = 0;
  for (int i = 0; i < count; i++) *bucket_of(&s, members[i]->out[0]) = (uint8_t)(i + 1);
  for (size_t i = 0; i < TY_COUNT(s.parents); i++) s.parents[i] = (uint8_t)i;
  for (int i = 0; i < count && !s.is_broken; i++) {
    tie_operands(&s, i, roles[i]);
    tie_result(&s, i, roles[i]);
  }
  int products = 0;
  bool has_other_levels = false, rereads_rows = false;
  for (int i = 0; i < count && !s.is_broken; i++) {
    int set = set_of(&s, LEVELS + i);
    ty_level level = levels->of[i] = set < LEVELS ? set : TY_PER_ELEMENT;
    products += roles[i] == TY_MULTIPLIES;
    has_other_levels |= level != TY_PER_ELEMENT;
    rereads_rows |= level == TY_PER_ROW && roles[i] != TY_FOLDS_ROWS;
    s.is_broken |= level == TY_PER_COLUMN && roles[i] != TY_FOLDS_COLUMNS;
    for (int k = 0; k < members[i]->n_in; k++) {
      int maker = maker_of(&s, members[i]->in[k]);
      rereads_rows |= maker >= 0 && levels->of[maker] == TY_PER_ROW;
    }
  }
  levels->rereads_rows = rereads_rows;
  if (rereads_rows && (s.row.symbols ? s.is_one_row : s.row.numbers > LONGEST_REREAD_ROW))
    return false;
  return !s.is_broken && products + has_other_levels <= 1;
}
