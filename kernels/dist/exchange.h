// One collective, as up to three rounds of messages between all pairs of ranks: their intents, a
// part for each rank to work on, and the finished parts.
//
// It holds all the memory that it reads and writes, so it can go on when the run that began it has
// failed or was interrupted.
#pragma once

#include "kernels/dist/intent.h"
#include "src/runtime/kernel.h"

typedef enum ty_round { TY_UNBEGUN, TY_INTENTS, TY_PARTS, TY_RESULTS } ty_round;

typedef struct ty_exchange {
  atomic_int references;
  atomic_bool has_ended;
  // Once it has ended, one of these three holds.
  ty_tensor result;
  int dissenter; // a rank that began a different collective, or -1
  bool is_lost;  // whether the ranks are permanently out of step

  struct ty_exchange *next; // in the queue
  ty_runtime runtime;
  int rank, size;
  ty_round round;
  double round_began;
  int64_t round_bytes;
  ty_intent *intents; // by rank
  int64_t *bounds;    // rank r works on the elements from bounds[r] up to bounds[r + 1]
  const char **parts; // by rank: its contribution to the part that this rank reduces
  bool is_whole;      // whether it is too small to be worth cutting
  ty_tensor input;    // contiguous
  ty_buffer *received;
  int n_operands;
  ty_tensor operands[];
} ty_exchange;

ty_status ty_exchange_new(const ty_runtime *runtime, const ty_intent *intent,
                          ty_tensor *const *operands, int count, ty_exchange **exchange);
void ty_exchange_release(ty_exchange *exchange);

static inline ty_exchange *ty_exchange_retain(ty_exchange *exchange) {
  assert(exchange->references > 0);
  exchange->references++;
  return exchange;
}

// Does what can be done without waiting. After a failure MPI may still use its memory.
ty_status ty_exchange_advance(ty_exchange *exchange, bool *is_complete);
