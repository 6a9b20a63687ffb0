# For the specs: a Lua with Tycho inside, whose allocations fail on demand. The linker sends the
# calls of these functions to spec/c/faults/memory.c, so the product needs no hook.
set(WRAPPED ty_alloc ty_alloc_zeroed ty_alloc_aligned ty_realloc ty_strdup ty_free ty_arena_alloc
            ty_arena_copy ty_arena_substring ty_arena_string ty_buffer_new inflateInit2_ compress)
list(TRANSFORM WRAPPED PREPEND LINKER:--wrap=)
file(GLOB FAULT_SOURCES CONFIGURE_DEPENDS spec/c/faults/*.c)
add_executable(faulty_lua ${FAULT_SOURCES} embedded.c ${OBJECTS})
target_link_libraries(faulty_lua PRIVATE ${LIBRARIES} ${LUA_LINK_LIBRARIES})
target_link_options(faulty_lua PRIVATE ${WRAPPED})
add_dependencies(faulty_lua tycho) # both use embedded.c
if(DLPACK_INCLUDE_DIR)
  target_include_directories(faulty_lua SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
  target_compile_definitions(faulty_lua PRIVATE HAS_DLPACK)
endif()
