// Reading and writing by indices. The part that is read or written is [outer, count, inner], and a
// column is one position in it without the middle axis. `columns` leads from those into the whole.
// An index that is out of range touches nothing; check_indices has recorded it.

#define INDEXING                                                                                   \
  ARRAY(whole), WALK(columns), i64 size, i64 stride, ARRAY(indices), i64 base, i64 per_element,    \
      ARRAY(part), i64 n_columns, i64 count, i64 inner
#define INDEX_AT(e, k) ((u64)WRAP(AT(i64, indices)[per_element ? e : k], -, base))

KERNEL(read_indexed)(INDEXING) {
  i64 e = THREAD;
  if (e >= n_columns * count) return;
  FIND(offset, columns, e / inner / count * inner + e % inner)
  u64 index = INDEX_AT(e, e / inner % count);
  AT(T, part)[e] = index < (u64)size ? AT(T, whole)[offset + (i64)index * stride] : (T)0;
}

// Each element has one thread, which meets its indices in order: so no atomics are needed, and the
// bits are the same on every run. `owners` threads, a power of two, divide each column. For long
// sums of floats, `excesses` is laid out as the whole, and starts as zeros. A thread adds its
// first `plain_terms` without them, as the CPU does where no sum is longer.
KERNEL(write_indexed)(INDEXING, i64 owners, i64 adds, i64 plain_terms, ARRAY(excesses)) {
  i64 column = THREAD % n_columns, owner = THREAD / n_columns;
  if (owner >= owners) return;
  FIND(offset, columns, column)
  for (i64 k = 0, e = column / inner * count * inner + column % inner; k < count; k++, e += inner) {
    u64 index = INDEX_AT(e, k);
    if (index >= (u64)size || (i64)(index & (u64)(owners - 1)) != owner) continue;
    i64 at = offset + (i64)index * stride;
    if (plain_terms-- <= 0) ADD_COMPENSATED(AT(T, whole)[at], AT(T, excesses)[at], AT(T, part)[e])
    else AT(T, whole)[at] = adds ? (T)(AT(T, whole)[at] + AT(T, part)[e]) : AT(T, part)[e];
  }
}
