// Reading the settings of a tokenizer's components.
#include "src/formats/tokenizer/parts.h"

ty_chars ty_json_span(json_t *string) {
  return (ty_chars){json_is_string(string) ? json_string_value(string) : "",
                    json_string_length(string)};
}

bool ty_field_flag(json_t *object, const char *key, bool absent) {
  json_t *value = json_object_get(object, key);
  return json_is_boolean(value) ? json_is_true(value) : absent;
}

ty_status ty_field_text(ty_tokenizer *t, json_t *object, const char *key, ty_chars *text) {
  json_t *value = json_object_get(object, key);
  *text = ty_json_span(value);
  if ((value && !json_is_null(value) && !json_is_string(value)) ||
      text->length > TY_MAX_TOKEN_BYTES)
    return TY_INVALID("'%s' must be a string of at most %d bytes", key, TY_MAX_TOKEN_BYTES);
  text->data = ty_arena_substring(&t->arena, text->data, text->length);
  return text->data ? TY_OK : ty_out_of_memory();
}

ty_status ty_field_pattern(json_t *object, ty_regex **regex) {
  json_t *pattern = json_object_get(object, "pattern");
  json_t *literal = json_object_get(pattern, "String");
  json_t *source = literal ? literal : json_object_get(pattern, "Regex");
  if (!json_is_string(source)) return TY_INVALID("'pattern' must hold a String or a Regex");
  return ty_regex_compile(ty_json_span(source), literal != NULL, regex);
}

ty_status ty_read_steps(ty_tokenizer *t, json_t *component, const char *list, ty_step_reader read) {
  if (!component || json_is_null(component)) return TY_OK;
  const char *type = json_string_value(json_object_get(component, "type"));
  if (!type) return TY_INVALID("it has no type");
  if (strcmp(type, "Sequence") != 0) return read(t, type, component);
  json_t *steps = json_object_get(component, list);
  if (!json_is_array(steps)) return TY_INVALID("a Sequence must have a list of '%s'", list);
  for (size_t i = 0; i < json_array_size(steps); i++)
    TY_TRY(ty_read_steps(t, json_array_get(steps, i), list, read));
  return TY_OK;
}

ty_status ty_unsupported_step(const char *type) {
  return ty_hint(ty_fail(TY_UNIMPLEMENTED, "%.100s is not supported", type),
                 "Tycho reads byte-level BPE and WordPiece tokenizers");
}
