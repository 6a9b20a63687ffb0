// Oniguruma's own search cannot be stopped, and its limits miss a pattern that reads the whole text
// from each position. So the positions are tried here, with a look at the clock in between.
#include "src/formats/tokenizer/regex.h"

#include "src/base/optional.h"

#ifdef TY_HAVE_ONIGURUMA

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define ONIG_ESCAPE_REGEX_T_COLLISION
#include <oniguruma.h>

#include "src/formats/tokenizer/unicode.h"

// clang-format off
#define SYMBOLS(X)                                                                                 \
  X(onig_initialize) X(onig_new) X(onig_free) X(onig_match_with_param) X(onig_region_new)          \
  X(onig_region_free) X(onig_new_match_param) X(onig_free_match_param)                             \
  X(onig_set_retry_limit_in_match_of_match_param) X(onig_error_code_to_str)                        \
  X(onig_set_match_stack_limit_size_of_match_param)                                                \
  X(OnigEncodingUTF8) X(OnigSyntaxOniguruma) X(OnigSyntaxASIS)
// clang-format on

static struct { SYMBOLS(TY_OPTIONAL_FIELD) } lib;
static const char *const symbols[] = {SYMBOLS(TY_OPTIONAL_NAME) NULL};
static void start(void) { lib.onig_initialize(&lib.OnigEncodingUTF8, 1); }
static ty_optional library = {"Oniguruma", "libonig-dev", "libonig.so.5", symbols, &lib, start, 0};

enum { MAX_PATTERN_BYTES = 1 << 16, MAX_CALLS = 8 };
enum { FIRST_RETRIES = 256, LEAST_STACK = 1 << 20, STACK_PER_BYTE = 8 };
// Real patterns take about a hundredth of this.
static const double LEAST_SECONDS = 1, SECONDS_PER_BYTE = 1e-5;

struct ty_regex {
  OnigRegex code;
  bool borrows_code;
  OnigRegion *found;
  OnigMatchParam *limits;
  double allowed;  // seconds of processor time for this job
  double deadline; // on the thread's clock; 0 until that is first read
  double tick;     // of the coarse clock, when it was last read
};

static ty_phrase show_error(int code, OnigErrorInfo *info) {
  OnigUChar text[ONIG_MAX_ERROR_MESSAGE_LEN] = "";
  lib.onig_error_code_to_str(text, code, info);
  ty_phrase message;
  snprintf(message.text, sizeof message.text, "%s", (const char *)text);
  return message;
}

// Groups that call each other can take exponential time to compile.
static int count_calls(ty_chars pattern) {
  int count = 0;
  for (size_t at = 0; at + 1 < pattern.length; at++)
    if (pattern.data[at] == '\\') count += pattern.data[++at] == 'g';
  return count;
}

static bool begins(ty_chars pattern, size_t at, const char *word) {
  return strlen(word) <= pattern.length - at && memcmp(pattern.data + at, word, strlen(word)) == 0;
}

// The tokenizers library has a later Oniguruma than many systems. In it [:punct:] takes symbols
// too.
static void spell_out_punctuation(ty_chars pattern, ty_text *out) {
  for (size_t at = 0, length, depth = 0; at < pattern.length; at += length) {
    char c = pattern.data[at];
    bool negated = begins(pattern, at, "[:^punct:]");
    if (depth && (negated || begins(pattern, at, "[:punct:]"))) {
      ty_text_add(out, negated ? "[^\\p{P}\\p{S}]" : "[\\p{P}\\p{S}]");
      length = strlen("[:punct:]") + negated;
      continue;
    }
    if (c == '[') depth++;
    else if (c == ']' && depth) depth--;
    length = c == '\\' && at + 1 < pattern.length ? 2 : 1;
    ty_text_append(out, pattern.data + at, length);
  }
}

// With the syntax and the options of the tokenizers library.
static ty_status compile(ty_regex *regex, ty_chars pattern, OnigSyntaxType *syntax) {
  OnigErrorInfo info = {0};
  const OnigUChar *source = (const OnigUChar *)pattern.data;
  int code = lib.onig_new(&regex->code, source, source + pattern.length, ONIG_OPTION_NONE,
                          lib.OnigEncodingUTF8, syntax, &info);
  if (code == ONIG_NORMAL) return TY_OK;
  regex->code = NULL;
  if (code == ONIGERR_MEMORY) return ty_out_of_memory();
  return TY_INVALID("the pattern '%.200s' does not compile: %s", pattern.data,
                    show_error(code, &info).text);
}

static bool new_regex(ty_regex **regex) {
  ty_regex *r = *regex = ty_alloc_zeroed(1, sizeof *r);
  if (!r) return false;
  r->found = lib.onig_region_new();
  r->limits = lib.onig_new_match_param();
  return r->found && r->limits;
}

bool ty_regex_borrow(const ty_regex *regex, ty_regex **own) {
  if (!regex || !new_regex(own)) return !regex;
  (*own)->code = regex->code;
  (*own)->borrows_code = true;
  return true;
}

ty_status ty_regex_compile(ty_chars pattern, bool literal, ty_regex **regex) {
  TY_TRY(ty_optional_open(&library));
  if (pattern.length > MAX_PATTERN_BYTES)
    return TY_INVALID("the pattern has over %d bytes", MAX_PATTERN_BYTES);
  if (!new_regex(regex)) return ty_out_of_memory();
  ty_regex *r = *regex;
  if (literal) return compile(r, pattern, lib.OnigSyntaxASIS);
  if (count_calls(pattern) > MAX_CALLS)
    return TY_INVALID("the pattern has over %d calls of groups", MAX_CALLS);
  ty_text source = {0};
  spell_out_punctuation(pattern, &source);
  ty_chars spelt = {ty_text_string(&source), source.length};
  ty_status status =
      source.failed ? ty_out_of_memory() : compile(r, spelt, lib.OnigSyntaxOniguruma);
  ty_text_free(&source);
  return status;
}

static double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void ty_regex_begin(ty_regex *regex, size_t bytes) {
  if (!regex) return;
  regex->allowed = LEAST_SECONDS + SECONDS_PER_BYTE * (double)bytes;
  regex->deadline = 0;
  regex->tick = seconds_on(CLOCK_MONOTONIC_COARSE);
}

// The thread's clock is a system call, so it is read only when the coarse one has moved.
static bool is_overdue(ty_regex *regex) {
  double tick = seconds_on(CLOCK_MONOTONIC_COARSE);
  if (tick == regex->tick) return false;
  regex->tick = tick;
  double now = seconds_on(CLOCK_THREAD_CPUTIME_ID);
  if (regex->deadline == 0) regex->deadline = now + regex->allowed;
  return now > regex->deadline;
}

static ty_status give_up(const char *cause) {
  return ty_fail(TY_RESOURCE_EXHAUSTED, "the tokenizer's pattern gave up on this text: %s", cause);
}

// The limit on backtracking doubles from a small one, so that no attempt outlasts those before it.
static ty_status match_at(ty_regex *regex, ty_chars text, size_t at, OnigOptionType options,
                          bool *found) {
  const OnigUChar *data = (const OnigUChar *)text.data;
  int code = ONIGERR_RETRY_LIMIT_IN_MATCH_OVER;
  for (unsigned long retries = FIRST_RETRIES; code == ONIGERR_RETRY_LIMIT_IN_MATCH_OVER;
       retries *= 2) {
    if (is_overdue(regex)) return give_up("it takes too long");
    lib.onig_set_retry_limit_in_match_of_match_param(regex->limits, retries);
    code = lib.onig_match_with_param(regex->code, data, data + text.length, data + at, regex->found,
                                     options, regex->limits);
  }
  *found = code >= 0;
  if (code == ONIGERR_MEMORY) return ty_out_of_memory();
  return code < ONIG_MISMATCH ? give_up(show_error(code, &(OnigErrorInfo){0}).text) : TY_OK;
}

static size_t after_char(ty_chars text, size_t at) {
  if (at == text.length) return at + 1;
  ty_next_char(text, &at);
  return at;
}

static ty_status search(ty_regex *regex, ty_chars text, size_t from, ty_match *match) {
  *match = (ty_match){text.length, text.length, false};
  for (size_t at = from; at <= text.length && !match->found; at = after_char(text, at))
    TY_TRY(match_at(regex, text, at, at > from ? ONIG_OPTION_NOT_BEGIN_POSITION : ONIG_OPTION_NONE,
                    &match->found));
  if (!match->found) return TY_OK;
  // \K can move the start of a match anywhere.
  match->end = TY_MAX((size_t)regex->found->end[0], from);
  match->start = TY_MIN(TY_MAX((size_t)regex->found->beg[0], from), match->end);
  return TY_OK;
}

ty_status ty_regex_next(ty_regex *regex, ty_chars text, ty_match *match) {
  if (text.length >= INT_MAX) return give_up("it has over 2 GiB");
  size_t stack = TY_MIN(LEAST_STACK + STACK_PER_BYTE * text.length, (size_t)INT_MAX);
  lib.onig_set_match_stack_limit_size_of_match_param(regex->limits, (unsigned)stack);
  ty_match last = *match;
  TY_TRY(search(regex, text, last.end, match));
  bool repeats = last.found && match->found && match->end == last.end;
  return repeats ? search(regex, text, after_char(text, last.end), match) : TY_OK;
}

void ty_regex_free(ty_regex *regex) {
  if (!regex) return;
  if (regex->code && !regex->borrows_code) lib.onig_free(regex->code);
  if (regex->found) lib.onig_region_free(regex->found, 1);
  if (regex->limits) lib.onig_free_match_param(regex->limits);
  ty_free(regex);
}

#else

static ty_optional library = {.name = "Oniguruma", .package = "libonig-dev"};

ty_status ty_regex_compile(ty_chars pattern, bool literal, ty_regex **regex) {
  return ty_optional_open(&library);
}
bool ty_regex_borrow(const ty_regex *regex, ty_regex **own) { return true; }
void ty_regex_begin(ty_regex *regex, size_t bytes) {}
ty_status ty_regex_next(ty_regex *regex, ty_chars text, ty_match *match) {
  return ty_optional_open(&library);
}
void ty_regex_free(ty_regex *regex) {}

#endif
