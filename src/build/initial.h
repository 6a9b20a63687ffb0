// The random initial values of layers, which are drawn when they are first read. So a model that is
// about to be loaded takes neither the time nor the memory for them. A sample is a function of the
// random state alone, which makes the values the same whenever they are drawn.
#pragma once

#include "src/build/context.h"
#include "src/ir/ir.h"

enum { TY_MOST_CONVERSIONS = 4 };

typedef struct ty_initial {
  int64_t random[2]; // the state before the sample
  bool is_normal;    // or else uniform within `bound` of zero
  double bound;
  ty_dtype dtype;
  int n_conversions; // that `m:to` has made since, each of which may round
  struct {
    ty_dtype dtype;
    ty_place place;
  } conversions[TY_MOST_CONVERSIONS];
} ty_initial;

// A variable of this type that has no data yet.
ty_status ty_variable_new_undrawn(const ty_type *type, const ty_initial *initial,
                                  ty_variable **variable);
// Gives an undrawn variable the dtype and place of `target`. False if it must be converted now.
bool ty_defer_conversion(ty_variable *variable, const ty_type *target);

// Whatever reads the data of a variable calls this first. The version stays the same.
ty_status ty_draw(ty_context *context, ty_variable *variable);
ty_status ty_draw_all(ty_context *context, const ty_program *program);
