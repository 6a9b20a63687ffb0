// The text of an error, as users read it.
#include <inttypes.h>
#include <string.h>

#include "src/base/printable.h"
#include "src/base/status.h"

enum { INNER_FRAMES = 8, OUTER_FRAMES = 3, LONGEST_SOURCE = 200 };

static void write_place(ty_text *out, const ty_frame *frame) {
  ty_text_add_printable(out, frame->file);
  if (frame->line) ty_text_printf(out, ":%d", frame->line);
}

void ty_frame_write(ty_text *out, const ty_frame *frame, const char *separator) {
  write_place(out, frame);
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
    write_place(out, first);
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
    write_place(out, note->frame);
    write_source(out, note->frame, 15);
  }
  write_stack(out, error->op_id ? "built at" : "called at", error->frames);
  write_stack(out, "run from", error->run_from);
}
