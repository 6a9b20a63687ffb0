// The parameters that a value was computed from. No gradient can reach a parameter through a value
// that was computed outside the recording, and its lineage is how ty.gradients finds that out.
//
// Each line that uses a parameter gets a number. A lineage is an immutable set of such numbers, and
// NULL is the empty one. It is kept as ranges, so that of a whole network is a few words long.
#pragma once

#include "src/base/status.h"

typedef struct ty_lineage ty_lineage;

// All that is known of where a value came from.
typedef struct ty_provenance {
  ty_lineage *lineage; // a counted reference
  uint64_t read;       // the latest read in a call of ty.jit that it may depend on, or 0
} ty_provenance;

// The set of one new number. NULL when memory runs out.
ty_lineage *ty_lineage_new(void);
ty_lineage *ty_lineage_retain(ty_lineage *lineage);
void ty_lineage_release(ty_lineage *lineage);
// Makes `*holder` refer to `lineage` instead.
void ty_lineage_set(ty_lineage **holder, ty_lineage *lineage);
// Makes `*sum` the union of the two. It stays the same object if it has all of `part` already.
ty_status ty_lineage_add(ty_lineage **sum, ty_lineage *part);
bool ty_lineage_includes(const ty_lineage *whole, const ty_lineage *part);
bool ty_lineage_equals(const ty_lineage *a, const ty_lineage *b);
