// The builder that hosts and the gradients of plug-ins see.
#pragma once

#include "src/api/objects.h"
#include "src/build/builder.h"

struct tycho_builder {
  ty_builder *core;
  tycho_context *context; // NULL in a gradient, whose builder is not the plug-in's to finish
};

// It lasts as long as its builder.
struct tycho_value {
  const tycho_builder *builder;
  ty_value *value;
  ty_variable *variable; // if set, each use reads its latest version
  ty_value **results;    // all that the call gave, if there were several
  int n_results;
};

// The core's builder, or NULL if there is none or it has failed.
ty_builder *ty_api_building(tycho_builder *builder);
// Ends a public call. A failure gets the call's name and the current location, and gives NULL.
tycho_value *ty_api_built(tycho_builder *builder, ty_value *value, const char *call);
// Fails the builder for NULL, and for a value of another.
ty_value *ty_api_operand(tycho_builder *builder, const tycho_value *value, const char *what);

// Reads the attributes of a call from text such as "axes=[2] keepdims=true", as the IR has it, but
// with axes that may count from the end of `first`, which is NULL if there is no operand.
ty_status ty_api_read_options(ty_builder *b, const ty_op_def *def, const char *text,
                              const ty_value *first, ty_attr *attrs);
