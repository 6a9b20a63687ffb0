// Normalizers: each step copies the text with one kind of change.
#include "src/formats/tokenizer/parts.h"

// NFKD makes a text 11 times longer at most. Steps that feed each other could fill the memory.
enum { MAX_GROWTH = 32 };

#define STEP(name) static ty_status name(const ty_normalizer *step, ty_chars text, ty_text *out)

STEP(nfd) { return ty_unicode_normalize(text, false, false, out); }
STEP(nfc) { return ty_unicode_normalize(text, false, true, out); }
STEP(nfkd) { return ty_unicode_normalize(text, true, false, out); }
STEP(nfkc) { return ty_unicode_normalize(text, true, true, out); }

STEP(lowercase) {
  for (size_t at = 0; at < text.length;) {
    int32_t c = ty_next_char(text, &at);
    ty_append_char(out, ty_char_lower(c));
    if (c == 0x130) ty_append_char(out, 0x307); // İ keeps its dot
  }
  return TY_OK;
}

static ty_status drop(ty_chars text, unsigned classes, ty_text *out) {
  for (size_t at = 0; at < text.length;) {
    size_t end = ty_skip_run(text, at, classes, 0);
    ty_text_append(out, text.data + at, end - at);
    at = ty_skip_run(text, end, classes, classes);
  }
  return TY_OK;
}

STEP(drop_marks) { return drop(text, TY_CHAR_MARK, out); }
STEP(drop_accents) { return drop(text, TY_CHAR_ACCENT, out); }

STEP(clean) {
  for (size_t at = 0; at < text.length;) {
    int32_t c = ty_next_char(text, &at);
    unsigned classes = c == '\t' || c == '\n' || c == '\r' ? TY_CHAR_SPACE : ty_char_classes(c);
    if (c != 0xFFFD && !(classes & TY_CHAR_CONTROL))
      ty_append_char(out, classes & TY_CHAR_SPACE ? ' ' : c);
  }
  return TY_OK;
}

// The ranges of the tokenizers library, which begins one block later than Unicode does.
static bool is_ideograph(int32_t c) {
  static const int32_t ranges[][2] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                      {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                      {0x2F800, 0x2FA1F}};
  for (size_t i = 0; i < TY_COUNT(ranges) && c >= ranges[i][0]; i++)
    if (c <= ranges[i][1]) return true;
  return false;
}

STEP(space_ideographs) {
  for (size_t at = 0; at < text.length;) {
    int32_t c = ty_next_char(text, &at);
    bool alone = is_ideograph(c);
    if (alone) ty_append_char(out, ' ');
    ty_append_char(out, c);
    if (alone) ty_append_char(out, ' ');
  }
  return TY_OK;
}

STEP(strip_left) {
  size_t start = ty_skip_run(text, 0, TY_CHAR_SPACE, TY_CHAR_SPACE);
  ty_text_append(out, text.data + start, text.length - start);
  return TY_OK;
}

STEP(strip_right) {
  ty_text_append(out, text.data, ty_trimmed_length(text));
  return TY_OK;
}

STEP(prepend) {
  ty_text_append(out, step->content.data, step->content.length);
  ty_text_append(out, text.data, text.length);
  return TY_OK;
}

static bool overgrown(const ty_text *out, size_t length) {
  return out->length > (length + TY_MAX_TOKEN_BYTES) * MAX_GROWTH;
}

STEP(replace) {
  ty_match match = {0};
  do {
    size_t done = match.end;
    TY_TRY(ty_regex_next(step->regex, text, &match));
    ty_text_append(out, text.data + done, match.start - done);
    if (match.found) ty_text_append(out, step->content.data, step->content.length);
  } while (match.found && !overgrown(out, text.length));
  return TY_OK;
}

static ty_status add_if(bool wanted, ty_tokenizer *t, __typeof__(nfd) *apply) {
  if (!wanted) return TY_OK;
  if (t->normalizer_count == TY_MAX_STEPS)
    return TY_INVALID("it has more than %d steps", TY_MAX_STEPS);
  t->normalizers[t->normalizer_count++].apply = apply;
  return TY_OK;
}

static ty_status read_bert(ty_tokenizer *t, json_t *step) {
  bool lower = ty_field_flag(step, "lowercase", true);
  bool plain = ty_field_flag(step, "strip_accents", lower);
  TY_TRY(add_if(ty_field_flag(step, "clean_text", true), t, clean));
  TY_TRY(add_if(ty_field_flag(step, "handle_chinese_chars", true), t, space_ideographs));
  TY_TRY(add_if(plain, t, nfd));
  TY_TRY(add_if(plain, t, drop_accents));
  return add_if(lower, t, lowercase);
}

ty_status ty_read_normalizer(ty_tokenizer *t, const char *type, json_t *step) {
  static const struct {
    const char *type;
    __typeof__(nfd) *apply;
  } plain[] = {{"NFD", nfd},
               {"NFC", nfc},
               {"NFKD", nfkd},
               {"NFKC", nfkc},
               {"Lowercase", lowercase},
               {"StripAccents", drop_marks}};
  for (size_t i = 0; i < TY_COUNT(plain); i++)
    if (strcmp(type, plain[i].type) == 0) return add_if(true, t, plain[i].apply);
  if (strcmp(type, "BertNormalizer") == 0) return read_bert(t, step);
  if (strcmp(type, "Strip") == 0) {
    TY_TRY(add_if(ty_field_flag(step, "strip_left", true), t, strip_left));
    return add_if(ty_field_flag(step, "strip_right", true), t, strip_right);
  }
  bool replaces = strcmp(type, "Replace") == 0;
  if (!replaces && strcmp(type, "Prepend") != 0) return ty_unsupported_step(type);
  TY_TRY(add_if(true, t, replaces ? replace : prepend));
  ty_normalizer *added = &t->normalizers[t->normalizer_count - 1];
  TY_TRY(ty_field_text(t, step, replaces ? "content" : "prepend", &added->content));
  return replaces ? ty_field_pattern(step, &added->regex) : TY_OK;
}

ty_status ty_normalize(ty_tokenizer *t, ty_chars *text) {
  size_t length = text->length;
  for (int i = 0; i < t->normalizer_count && text->length; i++) {
    ty_text *out = &t->normal[i % 2];
    out->length = 0;
    TY_TRY(t->normalizers[i].apply(&t->normalizers[i], *text, out));
    if (out->failed) return ty_out_of_memory();
    if (overgrown(out, TY_MIN(length, text->length)))
      return ty_fail(TY_RESOURCE_EXHAUSTED, "the normalizer makes the text over %d times longer",
                     MAX_GROWTH);
    *text = ty_span_of(out);
  }
  return TY_OK;
}
