// argmax and argmin along the middle of [outer, length, inner]. The first of equals wins, and the
// first NaN wins over all.

KERNEL(search)(i64 count, i64 length, i64 inner, ARRAY(x), ARRAY(y), i64 largest, i64 base) {
  if (THREAD >= count) return;
  GLOBAL T *line = AT(T, x) + THREAD / inner * length * inner + THREAD % inner;
  T held = line[0];
  i64 best = 0;
  for (i64 at = 1; at < length && held == held; at++) {
    T next = line[at * inner];
    if (!(largest ? next <= held : next >= held)) best = at, held = next;
  }
  AT(i64, y)[THREAD] = best + base;
}
