#include "src/formats/csv/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MINUS_SIGN "\xE2\x88\x92"

enum { MOST_DIGITS = 400, LARGEST_EXPONENT = 100000, DIGITS_OF_U64 = 19 };

// Its value is `digits` times ten to the `exponent`.
typedef struct number {
  char digits[MOST_DIGITS + 16]; // without zeros in front
  int count, exponent;
  bool negative, is_infinite;
  bool has_mark;   // a point or a comma, in either role
  bool is_integer; // by its spelling
} number;

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool is_word(ty_csv_cell cell, const char *const *words) {
  while (*words && !ty_csv_is(cell, *words)) words++;
  return *words != NULL;
}
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool is_missing(ty_csv_cell cell) {
  return is_word(cell, WORDS("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"));
}

// Takes one of the words off the front of the cell, or off its back.
static bool strip(ty_csv_cell *cell, bool back, const char *const *words) {
  for (; *words; words++) {
    ptrdiff_t size = (ptrdiff_t)strlen(*words);
    if (size > cell->end - cell->start ||
        memcmp(back ? cell->end - size : cell->start, *words, size) != 0)
      continue;
    if (back) cell->end -= size;
    else cell->start += size;
    return true;
  }
  return false;
}

static const char *const minuses[] = {"-", MINUS_SIGN, NULL};
static const char *const spaces[] = {" ", "\xC2\xA0", "\xE2\x80\xAF", NULL};
static const char *const currencies[] = {"$", "\xE2\x82\xAC", "\xC2\xA3", "\xC2\xA5", NULL};

static void strip_decoration(ty_csv_cell *cell, number *n) {
  bool has_currency = strip(cell, true, currencies) || strip(cell, false, currencies);
  if (!has_currency && strip(cell, true, WORDS("%"))) n->exponent = -2;
  strip(cell, false, spaces);
  strip(cell, true, spaces);
  if (cell->end - cell->start > 2 && *cell->start == '(' && cell->end[-1] == ')') {
    cell->start++;
    cell->end--;
    n->negative = true;
  } else if (!strip(cell, false, WORDS("+"))) {
    n->negative = strip(cell, false, minuses) || strip(cell, true, minuses);
  }
  if (!has_currency && strip(cell, false, currencies)) strip(cell, false, spaces);
}

// Gives how many there were.
static int take_digits(ty_csv_cell *cell, number *n, bool is_fraction) {
  int count = 0;
  for (; cell->start < cell->end && is_digit(*cell->start) && count < LARGEST_EXPONENT; count++) {
    char digit = *cell->start++;
    if (n->count == MOST_DIGITS) n->exponent++;
    else if (n->count || digit != '0') n->digits[n->count++] = digit;
    n->exponent -= is_fraction;
  }
  return count;
}

static bool take_group_mark(ty_csv_cell *cell, char mark, number *n) {
  if (cell->start == cell->end || *cell->start == mark) return false;
  if (*cell->start != '.' && *cell->start != ',')
    return strip(cell, false, spaces) || strip(cell, false, WORDS("'", "\xE2\x80\x99"));
  cell->start++;
  n->has_mark = true;
  return true;
}

static bool take_exponent(ty_csv_cell *cell, number *n) {
  if (!strip(cell, false, WORDS("e", "E"))) return false;
  bool negative = !strip(cell, false, WORDS("+")) && strip(cell, false, minuses);
  const char *first = cell->start;
  int exponent = 0;
  for (; cell->start < cell->end && is_digit(*cell->start); cell->start++)
    exponent = TY_MIN(exponent * 10 + (*cell->start - '0'), LARGEST_EXPONENT);
  n->exponent += negative ? -exponent : exponent;
  n->is_integer = false;
  return cell->start > first && cell->start == cell->end;
}

static bool scan_word(ty_csv_cell cell, number *n) {
  n->digits[0] = '1';
  n->count = is_word(cell, WORDS("true"));
  n->is_infinite = is_word(cell, WORDS("inf", "infinity"));
  return n->count || n->is_infinite || is_word(cell, WORDS("false"));
}

static bool scan(ty_csv_cell cell, char mark, number *n) {
  n->count = n->exponent = 0;
  n->negative = n->is_infinite = n->has_mark = false;
  if (ty_csv_is_empty(cell)) return false;
  const char *first = cell.start + (*cell.start == '-');
  if (first < cell.end && is_digit(*first) && is_digit(cell.end[-1])) {
    n->negative = first > cell.start;
    cell.start = first;
  } else {
    strip_decoration(&cell, n);
  }
  n->is_integer = n->exponent == 0;
  int digits = take_digits(&cell, n, false);
  for (bool may_group = digits && digits <= 3 && digits == n->count;
       may_group && take_group_mark(&cell, mark, n);)
    if (take_digits(&cell, n, false) != 3) return false;
  if (cell.start < cell.end && *cell.start == mark) {
    cell.start++;
    digits += take_digits(&cell, n, true);
    n->has_mark = true;
    n->is_integer = false;
  }
  if (!digits) return !n->has_mark && scan_word(cell, n);
  return cell.start == cell.end || take_exponent(&cell, n);
}

int ty_csv_classify(ty_csv_cell cell) {
  number n;
  int kind = scan(cell, '.', &n) ? TY_CSV_POINT : 0;
  if (kind && !n.has_mark) return TY_CSV_NUMBER;
  if (scan(cell, ',', &n)) return kind ? TY_CSV_NUMBER | TY_CSV_UNSURE : TY_CSV_COMMA;
  return kind ? kind : is_missing(cell) ? TY_CSV_MISSING : 0;
}

// False if it is not whole, or is too large.
static bool to_integer(const number *n, ty_whole *value) {
  *value = (ty_whole){0, n->negative};
  uint64_t *size = &value->magnitude;
  int whole = n->count ? n->count + n->exponent : 0;
  if (n->is_infinite) return false;
  for (int i = 0; i < whole; i++)
    if (__builtin_mul_overflow(*size, 10, size) ||
        __builtin_add_overflow(*size, i < n->count ? n->digits[i] - '0' : 0, size))
      return false;
  for (int i = TY_MAX(whole, 0); i < n->count; i++)
    if (n->digits[i] != '0') return false;
  return true;
}

// A second rounding does harm only if the first ends halfway between two doubles.
__attribute__((noinline)) static double scale_wide(uint64_t whole, double power, bool divides) {
  long double wide = divides ? (long double)whole / power : (long double)whole * power;
  double value = (double)wide;
  long double mirrored = wide + (wide - value);
  return LDBL_MANT_DIG >= 64 && (wide == value || mirrored != (double)mirrored) ? value : NAN;
}

// `whole` times ten to the `exponent`, by one rounding of two exact numbers. NaN if that needs more
// precision than there is.
static inline double scale(uint64_t whole, int exponent) {
  static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  if (abs(exponent) >= (int)TY_COUNT(powers)) return NAN;
  double power = powers[abs(exponent)];
  if (whole >> DBL_MANT_DIG) return scale_wide(whole, power, exponent < 0);
  return exponent < 0 ? (double)(int64_t)whole / power : (double)(int64_t)whole * power;
}

static double magnitude(number *n) {
  if (n->is_infinite || !n->count) return n->is_infinite ? INFINITY : 0;
  uint64_t whole = 0;
  for (int i = 0; i < n->count; i++) whole = whole * 10 + (n->digits[i] - '0');
  double value = n->count <= DIGITS_OF_U64 ? scale(whole, n->exponent) : NAN;
  if (!isnan(value)) return value;
  // Without a decimal mark, strtod reads the same in every locale.
  snprintf(n->digits + n->count, sizeof n->digits - n->count, "e%d", n->exponent);
  return strtod(n->digits, NULL);
}

static bool is_exactly(const number *n, double wanted, double stored) {
  if (wanted != stored || n->count <= 15) return wanted == stored;
  char digits[MOST_DIGITS];
  return snprintf(digits, sizeof digits, "%.0f", fabs(stored)) == n->count &&
         memcmp(digits, n->digits, n->count) == 0;
}

static ty_status store_float(ty_csv_cell cell, number *n, ty_dtype dtype, void *element) {
  double value = n->negative ? -magnitude(n) : magnitude(n);
  ty_store_double(dtype, element, value);
  double stored = ty_load_double(dtype, element);
  if (isinf(stored) && !n->is_infinite)
    return TY_INVALID("%s is too large for %s", ty_csv_show(cell).text, ty_dtype_name(dtype));
  if (!n->is_integer || is_exactly(n, value, stored)) return TY_OK;
  return ty_hint(TY_INVALID("%s cannot hold the integer %s exactly", ty_dtype_name(dtype),
                            ty_csv_show(cell).text),
                 "pass dtype = \"%s\", or leave the column out with the option columns",
                 dtype == TY_F64 ? "i64" : "f64");
}

ty_status ty_csv_convert(ty_csv_cell cell, char mark, ty_dtype dtype, void *element) {
  number n;
  ty_whole integer;
  if (!scan(cell, mark, &n)) {
    if (!is_missing(cell))
      return TY_INVALID("%s is not a number with a decimal %s", ty_csv_show(cell).text,
                        mark == '.' ? "point" : "comma");
    if (!ty_is_float(dtype))
      return ty_hint(TY_INVALID("the value is missing, and %s has no NaN", ty_dtype_name(dtype)),
                     "read it with a float dtype");
    ty_store_double(dtype, element, NAN);
    return TY_OK;
  }
  if (ty_is_float(dtype)) return store_float(cell, &n, dtype, element);
  if (!to_integer(&n, &integer) || !ty_store_whole(dtype, element, integer))
    return TY_INVALID("%s cannot hold %s exactly", ty_dtype_name(dtype), ty_csv_show(cell).text);
  return TY_OK;
}

// Appends them to `whole`, which may wrap around, and gives how many there were. It takes up to
// eight at once, since a branch on their number would often be mispredicted.
static inline int64_t take_plain_digits(ty_csv_cell *cell, uint64_t *whole) {
  static const uint32_t powers[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
  const char *first = cell->start;
  for (int64_t count = 8; count == 8; cell->start += count) {
    uint64_t word;
    memcpy(&word, cell->start, sizeof word);
    word ^= 0x3030303030303030;
    uint64_t others = (word | (word + 0x7676767676767676)) & 0x8080808080808080;
    count = TY_MIN(others ? __builtin_ctzll(others) / 8 : 8, cell->end - cell->start);
    word = word << (32 - 4 * count) << (32 - 4 * count);
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    *whole = *whole * powers[count] + (uint32_t)(word * 10000 + (word >> 32));
  }
  return cell->start - first;
}

static bool take_plain_exponent(ty_csv_cell cell, int *exponent) {
  if (cell.end - cell.start > 4 || (*cell.start != 'e' && *cell.start != 'E')) return false;
  bool negative = ++cell.start < cell.end && *cell.start == '-';
  cell.start += negative || (cell.start < cell.end && *cell.start == '+');
  uint64_t size = 0;
  bool is_valid = take_plain_digits(&cell, &size) && cell.start == cell.end;
  *exponent += negative ? -(int)size : (int)size;
  return is_valid;
}

static bool store_plain_float(double value, bool must_be_exact, ty_dtype dtype, void *element) {
  double stored = (float)value;
  if (dtype == TY_F32) {
    *(float *)element = (float)value;
  } else {
    ty_store_double(dtype, element, value);
    stored = ty_load_double(dtype, element);
  }
  return must_be_exact ? stored == value && fabs(value) < 1e15 : isfinite(stored);
}

int ty_csv_convert_plain(const char *start, const char *end, char mark, ty_dtype dtype,
                         void *element) {
  ty_csv_cell cell = {start, end};
  static const double signs[] = {1, -1};
  if (ty_csv_is_empty(cell)) return 0;
  bool negative = *cell.start == '-';
  const char *first = cell.start += negative;
  uint64_t whole = 0;
  int64_t before = take_plain_digits(&cell, &whole), after = 0;
  bool is_integer = cell.start == cell.end, has_mark = !is_integer && *cell.start == mark;
  cell.start += has_mark;
  if (has_mark) after = take_plain_digits(&cell, &whole);
  if (!before || has_mark != (after > 0) || before + after > DIGITS_OF_U64 + (*first == '0'))
    return 0;
  int exponent = -(int)after;
  if (cell.start < cell.end && !take_plain_exponent(cell, &exponent)) return 0;
  if (dtype == TY_F32 || ty_is_float(dtype)
          ? !store_plain_float(scale(whole, exponent) * signs[negative], is_integer, dtype, element)
          : !is_integer || !ty_store_whole(dtype, element, (ty_whole){whole, negative}))
    return 0;
  if (!has_mark) return TY_CSV_NUMBER;
  if (after == 3 && before <= 3 && *first != '0') return TY_CSV_NUMBER | TY_CSV_UNSURE;
  return mark == '.' ? TY_CSV_POINT : TY_CSV_COMMA;
}

bool ty_csv_value(ty_csv_cell cell, char mark, double *value, double *step) {
  number n;
  if (!scan(cell, mark, &n)) return false;
  *step = pow(10, n.exponent);
  *value = n.negative ? -magnitude(&n) : magnitude(&n);
  return true;
}
