rockspec_format = "3.0"
package = "tycho"
version = "dev-1"

-- `luarocks make` builds the folder that it is run in. docs/installing.md says how to name another
-- repository here.
source = { url = "git+file:///usr/local/src/tycho" }

description = {
  summary = "A tensor compiler and runtime, driven from Lua",
  detailed = "Tensors, gradients, neural networks and compiled programs, with errors that name "
    .. "the line of your script. It has the module `tycho` and the command `tycho`.",
  license = "MIT",
  labels = { "machine-learning", "math" },
}

supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.5" }

build = {
  type = "cmake",
  variables = {
    CMAKE_BUILD_TYPE = "Release",
    CMAKE_INSTALL_PREFIX = "$(PREFIX)",
    CMAKE_INSTALL_LIBDIR = "libexec", -- for plug-ins; LuaRocks moves what is in lib
    CMAKE_INSTALL_DATADIR = "share",
    CMAKE_INSTALL_DOCDIR = "doc",
    TYCHO_INSTALL_LUADIR = "$(LUADIR)",
    TYCHO_INSTALL_MODULEDIR = "$(LIBDIR)",
    TYCHO_INSTALL_LIBRARY = "OFF",
  },
  copy_directories = {},
}
