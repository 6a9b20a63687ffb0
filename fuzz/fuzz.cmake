# The fuzzer. Other builds only compile its driver, so that the linters and the compiler see it.
if(TYCHO_FUZZ)
  target_compile_options(core PRIVATE -fsanitize=fuzzer-no-link)
  # GCC defines the second itself, but Clang does not.
  set_property(SOURCE src/base/arena.c src/tensor/buffer.c
               APPEND PROPERTY COMPILE_DEFINITIONS TY_FUZZING __SANITIZE_ADDRESS__)
  add_executable(fuzzer fuzz/driver.c embedded.c ${OBJECTS})
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer LINKER:--wrap=ty_file_open)
  target_link_libraries(fuzzer PRIVATE ${LIBRARIES} ${LUA_LINK_LIBRARIES})
elseif(TYCHO_BUILD_SPECS)
  add_library(fuzz_driver OBJECT fuzz/driver.c)
endif()
