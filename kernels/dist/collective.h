// The kernels of the collectives, and what lets one rank compute something twice.
#pragma once

#include "src/base/vec.h"
#include "src/runtime/kernel.h"

// The exchanges that a thread has begun. Code that runs again, with `at` set back, gets their
// results from here: the other ranks are not running it again.
typedef struct ty_journal {
  TY_VEC(struct ty_exchange *) exchanges;
  size_t at;
  struct ty_journal *outer;
} ty_journal;

// It is in use on this thread from the one to the other. These nest.
void ty_journal_enter(ty_journal *journal);
void ty_journal_leave(ty_journal *journal);
void ty_journal_free(ty_journal *journal);

// Gives every rank the random state of the first. It is in no journal.
ty_status ty_agree_on_shuffle(const ty_runtime *runtime, ty_tensor *own, ty_tensor *agreed);
