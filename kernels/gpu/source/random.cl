// Counting, and the random numbers of kernels/cpu/random.c, which are the same in every place.

KERNEL(iota)(i64 count, ARRAY(y)) {
  if (THREAD < count) AT(i64, y)[THREAD] = THREAD;
}

#define SAMPLING i64 count, ARRAY(y), i64 seed, i64 stream
#define PHILOX(counter)                                                                            \
  u32 a = (u32)(counter), b = (u32)((counter) >> 32), c = (u32)stream, d = (u32)(stream >> 32);    \
  for (u32 pass = 0; pass < 10; pass++) {                                                          \
    u64 left = (u64)a * 0xD2511F53U, right = (u64)c * 0xCD9E8D57U;                                 \
    a = (u32)(right >> 32) ^ b ^ ((u32)seed + pass * 0x9E3779B9U);                                 \
    c = (u32)(left >> 32) ^ d ^ ((u32)(seed >> 32) + pass * 0xBB67AE85U);                          \
    b = (u32)right;                                                                                \
    d = (u32)left;                                                                                 \
  }                                                                                                \
  u64 low = (u64)b << 32 | a, high = (u64)d << 32 | c;

KERNEL(sample_uniform)(SAMPLING, i64 precision) {
  if (THREAD >= count) return;
  PHILOX(THREAD / 2)
  AT(T, y)[THREAD] = (T)((THREAD % 2 ? high : low) >> (64 - precision)) / (T)((u64)1 << precision);
}

KERNEL(sample_integers)(SAMPLING, i64 least, i64 span) {
  if (THREAD >= count) return;
  PHILOX(THREAD)
  u64 sum = high * (u64)span + HIGH_PRODUCT(low, (u64)span);
  u64 offset = HIGH_PRODUCT(high, (u64)span) + (sum < high * (u64)span);
  AT(i64, y)[THREAD] = WRAP(least, +, span ? offset : low);
}

#ifdef HAS_F64
#define WIDE f64
#else
#define WIDE f32
#endif
#define UNIT(word) ((WIDE)((word) >> 11) / (WIDE)((u64)1 << 53))

KERNEL(sample_normal)(SAMPLING) {
  if (THREAD >= count) return;
  PHILOX(THREAD / 2)
  WIDE radius = sqrt(-2 * log(UNIT(~low) + UNIT((u64)1 << 11)));
  WIDE angle = (WIDE)6.283185307179586 * UNIT(high);
  AT(T, y)[THREAD] = (T)(radius * (THREAD % 2 ? sin(angle) : cos(angle)));
}
