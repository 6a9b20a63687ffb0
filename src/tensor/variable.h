// Variables: the only values that change. Scripts and programs share them by counted reference.
#pragma once

#include "src/base/vec.h"
#include "src/tensor/lineage.h"
#include "src/tensor/tensor.h"

// A line that has used a parameter, and the lineage that stands for that.
typedef struct ty_variable_use_site {
  const ty_frame *line; // may be NULL
  ty_lineage *lineage;
} ty_variable_use_site;

typedef struct ty_variable {
  int references;
  ty_tensor value;            // contiguous
  struct ty_initial *initial; // while it is set, `value` has no data; see src/build/initial.h
  char *name;                 // what the next program to use it will call it, or NULL
  uint64_t version;           // unique among all values of all variables
  bool is_parameter;
  bool is_unset;      // made by the parser, which knows only its type; its data is zeros
  ty_provenance from; // of the value of state; a parameter has none
  TY_VEC(ty_variable_use_site) uses;
} ty_variable;

// Takes the reference that `value` holds, even on failure.
ty_status ty_variable_new(ty_tensor value, ty_variable **variable);
void ty_variable_release(ty_variable *variable);
ty_status ty_variable_rename(ty_variable *variable, const char *name);
// Takes the reference that `value` holds.
void ty_variable_set(ty_variable *variable, ty_tensor value);
// It changes whenever any variable does.
uint64_t ty_last_variable_version(void);
// The lineage, which is borrowed, of what `line` computes from a parameter. The frame must last as
// long as anyone asks about the variable.
ty_status ty_variable_use(ty_variable *variable, const ty_frame *line, ty_lineage **lineage);
// Whether a lineage has the parameter in it, and the line that used it.
bool ty_variable_is_in(const ty_variable *variable, const ty_lineage *lineage,
                       const ty_frame **line);

ty_status ty_check_assignment(const ty_type *variable, const ty_type *value);
