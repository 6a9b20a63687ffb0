# Line editing. Only libedit's header is needed here: the library is loaded when a prompt opens.
pkg_check_modules(LIBEDIT QUIET libedit)
if(LIBEDIT_FOUND)
  set_source_files_properties(src/lua/host/editor.c PROPERTIES COMPILE_DEFINITIONS TY_HAS_LIBEDIT
                              INCLUDE_DIRECTORIES "${LIBEDIT_INCLUDEDIR}")
endif()

# For the specs: types at a command through a pseudo-terminal.
if(TYCHO_BUILD_SPECS)
  add_executable(typist spec/c/typist.c)
endif()
