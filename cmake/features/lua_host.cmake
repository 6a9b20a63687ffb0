# For the specs: hosts of libtycho that have a Lua of their own, or none that it can see.
if(TYCHO_BUILD_SPECS OR NOT DEFINED TYCHO_BUILD_SPECS)
  add_executable(keepers samples/host/game.c samples/host/agent.c samples/host/soak.c)
  target_link_libraries(keepers PRIVATE library ${LUA_LINK_LIBRARIES} m)
  add_executable(lua_host spec/c/lua_host.c)
  target_link_libraries(lua_host PRIVATE library ${LUA_LINK_LIBRARIES} Threads::Threads)
  add_executable(no_lua_host spec/c/no_lua_host.c)
  target_link_libraries(no_lua_host PRIVATE library)
endif()
