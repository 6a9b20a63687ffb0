// Choosing the steps that run in parallel. A large kernel uses all threads by itself. A region is a
// run of instructions that are too small for that, but independent enough to repay the handover.
#include <math.h>

#include "src/build/builder.h"
#include "src/ir/facts.h"
#include "src/lower/binding.h"

// Rough costs, in nanoseconds.
enum {
  CALL = 60,
  LATE_CALL = 300,
  LARGEST_SMALL = 16000, // beyond this a kernel does well to use all threads itself
  HANDOVER = 400,        // for each step of a region: its counters, and data in another cache
  WAKING = 3000,         // for a kernel on all threads: waiting for them, and data in their caches
  LEAST_GAIN = 8000,
  LEAST_SHARE = 32, // of the time, that the gain must be: estimates of loops are rough
  ASSUMED_ITERATIONS = 32,
};

// Arrays and tuples share their parts. What has a size that is not known yet may be of any size.
static double time_of_call(const ty_binding *binding, const ty_op *op, ty_call *call) {
  double elements = 0;
  int count = op->n_in + (op->def->traits & TY_ANY_KIND ? 0 : op->n_out);
  for (int i = 0; i < count; i++) {
    ty_tensor *x = i < op->n_in ? call->in[i] : call->out[i - op->n_in];
    x->type = ty_resolved_type(binding, i < op->n_in ? op->in[i] : op->out[i - op->n_in]);
    if (x->type.kind == TY_ARRAY || x->type.kind == TY_TUPLE) continue;
    if (x->type.kind != TY_DENSE || !ty_type_is_static(&x->type)) return INFINITY;
    elements += ty_elements(x);
  }
  // An element-wise op finds its operands in the cache, and a product uses each many times.
  if (op->def->traits & TY_ELEMENTWISE) return 0.15 * ty_elements(call->out[0]);
  double flops = ty_flops(op->def, call);
  return ty_is_product(op->def) ? 0.015 * flops + 0.1 * elements : 0.15 * flops + 0.35 * elements;
}

static double work_of(const ty_binding *binding, const ty_op *op) {
  if (op->def->view || !op->n_in || ty_op_is(op, TY_OP_yield)) return 0;
  double work = 0;
  if (op->n_blocks) {
    for (const ty_op *member = op->blocks[0]->first; member; member = member->next)
      work += work_of(binding, member);
    return work;
  }
  ty_offer offer;
  ty_status failure = ty_offer_open(&offer, op);
  if (failure) { // regions only save time, so the op runs alone
    ty_error_free(failure);
    return INFINITY;
  }
  work = time_of_call(binding, op, &offer.call);
  ty_offer_close(&offer);
  return work;
}

// The time of a step on one thread, and in turn, when its large kernels have all threads.
typedef struct cost {
  double alone, in_turn;
} cost;

static const cost TOO_LARGE = {INFINITY, INFINITY};

static cost cost_of(const ty_binding *binding, const ty_op *op) {
  if (op->kernel && op->kernel->flags & TY_KERNEL_HOSTED) return TOO_LARGE;
  if (!ty_is_control(op)) {
    double work = work_of(binding, op) + CALL;
    double shared = TY_MAX(work / binding->runtime.threads, LARGEST_SMALL) + WAKING;
    return (cost){work, TY_MIN(work, shared)};
  }
  cost total = {LATE_CALL, LATE_CALL};
  for (int i = 0; i < op->n_blocks; i++)
    for (const ty_op *inner = op->blocks[i]->first; inner; inner = inner->next) {
      cost own = cost_of(binding, inner);
      total = (cost){total.alone + own.alone, total.in_turn + own.in_turn};
    }
  double runs = ty_op_is(op, TY_OP_while) ? ASSUMED_ITERATIONS : 0.5;
  return (cost){total.alone * runs, total.in_turn * runs};
}

// A loop wakes the threads for each large kernel of each iteration, so two may do better side by
// side.
static bool may_join_region(const ty_step *step, cost own) {
  return !step->consumes && isfinite(own.alone) &&
         (ty_is_control(step->op) || own.alone <= LARGEST_SMALL);
}

typedef struct edge {
  int from, to;
} edge;

typedef struct candidate {
  size_t begin;
  int count;
  cost costs[TY_LONGEST_REGION];
  TY_VEC(edge) edges; // in the order of `from`, once sorted into a region
} candidate;

static bool is_written_by_step(const ty_slot *root) {
  return root->storage == TY_PLANNED || root->storage == TY_OWNED || root->storage == TY_LATE;
}

// A step follows those that give its operands, and precedes one that writes over what it reads.
// Memory of the arena is not reused within a region, so there are no other dependencies.
static bool find_edges(const ty_binding *binding, candidate *c) {
  c->edges.count = 0;
  for (int i = 0; i < c->count; i++) {
    const ty_call *call = &binding->steps.items[c->begin + i].call;
    for (int k = 0; k < call->n_in; k++) {
      const ty_slot *root = ty_slot_of(call->in[k])->root;
      size_t writer = root->overwritten_at;
      if (is_written_by_step(root) && root->first >= c->begin &&
          !TY_VEC_PUSH(&c->edges, (edge){(int)(root->first - c->begin), i}))
        return false;
      if (writer > c->begin + i && writer < c->begin + c->count &&
          !TY_VEC_PUSH(&c->edges, (edge){i, (int)(writer - c->begin)}))
        return false;
    }
  }
  return true;
}

// Every edge into a step is listed before any edge out of it.
static bool pays(const candidate *c, int threads) {
  double starts[TY_LONGEST_REGION] = {0}, total = 0, in_turn = 0, longest = 0;
  for (const edge *e = c->edges.items; e < c->edges.items + c->edges.count; e++)
    starts[e->to] = TY_MAX(starts[e->to], starts[e->from] + c->costs[e->from].alone);
  for (int i = 0; i < c->count; i++) {
    total += c->costs[i].alone;
    in_turn += c->costs[i].in_turn;
    longest = TY_MAX(longest, starts[i] + c->costs[i].alone);
  }
  double gain = in_turn - TY_MAX(longest, total / threads);
  return gain > LEAST_GAIN + (double)HANDOVER * c->count && gain > in_turn / LEAST_SHARE;
}

static ty_region *new_region(ty_arena *arena, const candidate *c) {
  ty_region region = {c->count, TY_NEW(arena, int, c->count), TY_NEW(arena, int, c->edges.count),
                      TY_NEW(arena, int, c->count + 2)};
  if (!region.needs || !region.followers || !region.first_follower) return NULL;
  const edge *end = c->edges.items + c->edges.count;
  for (const edge *e = c->edges.items; e < end; e++) {
    region.needs[e->to]++;
    region.first_follower[e->from + 2]++;
  }
  for (int i = 2; i < c->count + 2; i++) region.first_follower[i] += region.first_follower[i - 1];
  for (const edge *e = c->edges.items; e < end; e++)
    region.followers[region.first_follower[e->from + 1]++] = e->to;
  return ty_arena_copy(arena, &region, sizeof region);
}

// A value that is last read in a region stays alive until the whole region has ended.
static void hold_to_the_end(const ty_binding *binding, const candidate *c) {
  size_t end = c->begin + c->count - 1;
  for (size_t i = c->begin; i <= end; i++) {
    const ty_call *call = &binding->steps.items[i].call;
    for (int k = 0; k < call->n_in + call->n_out; k++) {
      ty_slot *root = ty_slot_of(k < call->n_in ? call->in[k] : call->out[k - call->n_in])->root;
      root->last = TY_MAX(root->last, end);
    }
  }
}

static ty_status consider(ty_binding *binding, candidate *c) {
  if (c->count < 2) return TY_OK;
  if (!find_edges(binding, c)) return ty_out_of_memory();
  if (!pays(c, binding->runtime.threads)) return TY_OK;
  hold_to_the_end(binding, c);
  ty_region *region = binding->steps.items[c->begin].region = new_region(&binding->memory, c);
  return region ? TY_OK : ty_out_of_memory();
}

ty_status ty_plan_regions(ty_binding *binding, size_t begin, size_t end) {
  candidate c = {.begin = begin};
  ty_status status = TY_OK;
  for (size_t i = begin; i <= end && !status; i++) {
    const ty_step *step = i < end ? &binding->steps.items[i] : NULL;
    cost own = step ? cost_of(binding, step->op) : TOO_LARGE;
    bool joins = step && may_join_region(step, own);
    if (joins) c.costs[c.count++] = own;
    if (joins && c.count < TY_LONGEST_REGION) continue;
    status = consider(binding, &c);
    c.begin = i + 1;
    c.count = 0;
  }
  TY_VEC_FREE(&c.edges);
  return status;
}
