// Facts about a list of the rows or columns of entries, which count from 1. They are cached on the
// list's buffer, since the same sparse value is usually multiplied many times.
#pragma once

#include "src/runtime/kernel.h"

// Fails unless the list has `count` indices, all from 1 to `size`.
ty_status ty_check_entry_list(ty_heap *heap, const ty_tensor *list, int64_t count, int64_t size);

// Row r, from 0, has the entries from order[starts[r]] up to order[starts[r + 1]].
typedef struct ty_entry_groups {
  const int64_t *starts, *order; // no order if the entries lie row by row
  ty_buffer *buffer;             // for the caller to release
} ty_entry_groups;

// It checks the list too.
ty_status ty_group_entries(ty_heap *heap, const ty_tensor *rows, int64_t count, int64_t height,
                           ty_entry_groups *groups);

// Gives the row of each entry of a CSR matrix, in the caller's memory or in a tensor whose type is
// set.
void ty_write_rows(const ty_tensor *offsets, int64_t *rows);
ty_status ty_expand_offsets(ty_heap *heap, const ty_tensor *offsets, ty_tensor *rows);
