// Propagates lineages through a program that runs: from its inputs, variables and constants to its
// results, and to the state that it assigns. A parameter inherits no lineage from what is assigned
// to it.
#pragma once

#include "src/ir/ir.h"

// A value that enters a program from outside.
typedef struct ty_entry {
  int32_t id;
  ty_provenance from;
} ty_entry;

typedef TY_VEC(ty_entry) ty_entries;

typedef struct ty_flow_request {
  const ty_program *program;
  size_t n_ops; // only the ops with ids up to this one take part
  const ty_entry *inputs;
  size_t n_inputs;
  const int32_t *results;
  size_t n_results;
  ty_program *lines; // keeps the lines at which parameters are used
} ty_flow_request;

typedef struct ty_state_lineage {
  ty_variable *variable; // the program holds it
  ty_lineage *lineage;
} ty_state_lineage;

// The cached lineages of one program. They are computed again only when the request or a lineage
// differs, so a warm run costs one comparison. A zeroed flow is empty.
typedef struct ty_flow {
  bool is_known;
  ty_entries inputs, results;
  TY_VEC(ty_state_lineage) reads, writes;
} ty_flow;

ty_status ty_flow_find(ty_flow *flow, const ty_flow_request *request);
// Gives the variables their lineages, after a run that has written them.
void ty_flow_commit(const ty_flow *flow);
void ty_flow_free(ty_flow *flow);

// Takes a reference to the lineage.
ty_status ty_entries_add(ty_entries *entries, int32_t id, ty_provenance from);
void ty_entries_free(ty_entries *entries);
