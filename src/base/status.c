// Making errors and adding facts to them. All text enters an error here, and loses its control
// codes.
#include "src/base/status.h"

#include <inttypes.h>
#include <string.h>

#include "src/base/alloc.h"
#include "src/base/text.h"

static ty_error no_memory = {.kind = TY_RESOURCE_EXHAUSTED, .message = "out of memory"};

ty_status ty_out_of_memory(void) { return &no_memory; }

bool ty_error_is_open(const ty_error *error) { return error && error != &no_memory; }

static const char *keep(ty_error *error, const char *string, bool keeps_lines, const char *suffix) {
  ty_text text = {0};
  ty_text_append_printable(&text, string, strlen(string), keeps_lines);
  ty_text_add(&text, suffix);
  const char *kept = text.failed ? NULL : ty_arena_string(&error->arena, text.data);
  ty_text_free(&text);
  return kept;
}

const char *ty_error_keep(ty_error *error, const char *string) {
  return string ? keep(error, string, true, "") : NULL;
}

TY_PRINTF(2, 0)
static const char *keep_format(ty_error *error, const char *format, va_list args,
                               const char *suffix) {
  // Only the words of another program, such as a compiler's log, may take several lines.
  bool keeps_lines = error->kind == TY_EXTERNAL && !error->message;
  ty_text text = {0};
  ty_text_vprintf(&text, format, args);
  const char *kept = text.failed ? NULL : keep(error, ty_text_string(&text), keeps_lines, suffix);
  ty_text_free(&text);
  return kept;
}

ty_status ty_fail(ty_error_kind kind, const char *format, ...) {
  ty_error *error = ty_alloc_zeroed(1, sizeof *error);
  if (!error) return &no_memory;
  va_list args;
  va_start(args, format);
  error->kind = kind;
  error->message = keep_format(error, format, args, "");
  va_end(args);
  if (error->message) return error;
  ty_error_free(error);
  return &no_memory;
}

ty_status ty_hint(ty_status error, const char *format, ...) {
  if (!ty_error_is_open(error)) return error;
  va_list args;
  va_start(args, format);
  error->hint = keep_format(error, format, args, "");
  va_end(args);
  return error;
}

ty_status ty_hint_nearest(ty_status error, const ty_suggestion *suggestion) {
  return suggestion->best ? ty_hint(error, "did you mean '%s'?", suggestion->best) : error;
}

ty_status ty_prefix(ty_status error, const char *format, ...) {
  if (!ty_error_is_open(error)) return error;
  va_list args;
  va_start(args, format);
  const char *message = keep_format(error, format, args, error->message);
  va_end(args);
  if (message) error->message = message;
  return error;
}

ty_status ty_blame(ty_status error, const char *op) {
  if (!ty_error_is_open(error) || error->op) return error;
  error->op = ty_error_keep(error, op);
  return ty_prefix(error, "%s: ", op);
}

static ty_frame *keep_frame(ty_error *error, const ty_frame *frame) {
  ty_frame *copy = TY_NEW(&error->arena, ty_frame, 1);
  if (!copy) return NULL;
  *copy = (ty_frame){.file = ty_error_keep(error, frame->file),
                     .role = ty_error_keep(error, frame->role),
                     .name = ty_error_keep(error, frame->name),
                     .source = ty_error_keep(error, frame->source),
                     .line = frame->line,
                     .skipped = frame->skipped};
  return copy->file ? copy : NULL;
}

const ty_frame *ty_error_keep_frames(ty_error *error, const ty_frame *frames) {
  const ty_frame *first = NULL, **link = &first;
  for (ty_frame *copy; frames && (copy = keep_frame(error, frames)); frames = frames->caller) {
    *link = copy;
    link = &copy->caller;
  }
  return first;
}

ty_status ty_add_note(ty_status error, const char *label, const ty_frame *frame) {
  if (!ty_error_is_open(error) || !frame) return error;
  ty_note *note = TY_NEW(&error->arena, ty_note, 1), **link = &error->notes;
  if (!note) return error;
  *note = (ty_note){.label = ty_error_keep(error, label), .frame = keep_frame(error, frame)};
  while (*link) link = &(*link)->next;
  if (note->label && note->frame) *link = note;
  return error;
}

const char *ty_error_kind_name(ty_error_kind kind) {
  static const char *const names[TY_ERROR_KIND_COUNT] = {
      "InvalidArgument",   "OutOfRange",    "NotFound",   "AlreadyExists", "PreconditionNotMet",
      "ResourceExhausted", "Unimplemented", "NotANumber", "Interrupted",   "EOF",
      "External",          "Internal"};
  return names[kind];
}

ty_error_kind ty_error_kind_named(const char *name) {
  ty_error_kind kind = 0;
  while (kind < TY_INTERNAL && strcmp(name, ty_error_kind_name(kind)) != 0) kind++;
  return kind;
}

void ty_error_free(ty_status error) {
  if (!ty_error_is_open(error)) return;
  ty_arena_free(&error->arena);
  ty_free(error);
}

// The text of an error, as users read it.

enum { INNER_FRAMES = 8, OUTER_FRAMES = 3, LONGEST_SOURCE = 200 };

static void write_location(ty_text *out, const ty_frame *frame) {
  ty_text_add_printable(out, frame->file);
  if (frame->line) ty_text_printf(out, ":%d", frame->line);
}

void ty_frame_write(ty_text *out, const ty_frame *frame, const char *separator) {
  write_location(out, frame);
  ty_text rest = {0};
  if (frame->role) ty_text_printf(&rest, "%sin %s", separator, frame->role);
  if (frame->name) ty_text_printf(&rest, " '%s'", frame->name);
  ty_text_add_printable(out, ty_text_string(&rest));
  out->failed |= rest.failed;
  ty_text_free(&rest);
}

static void start_row(ty_text *out, const char *label) { ty_text_printf(out, "\n  %-9s ", label); }

static void write_source(ty_text *out, const ty_frame *frame, int indent) {
  if (!frame->source) return;
  size_t length = strlen(frame->source), shown = length;
  if (length > LONGEST_SOURCE)
    for (shown = LONGEST_SOURCE; shown && (frame->source[shown] & 0xC0) == 0x80;) shown--;
  ty_text_printf(out, "\n%*d | ", indent, frame->line);
  ty_text_append_printable(out, frame->source, shown, false);
  if (shown < length) ty_text_add(out, " ...");
}

static void write_stack(ty_text *out, const char *label, const ty_frame *frames) {
  int count = 0, hidden = 0, at = 0;
  for (const ty_frame *frame = frames; frame; frame = frame->caller) count++;
  for (const ty_frame *frame = frames; frame; frame = frame->caller, at++) {
    if (count > INNER_FRAMES + OUTER_FRAMES + 1 && at >= INNER_FRAMES &&
        at < count - OUTER_FRAMES) {
      hidden += 1 + frame->skipped;
      continue;
    }
    if (hidden) {
      start_row(out, "");
      ty_text_printf(out, "... %d more frames", hidden);
    }
    start_row(out, at ? "" : label);
    ty_frame_write(out, frame, " ");
    hidden = frame->skipped;
  }
}

static void write_row(ty_text *out, const char *label, const char *value) {
  if (!value) return;
  start_row(out, label);
  ty_text_add_printable(out, value);
}

static void write_op(ty_text *out, const ty_error *error) {
  if (error->op_id) {
    start_row(out, "IR op");
    ty_text_printf(out, "#%" PRId64 ": %s", error->op_id, error->op_text ? error->op_text : "?");
  }
  if (error->backward) write_row(out, "phase", "backward: in the gradient of this line");
  if (error->iteration) {
    start_row(out, "iteration");
    ty_text_printf(out, "%" PRId64, error->iteration);
  }
  if (error->instruction) {
    start_row(out, "ran as");
    ty_text_printf(out, "instruction %" PRId64 ": %s", error->instruction,
                   error->instruction_text ? error->instruction_text : "?");
  }
}

void ty_error_write(ty_text *out, const ty_error *error) {
  const ty_frame *first = error->frames;
  if (first && first->line) {
    write_location(out, first);
    ty_text_add(out, ": ");
  }
  ty_text_printf(out, "%s: %s", ty_error_kind_name(error->kind), error->message);
  if (first) write_source(out, first, 5);
  if (first && !first->line) write_row(out, "line", "unknown: the bytecode was stripped");
  write_row(out, "hint", error->hint);
  write_row(out, "layer", error->layer);
  write_op(out, error);
  for (const ty_note *note = error->notes; note; note = note->next) {
    start_row(out, note->label);
    write_location(out, note->frame);
    write_source(out, note->frame, 15);
  }
  write_stack(out, error->op_id ? "built at" : "called at", error->frames);
  write_stack(out, "run from", error->run_from);
}
