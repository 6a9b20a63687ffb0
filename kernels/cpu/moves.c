// The general copy: it orders the axes, and cuts them into matrices that fit in the cache.
#include "kernels/cpu/moves.h"

#include <stdlib.h>

#include "kernels/cpu/services.h"

enum {
  LINE_BYTES = 64,
  TILE_SIDE_BYTES = 256, // of a transposition
  LONGEST_ITEM = 1 << 10,
  FEW_ITEMS = 64, // for which a matrix is not worth its call
};

typedef struct axis {
  int64_t size, to, from; // the steps are in bytes
  int64_t tile, tiles;    // the size of a tile, and their number
} axis;

typedef struct job {
  const ty_moves *moves;
  char *to;
  const char *from;
  int64_t item;
  int rank, down; // a tile spans the axis `down` and the last one
  axis axes[TY_MAX_RANK + 1];
} job;

// Axes come in the order in which `to` lies in memory.
static void list_axes(job *j, const ty_tensor *to, const ty_tensor *from) {
  for (int i = 0, own = from->type.rank - to->type.rank; i < to->type.rank; i++, own++) {
    int64_t stride = own >= 0 && from->type.shape[own] != 1 ? from->strides[own] : 0;
    axis next = {to->type.shape[i], to->strides[i] * j->item, stride * j->item};
    if (next.size == 1) continue;
    int at = j->rank++;
    for (; at && llabs(j->axes[at - 1].to) < llabs(next.to); at--) j->axes[at] = j->axes[at - 1];
    j->axes[at] = next;
  }
}

// Neighbours become one where the steps allow it, and a short contiguous run becomes the item.
static void merge_axes(job *j) {
  int kept = 0;
  for (int i = 0; i < j->rank; i++) {
    axis a = j->axes[i];
    if (kept && j->axes[kept - 1].to == a.to * a.size && j->axes[kept - 1].from == a.from * a.size)
      a.size *= j->axes[--kept].size;
    j->axes[kept++] = a;
  }
  const axis *last = &j->axes[TY_MAX(kept - 1, 0)];
  if (kept && last->to == j->item && last->from == j->item && last->size * j->item <= LONGEST_ITEM)
    j->item *= j->axes[--kept].size;
  for (j->rank = kept; j->rank < 2; j->rank++) {
    j->axes[1] = j->axes[0];
    j->axes[0] = (axis){1};
  }
}

// The axis on which `from` is densest, if a row of `to` would use too little of each cache line.
static int find_transposed(const job *j) {
  int best = -1;
  int64_t least = j->item < LINE_BYTES ? llabs(j->axes[j->rank - 1].from) : 0;
  for (int i = 0; i < j->rank - 1; i++) {
    int64_t step = llabs(j->axes[i].from);
    if (!step || step >= least) continue;
    least = step;
    best = i;
  }
  return best;
}

static int find_longest(const job *j) {
  int best = 0;
  for (int i = 1; i < j->rank - 1; i++)
    if (j->axes[i].size >= j->axes[best].size) best = i;
  return best;
}

// Gives the number of tiles.
static int64_t cut_into_tiles(job *j) {
  axis *across = &j->axes[j->rank - 1];
  int transposed = find_transposed(j);
  j->down = transposed >= 0 ? transposed : j->rank - 2;
  if (j->axes[j->down].size * across->size < FEW_ITEMS && j->item < LINE_BYTES)
    j->down = find_longest(j);
  axis *down = &j->axes[j->down];
  int64_t items = TY_MOVED_BYTES / j->item, count = 1;
  int64_t side = TY_MIN(TILE_SIDE_BYTES / j->item, TY_MOVED_BYTES / TILE_SIDE_BYTES * 2);
  int64_t least_rows = j->down == transposed ? TY_MIN(down->size, side) : 1;
  for (int i = 0; i < j->rank; i++) j->axes[i].tile = 1;
  across->tile = TY_MIN(across->size, items / least_rows);
  down->tile = TY_MIN(down->size, items / across->tile);
  for (axis *a = j->axes; a <= across; a++) {
    a->tiles = a->tile == 1 ? a->size : a->tile == a->size ? 1 : TY_CEIL_DIV(a->size, a->tile);
    count *= a->tiles;
  }
  return count;
}

static void copy_tiles(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const axis *axes = j->axes, *down = &axes[j->down], *across = &axes[j->rank - 1];
  ty_move_shape shape = {0, 0, j->item, {down->to, across->to}, {down->from, across->from}};
  int64_t at[TY_MAX_RANK + 1] = {0};
  for (int64_t i = j->rank - 1, rest = begin; rest; rest /= axes[i--].tiles)
    at[i] = rest % axes[i].tiles * axes[i].tile;
  for (; begin < end; begin++) {
    int64_t to = 0, from = 0;
    for (int i = 0; i < j->rank; i++) {
      to += at[i] * axes[i].to;
      from += at[i] * axes[i].from;
    }
    shape.rows = TY_MIN(down->tile, down->size - at[j->down]);
    shape.columns = TY_MIN(across->tile, across->size - at[j->rank - 1]);
    j->moves->matrix(j->to + to, j->from + from, &shape);
    for (int i = j->rank - 1; i >= 0 && (at[i] += axes[i].tile) >= axes[i].size; i--) at[i] = 0;
  }
}

void ty_cpu_copy(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from) {
  assert(!to->type.place && !from->type.place);
  int64_t bytes = ty_bytes(&to->type);
  if (!bytes) return;
  job j; // its many axes are not cleared
  j.moves = TY_SIMD_PICK(ty_moves, runtime->isa);
  j.to = to->data;
  j.from = from->data;
  j.item = ty_dtype_size(to->type.dtype);
  j.rank = 0;
  j.axes[0] = (axis){1};
  list_axes(&j, to, from);
  merge_axes(&j);
  if (j.axes[0].size == 1 && j.axes[1].size == 1) {
    memcpy(j.to, j.from, j.item);
    return;
  }
  int64_t tiles = cut_into_tiles(&j);
  ty_parallel(runtime->threads, tiles,
              tiles == 1 ? 1 : ty_grain_among(runtime->threads, tiles, bytes / tiles / 4),
              copy_tiles, &j);
}

ty_walk_piece ty_walk_piece_at(const ty_walk *walk, int64_t first, int64_t most) {
  int last = walk->rank - 1;
  int64_t width = walk->shape[last], height = last ? walk->shape[last - 1] : 1;
  ty_walk_piece piece = {ty_walk_offset(walk, first), 1, TY_MIN(most, width - first % width),
                         last ? walk->strides[last - 1] * walk->item : 0,
                         walk->strides[last] * walk->item};
  if (piece.columns == width) piece.rows = TY_MIN(most / width, height - first / width % height);
  return piece;
}

void ty_walk_read(ty_isa isa, const ty_walk *walk, const void *data, int64_t first, int64_t count,
                  void *to) {
  for (int64_t done = 0, item = walk->item; done < count;) {
    ty_walk_piece p = ty_walk_piece_at(walk, first + done, count - done);
    ty_move_shape shape = {p.rows, p.columns, item, {p.columns * item, item}, {p.down, p.across}};
    TY_SIMD_PICK(ty_moves, isa)
        ->matrix((char *)to + done * item, (const char *)data + p.offset, &shape);
    done += p.rows * p.columns;
  }
}
