# Engines: where Tycho looks for their plug-ins, and the plug-in for ONNX Runtime. That is sought in
# $ONNXRUNTIME_ROOT, then where scripts/setup puts it, then in the system's folders.
include(GNUInstallDirs)
set_property(SOURCE src/api/plugin_engine.c APPEND PROPERTY COMPILE_DEFINITIONS
             TY_LIBDIR="${CMAKE_INSTALL_LIBDIR}" TY_FULL_LIBDIR="${CMAKE_INSTALL_FULL_LIBDIR}")

set(ONNXRUNTIME_HINTS $ENV{ONNXRUNTIME_ROOT})
if(NOT CMAKE_CROSSCOMPILING)
  if(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
    list(APPEND ONNXRUNTIME_HINTS $ENV{XDG_CACHE_HOME}/tycho/onnxruntime)
  else()
    list(APPEND ONNXRUNTIME_HINTS $ENV{HOME}/.cache/tycho/onnxruntime)
  endif()
endif()
# Afresh each time: the cache folder may have been emptied, or the variable changed.
unset(ONNXRUNTIME_INCLUDE_DIR CACHE)
unset(ONNXRUNTIME_LIBRARY CACHE)
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h HINTS ${ONNXRUNTIME_HINTS}
          PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session onnxruntime)
find_library(ONNXRUNTIME_LIBRARY onnxruntime HINTS ${ONNXRUNTIME_HINTS} PATH_SUFFIXES lib)

if(ONNXRUNTIME_INCLUDE_DIR AND ONNXRUNTIME_LIBRARY)
  file(GLOB ONNXRUNTIME_SOURCES CONFIGURE_DEPENDS plugins/onnxruntime/*.c)
  add_library(onnxruntime_plugin MODULE ${ONNXRUNTIME_SOURCES})
  set_target_properties(onnxruntime_plugin PROPERTIES PREFIX "" OUTPUT_NAME tycho-onnxruntime
                                                      INSTALL_RPATH_USE_LINK_PATH ON)
  target_include_directories(onnxruntime_plugin SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
  target_link_libraries(onnxruntime_plugin PRIVATE ${ONNXRUNTIME_LIBRARY})
  install(TARGETS onnxruntime_plugin LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/tycho)
else()
  file(REMOVE ${PROJECT_BINARY_DIR}/tycho-onnxruntime.so)
endif()

# For the specs: an engine that interprets a few of ONNX's ops.
if(TYCHO_BUILD_SPECS AND TARGET onnx_schema)
  add_library(mock_engine MODULE spec/c/mock_engine.c $<TARGET_OBJECTS:onnx_schema>)
  set_target_properties(mock_engine PROPERTIES PREFIX "")
  target_include_directories(mock_engine SYSTEM PRIVATE ${ONNX_GENERATED})
  target_link_libraries(mock_engine PRIVATE PkgConfig::PROTOBUF_C)
  add_dependencies(mock_engine onnx_schema)
endif()
