cmake_minimum_required(VERSION 3.18)
project(tycho VERSION 0.1.0 DESCRIPTION "A tensor compiler and runtime, driven from Lua" LANGUAGES C)

option(TYCHO_WERROR "Treat warnings as errors" "$ENV{TYCHO_WERROR}")
option(TYCHO_BUILD_SPECS "Build the programs that only the specs need" OFF)
option(TYCHO_FUZZ "Build the fuzzer, with Clang" OFF)
option(TYCHO_OPTIONAL "Use the optional packages that are found" ON)
option(TYCHO_INSTALL_LIBRARY "Install libtycho, with its CMake package and pkg-config file" ON)
set(TYCHO_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
include(GNUInstallDirs)
if("$ENV{CI}") # each line of progress costs a process
  set_property(GLOBAL PROPERTY RULE_MESSAGES OFF)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O1 -g1")

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_search_module(LUA REQUIRED lua5.4 lua-5.4 lua54 lua>=5.4)
pkg_check_modules(SLEEF REQUIRED IMPORTED_TARGET sleef)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${LUA_INCLUDE_DIRS} ${SLEEF_INCLUDE_DIRS} ${ZLIB_INCLUDE_DIRS})
add_compile_definitions(_GNU_SOURCE TY_VERSION="${PROJECT_VERSION}")
# Results must not depend on what the compiler chooses to fuse.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-plt -Wall -Wextra -Wshadow -Wno-unused-parameter
                    -Wno-missing-field-initializers
                    $<$<BOOL:${TYCHO_WERROR}>:-Werror>)
# GCC clears and copies small structs with `rep stos` and `rep movs`, which are slow to start.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-mstringop-strategy=libcall)
endif()
if(TYCHO_SANITIZE)
  add_compile_options(-fsanitize=${TYCHO_SANITIZE} -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TYCHO_SANITIZE})
endif()

# The vector kernels, once for each instruction set.
set(ISAS plain)
if(TYCHO_FUZZ)
  add_compile_definitions(TY_ONLY_PLAIN) # the others are slow to compile, and parse nothing
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND ISAS avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND ISAS neon)
  add_compile_options(-fsigned-char) # as on x86, where the specs mostly run
endif()
# Tycho never reads the flags of float exceptions, and loops with a condition vectorize only so.
set_source_files_properties(kernels/cpu/simd/loops.c kernels/cpu/simd/rows.c
                            PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
set(FLAGS_neon -DTY_NEON)
set(FLAGS_avx2 -mavx2 -mfma -mf16c)
set(FLAGS_avx512 ${FLAGS_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
file(GLOB SIMD_SOURCES CONFIGURE_DEPENDS kernels/cpu/simd/*.c)
foreach(isa ${ISAS})
  add_library(simd_${isa} OBJECT ${SIMD_SOURCES})
  target_compile_definitions(simd_${isa} PRIVATE TY_ISA=${isa})
  target_compile_options(simd_${isa} PRIVATE ${FLAGS_${isa}} $<$<CONFIG:Release>:-O3>)
  list(APPEND OBJECTS $<TARGET_OBJECTS:simd_${isa}>)
endforeach()

file(GLOB CORE_SOURCES CONFIGURE_DEPENDS src/*/*.c kernels/*.c kernels/*/*.c kernels/gpu/*/*.c
     kernels/cpu/fused/*.c src/*/*/*.c)
list(FILTER CORE_SOURCES EXCLUDE REGEX "/src/cli/[^/]*$")
# Generated code is compiled at run time against the same inline maths.
set(PRELUDE src/tensor/dtype_table.h src/tensor/dtype.h src/runtime/formulas.h kernels/cpu/simd/simd.h
            kernels/cpu/simd/maths.h kernels/cpu/simd/elementary.h kernels/cpu/simd/widen.h
            kernels/cpu/simd/lanes.h)
list(TRANSFORM PRELUDE PREPEND ${PROJECT_SOURCE_DIR}/)
add_custom_command(
  OUTPUT prelude.c
  COMMAND ${CMAKE_COMMAND} "-DHEADERS=${PRELUDE}" -DOUTPUT=prelude.c -DNAME=ty_cpu_prelude
          -P ${PROJECT_SOURCE_DIR}/cmake/prelude.cmake
  DEPENDS ${PRELUDE} cmake/prelude.cmake
  VERBATIM)
add_library(core OBJECT ${CORE_SOURCES} prelude.c)
list(APPEND OBJECTS $<TARGET_OBJECTS:core>)
set(LIBRARIES PkgConfig::SLEEF PkgConfig::JANSSON ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS} m)

# Each optional feature looks for its package, and adds to the target `core` and to LIBRARIES.
if(TYCHO_OPTIONAL)
  set(TYCHO_SEARCHED ON CACHE INTERNAL "")
else()
  include(cmake/hide_packages.cmake)
endif()
file(GLOB FEATURES CONFIGURE_DEPENDS cmake/features/*.cmake)
foreach(feature ${FEATURES})
  include(${feature})
endforeach()

# tycho.so, for stock Lua. It takes Lua's symbols from the program that loads it.
add_library(module MODULE ${OBJECTS})
set_target_properties(module PROPERTIES PREFIX "" OUTPUT_NAME tycho)
target_link_libraries(module PRIVATE ${LIBRARIES})
target_link_options(module PRIVATE LINKER:-u,lua_error) # not weak: without Lua, loading fails

# The command, with the Lua modules inside it.
file(GLOB_RECURSE LUA_SOURCES CONFIGURE_DEPENDS lua/tycho/*.lua)
add_custom_command(
  OUTPUT embedded.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/lua -DOUTPUT=embedded.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${LUA_SOURCES} cmake/embed.cmake
  VERBATIM)
file(GLOB CLI_SOURCES CONFIGURE_DEPENDS src/cli/*.c)
add_executable(tycho ${CLI_SOURCES} embedded.c ${OBJECTS})
target_link_libraries(tycho PRIVATE ${LIBRARIES} ${LUA_LINK_LIBRARIES})

# For `make bench`: the command with the pool of bench/cores.c.
add_executable(tycho_cores EXCLUDE_FROM_ALL bench/cores.c ${CLI_SOURCES} embedded.c ${OBJECTS})
target_link_libraries(tycho_cores PRIVATE ${LIBRARIES} ${LUA_LINK_LIBRARIES})
target_link_options(tycho_cores PRIVATE LINKER:--wrap=ty_parallel LINKER:--wrap=luaL_openlibs)
add_dependencies(tycho_cores tycho) # both use embedded.c

# libtycho, for hosts. It refers to Lua weakly, and so uses its host's or does without.
add_library(library SHARED embedded.c ${OBJECTS})
set_target_properties(library PROPERTIES OUTPUT_NAME tycho VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_libraries(library PRIVATE ${LIBRARIES})
add_dependencies(library tycho) # both use embedded.c

include(cmake/install.cmake)
include(fuzz/fuzz.cmake)

# For the specs: a mock of OpenBLAS, a host's own settings, and checks of the IR that Lua cannot reach.
if(TYCHO_BUILD_SPECS)
  add_library(mock_openblas MODULE spec/c/mock_openblas.c)
  set_target_properties(mock_openblas PROPERTIES OUTPUT_NAME openblas SUFFIX .so.0
                                                 LIBRARY_OUTPUT_DIRECTORY mock_openblas)
  add_library(host_probe MODULE spec/c/host_probe.c)
  set_target_properties(host_probe PROPERTIES PREFIX "")
  target_link_libraries(host_probe PRIVATE m)
  add_executable(ir_check spec/c/ir_check.c ${OBJECTS})
  target_link_libraries(ir_check PRIVATE ${LIBRARIES} ${LUA_LINK_LIBRARIES})
  include(cmake/faults.cmake)
endif()
