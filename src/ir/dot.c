// A program as a Graphviz graph: a node for each op, and a cluster for each block.
#include <inttypes.h>

#include "src/base/text.h"
#include "src/ir/redact.h"
#include "src/ir/text.h"

enum { LONGEST_LINE = 100 };

// One line of a label, flush left. Graphviz reads entities in labels, and wants UTF-8.
static void write_line(ty_text *out, const char *line) {
  const unsigned char *at = (const unsigned char *)line;
  for (int count = 0; *at && count < LONGEST_LINE; count++) {
    bool is_control;
    int length = ty_next_character((const char *)at, &is_control);
    if (*at == '"' || *at == '\\') ty_text_printf(out, "\\%c", *at);
    else if (*at == '&') ty_text_add(out, "&amp;");
    else if (*at == '\t') ty_text_add(out, " ");
    else if (is_control || !ty_character_length(at)) ty_text_add(out, "?");
    else ty_text_append(out, (const char *)at, length);
    at += length;
  }
  ty_text_add(out, *at ? "...\\l" : "\\l");
}

static void flush_line(ty_text *out, ty_text *line) {
  out->failed |= line->failed;
  write_line(out, ty_text_string(line));
  ty_text_free(line);
}

static void write_node(ty_text *out, const ty_op *op, int indent) {
  const ty_frame *frame = op->origin.stack;
  ty_text line = {0};
  ty_text_printf(out, "%*sop%" PRId64 " [label=\"", indent, "", op->id);
  ty_op_write(&line, op);
  flush_line(out, &line);
  if (frame && op->next) {
    ty_text_add(&line, ty_redact_path(frame->file));
    if (frame->line) ty_text_printf(&line, ":%d", frame->line);
    if (op->origin.backward) ty_text_add(&line, " (backward)");
    flush_line(out, &line);
    if (frame->source) ty_redact_source(&line, frame->source + strspn(frame->source, " \t"));
    if (line.length || line.failed) flush_line(out, &line);
    ty_text_free(&line);
  }
  ty_text_printf(out, "\"%s];\n", op->origin.backward ? ", style=dashed" : "");
}

static const char *title(const ty_op *op, int block) {
  if (ty_op_is(op, TY_OP_if)) return block ? "else" : "then";
  if (ty_op_is(op, TY_OP_while)) return block ? "body" : "test";
  return "group";
}

static void write_nodes(ty_text *out, const ty_block *block, int indent) {
  for (const ty_op *op = block->first; op; op = op->next) {
    write_node(out, op, indent);
    for (int i = 0; i < op->n_blocks; i++) {
      ty_text_printf(out, "%*ssubgraph cluster_%" PRId64 "_%d {\n", indent, "", op->id, i + 1);
      ty_text_printf(out, "%*slabel=\"%s of #%" PRId64 "\";\n", indent + 2, "", title(op, i),
                     op->id);
      write_nodes(out, op->blocks[i], indent + 2);
      ty_text_printf(out, "%*s}\n", indent, "");
    }
  }
}

static void write_edge(ty_text *out, const ty_op *from, const ty_op *to, bool dotted) {
  ty_text_printf(out, "  op%" PRId64 " -> op%" PRId64 "%s;\n", from->id, to->id,
                 dotted ? " [style=dotted]" : "");
}

// Edges come after all clusters, since an edge inside one would draw both its ends into it.
void ty_program_write_dot(ty_text *out, const ty_program *program) {
  ty_text_add(out, "digraph program {\n  node [shape=box, fontname=\"monospace\"];\n");
  write_nodes(out, &program->body, 2);
  for (const ty_op *op = program->body.first; op; op = ty_op_following(op)) {
    for (int i = 0; i < op->n_in; i++) {
      const ty_value *value = op->in[i];
      write_edge(out, value->def ? value->def : value->block->owner, op, !value->def);
    }
    if (!op->next && op->block->owner) write_edge(out, op, op->block->owner, true);
  }
  ty_text_add(out, "}\n");
}
