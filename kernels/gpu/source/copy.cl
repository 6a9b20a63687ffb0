// Copies between two walks, and fills. T is an integer of the size of the elements.

KERNEL(copy)(i64 count, ARRAY(to), WALK(to), ARRAY(from), WALK(from)) {
  if (THREAD >= count) return;
  FIND(target, to, THREAD)
  FIND(source, from, THREAD)
  AT(T, to)[target] = AT(T, from)[source];
}

KERNEL(fill)(i64 count, ARRAY(to), WALK(to), i64 bits) {
  if (THREAD >= count) return;
  FIND(target, to, THREAD)
  AT(T, to)[target] = (T)bits;
}
