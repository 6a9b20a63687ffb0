// Comparing the intents of ranks, and describing a disagreement.
#include "kernels/dist/intent.h"

#include "src/runtime/ranks.h"

ty_intent ty_intent_for(ty_collective collective, int detail, const ty_type *type) {
  ty_intent intent = {collective, detail, type->dtype, type->rank};
  memcpy(intent.shape, type->shape, type->rank * sizeof(int64_t));
  return intent;
}

bool ty_intents_agree(const ty_intent *a, const ty_intent *b) {
  if (memcmp(a, b, offsetof(ty_intent, shape)) != 0) return false;
  for (int axis = a->collective == TY_ALL_CONCAT; axis < a->rank; axis++)
    if (a->shape[axis] != b->shape[axis]) return false;
  return true;
}

static void write_intent(ty_text *out, int rank, const ty_intent *intent) {
  ty_type type = ty_dense_type(intent->dtype, intent->rank, intent->shape);
  ty_text_printf(out, "rank %d ", rank + 1);
  if (intent->collective == TY_ALL_REDUCE)
    ty_text_printf(out, "calls all_reduce for the %s of %s", ty_reduction_name(intent->detail),
                   TY_SHOW(&type));
  else if (intent->collective == TY_BROADCAST)
    ty_text_printf(out, "calls broadcast of %s from rank %d", TY_SHOW(&type), intent->detail + 1);
  else if (intent->collective == TY_SHUFFLE) ty_text_add(out, "shuffles its batches");
  else
    ty_text_printf(out, "%s %s",
                   intent->collective == TY_BUCKET       ? "averages a bucket of gradients of"
                   : intent->collective == TY_ALL_GATHER ? "calls all_gather of"
                                                         : "shares selected rows, with",
                   TY_SHOW(&type));
}

static ty_status has_left(int rank, const char *location) {
  ty_status error =
      *location ? ty_fail(TY_PRECONDITION_NOT_MET,
                          "rank %d called os.exit at %.*s, and will never get here", rank + 1,
                          TY_LONGEST_LOCATION, location)
                : ty_fail(TY_PRECONDITION_NOT_MET,
                          "rank %d has ended its script, and will never get here", rank + 1);
  return ty_hint(error, "every rank must make this call: look for an early return, or a loop "
                        "that takes fewer turns there");
}

ty_status ty_disagreement(const ty_intent *intents, int own, int other) {
  if (intents[other].collective == TY_LEAVE) return has_left(other, intents[other].location);
  ty_text text = {0};
  int first = TY_MIN(own, other), second = TY_MAX(own, other);
  bool are_buckets = intents[own].collective == TY_BUCKET && intents[other].collective == TY_BUCKET;
  write_intent(&text, first, &intents[first]);
  ty_text_add(&text, ", but ");
  if (are_buckets) ty_text_printf(&text, "that of rank %d holds other gradients", second + 1);
  else write_intent(&text, second, &intents[second]);
  ty_status error = TY_INVALID("the ranks disagree: %s", ty_text_string(&text));
  ty_text_free(&text);
  return ty_hint(error, are_buckets
                            ? "if their first steps take different ways through the model, give "
                              "data_parallel the option { overlap = false }"
                            : "all ranks must make the same calls in the same order, with the "
                              "same shapes and dtypes");
}
