# cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/tycho/is && cmake --build build
# build/keepers agents/*.lua
cmake_minimum_required(VERSION 3.18)
project(keepers C)

find_package(tycho REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_search_module(LUA REQUIRED IMPORTED_TARGET lua5.4 lua-5.4 lua54 lua>=5.4)

add_executable(keepers game.c agent.c soak.c)
target_link_libraries(keepers PRIVATE tycho::tycho PkgConfig::LUA m)
