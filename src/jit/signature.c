// Taking a program apart into its structure and its figures.
#include "src/jit/key.h"
#include "src/jit/template.h"
#include "src/jit/varying.h"

typedef struct reader {
  ty_signature *signature;
  ty_figure_places *places; // or NULL
  ty_op *op;
  ty_map digests; // of frames
  ty_arena arena;
  bool failed;
} reader;

static void add_word(reader *r, uint64_t word) {
  r->failed |= !TY_VEC_PUSH(&r->signature->structure, word);
}

static void add_figure(reader *r, ty_figure figure, ty_figure_place place) {
  ty_signature *s = r->signature;
  r->failed |= (figure.loose && !TY_VEC_PUSH(&s->loose, s->figures.count)) ||
               !TY_VEC_PUSH(&s->figures, figure) || (r->places && !TY_VEC_PUSH(r->places, place));
}

// What is negative is a symbol or a mark, and so part of the structure.
static void add_size(reader *r, int64_t *size, bool is_attribute) {
  add_word(r, TY_MIN(*size, 0));
  if (*size >= 0)
    add_figure(r, (ty_figure){*size, TY_SIZE_SORT}, (ty_figure_place){r->op, size, is_attribute});
}

static void add_type(reader *r, ty_type *type) {
  add_word(r, type->kind | type->dtype << 8 | type->rank << 16 | type->place << 20 |
                  (uint64_t)type->depth << 24 | (uint64_t)(uint32_t)type->holds << 32);
  for (int i = 0; i < type->rank; i++) add_size(r, &type->shape[i], false);
  for (int64_t i = 0; ty_leaf_kind(type) == TY_TUPLE && i < type->tuple.count; i++)
    add_type(r, (ty_type *)&type->tuple.types[i]);
}

// Binding must know a number that decides a shape, such as the end of a range.
static bool decides_shape(const ty_value *value) {
  if (ty_type_of(value)->dtype != TY_I64) return false;
  for (const ty_use *use = value->uses; use; use = use->next)
    if (use->op->n_out && !use->op->n_blocks &&
        !(use->op->def->traits & (TY_ELEMENTWISE | TY_RANDOM)))
      return true;
  return false;
}

// A number that decides a shape is a size, and its sign is part of the structure.
static void add_number(reader *r, ty_figure figure, bool decides, ty_figure_place place) {
  bool is_size = decides && figure.bits > -(1LL << 48) && figure.bits < 1LL << 48;
  add_word(r, is_size + (is_size && figure.bits < 0));
  if (is_size) figure = (ty_figure){figure.bits < 0 ? -figure.bits : figure.bits, TY_SIZE_SORT};
  add_figure(r, figure, place);
}

static void add_constant(reader *r, const ty_value *value) {
  const ty_tensor *x = &value->tensor;
  if (x->type.kind != TY_DENSE) return;
  ty_figure figure = {0, x->type.dtype, value->call_number};
  memcpy(&figure.bits, x->data, ty_dtype_size(x->type.dtype));
  add_number(r, figure, decides_shape(value), (ty_figure_place){r->op});
}

static void add_attrs(reader *r, ty_op *op) {
  bool is_hosted = false;
  ty_attr *attr = op->attrs;
  for (const ty_param *param = op->def->params; param->name; param++) {
    if (ty_is_operand(param)) continue;
    is_hosted |= param->type == TY_PARAM_HOSTED;
    if (param->type == TY_PARAM_DATA) {
      add_constant(r, op->out[0]);
    } else if (param->type == TY_PARAM_SHAPE && !is_hosted) {
      add_word(r, attr->ints.count);
      for (int i = 0; i < attr->ints.count; i++) add_size(r, (int64_t *)&attr->ints.at[i], true);
    } else if (ty_attribute_may_vary(op, param)) {
      add_number(r, (ty_figure){attr->i, param->type == TY_PARAM_FLOAT ? TY_F64 : TY_I64},
                 ty_attribute_is_size(op->def, param), (ty_figure_place){op, .number = attr});
    } else {
      r->failed |= !ty_key_add_attr(&r->signature->structure, param->type, attr);
    }
    attr++;
  }
}

static uint64_t digest_of(reader *r, const ty_frame *frame) {
  if (!frame) return 0;
  uint64_t *known = ty_map_get(&r->digests, ty_key(frame));
  if (known) return *known;
  uint64_t digest =
      ty_hash_string(ty_hash_mix(digest_of(r, frame->caller), frame->line), frame->file);
  known = ty_arena_copy(&r->arena, &digest, sizeof digest);
  if (known) ty_map_set(&r->digests, ty_key(frame), known);
  return digest;
}

// The origin belongs to the structure, since an error must name the line of this call.
static void add_op(reader *r, ty_op *op) {
  r->op = op;
  add_word(r, ty_key(op->def));
  add_word(
      r, ty_hash_string(digest_of(r, op->origin.stack), op->origin.layer ? op->origin.layer : ""));
  add_word(r, (uint64_t)op->n_in << 32 | (uint64_t)op->n_out << 1 | op->origin.backward);
  for (int i = 0; i < op->n_in; i++) add_word(r, op->in[i]->id);
  add_attrs(r, op);
  for (int i = 0; i < op->n_out; i++) add_type(r, &op->out[i]->tensor.type);
  for (int i = 0; i < op->n_blocks; i++)
    for (int k = 0; k < op->blocks[i]->n_args; k++)
      add_type(r, &op->blocks[i]->args[k]->tensor.type);
}

static ty_status read_program(reader r, ty_program *program) {
  r.signature->structure.count = r.signature->figures.count = r.signature->loose.count = 0;
  for (ty_op *op = program->body.first; op && !r.failed; op = ty_op_following(op)) add_op(&r, op);
  ty_map_free(&r.digests);
  ty_arena_free(&r.arena);
  return r.failed ? ty_out_of_memory() : TY_OK;
}

ty_status ty_signature_make(ty_signature *signature, ty_program *program) {
  return read_program((reader){signature}, program);
}

void ty_signature_free(ty_signature *signature) {
  TY_VEC_FREE(&signature->structure);
  TY_VEC_FREE(&signature->figures);
  TY_VEC_FREE(&signature->loose);
}

ty_status ty_find_figures(ty_program *program, ty_figure_places *places) {
  ty_signature unused = {0};
  ty_status status = read_program((reader){&unused, places}, program);
  ty_signature_free(&unused);
  return status;
}
