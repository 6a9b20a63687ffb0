#include "src/runtime/ranks.h"

void ty_launch_write(ty_text *out) {
  const ty_launch *launch = ty_get_rank_service()->launch();
  if (launch->by_mpirun)
    ty_text_printf(out, "\n  %-9s %d of %d", "rank", launch->rank + 1, launch->size);
}

static const char *const reductions[] = {
    [TY_SUM] = "sum", [TY_MEAN] = "mean", [TY_LARGEST] = "max", [TY_SMALLEST] = "min"};

ty_status ty_reduction_find(const char *name, ty_reduction *how) {
  for (*how = 0; *how < TY_COUNT(reductions); ++*how)
    if (strcmp(name, reductions[*how]) == 0) return TY_OK;
  return TY_INVALID("op must be 'sum', 'mean', 'max' or 'min', not '%s'", name);
}

const char *ty_reduction_name(ty_reduction how) { return reductions[how]; }

ty_dtype ty_reduced_dtype(ty_reduction how, ty_dtype dtype) {
  if (ty_is_float(dtype) || how > TY_MEAN) return dtype;
  return how == TY_SUM ? ty_accumulator(dtype) : TY_F32;
}

static _Thread_local ty_journal *innermost;

void ty_journal_enter(ty_journal *journal) {
  journal->outer = innermost;
  innermost = journal;
}

void ty_journal_leave(ty_journal *journal) {
  assert(journal == innermost);
  innermost = journal->outer;
}

ty_journal *ty_journal_in_use(void) { return innermost; }

void ty_journal_free(ty_journal *journal) {
  while (journal->exchanges.count) ty_get_rank_service()->release(TY_VEC_POP(&journal->exchanges));
  TY_VEC_FREE(&journal->exchanges);
}
