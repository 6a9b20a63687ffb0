// Computing ops on constants as the program is compiled.
#include "src/passes/rules.h"
#include "src/runtime/finite.h"

enum { LARGEST_FOLDED = 1024, MOST_FOLDED_OPERANDS = 8 };

static bool is_small_and_constant(const ty_match *m) {
  const ty_op *op = m->root;
  for (int i = 0; i < op->n_in; i++)
    if (!op->in[i]->tensor.data) return false;
  int64_t count = ty_numel(ty_type_of(ROOT));
  return op->n_in <= MOST_FOLDED_OPERANDS && op->n_out == 1 && op->def->infer &&
         !(op->def->traits & (TY_ANY_KIND | TY_UNIQUE | TY_TRANSFERS)) && count >= 0 &&
         (count <= LARGEST_FOLDED || op->def->view);
}

// An op that fails is left for the run, which reports the fault in the order of the program. So is
// one that gives a NaN, for `check_nan`.
REWRITE(evaluate) {
  const ty_op *op = m->root;
  ty_tensor *in[MOST_FOLDED_OPERANDS], result = {0};
  for (int i = 0; i < op->n_in; i++) in[i] = &op->in[i]->tensor;
  ty_runtime exact = b->context->runtime; // the constant outlasts a change of the precision
  exact.is_fast = false;
  ty_call call = {in,     (ty_tensor *[]){&result}, op->n_in, 1, op->attrs,
                  &exact, .arena = &b->scratch};
  ty_error_free(ty_evaluate(op->def, &call));
  ty_value *folded = result.data ? ty_adopt(b, result) : NULL;
  return folded && (op->def->view || !ty_has_nan(&b->context->runtime, &result)) ? folded : NULL;
}

REWRITE(pick_part) { return V(whole)->def->in[TY_ATTR(m->root, constant, value).i - 1]; }

const ty_rule_family ty_fold_rules = {
    TY_FOLD_CONSTANTS, (const ty_rule[]){
                           {"constants", "_", is_small_and_constant, .rewrite = evaluate},
                           {"part of a tuple", "tuple_pick(whole=tuple())", .rewrite = pick_part},
                           {0},
                       }};
