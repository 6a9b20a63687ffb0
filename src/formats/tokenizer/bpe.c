// Byte-pair encoding: a word starts as characters, and the neighbours whose merge comes first in
// the file are joined until none can be. A heap keeps a long word from taking quadratic time.
#include "src/formats/tokenizer/parts.h"

typedef struct merge {
  uint32_t rank;
  int32_t id;
} merge;

// A linked list over an array. A symbol that has been merged away has the id NONE.
typedef struct ty_symbol {
  int32_t id, previous, next;
} symbol;

enum { NONE = -1 };

static uint64_t pair(int32_t left, int32_t right) { return (uint64_t)left << 32 | (uint32_t)right; }

static const merge *merge_at(const ty_bpe *bpe, int32_t at) {
  const symbol *all = bpe->symbols.items;
  if (at == NONE || all[at].id == NONE || all[at].next == NONE) return NULL;
  return ty_map_get(&bpe->merges, pair(all[at].id, all[all[at].next].id));
}

// An entry is a rank and then a position, so that the leftmost of equal merges goes first.
static bool offer(ty_bpe *bpe, int32_t at) {
  const merge *found = merge_at(bpe, at);
  if (!found) return true;
  uint64_t entry = (uint64_t)found->rank << 32 | (uint32_t)at;
  if (!TY_VEC_PUSH(&bpe->queue, entry)) return false;
  uint64_t *heap = bpe->queue.items;
  size_t i = bpe->queue.count - 1;
  for (; i && heap[(i - 1) / 2] > entry; i = (i - 1) / 2) heap[i] = heap[(i - 1) / 2];
  heap[i] = entry;
  return true;
}

static uint64_t take_first(ty_bpe *bpe) {
  uint64_t *heap = bpe->queue.items, first = heap[0], last = TY_VEC_POP(&bpe->queue);
  size_t i = 0;
  for (size_t child = 1; child < bpe->queue.count; i = child, child = 2 * i + 1) {
    child += child + 1 < bpe->queue.count && heap[child + 1] < heap[child];
    if (last <= heap[child]) break;
    heap[i] = heap[child];
  }
  heap[i] = last;
  return first;
}

static bool merge_all(ty_bpe *bpe) {
  symbol *all = bpe->symbols.items;
  bpe->queue.count = 0;
  for (size_t i = 0; i < bpe->symbols.count; i++)
    if (!offer(bpe, (int32_t)i)) return false;
  while (bpe->queue.count) {
    uint64_t entry = take_first(bpe);
    int32_t at = (int32_t)(uint32_t)entry;
    const merge *found = merge_at(bpe, at);
    if (!found || found->rank != entry >> 32) continue; // a neighbour has changed since
    symbol *right = &all[all[at].next];
    right->id = NONE;
    all[at].id = found->id;
    all[at].next = right->next;
    if (right->next != NONE) all[right->next].previous = at;
    if (!offer(bpe, all[at].previous) || !offer(bpe, at)) return false;
  }
  return true;
}

// A character that the vocabulary lacks is left out, unless there is a token for unknown ones.
static bool spell(ty_tokenizer *t, ty_chars word) {
  ty_bpe *bpe = &t->bpe;
  const ty_chars nothing = {0};
  bool after_unknown = false;
  bpe->symbols.count = 0;
  for (size_t at = 0, end = 0; at < word.length; at = end) {
    ty_next_char(word, &end);
    const ty_token *token = ty_find_joined(t, at ? t->prefix : nothing, ty_slice(word, at, end),
                                           end == word.length ? t->suffix : nothing);
    bool fused = after_unknown && bpe->fuse_unknown;
    after_unknown = !token;
    if (!token && !fused) token = t->unknown;
    int32_t i = (int32_t)bpe->symbols.count;
    if (token && !TY_VEC_PUSH(&bpe->symbols, (symbol){token->id, i - 1, i + 1})) return false;
  }
  if (bpe->symbols.count) bpe->symbols.items[bpe->symbols.count - 1].next = NONE;
  return true;
}

static ty_status encode_word(ty_tokenizer *t, ty_chars word) {
  const ty_token *whole = t->bpe.ignore_merges ? ty_find_token(&t->vocabulary, word) : NULL;
  if (whole) return ty_emit(t, whole->id);
  if (word.length >= INT32_MAX) return ty_fail(TY_RESOURCE_EXHAUSTED, "a word has over 2 GiB");
  if (!spell(t, word) || !merge_all(&t->bpe)) return ty_out_of_memory();
  for (size_t i = 0; i < t->bpe.symbols.count; i++)
    if (t->bpe.symbols.items[i].id != NONE) TY_TRY(ty_emit(t, t->bpe.symbols.items[i].id));
  return TY_OK;
}

static ty_status add_merge(ty_tokenizer *t, ty_chars left, ty_chars right, merge *made) {
  const ty_token *first = ty_find_token(&t->vocabulary, left);
  const ty_token *second = ty_find_token(&t->vocabulary, right);
  ty_chars tail = ty_slice(right, TY_MIN(t->prefix.length, right.length), right.length);
  const ty_token *joined = ty_find_joined(t, left, tail, (ty_chars){0});
  if (t->piece.failed) return ty_out_of_memory();
  if (!first || !second || !joined)
    return TY_INVALID("merge %u, of '%.*s' and '%.*s', needs a token that the vocabulary lacks",
                      made->rank + 1, TY_SHOW_SPAN(left), TY_SHOW_SPAN(right));
  made->id = joined->id;
  return ty_map_set(&t->bpe.merges, pair(first->id, second->id), made) ? TY_OK : ty_out_of_memory();
}

ty_status ty_read_bpe(ty_tokenizer *t, json_t *model, const ty_bulk *bulk) {
  if (ty_field_flag(model, "byte_fallback", false)) return ty_unsupported_step("byte_fallback");
  if (json_number_value(json_object_get(model, "dropout")) != 0)
    return ty_unsupported_step("dropout");
  t->model = encode_word;
  t->bpe.fuse_unknown = ty_field_flag(model, "fuse_unk", false);
  t->bpe.ignore_merges = ty_field_flag(model, "ignore_merges", false);
  TY_TRY(ty_field_text(t, model, "end_of_word_suffix", &t->suffix));
  if (!json_object_get(model, "merges")) return TY_INVALID("it has no merges");
  if (!bulk->whole_merges)
    return TY_INVALID("merge %zu is not a pair of tokens", bulk->merges.count + 1);
  merge *merges = TY_NEW(&t->arena, merge, bulk->merges.count);
  if (!merges) return ty_out_of_memory();
  for (uint32_t i = 0; i < bulk->merges.count; i++) {
    merges[i].rank = i;
    TY_TRY(add_merge(t, bulk->merges.items[i].left, bulk->merges.items[i].right, &merges[i]));
  }
  return TY_OK;
}
