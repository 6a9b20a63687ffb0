// argmax and argmin along the middle of [outer, size, inner]. The first of equals wins, and the
// first NaN wins over all. `found` is [lines, parts]. If there are several parts, a second launch
// takes that as its `candidates`.

FUNCTION bool beats(T a, i64 a_at, T b, i64 b_at, i64 largest) {
  if (a == b || (a != a && b != b)) return a_at < b_at;
  return a != a || (largest ? a > b : a < b);
}

#define POSITION(k) (has_candidates ? AT(i64, candidates)[line * length + (k)] : (k))
#define WINNER(p, q) (beats(values[(q) * inner], q, values[(p) * inner], p, largest) ? (q) : (p))

KERNEL(search)(LINES, i64 size, i64 inner, ARRAY(x), i64 largest, i64 has_candidates,
               ARRAY(candidates), ARRAY(found), i64 base) {
  SHARED i64 pool[GROUP];
  SHARE_LINES(inner > 1 && !has_candidates)
  GLOBAL T *values = AT(T, x) + line / inner * size * inner + line % inner;
  i64 best = POSITION(0); // which is as good a start as any for a lane that has nothing
  T held = values[best * inner];
  for (i64 k = begin; k < end; k += lanes) {
    i64 at = POSITION(k);
    T next = values[at * inner];
    if (beats(next, at, held, best, largest)) {
      best = at;
      held = next;
    }
  }
  FOLD_LANES(pool, best, WINNER)
  if (is_live && lane == 0) AT(i64, found)[line * parts + part] = best + base;
}
