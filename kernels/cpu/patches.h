// The patches of an image as a matrix: a row for each channel and tap, a column for each position
// of the window. It is far larger than the image, so it only ever exists a block at a time.
#pragma once

#include "src/runtime/window.h"

enum { TY_MOST_PATCHES = 192 }; // columns in a block

typedef struct ty_patches {
  ty_window window;
  ty_dtype dtype; // f32 or f64
} ty_patches;

// Fills a contiguous block of the matrix from the contiguous channels at `image`.
void ty_patches_read(const ty_patches *p, const void *image, ty_span rows, ty_span columns,
                     void *block);
// Adds each element of a block to that of the image from which it would be read. The block is
// spoilt.
void ty_patches_add(const ty_patches *p, void *image, ty_span rows, ty_span columns, void *block);
