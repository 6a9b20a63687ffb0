// Windows that slide along the axes z, y and x, as in src/runtime/window.h. Every kernel has a thread for
// each element of its result, so those that go from positions back to the image gather, and need no atomics.

#define WINDOW(w) i64 w##_size, i64 w##_taps, i64 w##_stride, i64 w##_padding, i64 w##_dilation, i64 w##_positions
#define SLIDING i64 count, WINDOW(z), WINDOW(y), WINDOW(x), ARRAY(from), ARRAY(to)

// `field` is size, taps or positions. These count them in one channel, and go between an index into them
// and its three coordinates. An axis that the image lacks costs no division.
#define ALL(field) (z_##field * y_##field * x_##field)
#define INDEX(field, a, b, c) (((a) * y_##field + (b)) * x_##field + (c))
#define COORDINATES(name, field, index)                                                            \
  i64 z_##name = z_##field == 1 ? 0 : (index) / (y_##field * x_##field) % z_##field;               \
  i64 y_##name = y_##field == 1 ? 0 : (index) / x_##field % y_##field;                             \
  i64 x_##name = (index) % x_##field

// The element that a tap reads at this thread's position, and whether there is one.
#define SEEN(w, tap) (w##_position * w##_stride - w##_padding + (tap) * w##_dilation)
#define IS_INSIDE(w, at) ((at) >= 0 && (at) < w##_size)

// Goes through the elements of the image that the window sees at this thread's position.
#define SEEN_ALONG(w)                                                                              \
  for (i64 w##_tap = 0, w##_at = SEEN(w, 0); w##_tap < w##_taps; w##_tap++, w##_at += w##_dilation) \
    if (IS_INSIDE(w, w##_at))
#define EACH_SEEN SEEN_ALONG(z) SEEN_ALONG(y) SEEN_ALONG(x)
#define ELEMENT INDEX(size, z_at, y_at, x_at)

// Goes through the positions, with their taps, at which the window sees this thread's element.
#define SEEING_ALONG(w)                                                                            \
  for (i64 w##_tap = 0, past = w##_at + w##_padding, w##_position = past / w##_stride;             \
       w##_tap < w##_taps && past >= 0; w##_tap++, past -= w##_dilation, w##_position = past / w##_stride) \
    if (w##_position * w##_stride == past && w##_position < w##_positions)
#define EACH_SEEING SEEING_ALONG(z) SEEING_ALONG(y) SEEING_ALONG(x)
#define POSITION INDEX(positions, z_position, y_position, x_position)

// Patches are [channels, taps, positions].
KERNEL(cut_patches)(SLIDING) {
  if (THREAD >= count) return;
  i64 row = THREAD / ALL(positions);
  COORDINATES(position, positions, THREAD);
  COORDINATES(tap, taps, row);
  i64 z_at = SEEN(z, z_tap), y_at = SEEN(y, y_tap), x_at = SEEN(x, x_tap);
  AT(T, to)[THREAD] = IS_INSIDE(z, z_at) && IS_INSIDE(y, y_at) && IS_INSIDE(x, x_at)
                          ? AT(T, from)[row / ALL(taps) * ALL(size) + ELEMENT]
                          : K(0);
}

KERNEL(add_patches)(SLIDING) {
  if (THREAD >= count) return;
  COORDINATES(at, size, THREAD);
  i64 first_row = THREAD / ALL(size) * ALL(taps);
  T sum = 0;
  EACH_SEEING sum += AT(T, from)[(first_row + INDEX(taps, z_tap, y_tap, x_tap)) * ALL(positions) + POSITION];
  AT(T, to)[THREAD] = sum;
}

// The first largest element wins, or the last NaN.
KERNEL(find_largest)(SLIDING, i64 gives_index) {
  if (THREAD >= count) return;
  COORDINATES(position, positions, THREAD);
  T largest = K(-INFINITY);
  i64 best = -1;
  EACH_SEEN {
    T value = AT(T, from)[THREAD / ALL(positions) * ALL(size) + ELEMENT];
    if (best < 0 || value > largest || value != value) {
      best = ELEMENT;
      largest = value;
    }
  }
  if (gives_index) AT(i64, to)[THREAD] = best;
  else AT(T, to)[THREAD] = largest;
}

KERNEL(route)(SLIDING, ARRAY(winners)) {
  if (THREAD >= count) return;
  COORDINATES(at, size, THREAD);
  T sum = 0;
  EACH_SEEING {
    i64 pooled = THREAD / ALL(size) * ALL(positions) + POSITION;
    if (AT(i64, winners)[pooled] == ELEMENT) sum += AT(T, from)[pooled];
  }
  AT(T, to)[THREAD] = sum;
}

// The taps that count in the mean at a position.
#define COUNTED(w)                                                                                 \
  (T)(minimum_i64(SEEN(w, w##_taps), w##_size + (counts_padding ? w##_padding : 0)) -              \
      maximum_i64(SEEN(w, 0), counts_padding ? -w##_padding : 0))
#define DIVISOR (COUNTED(z) * COUNTED(y) * COUNTED(x))

KERNEL(average)(SLIDING, i64 counts_padding) {
  if (THREAD >= count) return;
  COORDINATES(position, positions, THREAD);
  T sum = 0, excess = 0;
  EACH_SEEN ADD_COMPENSATED(sum, excess, AT(T, from)[THREAD / ALL(positions) * ALL(size) + ELEMENT])
  AT(T, to)[THREAD] = sum / DIVISOR;
}

KERNEL(spread)(SLIDING, i64 counts_padding) {
  if (THREAD >= count) return;
  COORDINATES(at, size, THREAD);
  T sum = 0;
  EACH_SEEING sum += AT(T, from)[THREAD / ALL(size) * ALL(positions) + POSITION] / DIVISOR;
  AT(T, to)[THREAD] = sum;
}
