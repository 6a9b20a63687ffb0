#include "src/grad/flow.h"

#include "src/grad/activity.h"

ty_status ty_entries_add(ty_entries *entries, int32_t id, ty_provenance from) {
  if (!TY_VEC_PUSH(entries, (ty_entry){id, from})) return ty_out_of_memory();
  ty_lineage_retain(from.lineage);
  return TY_OK;
}

void ty_entries_free(ty_entries *entries) {
  while (entries->count) ty_lineage_release(TY_VEC_POP(entries).from.lineage);
  TY_VEC_FREE(entries);
}

void ty_flow_free(ty_flow *flow) {
  ty_entries_free(&flow->inputs);
  ty_entries_free(&flow->results);
  while (flow->reads.count) ty_lineage_release(TY_VEC_POP(&flow->reads).lineage);
  while (flow->writes.count) ty_lineage_release(TY_VEC_POP(&flow->writes).lineage);
  TY_VEC_FREE(&flow->reads);
  TY_VEC_FREE(&flow->writes);
  flow->is_known = false;
}

void ty_flow_commit(const ty_flow *flow) {
  for (size_t i = 0; i < flow->writes.count; i++)
    ty_lineage_set(&flow->writes.items[i].variable->from.lineage, flow->writes.items[i].lineage);
}

static bool has_same_inputs(const ty_flow *flow, const ty_flow_request *request) {
  const ty_entry *known = flow->inputs.items;
  size_t count = 0;
  for (size_t i = 0; i < request->n_inputs; i++) {
    const ty_entry *given = &request->inputs[i];
    if (!given->from.lineage) continue;
    if (count == flow->inputs.count || known[count].id != given->id ||
        !ty_lineage_equals(known[count].from.lineage, given->from.lineage))
      return false;
    count++;
  }
  return count == flow->inputs.count;
}

static bool is_current(const ty_flow *flow, const ty_flow_request *request) {
  if (!flow->is_known || flow->results.count != request->n_results) return false;
  for (size_t i = 0; i < request->n_results; i++)
    if (flow->results.items[i].id != request->results[i]) return false;
  for (size_t i = 0; i < flow->reads.count; i++) {
    const ty_state_lineage *read = &flow->reads.items[i];
    if (!ty_lineage_equals(read->lineage, read->variable->from.lineage)) return false;
  }
  return has_same_inputs(flow, request);
}

typedef struct spreader {
  ty_walk walk;
  ty_lineage **lineages; // by the id of each value
  ty_lineage *carried;   // the lineage that the walk is propagating
  bool has_grown;
  ty_status status;
} spreader;

static void receive(ty_walk *walk, ty_value *x) {
  spreader *s = (spreader *)walk;
  if (s->status || ty_lineage_includes(s->lineages[x->id], s->carried)) return;
  s->has_grown = true;
  s->status = ty_lineage_add(&s->lineages[x->id], s->carried);
}

// The variable of a `variable`, an `assign` or a `store`, if that is state and holds floats.
static ty_variable *float_state_of(const ty_op *op) {
  ty_variable *variable = ty_op_variable(op);
  return !variable->is_parameter && ty_is_float(variable->value.type.dtype) ? variable : NULL;
}

static bool assigns_state(const ty_op *op) { return ty_is_assignment(op) && float_state_of(op); }

// Whether an op reads a variable again after a break, and so continues the earlier value.
static bool is_rereading(const ty_op *op) {
  const ty_op *user = ty_only_user(op->out[0]);
  return ty_op_is(user, TY_OP_assign) && user->in[1] == op->out[0] && !ty_is_assignment(user);
}

static ty_status seed(ty_flow *flow, ty_program *lines, const ty_op *op, ty_lineage **lineages) {
  if (op->n_out && op->out[0]->from.lineage)
    ty_lineage_set(&lineages[op->out[0]->id], op->out[0]->from.lineage);
  if (!ty_op_is(op, TY_OP_variable) || is_rereading(op)) return TY_OK;
  ty_variable *variable = ty_op_variable(op);
  ty_lineage *lineage = variable->from.lineage;
  if (variable->is_parameter) {
    TY_TRY(ty_variable_use(variable, ty_keep_line(lines, op->origin.stack), &lineage));
  } else if (float_state_of(op)) {
    if (!TY_VEC_PUSH(&flow->reads, (ty_state_lineage){variable, lineage}))
      return ty_out_of_memory();
    ty_lineage_retain(lineage);
  }
  ty_lineage_set(&lineages[op->out[0]->id], lineage);
  return TY_OK;
}

static void spread_through(spreader *s, const ty_op *op) {
  bool replaces = assigns_state(op);
  for (int i = replaces; i < op->n_in; i++) {
    s->carried = ty_lineage_retain(s->lineages[op->in[i]->id]);
    if (!s->carried) continue;
    if (replaces) receive(&s->walk, op->out[0]);
    else ty_follow_use(&s->walk, op, i);
    ty_lineage_release(s->carried);
  }
}

// Only blocks have operands that come after their users.
static ty_status spread(const ty_flow_request *request, ty_lineage **lineages) {
  spreader s = {{receive}, lineages};
  bool has_blocks = false;
  do {
    s.has_grown = false;
    for (size_t i = 0; i < request->n_ops; i++) {
      const ty_op *op = request->program->ops.items[i];
      if (!op) continue;
      has_blocks |= op->n_blocks > 0;
      spread_through(&s, op);
    }
  } while (has_blocks && s.has_grown && !s.status);
  return s.status;
}

static ty_status note_write(ty_flow *flow, const ty_op *op, ty_lineage *const *lineages) {
  bool is_store = ty_op_is(op, TY_OP_store) && op->n_in == 1 && float_state_of(op);
  if (op->block->owner || !(is_store || assigns_state(op))) return TY_OK;
  ty_lineage *lineage = lineages[op->in[op->n_in - 1]->id];
  if (!TY_VEC_PUSH(&flow->writes, (ty_state_lineage){ty_op_variable(op), lineage}))
    return ty_out_of_memory();
  ty_lineage_retain(lineage);
  return TY_OK;
}

static ty_status find(ty_flow *flow, const ty_flow_request *request, ty_lineage **lineages) {
  ty_op *const *ops = request->program->ops.items;
  for (size_t i = 0; i < request->n_inputs; i++) {
    ty_entry input = request->inputs[i];
    if (!input.from.lineage) continue;
    TY_TRY(ty_entries_add(&flow->inputs, input.id, input.from));
    ty_lineage_set(&lineages[input.id], input.from.lineage);
  }
  for (size_t i = 0; i < request->n_ops; i++)
    if (ops[i]) TY_TRY(seed(flow, request->lines, ops[i], lineages));
  TY_TRY(spread(request, lineages));
  for (size_t i = 0; i < request->n_ops; i++)
    if (ops[i]) TY_TRY(note_write(flow, ops[i], lineages));
  for (size_t i = 0; i < request->n_results; i++) {
    int32_t id = request->results[i];
    TY_TRY(ty_entries_add(&flow->results, id, (ty_provenance){lineages[id]}));
  }
  return TY_OK;
}

ty_status ty_flow_find(ty_flow *flow, const ty_flow_request *request) {
  if (is_current(flow, request)) return TY_OK;
  ty_flow_free(flow);
  int32_t count = request->program->n_values;
  ty_lineage **lineages = ty_alloc_zeroed(count + 1, sizeof(ty_lineage *));
  if (!lineages) return ty_out_of_memory();
  ty_status status = find(flow, request, lineages);
  for (int32_t i = 0; i < count; i++) ty_lineage_release(lineages[i]);
  ty_free(lineages);
  flow->is_known = !status;
  return status;
}
