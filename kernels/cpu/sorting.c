// Sorting and top-k, by a stable radix sort that begins at the highest bits in which keys differ.
#include "kernels/cpu/sorting.h"

#include "src/runtime/span.h"

enum {
  FEWEST_BITS = 6, // of a digit; this bounds the depth of the recursion
  MOST_BITS = 10,
  MOST_BUCKETS = 1 << MOST_BITS,
  JOINED_KEYS = 32,      // neighbouring buckets are ranked together up to this many keys
  SHARED_KEYS = 1 << 15, // from which threads share one pass
  PARTS = 16,            // of such a pass
  SIFTED_KEYS = 512,     // that top-k compares with its bound at a time
};

// Keys and their indices move between two sides. The indices of side 1 are the result.
typedef struct sorter {
  const ty_sorting_loops *loops;
  uint64_t *keys[2];
  int64_t *indices[2];
  int64_t wanted, base;            // only the first `wanted` need be in order
  int64_t (*counts)[MOST_BUCKETS]; // for each part, if threads share passes
} sorter;

// Keys that are in their final range of positions, and on one side. The first has no indices yet.
typedef struct run {
  const sorter *s;
  int64_t begin, count;
  int side;
  bool is_first;
} run;

// The distribution of a run to buckets on the other side.
typedef struct pass {
  run r;
  int parts, shift;
  uint64_t least;
  int64_t buckets, (*counts)[MOST_BUCKETS];
  ty_key_range ranges[PARTS];
} pass;

static int64_t index_at(const run *r, int64_t at) {
  return r->is_first ? at + r->s->base : r->s->indices[r->side][at];
}

static ty_span part_of(const pass *p, int64_t part) {
  if (p->parts == 1) return (ty_span){p->r.begin, p->r.begin + p->r.count};
  return (ty_span){p->r.begin + p->r.count * part / PARTS,
                   p->r.begin + p->r.count * (part + 1) / PARTS};
}

static void measure_parts(void *arg, int64_t begin, int64_t end, int worker) {
  pass *p = arg;
  for (int64_t part = begin; part < end; part++) {
    ty_span own = part_of(p, part);
    p->ranges[part] =
        p->r.s->loops->find_range(p->r.s->keys[p->r.side] + own.begin, own.end - own.begin);
  }
}

static void count_parts(void *arg, int64_t begin, int64_t end, int worker) {
  const pass *p = arg;
  const uint64_t *keys = p->r.s->keys[p->r.side], least = p->least;
  for (int64_t part = begin; part < end; part++) {
    int64_t *counts = memset(p->counts[part], 0, p->buckets * sizeof *counts);
    for (ty_span own = part_of(p, part); own.begin < own.end; own.begin++)
      counts[(keys[own.begin] - least) >> p->shift]++;
  }
}

// If the digit has all the bits, this gives the result, and the keys are of no further use.
static void move_parts(void *arg, int64_t begin, int64_t end, int worker) {
  const pass *p = arg;
  const run r = p->r;
  const int shift = p->shift;
  const uint64_t *keys = r.s->keys[r.side], least = p->least;
  uint64_t *moved_keys = r.s->keys[!r.side];
  int64_t *moved = r.s->indices[!r.side], base = r.s->base;
  const int64_t *indices = r.is_first ? NULL : r.s->indices[r.side];
  for (int64_t part = begin; part < end; part++)
    for (int64_t at = part_of(p, part).begin, last = part_of(p, part).end, *next = p->counts[part];
         at < last; at++) {
      uint64_t key = keys[at];
      int64_t to = next[(key - least) >> shift]++;
      moved[to] = indices ? indices[at] : at + base;
      if (shift) moved_keys[to] = key;
    }
}

static int bits_in(uint64_t number) { return 64 - __builtin_clzll(number | 1); }

// Leaves the end of each bucket in `ends`.
static void distribute(pass *p, int threads, ty_key_range range, int64_t ends[MOST_BUCKETS]) {
  uint64_t spread = range.most - range.least;
  p->least = range.least;
  int bits = TY_MIN(TY_MAX(bits_in(p->r.count / 8), FEWEST_BITS), MOST_BITS);
  p->shift = TY_MAX(bits_in(spread) - bits, 0);
  p->buckets = (int64_t)(spread >> p->shift) + 1;
  p->counts = p->parts > 1 ? p->r.s->counts : (int64_t(*)[MOST_BUCKETS])ends;
  ty_parallel(threads, p->parts, 1, count_parts, p);
  for (int64_t bucket = 0, at = p->r.begin; bucket < p->buckets; bucket++)
    for (int part = 0; part < p->parts; part++) {
      int64_t count = p->counts[part][bucket];
      p->counts[part][bucket] = at;
      at += count;
    }
  ty_parallel(threads, p->parts, 1, move_parts, p);
  if (p->parts > 1) memcpy(ends, p->counts[p->parts - 1], p->buckets * sizeof *ends);
  p->counts = (int64_t(*)[MOST_BUCKETS])ends;
}

static void keep_order(const run *r) {
  for (int64_t at = r->begin; at < r->begin + r->count && r->side == 0; at++)
    r->s->indices[1][at] = index_at(r, at);
}

// False if they are too far apart.
static bool sort_few(const run *r) {
  const uint64_t *keys = r->s->keys[r->side] + r->begin;
  int64_t ranks[TY_FEW_KEYS], *sorted = r->s->indices[1] + r->begin;
  if (!r->s->loops->rank_few(ranks, keys, r->count)) return false;
  int64_t indices[TY_FEW_KEYS];
  for (int64_t i = 0; i < r->count; i++) indices[i] = index_at(r, r->begin + i);
  for (int64_t i = 0; i < r->count; i++) sorted[ranks[i]] = indices[i];
  return true;
}

static void sort_run(run r, int threads);

static run bucket_of(const pass *p, int64_t bucket) {
  int64_t begin = bucket ? p->counts[0][bucket - 1] : p->r.begin;
  return (run){p->r.s, begin, p->counts[0][bucket] - begin, !p->r.side};
}

// Leaves out those that threads will share.
static void sort_buckets(void *arg, int64_t begin, int64_t end, int worker) {
  const pass *p = arg;
  const int64_t *ends = p->counts[0];
  for (int64_t bucket = begin; bucket < end; bucket++) {
    run r = bucket_of(p, bucket);
    if (r.begin >= r.s->wanted) return;
    while (bucket + 1 < end && ends[bucket + 1] - r.begin <= JOINED_KEYS &&
           p->shift <= TY_FEW_KEY_BITS - MOST_BITS - 1)
      r.count = ends[++bucket] - r.begin;
    if (r.count && (p->parts == 1 || r.count < p->r.count / PARTS)) sort_run(r, 1);
  }
}

static void sort_by_digit(run r, int threads) {
  pass p; // its ranges are not cleared
  p.r = r;
  p.parts = threads > 1 && r.count >= SHARED_KEYS ? PARTS : 1;
  ty_parallel(threads, p.parts, 1, measure_parts, &p);
  ty_key_range range = p.ranges[0];
  for (int i = 1; i < p.parts; i++)
    range = (ty_key_range){TY_MIN(range.least, p.ranges[i].least),
                           TY_MAX(range.most, p.ranges[i].most)};
  if (range.least == range.most) {
    keep_order(&r);
    return;
  }
  int64_t ends[MOST_BUCKETS];
  distribute(&p, threads, range, ends);
  if (!p.shift) {
    keep_order(&(run){r.s, r.begin, r.count, !r.side});
    return;
  }
  ty_parallel(p.parts > 1 ? threads : 1, p.buckets, 1, sort_buckets, &p);
  for (int64_t bucket = 0; bucket < p.buckets && p.parts > 1; bucket++) {
    run large = bucket_of(&p, bucket);
    if (large.count >= r.count / PARTS && large.begin < r.s->wanted) sort_run(large, threads);
  }
}

static void sort_run(run r, int threads) {
  if (r.count > TY_FEW_KEYS || !sort_few(&r)) sort_by_digit(r, threads);
}

// The first operand as [outer, size, inner]. Attributes: axis, count, descending, base.
typedef struct job {
  const ty_call *call;
  int64_t size, inner, wanted;
  int64_t held; // the most keys that are sorted at once: all, or the candidates of a top-k
  int threads;  // for one lane
  char *scratch;
  int64_t scratch_bytes; // for each worker
} job;

typedef struct key_making {
  const sorter *s;
  const ty_sorted_lane *lane;
} key_making;

static void make_keys(void *arg, int64_t begin, int64_t end, int worker) {
  const key_making *m = arg;
  m->s->loops->make_keys(m->s->keys[0] + begin, m->lane, begin, end - begin);
}

// Elements that may be among the best, with equal ones in their first order.
typedef struct candidates {
  uint64_t *keys;
  int64_t *indices, count;
} candidates;

// Sorts them, and keeps as many as are wanted.
static void keep_best(const sorter *s, candidates *c) {
  memcpy(s->keys[0], c->keys, c->count * sizeof *c->keys);
  sort_run((run){s, 0, c->count, 0, true}, 1);
  c->count = s->wanted;
  for (int64_t i = 0; i < c->count; i++) {
    s->keys[0][i] = c->keys[s->indices[1][i] - s->base];
    s->indices[1][i] = c->indices[s->indices[1][i] - s->base];
  }
  memcpy(c->keys, s->keys[0], c->count * sizeof *c->keys);
  memcpy(c->indices, s->indices[1], c->count * sizeof *c->indices);
}

// A few of many: only an element that beats the last of the best so far becomes a candidate.
static void select_best(const job *j, const sorter *s, const ty_sorted_lane *lane, candidates c) {
  uint64_t keys[SIFTED_KEYS], bound = 0;
  bool has_bound = false;
  for (int64_t first = 0; first < j->size; first += SIFTED_KEYS) {
    int64_t count = TY_MIN(SIFTED_KEYS, j->size - first);
    s->loops->make_keys(keys, lane, first, count);
    for (int64_t i = 0; i < count; i++) {
      if (has_bound && keys[i] >= bound &&
          (i = s->loops->find_below(keys, i, count, bound)) == count)
        break;
      c.keys[c.count] = keys[i];
      c.indices[c.count++] = first + i + s->base;
      if (c.count < j->held) continue;
      keep_best(s, &c);
      bound = c.keys[c.count - 1];
      has_bound = true;
    }
  }
  keep_best(s, &c);
}

static void rank_lanes(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_tensor *x = j->call->in[0];
  int64_t *memory = (int64_t *)(j->scratch + worker * j->scratch_bytes), n = j->held;
  sorter s = {TY_SIMD_PICK(ty_sorting_loops, j->call->runtime->isa),
              {(uint64_t *)memory, (uint64_t *)memory + n},
              {memory + 2 * n, memory + 3 * n},
              j->wanted,
              TY_ATTR(j->call, ranking, base).i,
              (int64_t(*)[MOST_BUCKETS])(memory + 4 * n)};
  ty_sorted_lane lane = {NULL, j->inner, x->type.dtype, TY_ATTR(j->call, ranking, descending).i};
  for (int64_t i = begin, item = ty_dtype_size(lane.dtype); i < end; i++) {
    int64_t outer = j->inner > 1 ? i / j->inner : i, inner = i - outer * j->inner;
    int64_t *to = (int64_t *)j->call->out[0]->data + outer * j->wanted * j->inner + inner;
    lane.data = (const char *)x->data + (outer * j->size * j->inner + inner) * item;
    if (j->wanted == j->size && j->inner == 1) s.indices[1] = to;
    if (n < j->size) {
      select_best(j, &s, &lane, (candidates){(uint64_t *)memory + 4 * n, memory + 5 * n});
    } else {
      ty_parallel(j->threads, n, ty_grain(1), make_keys, &(key_making){&s, &lane});
      sort_run((run){&s, 0, n, 0, true}, j->threads);
    }
    for (int64_t k = 0; k < j->wanted && s.indices[1] != to; k++)
      to[k * j->inner] = s.indices[1][k];
  }
}

static ty_status run_ranking(ty_call *call) {
  const ty_type *type = &call->in[0]->type;
  if (!ty_numel(&call->out[0]->type)) return TY_OK;
  int axis = (int)TY_ATTR(call, ranking, axis).i, threads = call->runtime->threads;
  job j = {call, type->shape[axis], ty_size_product(type, axis + 1, type->rank),
           call->out[0]->type.shape[axis]};
  int64_t lanes = ty_numel(type) / j.size, room = TY_MAX(2 * j.wanted, JOINED_KEYS);
  bool selects = room <= j.size / 4;
  j.held = selects ? room : j.size;
  j.threads = !selects && j.size >= SHARED_KEYS && lanes < 2 * (int64_t)threads ? threads : 1;
  int64_t words = j.held * (selects ? 6 : 4) + (j.threads > 1 ? PARTS * MOST_BUCKETS : 0);
  j.scratch_bytes = TY_ROUND_UP(words * (int64_t)sizeof(int64_t), TY_ALIGNMENT);
  threads = j.threads > 1 ? 1 : (int)TY_MIN(threads, lanes);
  ty_buffer *scratch;
  TY_TRY(ty_buffer_new(call->runtime->heap, j.scratch_bytes * threads, &scratch));
  j.scratch = scratch->data;
  ty_parallel(threads, lanes, ty_grain(j.size + j.held * 16), rank_lanes, &j);
  ty_buffer_release(scratch);
  return TY_OK;
}

const ty_kernel ty_cpu_sorting_kernels[] = {
    {TY_OP_ranking, TY_ALL_DTYPES, .run = run_ranking},
    {0},
};
