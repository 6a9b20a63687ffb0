// One group finds the first index that is out of range, and records it unless an earlier fault is.

KERNEL(check_indices)(FAULTS, ARRAY(indices), i64 count, i64 base, i64 size) {
  SHARED i64 pool[GROUP];
  i64 lanes = GROUP, lane = MEMBER, spacing = 1, found = count;
  for (i64 i = lane; i < count && found == count; i += GROUP)
    if ((u64)WRAP(AT(i64, indices)[i], -, base) >= (u64)size) found = i;
  FOLD_LANES(pool, found, minimum_i64)
  if (lane == 0 && found < count && AT(int, faults)[0] > key) {
    AT(int, faults)[0] = (int)key;
    AT(i64, faults)[1] = found;
    AT(i64, faults)[2] = AT(i64, indices)[found];
  }
}
