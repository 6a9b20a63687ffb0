// Non-maximum suppression. Boxes leave a heap by falling scores, so few are sorted if few are
// wanted.
#include "kernels/cpu/boxes.h"

#include <math.h>

typedef struct candidate {
  float score;
  int64_t index;
} candidate;

// A lane is one class of one image.
typedef struct job {
  const ty_call *call;
  int64_t classes, boxes, most;
  float iou, least;
  int64_t *kept; // for each lane, a count and `most` indices
  char *scratch;
  int64_t scratch_bytes; // for each worker: the groups of the kept boxes, and the heap
} job;

static bool is_better(candidate a, candidate b) {
  return a.score > b.score || (a.score == b.score && a.index < b.index);
}

static void sift_down(candidate *heap, int64_t count, int64_t at, candidate moved) {
  for (int64_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && is_better(heap[child + 1], heap[child]);
    if (!is_better(heap[child], moved)) break;
    heap[at] = heap[child];
  }
  heap[at] = moved;
}

static ty_box box_of(const float *c) {
  return (ty_box){{TY_MIN(c[0], c[2]), TY_MIN(c[1], c[3])},
                  {TY_MAX(c[0], c[2]), TY_MAX(c[1], c[3])},
                  fabsf(c[2] - c[0]) * fabsf(c[3] - c[1])};
}

static void add_box(ty_box_group *groups, int64_t count, const ty_box *box) {
  ty_box_group *group = &groups[count / TY_BOX_GROUP];
  int64_t at = count % TY_BOX_GROUP;
  if (!at) *group = (ty_box_group){0};
  for (int axis = 0; axis < 2; axis++) {
    group->low[axis][at] = box->low[axis];
    group->high[axis][at] = box->high[axis];
  }
  group->area[at] = box->area;
}

static void suppress_lanes(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_box_loops *loops = TY_SIMD_PICK(ty_box_loops, j->call->runtime->isa);
  ty_box_group *groups = (ty_box_group *)(j->scratch + worker * j->scratch_bytes);
  candidate *heap = (candidate *)(groups + TY_CEIL_DIV(j->most, TY_BOX_GROUP));
  for (int64_t lane = begin; lane < end; lane++) {
    const float *corners = (const float *)j->call->in[0]->data + lane / j->classes * j->boxes * 4;
    const float *scores = (const float *)j->call->in[1]->data + lane * j->boxes;
    int64_t left = 0, count = 0, *kept = j->kept + lane * (j->most + 1);
    for (int64_t i = 0; i < j->boxes; i++)
      if (scores[i] > j->least) heap[left++] = (candidate){scores[i], i};
    for (int64_t i = left / 2 - 1; i >= 0; i--) sift_down(heap, left, i, heap[i]);
    for (; left && count < j->most && !*j->call->runtime->interrupt;
         left--, sift_down(heap, left, 0, heap[left])) {
      ty_box box = box_of(corners + heap->index * 4);
      if (loops->overlaps(&box, groups, count, j->iou)) continue;
      add_box(groups, count++, &box);
      kept[count] = heap->index;
    }
    kept[0] = count;
  }
}

static ty_status give_kept(const job *j, int64_t lanes) {
  ty_tensor *result = j->call->out[0];
  int64_t base = TY_ATTR(j->call, nms, base).i;
  result->type.shape[0] = 0;
  for (int64_t lane = 0; lane < lanes; lane++)
    result->type.shape[0] += j->kept[lane * (j->most + 1)];
  TY_TRY(ty_tensor_allocate(j->call->runtime->heap, result));
  int64_t *row = result->data;
  for (int64_t lane = 0; lane < lanes; lane++)
    for (int64_t i = 1, *kept = j->kept + lane * (j->most + 1); i <= kept[0]; i++, row += 3) {
      row[0] = lane / j->classes + base;
      row[1] = lane % j->classes + base;
      row[2] = kept[i] + base;
    }
  return TY_OK;
}

// Operands: boxes, scores, and the scalars most, iou and least.
static ty_status run_nms(ty_call *call) {
  const int64_t *shape = call->in[1]->type.shape;
  job j = {call,
           shape[1],
           shape[2],
           TY_MAX(TY_MIN(*(const int64_t *)call->in[2]->data, shape[2]), 0),
           *(const float *)call->in[3]->data,
           *(const float *)call->in[4]->data};
  int64_t lanes = j.most ? shape[0] * shape[1] : 0;
  if (!lanes) return give_kept(&j, 0);
  int threads = (int)TY_MIN(call->runtime->threads, lanes);
  j.scratch_bytes = TY_ROUND_UP(TY_CEIL_DIV(j.most, TY_BOX_GROUP) * sizeof(ty_box_group) +
                                    j.boxes * sizeof(candidate),
                                TY_ALIGNMENT);
  ty_buffer *scratch;
  TY_TRY(ty_buffer_new(call->runtime->heap,
                       threads * j.scratch_bytes + lanes * (j.most + 1) * sizeof(int64_t),
                       &scratch));
  j.scratch = scratch->data;
  j.kept = (int64_t *)(j.scratch + threads * j.scratch_bytes);
  ty_parallel(threads, lanes, ty_grain(8 * j.boxes), suppress_lanes, &j);
  ty_status status = ty_check_interrupt(call->runtime);
  if (!status) status = give_kept(&j, lanes);
  ty_buffer_release(scratch);
  return status;
}

const ty_kernel ty_cpu_box_kernels[] = {
    {TY_OP_nms, TY_DTYPE_BIT(TY_F32), .run = run_nms},
    {0},
};
