#include "src/formats/tokenizer/regex.h"

#include "src/base/optional.h"

#ifdef TY_HAVE_PCRE2

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

// clang-format off
#define FUNCTIONS(X)                                                                               \
  X(pcre2_compile_8) X(pcre2_jit_compile_8) X(pcre2_code_free_8) X(pcre2_match_8)                  \
  X(pcre2_match_data_create_8) X(pcre2_match_data_free_8) X(pcre2_get_ovector_pointer_8)           \
  X(pcre2_get_error_message_8)
// clang-format on

static struct { FUNCTIONS(TY_OPTIONAL_FIELD) } lib;
static const char *const symbols[] = {FUNCTIONS(TY_OPTIONAL_NAME) NULL};
static ty_optional library = {"PCRE2", "libpcre2-dev", "libpcre2-8.so.0", symbols, &lib, NULL, 0};

struct ty_regex {
  pcre2_code *code;
  pcre2_match_data *found;
};

static ty_phrase show_error(int code) {
  ty_phrase message = {""};
  lib.pcre2_get_error_message_8(code, (PCRE2_UCHAR *)message.text, sizeof message.text);
  return message;
}

// PCRE2's \s takes U+180E, which Unicode no longer counts as a space.
static void translate(ty_chars pattern, bool literal, ty_text *out) {
  ty_text_add(out, "");
  for (size_t at = 0, length; at < pattern.length; at += length) {
    length = !literal && pattern.data[at] == '\\' && at + 1 < pattern.length ? 2 : 1;
    char last = pattern.data[at + length - 1];
    if (PCRE2_MINOR >= 40 && length == 2 && (last == 's' || last == 'S'))
      ty_text_add(out, last == 's' ? "\\p{White_Space}" : "\\P{White_Space}");
    else ty_text_append(out, pattern.data + at, length);
  }
}

ty_status ty_regex_compile(ty_chars pattern, bool literal, ty_regex **regex) {
  TY_TRY(ty_optional_open(&library));
  ty_regex *r = *regex = ty_alloc_zeroed(1, sizeof *r);
  if (!r || !(r->found = lib.pcre2_match_data_create_8(1, NULL))) return ty_out_of_memory();
  // The files are written for Oniguruma, where ^ and $ match at every line.
  uint32_t syntax = literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  int code;
  size_t offset;
  ty_text source = {0};
  translate(pattern, literal, &source);
  if (source.failed) return ty_text_free(&source), ty_out_of_memory();
  r->code = lib.pcre2_compile_8((PCRE2_SPTR)source.data, source.length, PCRE2_UTF | syntax, &code,
                                &offset, NULL);
  ty_text_free(&source);
  if (!r->code)
    return TY_INVALID("the pattern '%.200s' does not compile: %s", pattern.data,
                      show_error(code).text);
  lib.pcre2_jit_compile_8(r->code, PCRE2_JIT_COMPLETE); // if it fails, the interpreter runs
  return TY_OK;
}

ty_status ty_regex_next(ty_regex *regex, ty_chars text, ty_match *match) {
  // Checking the UTF-8 for each match would take quadratic time.
  uint32_t options = PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART;
  PCRE2_SPTR data = (PCRE2_SPTR)text.data;
  int code = PCRE2_ERROR_JIT_STACKLIMIT;
  for (; code == PCRE2_ERROR_JIT_STACKLIMIT; options |= PCRE2_NO_JIT)
    code = lib.pcre2_match_8(regex->code, data, text.length, match->end, options, regex->found, 0);
  if (code < PCRE2_ERROR_NOMATCH)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "the tokenizer's pattern gave up on this text: %s",
                   show_error(code).text);
  const size_t *found = lib.pcre2_get_ovector_pointer_8(regex->found);
  // \K can move the start of a match anywhere.
  bool advances = code >= 0 && match->end <= found[0] && found[0] <= found[1];
  *match = advances ? (ty_match){found[0], found[1]} : (ty_match){text.length, text.length};
  return TY_OK;
}

void ty_regex_free(ty_regex *regex) {
  if (!regex) return;
  lib.pcre2_code_free_8(regex->code);
  lib.pcre2_match_data_free_8(regex->found);
  ty_free(regex);
}

#else

static ty_optional library = {.name = "PCRE2", .package = "libpcre2-dev"};

ty_status ty_regex_compile(ty_chars pattern, bool literal, ty_regex **regex) {
  return ty_optional_open(&library);
}
ty_status ty_regex_next(ty_regex *regex, ty_chars text, ty_match *match) {
  return ty_optional_open(&library);
}
void ty_regex_free(ty_regex *regex) {}

#endif
