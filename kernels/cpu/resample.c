// Resampling neighbouring axes of [outer, axes..., inner], in one pass. A position on one axis is a
// weighted sum of a few slabs. If the axis grows, the later axes resample those first, and the last
// few are kept; if it shrinks, they resample the sum.
#include "kernels/cpu/resample.h"

typedef struct level {
  ty_taps taps;
  int64_t size;             // of the axis, before
  int64_t old_width, width; // the elements of a slab, before and after
  int64_t slots, pitch;     // slab i is kept in number i % slots; they are `pitch` bytes apart
  int64_t scratch;          // the offset of its part of a worker's memory
} level;

typedef struct job {
  const ty_call *call;
  const ty_resample_loops *loops;
  level levels[TY_MAX_RANK];
  int count;
  int64_t item, scratch_bytes;
  char *scratch;
} job;

static bool shrinks(const level *l) { return l->taps.count < l->size; }

// Gives the positions from `begin` up to `end` of one axis. `out` is where the first of them goes.
static void resample(const job *j, int depth, char *scratch, char *out, const char *in,
                     int64_t begin, int64_t end) {
  const level *l = &j->levels[depth];
  int64_t taps = l->taps.taps;
  ty_taps some = {l->taps.indices + begin * taps,
                  (const char *)l->taps.weights + begin * taps * j->item, end - begin, taps,
                  end - begin == l->taps.count ? l->taps.vectors : NULL};
  if (depth == j->count - 1) {
    j->loops->axis(out, in, &some, l->width);
    return;
  }
  char *slabs = scratch + l->scratch;
  int64_t *held = (int64_t *)(slabs + l->slots * l->pitch);
  const void **rows = (const void **)(held + l->slots);
  for (int64_t slot = 0; slot < l->slots; slot++) held[slot] = -1;
  for (int64_t i = 0; i < some.count; i++, out += l->width * j->item) {
    for (int64_t t = 0; t < taps; t++) {
      int64_t index = some.indices[i * taps + t], slot = index & (l->slots - 1);
      const char *old = in + index * l->old_width * j->item;
      rows[t] = shrinks(l) ? old : slabs + slot * l->pitch;
      if (shrinks(l) || held[slot] == index) continue;
      resample(j, depth + 1, scratch, slabs + slot * l->pitch, old, 0, l[1].taps.count);
      held[slot] = index;
    }
    const char *weights = (const char *)some.weights + i * taps * j->item;
    j->loops->rows(shrinks(l) ? slabs : out, rows, weights, taps,
                   shrinks(l) ? l->old_width : l->width);
    if (shrinks(l)) resample(j, depth + 1, scratch, out, slabs, 0, l[1].taps.count);
  }
}

static void run_positions(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const level *l = j->levels;
  for (int64_t count; begin < end; begin += count) {
    int64_t first = begin % l->taps.count;
    count = TY_MIN(end - begin, l->taps.count - first);
    resample(j, 0, j->scratch + worker * j->scratch_bytes,
             (char *)j->call->out[0]->data + begin * l->width * j->item,
             (const char *)j->call->in[0]->data +
                 begin / l->taps.count * l->size * l->old_width * j->item,
             first, first + count);
  }
}

// Gives the number of all taps.
static int64_t plan_levels(job *j) {
  const ty_type *from = &j->call->in[0]->type, *to = &j->call->out[0]->type;
  int64_t all_taps = 0;
  for (int i = 0, axis = (int)TY_ATTR(j->call, resample, axis).i; i < j->count; i++, axis++) {
    const ty_tensor *weights = j->call->in[2 + 2 * i];
    level *l = &j->levels[i];
    *l = (level){{NULL, weights->data, to->shape[axis], weights->type.shape[1]},
                 from->shape[axis],
                 ty_size_product(from, axis + 1, from->rank),
                 ty_size_product(to, axis + 1, to->rank),
                 .slots = 1,
                 .scratch = j->scratch_bytes};
    all_taps += ty_numel(&weights->type);
    if (i == j->count - 1) break;
    while (!shrinks(l) && l->slots < TY_MIN(l->taps.taps, l->size)) l->slots *= 2;
    l->pitch = TY_ROUND_UP((shrinks(l) ? l->old_width : l->width) * j->item, TY_ALIGNMENT);
    j->scratch_bytes += TY_ROUND_UP(
        l->slots * l->pitch + (l->slots + l->taps.taps) * (int64_t)sizeof(int64_t), TY_ALIGNMENT);
  }
  return all_taps;
}

static void list_taps(job *j, int64_t *indices) {
  for (int i = 0; i < j->count; i++) {
    level *l = &j->levels[i];
    const int64_t *starts = j->call->in[1 + 2 * i]->data;
    l->taps.indices = indices;
    for (int64_t at = 0; at < l->taps.count; at++) {
      int64_t start =
          TY_MAX(TY_MIN(starts[at], l->size), -l->taps.taps) - TY_ATTR(j->call, resample, base).i;
      for (int64_t t = 0; t < l->taps.taps; t++)
        *indices++ = TY_MAX(TY_MIN(start + t, l->size - 1), 0);
    }
  }
}

static ty_status run_resample(ty_call *call) {
  enum { FEWEST_POSITIONS = 4 }; // of a task for each kept slab, as it begins with none
  const ty_type *type = &call->out[0]->type;
  if (!ty_numel(type) || !ty_numel(&call->in[0]->type)) {
    memset(call->out[0]->data, 0, ty_bytes(type));
    return TY_OK;
  }
  const ty_resampling *loops = TY_SIMD_PICK(ty_resampling, call->runtime->isa);
  job j = {call, type->dtype == TY_F32 ? &loops->f32 : &loops->f64, .count = call->n_in / 2,
           .item = ty_dtype_size(type->dtype)};
  int64_t taps = plan_levels(&j);
  int64_t positions = ty_size_product(type, 0, (int)TY_ATTR(call, resample, axis).i + 1);
  level *first = j.levels, *last = &j.levels[j.count - 1];
  int64_t grain =
      ty_grain(TY_MAX(first->width, shrinks(first) ? first->old_width : 0) * first->taps.taps);
  grain = TY_MAX(grain, FEWEST_POSITIONS * (first->slots - 1));
  if (grain > first->taps.count) grain = TY_ROUND_UP(grain, TY_MAX(first->taps.count, 1));
  int threads = positions > grain ? call->runtime->threads : 1;
  // Packed taps serve only whole rows, and may give a zero another sign than the plain loop does.
  bool has_whole_rows = j.count > 1 || grain >= first->taps.count;
  bool packs = type->dtype == TY_F32 && last->width == 1 && has_whole_rows;
  int64_t vectors = packs ? TY_CEIL_DIV(last->taps.count, loops->lanes) * last->taps.taps : 0;
  ty_buffer *scratch;
  TY_TRY(ty_buffer_new(call->runtime->heap,
                       threads * j.scratch_bytes + taps * sizeof(int64_t) +
                           vectors * sizeof(ty_tap_vector),
                       &scratch));
  j.scratch = scratch->data;
  int64_t *indices = (int64_t *)(j.scratch + threads * j.scratch_bytes);
  list_taps(&j, indices);
  ty_tap_vector *packed = (ty_tap_vector *)(indices + taps);
  if (packs && loops->pack(packed, &last->taps, last->size)) last->taps.vectors = packed;
  ty_parallel(threads, positions, grain, run_positions, &j);
  ty_buffer_release(scratch);
  return TY_OK;
}

const ty_kernel ty_cpu_resample_kernels[] = {
    {TY_OP_resample, TY_FLOATS, .run = run_resample},
    {0},
};
