#include "src/formats/tokenizer/batch.h"

#include "src/base/pool.h"
#include "src/formats/tokenizer/parts.h"

enum { BYTES_FOR_A_THREAD = 2048 };

// Where the ids of a text are: among those of the worker that encoded it.
typedef struct encoded {
  const ty_token_ids *ids;
  int64_t first, count;
} encoded;

typedef struct worker {
  ty_tokenizer tokenizer;
  ty_status status;
} worker;

typedef struct job {
  const ty_batch *batch;
  worker *workers;
  encoded *texts;
} job;

static void encode_texts(void *arg, int64_t begin, int64_t end, int index) {
  const job *j = arg;
  worker *w = &j->workers[index];
  const ty_token_ids *ids = &w->tokenizer.ids;
  for (int64_t i = begin; i < end && !w->status; i++) {
    int64_t first = (int64_t)ids->count;
    w->status = ty_tokenizer_encode(&w->tokenizer, j->batch->texts[i], j->batch->literal);
    j->texts[i] = (encoded){ids, first, (int64_t)ids->count - first};
  }
}

static void keep(const ty_batch *batch, encoded *text, int64_t count) {
  if (batch->truncates_left) text->first += text->count - count;
  text->count = count;
}

// The longer text gives way first.
static void truncate_row(const ty_batch *batch, encoded *texts) {
  int64_t room = batch->room;
  encoded *longer = texts;
  if (batch->texts_in_row == 2) {
    longer += texts[0].count <= texts[1].count;
    encoded *shorter = texts + (longer == texts);
    keep(batch, shorter, TY_MIN(shorter->count, room / 2));
    room -= shorter->count;
  }
  keep(batch, longer, TY_MIN(longer->count, room));
}

static int64_t length_of(const ty_batch *batch, const encoded *texts) {
  int64_t length = 0;
  for (const ty_piece *piece = batch->pieces; piece < batch->pieces + batch->n_pieces; piece++)
    length += piece->text ? texts[piece->text - 1].count : 1;
  return length;
}

static void write_row(const ty_batch *batch, const encoded *texts, int64_t row,
                      ty_tensor *const *results) {
  int64_t width = results[0]->type.shape[!batch->is_vector], length = length_of(batch, texts);
  int64_t *ids = (int64_t *)results[TY_BATCH_IDS]->data + row * width;
  int64_t *types = (int64_t *)results[TY_BATCH_TYPES]->data + row * width;
  uint8_t *mask = (uint8_t *)results[TY_BATCH_MASK]->data + row * width;
  int64_t at = batch->pads_left ? width - length : 0;
  for (int64_t i = 0; i < width; i++) {
    ids[i] = batch->pad_id + batch->base;
    types[i] = (int64_t)((uint64_t)batch->pad_type + batch->base);
    mask[i] = i >= at && i < at + length;
  }
  for (const ty_piece *piece = batch->pieces; piece < batch->pieces + batch->n_pieces; piece++) {
    const encoded *text = piece->text ? &texts[piece->text - 1] : NULL;
    for (int64_t i = 0; i < (text ? text->count : 1); i++, at++) {
      ids[at] = (text ? text->ids->items[text->first + i] : piece->id) + batch->base;
      types[at] = (int64_t)((uint64_t)piece->type + batch->base);
    }
  }
}

static ty_status write_rows(const job *j, ty_heap *heap, ty_tensor *const *results) {
  const ty_batch *batch = j->batch;
  int64_t shape[] = {batch->rows, 0};
  for (int64_t row = 0; row < batch->rows; row++) {
    encoded *texts = j->texts + row * batch->texts_in_row;
    truncate_row(batch, texts);
    shape[1] = TY_MAX(shape[1], length_of(batch, texts));
  }
  for (int i = 0; i < TY_BATCH_RESULTS; i++) {
    results[i]->type = ty_dense_type(i == TY_BATCH_MASK ? TY_BOOL : TY_I64, 2 - batch->is_vector,
                                     shape + batch->is_vector);
    TY_TRY(ty_tensor_allocate(heap, results[i]));
  }
  for (int64_t row = 0; row < batch->rows; row++)
    write_row(batch, j->texts + row * batch->texts_in_row, row, results);
  return TY_OK;
}

ty_status ty_encode_batch(const ty_tokenizer *tokenizer, const ty_runtime *runtime,
                          const ty_batch *batch, ty_tensor *const results[TY_BATCH_RESULTS]) {
  int64_t count = batch->rows * batch->texts_in_row, bytes = 0;
  for (int64_t i = 0; i < count; i++) bytes += (int64_t)batch->texts[i].length;
  int threads = (int)TY_MIN(runtime->threads, TY_MIN(count, bytes / BYTES_FOR_A_THREAD) + 1);
  job j = {batch, ty_alloc_zeroed(threads, sizeof(worker)), ty_alloc(count * sizeof(encoded))};
  ty_status status = j.workers && j.texts ? TY_OK : ty_out_of_memory();
  for (int i = 0; i < threads && !status; i++)
    status = ty_tokenizer_borrow(tokenizer, &j.workers[i].tokenizer);
  if (!status) ty_parallel(threads, count, 1, encode_texts, &j);
  for (int i = 0; i < threads && j.workers; i++)
    status = ty_first_error(status, j.workers[i].status);
  if (!status) status = write_rows(&j, runtime->heap, results);
  for (int i = 0; i < threads && j.workers; i++) ty_tokenizer_give_back(&j.workers[i].tokenizer);
  ty_free(j.workers);
  ty_free(j.texts);
  return status;
}
