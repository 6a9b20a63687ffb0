// Collecting the entries of all families into the op table, and checking them against ops.def.
#include "src/ops/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/base/fork.h"
#include "src/base/map.h"
#include "src/runtime/loops.h"

// Each list ends with a zeroed entry.
extern ty_op_def ty_structure_ops[], ty_create_ops[], ty_random_ops[], ty_index_ops[],
    ty_shape_ops[], ty_join_ops[], ty_elementwise_ops[], ty_reduce_ops[], ty_algebra_ops[],
    ty_network_ops[], ty_control_ops[], ty_array_ops[], ty_arrange_ops[], ty_order_ops[],
    ty_linalg_ops[], ty_convolution_ops[], ty_pooling_ops[], ty_resize_ops[], ty_box_ops[],
    ty_attention_ops[], ty_loss_ops[], ty_sparse_ops[], ty_tuple_ops[], ty_transfer_ops[],
    ty_collective_ops[], ty_einsum_ops[];

static const struct {
  const char *title;
  ty_op_def *defs;
} families[] = {
    {"Structure", ty_structure_ops},
    {"Transfers", ty_transfer_ops},
    {"Control flow", ty_control_ops},
    {"Arrays", ty_array_ops},
    {"Tuples", ty_tuple_ops},
    {"Making tensors", ty_create_ops},
    {"Random numbers", ty_random_ops},
    {"Indexing", ty_index_ops},
    {"Shapes", ty_shape_ops},
    {"Joining and cutting", ty_join_ops},
    {"Arranging", ty_arrange_ops},
    {"Element-wise", ty_elementwise_ops},
    {"Reductions", ty_reduce_ops},
    {"Scanning and sorting", ty_order_ops},
    {"Algebra", ty_algebra_ops},
    {"Algebra", ty_einsum_ops},
    {"Linear algebra", ty_linalg_ops},
    {"Networks", ty_network_ops},
    {"Convolution", ty_convolution_ops},
    {"Pooling", ty_pooling_ops},
    {"Resizing", ty_resize_ops},
    {"Boxes", ty_box_ops},
    {"Attention", ty_attention_ops},
    {"Losses", ty_loss_ops},
    {"Sparse values", ty_sparse_ops},
    {"Collectives", ty_collective_ops},
};

// Fixed storage, so that loading cannot fail and unloading the library leaves nothing behind.
enum { CAPACITY = 1024 };
static ty_map_entry storage[CAPACITY];
static ty_map by_name = {.entries = storage, .capacity = CAPACITY};

const ty_op_def *ty_op_defs[TY_OP_COUNT];

// Whether the entry has the attributes that src/runtime/ops.def lists for it.
static bool has_listed_attributes(const ty_op_def *def) {
  const char *listed = ty_op_attribute_names(def->id);
  for (const ty_param *param = def->params; param->name; param++) {
    if (ty_is_operand(param)) continue;
    size_t length = strcspn(listed, ",");
    if (length != strlen(param->name) || strncmp(listed, param->name, length) != 0) return false;
    listed += length + strspn(listed + length, ", ");
  }
  return !*listed;
}

static void find_loops(ty_op_def *def) {
  for (int dtype = 0; dtype < TY_DTYPE_COUNT; dtype++) def->loops[dtype] = -1;
  const ty_loop_table *table = ty_get_loop_service()->table(TY_ISA_PLAIN);
  for (int i = 0; i < table->count; i++) {
    const ty_loop_entry *loop = &table->entries[i];
    if (loop->op == def->id &&
        loop->result == (def->traits & TY_COMPARES ? TY_BOOL : loop->operand))
      def->loops[loop->operand] = (int16_t)i;
  }
}

// Only a change to the source can fail this, and then no build of it starts.
static void check_entry(const ty_op_def *def) {
  if (!ty_op_defs[def->id] && has_listed_attributes(def)) return;
  fprintf(stderr,
          "tycho: the op '%s' needs one entry, with the attributes that ops.def lists: %s\n",
          ty_op_name(def->id), ty_op_attribute_names(def->id));
  abort();
}

static void complete(ty_op_def *def) {
  check_entry(def);
  ty_op_defs[def->id] = def;
  def->name = ty_op_name(def->id);
  for (const ty_param *param = def->params; param->name; param++)
    def->n_attrs += !ty_is_operand(param);
  if (def->traits & TY_ELEMENTWISE) find_loops(def);
}

static void load(void) {
  ty_rank_kernels();
  for (size_t i = 0; i < TY_COUNT(families); i++)
    for (ty_op_def *def = families[i].defs; def->id && by_name.count * 2 < CAPACITY; def++) {
      complete(def);
      ty_map_add(&by_name, ty_hash_string(0, def->name), def);
    }
}

void ty_op_table_load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  ty_once(&once, load);
}

static bool is_named(const void *def, const void *name) {
  return strcmp(((const ty_op_def *)def)->name, name) == 0;
}

static const ty_op_def *added[TY_MOST_ADDED_OPS];
static atomic_size_t n_added;

void ty_op_table_add(const ty_op_def *def) {
  added[n_added] = def;
  n_added++;
}

const ty_op_def *ty_op_find(const char *name) {
  const ty_op_def *def = ty_map_find(&by_name, ty_hash_string(0, name), is_named, name);
  for (size_t i = 0; !def && i < n_added; i++)
    if (is_named(added[i], name)) def = added[i];
  return def;
}

bool ty_is_op_name(const char *name) {
  return ty_op_find(name) || strcmp(name, ty_op_name(TY_OP_read)) == 0 ||
         strcmp(name, ty_op_name(TY_OP_engine)) == 0;
}

const ty_op_def *ty_op_at(size_t index, const char **family) {
  for (size_t i = 0; i < TY_COUNT(families); i++)
    for (const ty_op_def *def = families[i].defs; def->id; def++) {
      if (index--) continue;
      if (family) *family = families[i].title;
      return def;
    }
  return NULL;
}

static void write_fallback(ty_text *out, const ty_param *param) {
  ty_attr value = param->fallback;
  if (param->type == TY_PARAM_PER_AXIS) value = (ty_attr){.i = TY_MAX(value.ints.at[0], 0)};
  if (param->type == TY_PARAM_FLOAT) ty_text_printf(out, " = %s", ty_show_number(value.f, 0).text);
  else if (param->type == TY_PARAM_BOOL) ty_text_add(out, value.i ? " = true" : " = false");
  else if (param->type == TY_PARAM_STRING) ty_text_printf(out, " = \"%s\"", value.string);
  else if (param->type == TY_PARAM_DTYPE && value.i >= 0)
    ty_text_printf(out, " = \"%s\"", ty_dtype_name(value.i));
  else if (param->type != TY_PARAM_DTYPE && value.i) ty_text_printf(out, " = %" PRId64, value.i);
  else ty_text_add(out, "?");
}

void ty_signature_write(ty_text *out, const ty_op_def *def) {
  bool in_options = false;
  ty_text_printf(out, "%s(", def->name);
  for (const ty_param *param = def->params; param->name && param->form != TY_HIDDEN; param++) {
    if (param > def->params) ty_text_add(out, ", ");
    if (param->form == TY_OPTION && !in_options) ty_text_add(out, "{ ");
    in_options = param->form == TY_OPTION;
    ty_text_add(out, param->name);
    if (param->form != TY_REQUIRED) write_fallback(out, param);
  }
  ty_text_add(out, in_options ? " })" : ")");
}
