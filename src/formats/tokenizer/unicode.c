#include "src/formats/tokenizer/unicode.h"

#include "src/base/optional.h"

#ifdef TY_UTF8PROC

#include <stdlib.h>
#include <utf8proc.h>

// clang-format off
#define FUNCTIONS(X)                                                                               \
  X(utf8proc_get_property) X(utf8proc_tolower) X(utf8proc_decompose_char)                          \
  X(utf8proc_normalize_utf32)
// clang-format on

static struct { FUNCTIONS(TY_OPTIONAL_FIELD) } lib;
static const char *const symbols[] = {FUNCTIONS(TY_OPTIONAL_NAME) NULL};

enum { LETTER = TY_CHAR_LETTER | TY_CHAR_WORD, MARK = TY_CHAR_MARK | TY_CHAR_WORD };
enum { LONGEST_DECOMPOSITION = 32, CHAR_BITS = 21, ORDER_SHIFT = 56 };

static unsigned classes_of_category(int category) {
  if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) return LETTER;
  if (category >= UTF8PROC_CATEGORY_PD && category <= UTF8PROC_CATEGORY_PO)
    return TY_CHAR_PUNCTUATION;
  if (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP) return TY_CHAR_SPACE;
  if (category >= UTF8PROC_CATEGORY_CC) return TY_CHAR_CONTROL;
  switch (category) {
  case UTF8PROC_CATEGORY_MN: return MARK | TY_CHAR_ACCENT;
  case UTF8PROC_CATEGORY_MC:
  case UTF8PROC_CATEGORY_ME: return MARK;
  case UTF8PROC_CATEGORY_ND:
  case UTF8PROC_CATEGORY_NL: return TY_CHAR_NUMBER | TY_CHAR_WORD;
  case UTF8PROC_CATEGORY_NO: return TY_CHAR_NUMBER;
  case UTF8PROC_CATEGORY_PC: return TY_CHAR_PUNCTUATION | TY_CHAR_WORD;
  default: return 0;
  }
}

// Symbols that Unicode counts as alphabetic.
static bool is_framed_letter(int32_t c) {
  return (c >= 0x24B6 && c <= 0x24E9) || (c >= 0x1F130 && c <= 0x1F189 && (c - 0x1F130) % 32 < 26);
}

static unsigned look_up_classes(int32_t c) {
  unsigned classes = ty_old_classes(c, classes_of_category(lib.utf8proc_get_property(c)->category));
  if ((c >= '\t' && c <= '\r') || c == 0x85) return classes | TY_CHAR_SPACE;
  if (c == 0x200C || c == 0x200D || is_framed_letter(c)) return classes | TY_CHAR_WORD;
  return c < 0x80 && !classes ? TY_CHAR_PUNCTUATION : classes;
}

static unsigned char ascii_classes[0x80];

static void start(void) {
  for (int c = 0; c < 0x80; c++) ascii_classes[c] = (unsigned char)look_up_classes(c);
}

static ty_optional library = {"utf8proc", "libutf8proc-dev", TY_UTF8PROC, symbols, &lib, start, 0};

unsigned ty_char_classes(int32_t c) { return c < 0x80 ? ascii_classes[c] : look_up_classes(c); }

int32_t ty_char_lower(int32_t c) { return lib.utf8proc_tolower(c); }

static uint64_t order_of(int32_t c) {
  int order = c < 0x300 ? 0 : lib.utf8proc_get_property(c)->combining_class;
  return order && ty_char_classes(c) & TY_CHAR_MARK ? (uint64_t)order : 0;
}

static int compare(const void *a, const void *b) {
  uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
  return (x > y) - (x < y);
}

// A stable sort by combining class. utf8proc's own takes quadratic time on a long run of marks.
static bool sort_marks(int32_t *marks, size_t count) {
  uint64_t *keys = ty_alloc(count * sizeof *keys);
  if (!keys) return false;
  for (size_t i = 0; i < count; i++)
    keys[i] = order_of(marks[i]) << ORDER_SHIFT | (uint64_t)i << CHAR_BITS | (uint64_t)marks[i];
  qsort(keys, count, sizeof *keys, compare);
  for (size_t i = 0; i < count; i++) marks[i] = (int32_t)(keys[i] & ((1 << CHAR_BITS) - 1));
  ty_free(keys);
  return true;
}

static bool order_marks(int32_t *chars, size_t count) {
  for (size_t start = 0, end = 0; start < count; start = ++end) {
    while (end < count && order_of(chars[end])) end++;
    if (end - start > 1 && !sort_marks(chars + start, end - start)) return false;
  }
  return true;
}

ty_status ty_unicode_normalize(ty_chars text, bool compatible, bool compose, ty_text *out) {
  TY_VEC(int32_t) chars = {0};
  utf8proc_option_t options = UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0);
  bool fine = true;
  for (size_t at = 0; at < text.length;) {
    fine = TY_VEC_RESERVE(&chars, chars.count + LONGEST_DECOMPOSITION);
    if (!fine) break;
    int32_t c = ty_next_char(text, &at), *to = chars.items + chars.count;
    *to = c;
    chars.count += c < 0x80 || ty_was_indivisible(c)
                       ? 1
                       : lib.utf8proc_decompose_char(c, to, LONGEST_DECOMPOSITION, options, NULL);
  }
  fine = fine && order_marks(chars.items, chars.count);
  if (fine && compose && chars.count)
    chars.count = (size_t)lib.utf8proc_normalize_utf32(chars.items, (utf8proc_ssize_t)chars.count,
                                                       UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  for (size_t i = 0; fine && i < chars.count; i++) ty_append_char(out, chars.items[i]);
  TY_VEC_FREE(&chars);
  return fine ? TY_OK : ty_out_of_memory();
}

#else

static ty_optional library = {.name = "utf8proc", .package = "libutf8proc-dev with libonig-dev"};

unsigned ty_char_classes(int32_t c) { return 0; }
int32_t ty_char_lower(int32_t c) { return c; }
ty_status ty_unicode_normalize(ty_chars text, bool compatible, bool compose, ty_text *out) {
  return ty_unicode_open();
}

#endif

ty_status ty_unicode_open(void) { return ty_optional_open(&library); }

typedef struct range {
  int32_t first, last;
} range;

// For the library, no character in these ranges is of the kind.
static const range later_marks[] = {
    {0x7FD, 0x7FD},     {0x898, 0x8D3},     {0x9FE, 0x9FE},     {0xAFA, 0xAFF},
    {0xB55, 0xB55},     {0xC04, 0xC3C},     {0xCF3, 0xD00},     {0xD3B, 0xD3C},
    {0xD81, 0xD81},     {0xEBA, 0xEBA},     {0xECE, 0xECE},     {0x1715, 0x1715},
    {0x180F, 0x180F},   {0x1ABF, 0x1ACE},   {0x1CF7, 0x1CF7},   {0x1DF6, 0x1DFA},
    {0xA82C, 0xA82C},   {0xA8FF, 0xA8FF},   {0x10D24, 0x10F85}, {0x11070, 0x11074},
    {0x110C2, 0x110C2}, {0x11145, 0x11146}, {0x111C9, 0x111C9}, {0x111CE, 0x111CF},
    {0x11241, 0x11241}, {0x1133B, 0x1133B}, {0x1145E, 0x1145E}, {0x1182C, 0x11A99},
    {0x11D31, 0x13455}, {0x16F4F, 0x16F4F}, {0x16F7F, 0x16F87}, {0x16FE4, 0x16FF1},
    {0x1CF00, 0x1CF46}, {0x1E08F, 0x1E4EF}};
static const range later_accents[] = {
    {0x7FD, 0x7FD},     {0x898, 0x8E1},     {0x9FE, 0x9FE},     {0xAFA, 0xAFF},
    {0xB55, 0xB55},     {0xC04, 0xC3C},     {0xD00, 0xD00},     {0xD3B, 0xD3C},
    {0xD81, 0xD81},     {0xEBA, 0xEBA},     {0xECE, 0xECE},     {0x180F, 0x1886},
    {0x1ABF, 0x1ACE},   {0x1DF6, 0x1DFB},   {0xA82C, 0xA82C},   {0xA8C5, 0xA8C5},
    {0xA8FF, 0xA8FF},   {0xA9BD, 0xA9BD},   {0x10D24, 0x10F85}, {0x11070, 0x11074},
    {0x110C2, 0x110C2}, {0x111C9, 0x111C9}, {0x111CF, 0x111CF}, {0x1123E, 0x11241},
    {0x1133B, 0x1133B}, {0x11438, 0x1145E}, {0x1182F, 0x13455}, {0x16F4F, 0x16F4F},
    {0x16FE4, 0x16FE4}, {0x1CF00, 0x1CF46}, {0x1E000, 0x1E4EF}, {0x1E944, 0x1E94A}};
static const range later_controls[] = {{0x890, 0x8E2}, {0x110CD, 0x1343F}};
static const range later_punctuation[] = {
    {0x61D, 0x61D},     {0x9FD, 0xA76},     {0xC77, 0xC84},     {0x1B7D, 0x1B7E},
    {0x2E43, 0x2E5D},   {0x10EAD, 0x10F89}, {0x1144B, 0x1145D}, {0x11660, 0x116B9},
    {0x1183B, 0x11FFF}, {0x12FF1, 0x12FF2}, {0x16E97, 0x16FE2}, {0x1E95E, 0x1E95F}};
static const range later_decompositions[] = {
    {0x32FF, 0x32FF},   {0xA7F2, 0xA7F4},   {0xAB69, 0xAB69},   {0x10781, 0x107BA},
    {0x11938, 0x11938}, {0x1E030, 0x1E06D}, {0x1F16C, 0x1F16C}, {0x1FBF0, 0x1FBF9}};

static bool is_in(int32_t c, const range *ranges, size_t count) {
  for (size_t i = 0; i < count && c >= ranges[i].first; i++)
    if (c <= ranges[i].last) return true;
  return false;
}
#define IS_IN(c, ranges) is_in(c, ranges, TY_COUNT(ranges))

unsigned ty_old_classes(int32_t c, unsigned classes) {
  if (classes & TY_CHAR_MARK && IS_IN(c, later_marks)) classes &= ~TY_CHAR_MARK;
  if (classes & TY_CHAR_ACCENT && IS_IN(c, later_accents)) classes &= ~TY_CHAR_ACCENT;
  if (classes & TY_CHAR_CONTROL && IS_IN(c, later_controls)) classes &= ~TY_CHAR_CONTROL;
  if (classes & TY_CHAR_PUNCTUATION && IS_IN(c, later_punctuation)) classes &= ~TY_CHAR_PUNCTUATION;
  // These have left a class since.
  if (c == 0x1CF2 || c == 0x1CF3) return classes | TY_CHAR_MARK;
  if (c == 0x166D || c == 0x111C9) return classes | TY_CHAR_PUNCTUATION;
  return c == 0x1734 ? classes | TY_CHAR_ACCENT : classes;
}

bool ty_was_indivisible(int32_t c) { return IS_IN(c, later_decompositions); }
