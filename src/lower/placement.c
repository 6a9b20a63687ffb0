// Places propagate forwards from the inputs, the variables and the user's moves. Then a value that
// is made without operands or from the CPU's data, and is used only on a device, moves there too.
// What is left on the CPU is mostly scalars, such as sizes and the counters of loops and
// optimizers.
#include "src/lower/placement.h"

#include "src/build/places.h"
#include "src/ops/table.h"
#include "src/passes/passes.h"

typedef struct placer {
  ty_context *context;
  ty_program *program;
  bool has_changed;
  bool has_home; // whether all inputs and variables are moved to one place, its home
  ty_place home;
  ty_map forms; // by value and place: the transfers, each of which is made once
} placer;

static void set_place(ty_value *value, ty_place place) { value->tensor.type.place = place; }

static ty_dtype first_dtype(const ty_op *op) { return ty_type_of(op->in[0])->dtype; }

static ty_place destination(const ty_op *move) {
  ty_place place = TY_CPU;
  ty_place_parse(TY_ATTR(move, move, place).string, strlen(TY_ATTR(move, move, place).string),
                 &place);
  return place;
}

// The random state is read on the CPU, and a counter would only be carried to and fro.
static ty_place variable_place(const placer *p, const ty_variable *variable) {
  const ty_type *type = &variable->value.type;
  if (!p->has_home) return type->place;
  bool is_small = !type->rank && !variable->is_parameter && !type->place;
  return is_small || variable == p->context->random ? TY_CPU : p->home;
}

// A program's home is where its parameters are, or else its other data, so that an optimizer's
// state follows `m:to`. A program that moves values itself has no home. Nor has a program of
// ty.jit, which must behave as eager calls do.
static bool find_home(const ty_program *program, ty_place *home) {
  if (program->has_place || program->takes_any_kind) {
    *home = program->place;
    return program->has_place;
  }
  ty_place of_parameters = TY_CPU, of_others = TY_CPU;
  bool has_parameters = false;
  for (const ty_op *op = program->body.first; op; op = ty_op_following(op)) {
    if (op->def->traits & TY_TRANSFERS) {
      if (!ty_op_is(op->in[0]->def, TY_OP_constant)) return false;
      of_others = TY_MAX(of_others, destination(op));
    } else if (!op->n_in && ty_op_is(op, TY_OP_variable)) {
      const ty_variable *variable = ty_op_variable(op);
      ty_place *found = variable->is_parameter ? &of_parameters : &of_others;
      *found = TY_MAX(*found, variable->value.type.place);
      has_parameters |= variable->is_parameter;
    }
  }
  *home = has_parameters ? of_parameters : of_others;
  return true;
}

static ty_place source_place(const placer *p, const ty_op *op) {
  const ty_type *type = ty_type_of(op->out[0]);
  if (op->def->traits & TY_TRANSFERS) return destination(op);
  if (op->n_in) return TY_CPU;
  if (ty_op_is(op, TY_OP_variable)) return variable_place(p, ty_op_variable(op));
  if (!ty_op_is(op, TY_OP_input)) return TY_CPU;
  return !p->has_home ? type->place : type->rank ? p->home : TY_CPU;
}

// Clears the places of all values but the sources, and opens the devices of those.
static ty_status seed(placer *p) {
  ty_program *program = p->program;
  p->has_home = find_home(program, &p->home);
  program->uses_device = p->home != TY_CPU;
  for (ty_op *op = program->body.first, *next; op; op = next) {
    next = ty_op_following(op);
    if (program->has_place && op->def->traits & TY_TRANSFERS) {
      TY_TRY(ty_replace_op(op, op->in[0]));
      continue;
    }
    ty_place place = op->n_out ? source_place(p, op) : TY_CPU;
    for (int i = 0; i < op->n_out; i++) set_place(op->out[i], place);
    for (int i = 0; i < op->n_blocks; i++)
      for (int k = 0; k < op->blocks[i]->n_args; k++) set_place(op->blocks[i]->args[k], TY_CPU);
    if (!op->n_out && ty_op_is(op, TY_OP_store)) place = variable_place(p, ty_op_variable(op));
    program->uses_device |= place != TY_CPU;
    TY_TRY(ty_error_locate(ty_hint(ty_device_open(&p->context->runtime, place),
                                   "prog:lower { place = \"cpu\" } needs no device"),
                           op));
  }
  return ty_device_open(&p->context->runtime, p->home);
}

static void raise_to(placer *p, ty_value *value, ty_place place) {
  if (place > ty_place_of(value)) {
    set_place(value, place);
    p->has_changed = true;
  }
}

// The operand of a branch or a loop that its first argument stands for, and the operand of a
// block's `yield` that gives the first result.
static int first_passed(const ty_op *op) { return ty_op_is(op, TY_OP_if); }
static int first_given(const ty_block *block) {
  return ty_op_is(block->owner, TY_OP_while) && block == block->owner->blocks[0];
}

static void spread_through(placer *p, ty_op *op) {
  bool is_loop = ty_op_is(op, TY_OP_while);
  for (int b = 0; b < op->n_blocks; b++) {
    const ty_block *block = op->blocks[b];
    for (int i = 0; i < op->n_out; i++) {
      raise_to(p, op->out[i], ty_place_of(block->last->in[first_given(block) + i]));
      if (is_loop) raise_to(p, op->out[i], ty_place_of(op->in[i]));
    }
    for (int i = 0; i < block->n_args; i++)
      raise_to(p, block->args[i],
               ty_place_of(is_loop && i < op->n_out ? op->out[i] : op->in[first_passed(op) + i]));
  }
}

// The place of the op's operands, or that of its users if it has been moved to them.
static ty_place place_of_op(const ty_op *op) {
  ty_place place = op->n_out ? ty_place_of(op->out[0]) : TY_CPU;
  for (int i = 0; i < op->n_in; i++) place = TY_MAX(place, ty_place_of(op->in[i]));
  return place;
}

static void spread(placer *p, const ty_block *block) {
  for (ty_op *op = block->first; op; op = op->next) {
    if (op->n_blocks) {
      spread_through(p, op);
      for (int b = 0; b < op->n_blocks; b++) spread(p, op->blocks[b]);
      spread_through(p, op);
    } else if (op->n_in && !(op->def->traits & TY_TRANSFERS)) {
      ty_place place = place_of_op(op);
      for (int i = 0; i < op->n_out; i++)
        raise_to(p, op->out[i], ty_result_place(op->def, first_dtype(op), place, i));
    }
  }
}

static ty_place wanted_by_yield(const placer *p, const ty_op *yield, int index) {
  const ty_op *owner = yield->block->owner;
  if (!owner) return p->program->has_place ? p->program->place : ty_place_of(yield->in[index]);
  index -= first_given(yield->block);
  return index < 0 ? TY_CPU : ty_place_of(owner->out[index]);
}

// Predicates are read on the CPU, and so are the rows that a store adds to.
static ty_place wanted_place(const placer *p, const ty_op *op, int index, ty_place own) {
  if (!op->next) return wanted_by_yield(p, op, index);
  if (op->n_blocks)
    return index < first_passed(op) ? TY_CPU
                                    : ty_place_of(op->blocks[0]->args[index - first_passed(op)]);
  if (!op->n_out && ty_op_is(op, TY_OP_store))
    return op->n_in > 1 ? TY_CPU : variable_place(p, ty_op_variable(op));
  return ty_operand_place(op->def, first_dtype(op), own, index, ty_type_of(op->in[index]));
}

// The device on which all the users want a value, or else the CPU.
static ty_place place_of_users(const placer *p, const ty_value *value) {
  ty_place found = TY_CPU;
  for (const ty_use *use = value->uses; use; use = use->next) {
    if (ty_op_is(use->op, TY_OP_size)) continue;
    ty_place wanted =
        wanted_place(p, use->op, ty_use_index(use),
                     use->op->n_out && !use->op->n_blocks ? ty_place_of(use->op->out[0]) : TY_CPU);
    if (!wanted || (found && wanted != found)) return TY_CPU;
    found = wanted;
  }
  return found;
}

static bool may_move_to_users(const ty_op *op) {
  if (!op->n_in || !op->n_out || op->n_blocks || op->def->traits & (TY_ANY_KIND | TY_TRANSFERS))
    return false;
  return !ty_place_of(op->out[0]) && ty_type_of(op->out[0])->rank &&
         ty_runs_on_devices(op->def, first_dtype(op));
}

static void move_to_users(const placer *p, const ty_block *block) {
  for (const ty_op *op = block->last; op; op = op->previous) {
    for (int b = 0; b < op->n_blocks; b++) move_to_users(p, op->blocks[b]);
    ty_place place = may_move_to_users(op) ? place_of_users(p, op->out[0]) : TY_CPU;
    for (int i = 0; i < op->n_out && place; i++)
      set_place(op->out[i], ty_result_place(op->def, first_dtype(op), place, i));
  }
}

static ty_value *insert_transfer(ty_value *value, ty_place place, ty_op *before,
                                 const ty_origin *origin) {
  ty_type type = *ty_type_of(value);
  type.place = place;
  ty_args args = {ty_op_def_of(TY_OP_transfer_to), &value, 1,
                  &(ty_attr){.string = ty_place_name(place)}};
  ty_op *op = ty_op_insert(value->block, before, &args, &type, 1, origin);
  return op ? op->out[0] : NULL;
}

// A `yield` or a `store` computes nothing, so a transfer for it is charged to the op that made the
// value. It goes right after that op, since stores must stay together.
static ty_status find_form(placer *p, ty_op *user, ty_value *value, ty_place place,
                           ty_value **form) {
  if (ty_op_is(value->def, TY_OP_transfer_to) && ty_place_of(value->def->in[0]) == place) {
    *form = value->def->in[0];
    return TY_OK;
  }
  uint64_t key = (uint64_t)value->id * TY_PLACE_COUNT + place;
  *form = ty_map_get(&p->forms, key);
  if (*form) return user->n_out ? ty_op_merge_origin((*form)->def, user) : TY_OK;
  bool ends = (!user->next || ty_op_is(user, TY_OP_store)) && value->def;
  *form = insert_transfer(value, place, ends ? value->def->next : user,
                          ends ? &value->def->origin : &user->origin);
  return *form && ty_map_set(&p->forms, key, *form) ? TY_OK : ty_out_of_memory();
}

static ty_status provide(placer *p, ty_op *op, int index, ty_place place) {
  ty_value *value = op->in[index], *form;
  if (ty_type_of(value)->kind != TY_DENSE || ty_place_of(value) == place) return TY_OK;
  TY_TRY(find_form(p, op, value, place, &form));
  ty_op_set_operand(op, index, form);
  return TY_OK;
}

// Its results go back to the device, unless only the CPU turns out to want them.
static ty_status fall_back(placer *p, ty_op *op, ty_place place) {
  op->falls_back = true;
  ty_note_fallback(p->context, op->def->name, op->origin.stack, place);
  for (int i = 0; i < op->n_out; i++) {
    ty_value *result = op->out[i];
    if (ty_type_of(result)->kind != TY_DENSE || !ty_place_of(result)) continue;
    set_place(result, TY_CPU);
    ty_value *form = insert_transfer(result, place, op->next, &op->origin);
    if (!form) return ty_out_of_memory();
    ty_value_replace(result, form);
    ty_op_set_operand(form->def, 0, result);
  }
  return TY_OK;
}

static ty_status connect(placer *p, const ty_block *block) {
  for (ty_op *op = block->first; op; op = op->next) {
    ty_place place = place_of_op(op);
    for (int i = 0; i < op->n_in; i++) TY_TRY(provide(p, op, i, wanted_place(p, op, i, place)));
    for (int b = 0; b < op->n_blocks; b++) TY_TRY(connect(p, op->blocks[b]));
    if (op->n_in && !op->n_blocks && ty_falls_back(op->def, first_dtype(op), place))
      TY_TRY(fall_back(p, op, place));
  }
  for (ty_op *op = block->last, *previous; op; op = previous) {
    previous = op->previous;
    if (ty_op_is(op, TY_OP_transfer_to) && !op->out[0]->uses) ty_op_erase(op);
  }
  return TY_OK;
}

ty_status ty_place_values(ty_context *context, ty_program *program) {
  placer p = {context, program, true};
  TY_TRY(seed(&p));
  if (!program->uses_device) return TY_OK;
  while (p.has_changed) {
    p.has_changed = false;
    spread(&p, &program->body);
  }
  move_to_users(&p, &program->body);
  ty_status status = connect(&p, &program->body);
  ty_map_free(&p.forms);
  return status;
}
