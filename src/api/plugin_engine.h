// The engines of plug-ins. Like their ops, they belong to the process.
#pragma once

#include "include/tycho_plugin.h"
#include "src/base/status.h"

// Gives NULL if no engine has this name. It loads the plug-in tycho-NAME.so, if that lies beside
// Tycho or in its installed folder.
ty_status ty_find_engine(const char *name, const tycho_engine **engine);

// For the loader, which holds its lock, and adds only what has passed the check.
ty_status ty_plugin_engines_check(const tycho_plugin *plugin);
void ty_plugin_engines_add(const tycho_plugin *plugin);
// False for Tycho's own backends, and for what no plug-in can be called.
bool ty_may_be_engine(const char *name);
