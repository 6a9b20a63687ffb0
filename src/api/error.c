// Errors, as hosts read them.
#include "src/api/objects.h"

_Static_assert((int)TYCHO_INTERNAL == TY_INTERNAL && (int)TYCHO_EXTERNAL == TY_EXTERNAL &&
                   TY_INTERNAL + 1 == TY_ERROR_KIND_COUNT,
               "the public kinds are the core's");

// It has no status, as that of the core is not a constant.
static tycho_error no_memory = {.report = "ResourceExhausted: out of memory"};

tycho_error *ty_api_error(ty_status status) {
  if (!status) return NULL;
  if (!ty_error_is_open(status)) return &no_memory;
  ty_text text = {0};
  ty_error_write(&text, status);
  const char *report = text.failed ? NULL : ty_error_keep(status, ty_text_string(&text));
  ty_text_free(&text);
  tycho_error *error = report ? TY_NEW(&status->arena, tycho_error, 1) : NULL;
  if (!error) return ty_error_free(status), &no_memory;
  *error = (tycho_error){status, report};
  return error;
}

tycho_error *ty_api_error_in(const char *function, ty_status status) {
  return ty_api_error(status && !status->op ? ty_prefix(status, "%s: ", function) : status);
}

static const ty_error *facts(const tycho_error *error) {
  static const ty_error none = {.kind = TY_INVALID_ARGUMENT};
  return !error ? &none : error->status ? error->status : ty_out_of_memory();
}

tycho_error_kind tycho_error_kind_of(const tycho_error *error) {
  return (tycho_error_kind)facts(error)->kind;
}

const char *tycho_error_message(const tycho_error *error) { return facts(error)->message; }
const char *tycho_error_report(const tycho_error *error) { return error ? error->report : NULL; }
const char *tycho_error_op(const tycho_error *error) { return facts(error)->op; }
int64_t tycho_error_op_id(const tycho_error *error) { return facts(error)->op_id; }

const char *tycho_error_file(const tycho_error *error) {
  return facts(error)->frames ? facts(error)->frames->file : NULL;
}

int tycho_error_line(const tycho_error *error) {
  return facts(error)->frames ? facts(error)->frames->line : 0;
}

void tycho_error_free(tycho_error *error) {
  if (error) ty_error_free(error->status);
}
