// Inferring the shapes of ops that slide a window over an image.
#include "src/ops/window.h"

const char *ty_window_axis_names(int count) {
  static const char *const names[] = {"length", "height, width", "depth, height, width"};
  return names[count - 1];
}

ty_status ty_check_images(const ty_type *x, int count) {
  if (x->rank == count + 1 || x->rank == count + 2) return TY_OK;
  return TY_INVALID("x must be [batch, channels, %s], with or without the batch, not %s",
                    ty_window_axis_names(count), TY_SHOW(x));
}

ty_status ty_check_window_lists(const ty_call *call, ty_op_id op, int64_t count) {
  if (count < 1 || count > TY_MOST_WINDOW_AXES)
    return TY_INVALID("a window must have from 1 to %d axes, not %" PRId64, TY_MOST_WINDOW_AXES,
                      count);
  const ty_attr *attr = call->attrs;
  for (const ty_param *param = ty_op_def_of(op)->params; param->name; param++) {
    if (ty_is_operand(param)) continue;
    if (param->type == TY_PARAM_PER_AXIS && attr->ints.count != count)
      return TY_INVALID("%s has %" PRId64 " entries for a window of %" PRId64 " axes", param->name,
                        attr->ints.count, count);
    attr++;
  }
  return TY_OK;
}

static ty_status check_positive(const char *name, int64_t value) {
  return value > 0 ? TY_OK : TY_INVALID("%s must be at least 1, not %" PRId64, name, value);
}

static ty_status count_along(ty_window_axis *w, bool ceil_mode) {
  // A negative number of taps is a symbol.
  if (!w->taps) return check_positive("the size of the window", w->taps);
  TY_TRY(check_positive("stride", w->stride));
  TY_TRY(check_positive("dilation", w->dilation));
  w->positions = TY_UNKNOWN;
  if (w->size < 0 || w->taps < 0) return TY_OK;
  int64_t padded = ty_padded_size(w), last;
  if (__builtin_mul_overflow(w->taps - 1, w->dilation, &last)) last = INT64_MAX;
  int64_t slack = padded - 1 - last + (ceil_mode ? w->stride - 1 : 0);
  if (slack < 0)
    return TY_INVALID("a window of size %" PRId64 " with dilation %" PRId64
                      " does not fit in an axis of size %" PRId64 " with padding %" PRId64,
                      w->taps, w->dilation, w->size, w->padding);
  w->positions = slack / w->stride + 1;
  // The extra position must not begin in the padding at the end.
  if (ceil_mode && (w->positions - 1) * w->stride >= w->size + w->padding) w->positions--;
  return TY_OK;
}

ty_status ty_count_positions(ty_window *window, bool ceil_mode, ty_type *result) {
  for (int axis = 0; axis < window->count; axis++) {
    ty_window_axis *along = ty_window_at(window, axis);
    TY_TRY(count_along(along, ceil_mode));
    result->shape[result->rank - window->count + axis] = along->positions;
  }
  return TY_OK;
}

ty_value *ty_emit_with_sizes(ty_builder *b, const ty_args *args, ty_sizes sizes) {
  if (b->status) return NULL;
  ty_value *in[TY_MAX_PARAMS + TY_MOST_WINDOW_AXES];
  memcpy(in, args->in, args->n_in * sizeof(ty_value *));
  memcpy(in + args->n_in, sizes.at, sizes.count * sizeof(ty_value *));
  return ty_emit(b, &(ty_args){args->def, in, args->n_in + sizes.count, args->attrs});
}

ty_sizes ty_last_sizes(ty_builder *b, ty_value *x, int count) {
  ty_sizes sizes = {0};
  for (int axis = ty_rank_of(x) - count; axis < ty_rank_of(x); axis++)
    sizes.at[sizes.count++] = ty_size(b, x, axis);
  return sizes;
}

ty_status ty_infer_last_sizes(ty_call *call, int n_tensors, int count, ty_type *type) {
  static const char *const from_last[] = {"width", "height", "depth"};
  if (call->n_in != n_tensors + count)
    return TY_INVALID("it has %d operands and needs %d", call->n_in, n_tensors + count);
  for (int axis = 0; axis < count; axis++) {
    const ty_type *given = &call->in[n_tensors + axis]->type;
    int64_t size = given->holds ? given->holds : TY_UNKNOWN;
    if (given->rank || given->dtype != TY_I64)
      return TY_INVALID("a size must be an integer, not %s", TY_SHOW(given));
    if (ty_known_integer(call, n_tensors + axis, &size) && size < 0)
      return TY_INVALID("the %s of the result would be %" PRId64,
                        count == 1 ? "length" : from_last[count - 1 - axis], size);
    type->shape[type->rank - count + axis] = size;
  }
  return ty_check_extent(type);
}

const ty_twins *ty_twins_of(ty_op_id op) {
#define TWINS(name, ...)                                                                           \
  { TY_OP_##name, TY_OP_##name##_last, __VA_ARGS__ }
  static const ty_twins all[] = {TWINS(convolve, 1, true, true),
                                 TWINS(convolve_to_image, 1, true, true),
                                 TWINS(convolve_to_weight, 2, false, true),
                                 TWINS(max_pool, 1, true),
                                 TWINS(max_unpool, 2, true),
                                 TWINS(avg_pool, 1, true),
                                 TWINS(avg_unpool, 1, true)};
  for (size_t i = 0; i < TY_COUNT(all); i++)
    if (all[i].plain == op || all[i].last == op) return &all[i];
  return NULL;
}

ty_axis_order ty_channels_last_order(int rank) {
  ty_axis_order order = {(int8_t)rank};
  for (int axis = 1; axis < rank; axis++)
    order.at[axis] = (int8_t)(axis == rank - 1 ? 1 : axis + 1);
  return order;
}

ty_status ty_infer_channels_last(ty_call *call, ty_op_id op) {
  const ty_twins *twins = ty_twins_of(op);
  ty_tensor images[2], *in[2 + TY_MOST_WINDOW_AXES];
  int64_t axes = call->attrs->ints.count;
  if (call->n_in > (int)TY_COUNT(in)) return TY_INVALID("it has too many operands: %d", call->n_in);
  memcpy((void *)in, (const void *)call->in, call->n_in * sizeof(ty_tensor *));
  for (int i = 0; i < twins->images; i++) {
    if (in[i]->type.rank != axes + 2)
      return TY_INVALID("%s must have a batch, %" PRId64 " axes of a window, and channels",
                        TY_SHOW(&in[i]->type), axes);
    images[i] = (ty_tensor){ty_with_channels_second(&in[i]->type, true)};
    in[i] = &images[i];
  }
  ty_call plain = *call;
  plain.in = in;
  TY_TRY(ty_op_def_of(twins->plain)->infer(&plain));
  call->guessed = plain.guessed;
  ty_type *type = &call->out[0]->type;
  if (twins->gives_image) *type = ty_permuted_type(type, ty_channels_last_order(type->rank));
  return TY_OK;
}
