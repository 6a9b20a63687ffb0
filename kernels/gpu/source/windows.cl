// Windows that slide over planes, as in src/runtime/window.h. Every kernel has a thread for each element
// of its result, so those that go from places back to the image gather, and need no atomics.

#define WINDOW(w) i64 w##_size, i64 w##_taps, i64 w##_stride, i64 w##_padding, i64 w##_dilation, i64 w##_places
#define SLIDING i64 count, WINDOW(y), WINDOW(x), ARRAY(from), ARRAY(to)
#define AREA (y_size * x_size)
#define PLACES (y_places * x_places)

// The element that a tap of a place reads, and whether there is one.
#define SEEN(w, place, tap) ((place) * w##_stride - w##_padding + (tap) * w##_dilation)
#define IS_INSIDE(w, at) ((at) >= 0 && (at) < w##_size)

// Goes through the elements `at` of the image that the place of this thread sees.
#define EACH_SEEN                                                                                  \
  for (i64 i = 0, down = SEEN(y, THREAD / x_places % y_places, 0); i < y_taps; i++, down += y_dilation) \
    for (i64 j = 0, across = SEEN(x, THREAD % x_places, 0), at = down * x_size + across;           \
         j < x_taps; j++, across += x_dilation, at += x_dilation)                                  \
      if (IS_INSIDE(y, down) && IS_INSIDE(x, across))

// Goes through the places `down` and `across` whose taps `i` and `j` see the element of this thread.
#define EACH_TAP(w, tap, place, element)                                                           \
  for (i64 tap = 0, past = (element) + w##_padding, place = past / w##_stride;                     \
       tap < w##_taps && past >= 0; tap++, past -= w##_dilation, place = past / w##_stride)        \
    if (place * w##_stride == past && place < w##_places)
#define EACH_SEER EACH_TAP(y, i, down, THREAD / x_size % y_size) EACH_TAP(x, j, across, THREAD % x_size)

// Patches are [planes, taps down, taps across, places down, places across].
KERNEL(cut_patches)(SLIDING) {
  if (THREAD >= count) return;
  i64 tap = THREAD / PLACES;
  i64 down = SEEN(y, THREAD / x_places % y_places, tap / x_taps % y_taps);
  i64 across = SEEN(x, THREAD % x_places, tap % x_taps);
  AT(T, to)[THREAD] = IS_INSIDE(y, down) && IS_INSIDE(x, across)
                          ? AT(T, from)[tap / x_taps / y_taps * AREA + down * x_size + across]
                          : K(0);
}

KERNEL(add_patches)(SLIDING) {
  if (THREAD >= count) return;
  T sum = 0;
  EACH_SEER sum += AT(T, from)[((THREAD / AREA * y_taps + i) * x_taps + j) * PLACES + down * x_places + across];
  AT(T, to)[THREAD] = sum;
}

// The first largest element wins, or the last NaN.
KERNEL(find_largest)(SLIDING, i64 gives_position) {
  if (THREAD >= count) return;
  T largest = K(-INFINITY);
  i64 best = -1;
  EACH_SEEN {
    T value = AT(T, from)[THREAD / PLACES * AREA + at];
    if (best < 0 || value > largest || value != value) best = at, largest = value;
  }
  if (gives_position) AT(i64, to)[THREAD] = best;
  else AT(T, to)[THREAD] = largest;
}

KERNEL(route)(SLIDING, ARRAY(winners)) {
  if (THREAD >= count) return;
  T sum = 0;
  EACH_SEER {
    i64 place = THREAD / AREA * PLACES + down * x_places + across;
    if (AT(i64, winners)[place] == THREAD % AREA) sum += AT(T, from)[place];
  }
  AT(T, to)[THREAD] = sum;
}

// The taps of a place that count in its mean, along one axis.
#define COUNTED(w, place)                                                                          \
  (minimum_i64(SEEN(w, place, w##_taps), w##_size + (counts_padding ? w##_padding : 0)) -          \
   maximum_i64(SEEN(w, place, 0), counts_padding ? -w##_padding : 0))

KERNEL(average)(SLIDING, i64 counts_padding) {
  if (THREAD >= count) return;
  T sum = 0, excess = 0;
  EACH_SEEN ADD_COMPENSATED(sum, excess, AT(T, from)[THREAD / PLACES * AREA + at])
  AT(T, to)[THREAD] = sum / (T)(COUNTED(y, THREAD / x_places % y_places) * COUNTED(x, THREAD % x_places));
}

KERNEL(spread)(SLIDING, i64 counts_padding) {
  if (THREAD >= count) return;
  T sum = 0;
  EACH_SEER sum += AT(T, from)[THREAD / AREA * PLACES + down * x_places + across] /
                   (T)(COUNTED(y, down) * COUNTED(x, across));
  AT(T, to)[THREAD] = sum;
}
