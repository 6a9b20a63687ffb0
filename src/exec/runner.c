#include "src/exec/runner.h"

#include <inttypes.h>
#include <stdlib.h>

#include "src/exec/execute.h"

enum { LISTED_INPUTS = 8 };

// The program as compiled for one demand.
typedef struct ty_variant {
  ty_text key;
  ty_program *lowered;
  TY_VEC(const ty_value *) inputs; // the values of the runner's program that must be fed
  ty_bindings bindings;
} ty_variant;

static void free_variant(ty_variant *variant) {
  if (!variant) return;
  ty_bindings_free(&variant->bindings);
  ty_program_release(variant->lowered);
  ty_text_free(&variant->key);
  TY_VEC_FREE(&variant->inputs);
  ty_free(variant);
}

void ty_runner_forget(ty_runner *runner) {
  for (size_t i = 0; i < TY_KEPT_VARIANTS; i++) free_variant(runner->variants[i]);

  *runner = (ty_runner){.program = runner->program};
}

static ty_phrase show_declared(const ty_value *value) {
  ty_text text = {0};
  ty_phrase shown = {""};
  ty_type_write(&text, ty_type_of(value), value->block->program->symbols.items);
  strncat(shown.text, ty_text_string(&text), sizeof shown.text - 1);
  ty_text_free(&text);
  return shown;
}

ty_status ty_runner_find(const ty_runner *runner, const char *name, ty_value **value) {
  if ((*value = ty_program_value(runner->program, name))) return TY_OK;
  ty_status error = ty_fail(TY_NOT_FOUND, "the program has no input or value named '%s'", name);
  ty_suggestion nearest = {.wanted = name};
  ty_text inputs = {0};
  int count = 0;
  for (const ty_op *op = runner->program->body.first; op; op = op->next) {
    if (op->n_out && op->out[0]->name) ty_suggest(&nearest, op->out[0]->name);
    if (!ty_op_is(op, "input") || count++ >= LISTED_INPUTS) continue;
    ty_text_printf(&inputs, "%s'%s' %s", count > 1 ? ", " : "", op->out[0]->name,
                   show_declared(op->out[0]).text);
    ty_add_note(error, "input at", op->origin.stack);
  }
  const char *listed = count ? ty_text_string(&inputs) : "none",
             *more = count > LISTED_INPUTS ? ", ..." : "";
  if (nearest.best)
    ty_hint(error, "did you mean '%s'? The inputs are: %s%s", nearest.best, listed, more);
  else ty_hint(error, "the inputs are: %s%s", listed, more);
  ty_text_free(&inputs);
  return error;
}

static ty_status compile(ty_runner *runner, ty_context *context, const ty_demand *demand,
                         ty_variant *variant) {
  TY_TRY(ty_lower(context, runner->program, demand, &variant->lowered));
  for (const ty_op *op = variant->lowered->body.first; op; op = op->next)
    if (ty_op_is(op, "input") && op->out[0]->uses &&
        !TY_VEC_PUSH(&variant->inputs, ty_program_value(runner->program, op->out[0]->name)))
      return ty_out_of_memory();
  return TY_OK;
}

// The names, each with its terminator. The usual demand has an empty key, which needs no memory.
static ty_text key_of(const ty_demand *demand) {
  ty_text key = {0};
  for (size_t i = 0; i < demand->n_cuts; i++)
    ty_text_append(&key, demand->cuts[i], strlen(demand->cuts[i]) + 1);
  if (demand->fetches) ty_text_append(&key, "", 1);
  for (size_t i = 0; demand->fetches && i < demand->n_fetches; i++)
    ty_text_append(&key, demand->fetches[i], strlen(demand->fetches[i]) + 1);
  return key;
}

static bool has_key(const ty_variant *variant, const ty_text *key) {
  return variant && variant->key.length == key->length &&
         memcmp(ty_text_string(&variant->key), ty_text_string(key), key->length) == 0;
}

// Leaves the variant at the front of the list.
static ty_status find_variant(ty_runner *runner, ty_context *context, const ty_demand *demand) {
  ty_text key = key_of(demand);
  size_t at = 0;
  while (at < TY_KEPT_VARIANTS && !has_key(runner->variants[at], &key)) at++;
  bool is_new = at == TY_KEPT_VARIANTS;
  ty_variant *found = key.failed ? NULL
                      : is_new   ? ty_alloc_zeroed(1, sizeof *found)
                                 : runner->variants[at];
  if (found && is_new) found->key = key;
  else ty_text_free(&key);
  if (!found) return ty_out_of_memory();
  ty_status status = is_new ? compile(runner, context, demand, found) : TY_OK;
  if (is_new) free_variant(status ? found : runner->variants[--at]);
  if (status) return status;
  for (; at > 0; at--) runner->variants[at] = runner->variants[at - 1];
  runner->variants[0] = found;
  return TY_OK;
}

ty_status ty_runner_compiled(ty_runner *runner, ty_context *context, ty_program **compiled) {
  TY_TRY(find_variant(runner, context, &(ty_demand){0}));
  *compiled = runner->variants[0]->lowered;
  return TY_OK;
}

// The passes took sizes with one symbol to be equal.
static ty_status check_symbol(const ty_feed *feeds, size_t index, int axis) {
  const ty_feed *feed = &feeds[index];
  int64_t symbol = ty_type_of(feed->value)->shape[axis], size = feed->tensor.type.shape[axis];
  for (const ty_feed *other = feeds; other <= feed; other++)
    for (int i = 0; i < other->tensor.type.rank; i++) {
      if (ty_type_of(other->value)->shape[i] != symbol) continue;
      if (other->tensor.type.shape[i] == size) return TY_OK;
      ty_status error = TY_INVALID(
          "'%s' must be %s, but the feed is %s: axis %d must have the size %" PRId64
          " of axis %d of '%s'",
          feed->value->name, show_declared(feed->value).text, TY_SHOW(&feed->tensor.type), axis + 1,
          other->tensor.type.shape[i], i + 1, other->value->name);
      return ty_add_note(error, "other at", other->value->def->origin.stack);
    }
  return TY_OK;
}

static ty_status check_feed(const ty_feed *feeds, size_t index) {
  const ty_type *wanted = ty_type_of(feeds[index].value), *given = &feeds[index].tensor.type;
  if (!ty_types_agree(wanted, given)) {
    ty_status error = TY_INVALID("'%s' must be %s, but the feed is %s", feeds[index].value->name,
                                 show_declared(feeds[index].value).text, TY_SHOW(given));
    return wanted->dtype == given->dtype
               ? error
               : ty_hint(error, "convert it with :to(\"%s\")", ty_dtype_name(wanted->dtype));
  }
  for (int axis = 0; axis < wanted->rank; axis++)
    if (ty_is_symbol(wanted->shape[axis])) TY_TRY(check_symbol(feeds, index, axis));
  return TY_OK;
}

static int by_id(const void *a, const void *b) {
  return ((const ty_feed *)a)->value->id - ((const ty_feed *)b)->value->id;
}

static ty_status take_input(const ty_runtime *runtime, const ty_value *value, const ty_feed *feeds,
                            size_t n_feeds, ty_tensor *input) {
  const ty_feed *feed =
      n_feeds ? bsearch(&(ty_feed){.value = value}, feeds, n_feeds, sizeof *feeds, by_id) : NULL;
  if (feed) return ty_make_contiguous(runtime, &feed->tensor, input);
  return ty_fail(TY_NOT_FOUND, "the feed lacks '%s', which must be %s", value->name,
                 show_declared(value).text);
}

static ty_status run_variant(ty_runner *runner, const ty_runtime *runtime, const ty_feed *feeds,
                             size_t n_feeds, ty_arena *scratch, ty_tensor *results) {
  ty_variant *variant = runner->variants[0];
  ty_tensor *inputs = TY_NEW(scratch, ty_tensor, variant->inputs.count);
  if (!inputs) return ty_out_of_memory();
  ty_status status = TY_OK;
  for (size_t i = 0; i < variant->inputs.count && !status; i++) {
    const ty_value *value = variant->inputs.items[i];
    status = ty_error_place(take_input(runtime, value, feeds, n_feeds, &inputs[i]), value->def);
  }
  if (!status)
    status = ty_execute(&variant->bindings, runtime, &variant->lowered->body, inputs, results);
  for (size_t i = 0; i < variant->inputs.count; i++) ty_tensor_release(&inputs[i]);
  return status;
}

ty_status ty_run(ty_runner *runner, ty_context *context, ty_feed *feeds, size_t n_feeds,
                 const char *const *fetches, size_t n_fetches, ty_tensor *results) {
  if (n_feeds > 1) qsort(feeds, n_feeds, sizeof *feeds, by_id);
  for (size_t i = 0; i < n_feeds; i++)
    TY_TRY(ty_error_place(check_feed(feeds, i), feeds[i].value->def));
  _Alignas(16) char storage[2048];
  ty_arena scratch = ty_arena_over(storage, sizeof storage);
  const char **cuts = TY_NEW(&scratch, const char *, n_feeds);
  ty_demand demand = {cuts, 0, fetches, n_fetches};
  for (size_t i = 0; i < n_feeds && cuts; i++)
    if (!ty_op_is(feeds[i].value->def, "input")) cuts[demand.n_cuts++] = feeds[i].value->name;
  ty_status status = cuts ? find_variant(runner, context, &demand) : ty_out_of_memory();
  if (!status) status = run_variant(runner, &context->runtime, feeds, n_feeds, &scratch, results);
  ty_arena_free(&scratch);
  return status;
}
