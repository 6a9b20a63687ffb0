#include "src/tensor/lineage.h"

#include <stdatomic.h>

#include "src/base/alloc.h"

typedef struct range {
  uint64_t from, to; // `to` is not included
} range;

// The ranges ascend, and no two touch.
struct ty_lineage {
  int references;
  size_t count;
  range ranges[];
};

static ty_lineage *allocate(size_t room) {
  ty_lineage *lineage = ty_alloc(sizeof *lineage + room * sizeof(range));
  if (lineage) *lineage = (ty_lineage){.references = 1};
  return lineage;
}

ty_lineage *ty_lineage_new(void) {
  static atomic_uint_fast64_t numbers;
  ty_lineage *lineage = allocate(1);
  if (!lineage) return NULL;
  uint64_t number = atomic_fetch_add_explicit(&numbers, 1, memory_order_relaxed);
  lineage->ranges[lineage->count++] = (range){number, number + 1};
  return lineage;
}

ty_lineage *ty_lineage_retain(ty_lineage *lineage) {
  assert(!lineage || lineage->references > 0);
  if (lineage) lineage->references++;
  return lineage;
}

void ty_lineage_release(ty_lineage *lineage) {
  assert(!lineage || lineage->references > 0);
  if (lineage && --lineage->references == 0) ty_free(lineage);
}

void ty_lineage_set(ty_lineage **holder, ty_lineage *lineage) {
  if (*holder == lineage) return;
  ty_lineage_release(*holder);
  *holder = ty_lineage_retain(lineage);
}

bool ty_lineage_includes(const ty_lineage *whole, const ty_lineage *part) {
  if (whole == part || !part) return true;
  if (!whole) return false;
  const range *at = whole->ranges, *end = at + whole->count;
  for (size_t i = 0; i < part->count; i++) {
    while (at < end && at->to < part->ranges[i].to) at++;
    if (at == end || at->from > part->ranges[i].from) return false;
  }
  return true;
}

bool ty_lineage_equals(const ty_lineage *a, const ty_lineage *b) {
  return ty_lineage_includes(a, b) && ty_lineage_includes(b, a);
}

static void append(ty_lineage *lineage, range next) {
  range *last = lineage->count ? &lineage->ranges[lineage->count - 1] : NULL;
  if (last && next.from <= last->to) last->to = TY_MAX(last->to, next.to);
  else lineage->ranges[lineage->count++] = next;
}

ty_status ty_lineage_add(ty_lineage **sum, ty_lineage *part) {
  ty_lineage *old = *sum;
  if (ty_lineage_includes(old, part)) return TY_OK;
  if (!old || ty_lineage_includes(part, old)) {
    ty_lineage_set(sum, part);
    return TY_OK;
  }
  ty_lineage *both = allocate(old->count + part->count);
  if (!both) return ty_out_of_memory();
  for (size_t i = 0, k = 0; i < old->count || k < part->count;) {
    bool is_old_first =
        k == part->count || (i < old->count && old->ranges[i].from < part->ranges[k].from);
    append(both, is_old_first ? old->ranges[i++] : part->ranges[k++]);
  }
  ty_lineage_release(old);
  *sum = both;
  return TY_OK;
}
