// Plug-ins. They belong to the process: one that is loaded stays, and every context has its ops.
#pragma once

#include "include/tycho_plugin.h"
#include "src/ir/op_def.h"

// Safe from any thread, and for a plug-in that is loaded already. On failure nothing is added.
// Errors name the path.
ty_status ty_load_plugin(const char *path, const tycho_plugin **plugin);

// What users call for a plug-in's op of this name, or NULL. `ty_op_find` gives its primitive.
const ty_op_def *ty_plugin_op_find(const char *name);

// An External with what the plug-in wrote. `part` is such as "kernel".
ty_status ty_plugin_failure(tycho_failure *failure, const char *part);
// Letters, digits and underscores, not beginning with a digit. False for NULL.
bool ty_is_plugin_word(const char *name);

// For the loader, which holds its lock, and adds only what has passed the check.
ty_status ty_plugin_ops_check(const tycho_plugin *plugin);
void ty_plugin_ops_add(const tycho_plugin *plugin);

// Builds what the op's `gradient` gives for one input.
ty_value *ty_plugin_gradient(ty_builder *b, const ty_grad *g, int input, const tycho_op *op,
                             const double *options);
