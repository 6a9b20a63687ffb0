// Origins: merging them, rewriting them, and following them from a failure to the script.
#include <limits.h>
#include <stdlib.h>

#include "src/ir/text.h"

enum { MOST_NOTES = 4 };

ty_status ty_op_merge_origin(ty_op *op, const ty_op *other) {
  for (const ty_origin *origin = &other->origin; origin; origin = origin->next) {
    if (origin->op_id == op->origin.op_id) continue;
    ty_origin *copy = ty_arena_copy(&op->block->program->arena, origin, sizeof *origin);
    if (!copy) return ty_out_of_memory();
    const ty_origin *own = op->origin.next;
    op->origin.next = copy;
    if (!own) break; // lists never change, so the rest can be shared
    copy->next = own;
  }
  return TY_OK;
}

static void note_merged(ty_status error, const ty_origin *first) {
  const ty_frame *seen[MOST_NOTES + 1] = {first->stack};
  int count = 1;
  for (const ty_origin *origin = first->next; origin && count <= MOST_NOTES;
       origin = origin->next) {
    bool is_new = origin->stack != NULL;
    for (int i = 0; i < count && is_new; i++)
      is_new =
          !seen[i] || seen[i]->file != origin->stack->file || seen[i]->line != origin->stack->line;
    if (is_new) {
      seen[count++] = origin->stack;
      ty_add_note(error, "also at", origin->stack);
    }
  }
}

ty_status ty_error_locate(ty_status error, const ty_op *op) {
  if (!ty_error_is_open(error) || error->is_located) return error;
  const ty_origin *origin = &op->origin;
  ty_text text = {0};
  const char *name = ty_built_write(&text, op->block->program, origin->op_id);
  if (!name) {
    name = op->def->name;
    ty_op_write(&text, op);
  }
  ty_blame(error, origin->call ? origin->call : name);
  error->op = ty_error_keep(error, name);
  error->is_located = true;
  error->frames = ty_error_keep_frames(error, origin->stack);
  error->layer = ty_error_keep(error, origin->layer);
  error->backward = origin->backward;
  error->op_id = origin->op_id;
  error->op_text = ty_error_keep(error, text.data);
  ty_text_free(&text);
  note_merged(error, origin);
  return error;
}

// Splits "FILE:LINE: in ROLE 'NAME'". Any part after the file may be missing.
static bool parse_frame(ty_program *program, const char *text, ty_frame *frame) {
  const char *end = text + strlen(text), *role = strstr(text, ": in ");
  if (role) {
    const char *name = strstr(role, " '"), *role_end = end;
    if (name && end - name >= 3 && end[-1] == '\'') {
      role_end = name;
      frame->name = ty_intern_string(program, name + 2, end - name - 3);
      if (!frame->name) return false;
    }
    frame->role = ty_intern_string(program, role + 5, TY_MAX(role_end - role - 5, 0));
    if (!frame->role) return false;
    end = role;
  }
  const char *digits = end;
  while (digits > text && digits[-1] >= '0' && digits[-1] <= '9') digits--;
  long line = digits < end && digits > text && digits[-1] == ':' && *digits != '0'
                  ? strtol(digits, NULL, 10)
                  : 0;
  if (line > 0 && line <= INT_MAX) {
    frame->line = (int)line;
    end = digits - 1;
  }
  frame->file = ty_intern_string(program, text, end - text);
  return frame->file != NULL;
}

// A line that the op's stack had before keeps its text.
static const char *known_source(const ty_frame *stack, const ty_frame *frame) {
  while (stack && (stack->line != frame->line || strcmp(stack->file, frame->file) != 0))
    stack = stack->caller;
  return stack ? stack->source : NULL;
}

ty_status ty_op_set_callstack(ty_op *op, const char *const *lines, size_t count) {
  ty_program *program = op->block->program;
  const ty_frame *stack = NULL;
  while (count--) {
    ty_frame frame = {.caller = stack};
    if (!parse_frame(program, lines[count], &frame)) return ty_out_of_memory();
    frame.source = known_source(op->origin.stack, &frame);
    stack = ty_intern_frame(program, &frame);
    if (!stack) return ty_out_of_memory();
  }
  op->origin.stack = stack;
  if (op->origin.op_id != op->id) return TY_OK;
  for (ty_op *derived = op->next_derived; derived; derived = derived->next_derived)
    derived->origin.stack = stack;
  return TY_OK;
}
