// A value at run time. A dense tensor is a view of a buffer; every other kind is a list of parts
// that a buffer holds. The struct is passed by value and owns one reference to its buffer.
#pragma once

#include "src/tensor/buffer.h"
#include "src/tensor/type.h"

typedef struct ty_tensor {
  ty_type type;
  void *data;        // the first element, which only its place can read; NULL while there is none
  ty_buffer *buffer; // NULL if the data is borrowed
  union {
    int64_t strides[TY_MAX_RANK]; // dense: in elements; 0 repeats, and negative runs backwards
    int64_t length;               // other kinds: the number of parts
  };
} ty_tensor;

// Allocates contiguous, uninitialised data for `tensor->type`, at its place.
ty_status ty_tensor_allocate(ty_heap *heap, ty_tensor *tensor);
// On the CPU only.
ty_status ty_tensor_zeros(ty_heap *heap, ty_tensor *tensor);
void ty_tensor_set_contiguous_strides(ty_tensor *tensor);
bool ty_tensor_is_contiguous(const ty_tensor *tensor);

static inline ty_tensor ty_tensor_share(const ty_tensor *tensor) {
  ty_buffer_retain(tensor->buffer);
  return *tensor;
}

// Keeps the type and the strides.
static inline void ty_tensor_release(ty_tensor *tensor) {
  ty_buffer_release(tensor->buffer);
  tensor->buffer = NULL;
  tensor->data = NULL;
}

// The address of the element with this row-major number.
const void *ty_tensor_element(const ty_tensor *tensor, int64_t number);
// "[3, 17]", counted from 1, for the element with this row-major number.
ty_phrase ty_show_position(const ty_type *type, int64_t number);
// Nested and aligned, with the middle of long axes left out.
void ty_tensor_write(ty_text *out, const ty_tensor *tensor);

// Gives `whole`, whose type is set, these parts. Dense parts must be contiguous.
ty_status ty_tensor_compose(ty_heap *heap, ty_tensor *whole, ty_tensor *const *parts,
                            int64_t count);
// Borrowed from the whole.
ty_tensor *ty_tensor_part(const ty_tensor *whole, int64_t index);
// Adds an element, whose reference it takes, in amortised constant time. Other holders of the array
// keep their value.
ty_status ty_array_append(ty_heap *heap, ty_tensor *array, ty_tensor *element);
// A new array with the same elements, which the caller may replace before anyone else sees it.
ty_status ty_array_copy(ty_heap *heap, const ty_tensor *array, int64_t capacity, ty_tensor *result);

// Memory that a host lends.

// Gives `tensor`, whose type and data are set, a buffer that stands for memory which is not
// Tycho's. Its owner may change that between runs, so nothing that outlasts a run may keep it, and
// nothing may write to it. `release` may be NULL, and is not called on failure.
ty_status ty_tensor_lend(ty_heap *heap, ty_tensor *tensor, void (*release)(void *owner),
                         void *owner);
bool ty_tensor_is_lent(const ty_tensor *tensor);

// The same view, but one that ty_make_contiguous copies if its memory is lent. The result is
// borrowed.
static inline ty_tensor ty_tensor_to_keep(const ty_tensor *tensor) {
  ty_tensor window = *tensor;
  if (ty_tensor_is_lent(tensor)) window.buffer = NULL;
  return window;
}
