// Pre-tokenizers: each step cuts a piece of text, and hands the parts to the next.
#include "src/formats/tokenizer/parts.h"

static size_t one_of(ty_chars text, size_t at, unsigned classes) {
  size_t end = at;
  return ty_char_classes(ty_next_char(text, &end)) & classes ? end : at;
}

static size_t scan_space(ty_chars text, size_t at) { return one_of(text, at, TY_CHAR_SPACE); }
static size_t scan_digit(ty_chars text, size_t at) { return one_of(text, at, TY_CHAR_NUMBER); }
static size_t scan_sign(ty_chars text, size_t at) { return one_of(text, at, TY_CHAR_PUNCTUATION); }
static size_t scan_all(ty_chars text, size_t at) { return text.length; }

// \w+|[^\w\s]+
static size_t scan_word(ty_chars text, size_t at) {
  unsigned mask = TY_CHAR_WORD | TY_CHAR_SPACE, classes = ty_classes_at(text, at) & mask;
  return classes & TY_CHAR_SPACE ? at : ty_skip_run(text, at, mask, classes);
}

// GPT-2's words: a contraction; or a run of letters, of numbers or of other signs, with the blank
// before it; or a run of spaces, less the last if a word follows.
static size_t scan_gpt2(ty_chars text, size_t at) {
  static const char *const endings[] = {"s", "t", "re", "ve", "m", "ll", "d"};
  for (size_t i = 0; text.data[at] == '\'' && i < TY_COUNT(endings); i++) {
    size_t length = strlen(endings[i]);
    if (length < text.length - at && memcmp(text.data + at + 1, endings[i], length) == 0)
      return at + 1 + length;
  }
  size_t first = at + (text.data[at] == ' ' && at + 1 < text.length);
  unsigned mask = TY_CHAR_LETTER | TY_CHAR_NUMBER | TY_CHAR_SPACE;
  unsigned classes = ty_classes_at(text, first) & mask;
  size_t end = ty_skip_run(text, first, mask, classes), last = ty_char_before(text, end);
  return classes == TY_CHAR_SPACE && end < text.length && last > at ? last : end;
}

static ty_status next_match(const ty_splitter *step, ty_chars text, ty_match *match) {
  if (step->regex) return ty_regex_next(step->regex, text, match);
  size_t at = match->end, end = at;
  while (at < text.length && (end = step->scan(text, at)) == at) ty_next_char(text, &at);
  *match = (ty_match){at, TY_MAX(at, end), at < text.length};
  return TY_OK;
}

// Byte-level vocabularies write each byte as a visible character: itself if it is one, and
// otherwise the next from U+0100 up.
static ty_chars spell_bytes(ty_chars text, ty_text *out) {
  out->length = 0;
  for (size_t i = 0; i < text.length; i++) {
    int32_t c = (uint8_t)text.data[i];
    if (c <= ' ') c += 0x100;
    else if (c >= 0x7F && c <= 0xA0) c += 0x121 - 0x7F;
    else if (c == 0xAD) c = 0x143;
    ty_append_char(out, c);
  }
  return ty_span_of(out);
}

static ty_status split(ty_tokenizer *t, int index, ty_chars text);

// The part that is being gathered, and whether its last stretch was a match.
typedef struct part {
  ty_chars text;
  bool matched;
} part;

static ty_status hand_on(ty_tokenizer *t, int index, part done) {
  const ty_splitter *step = &t->splitters[index];
  if (!done.text.length || (done.matched && step->behavior == TY_REMOVED)) return TY_OK;
  return split(t, index + 1, step->byte_level ? spell_bytes(done.text, &t->spelt) : done.text);
}

static ty_status gather(ty_tokenizer *t, int index, part *held, part next) {
  ty_behavior behavior = t->splitters[index].behavior;
  bool joins = next.matched == held->matched
                   ? behavior == TY_CONTIGUOUS
                   : behavior == (next.matched ? TY_MERGED_WITH_PREVIOUS : TY_MERGED_WITH_NEXT);
  if (joins) next.text = (ty_chars){held->text.data, held->text.length + next.text.length};
  else TY_TRY(hand_on(t, index, *held));
  *held = next;
  return TY_OK;
}

static ty_status split(ty_tokenizer *t, int index, ty_chars text) {
  if (index == t->splitter_count) return t->model(t, text);
  const ty_splitter *step = &t->splitters[index];
  if (step->prefix_space && text.length && text.data[0] != ' ') {
    t->spaced.length = 0;
    ty_text_add(&t->spaced, " ");
    ty_text_append(&t->spaced, text.data, text.length);
    text = ty_span_of(&t->spaced);
  }
  part held = {ty_slice(text, 0, 0), false};
  ty_match match = {0};
  do {
    size_t done = match.end;
    TY_TRY(next_match(step, text, &match));
    part gap = {ty_slice(text, done, match.start), step->invert};
    part found = {ty_slice(text, match.start, match.end), !step->invert};
    if (gap.text.length) TY_TRY(gather(t, index, &held, gap));
    if (match.found) TY_TRY(gather(t, index, &held, found));
  } while (match.found);
  return hand_on(t, index, held);
}

ty_status ty_split_words(ty_tokenizer *t, ty_chars text) { return split(t, 0, text); }

static ty_status add(ty_tokenizer *t, ty_splitter step) {
  if (t->splitter_count == TY_MAX_STEPS)
    return TY_INVALID("it has more than %d steps", TY_MAX_STEPS);
  t->splitters[t->splitter_count++] = step;
  return TY_OK;
}

static ty_status add_scan(ty_tokenizer *t, size_t (*scan)(ty_chars, size_t), ty_behavior behavior) {
  return add(t, (ty_splitter){.scan = scan, .behavior = behavior});
}

static ty_status read_behavior(json_t *step, ty_behavior *behavior) {
  static const char *const names[] = {"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext",
                                      "Contiguous"};
  json_t *given = json_object_get(step, "behavior");
  const char *name = given ? ty_json_span(given).data : names[TY_ISOLATED];
  for (*behavior = 0; *behavior < TY_COUNT(names); ++*behavior)
    if (strcmp(name, names[*behavior]) == 0) return TY_OK;
  return TY_INVALID("unknown behavior '%.100s'", name);
}

static ty_status read_byte_level(ty_tokenizer *t, json_t *step) {
  for (int i = 0; i < t->splitter_count; i++)
    if (t->splitters[i].byte_level) return ty_unsupported_step("a second ByteLevel");
  return add(t, (ty_splitter){.scan = ty_field_flag(step, "use_regex", true) ? scan_gpt2 : scan_all,
                              .behavior = TY_ISOLATED,
                              .prefix_space = ty_field_flag(step, "add_prefix_space", true),
                              .byte_level = true});
}

ty_status ty_read_splitter(ty_tokenizer *t, const char *type, json_t *step) {
  ty_behavior behavior;
  TY_TRY(read_behavior(step, &behavior));
  if (strcmp(type, "ByteLevel") == 0) return read_byte_level(t, step);
  if (strcmp(type, "WhitespaceSplit") == 0) return add_scan(t, scan_space, TY_REMOVED);
  if (strcmp(type, "Punctuation") == 0) return add_scan(t, scan_sign, behavior);
  if (strcmp(type, "Whitespace") == 0)
    return add(t, (ty_splitter){.scan = scan_word, .behavior = TY_REMOVED, .invert = true});
  if (strcmp(type, "Digits") == 0) {
    bool apart = ty_field_flag(step, "individual_digits", false);
    return add_scan(t, scan_digit, apart ? TY_ISOLATED : TY_CONTIGUOUS);
  }
  if (strcmp(type, "BertPreTokenizer") == 0) {
    TY_TRY(add_scan(t, scan_space, TY_REMOVED));
    return add_scan(t, scan_sign, TY_ISOLATED);
  }
  if (strcmp(type, "Split") != 0) return ty_unsupported_step(type);
  TY_TRY(add(t, (ty_splitter){.behavior = behavior, .invert = ty_field_flag(step, "invert", 0)}));
  return ty_field_pattern(step, &t->splitters[t->splitter_count - 1].regex);
}
