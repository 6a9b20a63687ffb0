// Finding the first index that is out of range. The record is that of kernels/gpu/faults.c.

#define IS_BAD(i) ((u64)WRAP(AT(i64, indices)[i], -, base) >= (u64)size)

// For more indices than one group should read: notes the first group that has a bad one.
KERNEL(sift_indices)(ARRAY(faults), ARRAY(indices), i64 count, i64 base, i64 size) {
  if (THREAD < count && IS_BAD(THREAD)) ATOMIC_MIN(AT(int, faults) + 1, (int)GROUP_NUMBER);
}

// One group finds the index, and records it unless an earlier fault is.
KERNEL(check_indices)(FAULTS, ARRAY(indices), i64 count, i64 base, i64 size, i64 are_sifted) {
  SHARED i64 pool[GROUP];
  i64 lanes = GROUP, lane = MEMBER, spacing = 1, found = count;
  i64 first = are_sifted ? (i64)AT(int, faults)[1] * GROUP : 0;
  i64 end = are_sifted ? minimum_i64(first + GROUP, count) : count;
  for (i64 i = first + lane; i < end && found == count; i += GROUP)
    if (IS_BAD(i)) found = i;
  FOLD_LANES(pool, found, minimum_i64)
  if (lane == 0 && found < count && AT(int, faults)[0] > key) {
    AT(int, faults)[0] = (int)key;
    AT(i64, faults)[1] = found;
    AT(i64, faults)[2] = AT(i64, indices)[found];
  }
}
