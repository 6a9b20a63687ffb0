// A position in a data set, and the op `read` that takes the next batch from it.
#pragma once

#include "src/build/builder.h"
#include "src/ops/gathering.h"

typedef struct ty_position {
  int64_t done;    // batches given in this pass
  ty_tensor order; // of the rows in this pass, once it has begun, if they are shuffled
} ty_position;

// A column is a dense tensor, or a variable as it is when a batch is read.
typedef struct ty_column {
  ty_tensor tensor; // of a variable, only the type that it had at first
  ty_variable *variable;
  ty_lineage *lineage;
} ty_column;

typedef struct ty_reader {
  ty_hosted hosted;
  int64_t rows, size, count; // in all, in a full batch, and the batches in a pass
  int64_t shard, shards;     // each batch is this one, from 0, of so many equal neighbours
  ty_tensor agreed;          // the random state that all shards shuffle by, until a run has used it
  bool shuffles;
  ty_position at;
  bool is_resumed;    // `at` was loaded, and nothing has been read since
  int runs;           // in progress
  ty_position before; // the position before those runs began
  bool has_ended;     // whether the data ended during those runs
  ty_gathering *ahead;
  int64_t prefetched; // batches given that another thread had gathered
  int n_columns;
  ty_column columns[];
} ty_reader;

// The caller sets the numbers and gives the columns their references. NULL if memory runs out.
ty_reader *ty_reader_new(int n_columns);
// The reader that an op reads from, or NULL.
ty_reader *ty_reader_of(const ty_op *op);
// Gives one value for each column, through `ty_give`.
ty_value *ty_read_batch(ty_builder *b, ty_reader *reader);
