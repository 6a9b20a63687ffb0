# oneDNN 2, whose C interface differs from that of later versions. Only its headers are needed here:
# the library is loaded on first use.
find_path(ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl_version.h)
if(EXISTS ${ONEDNN_INCLUDE_DIR}/oneapi/dnnl/dnnl_version.h)
  file(STRINGS ${ONEDNN_INCLUDE_DIR}/oneapi/dnnl/dnnl_version.h ONEDNN_IS_2
       REGEX "define DNNL_VERSION_MAJOR +2$")
endif()

file(GLOB ONEDNN_SOURCES ${PROJECT_SOURCE_DIR}/kernels/onednn/*.c)
if(ONEDNN_IS_2)
  target_include_directories(core SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
  set_property(SOURCE ${ONEDNN_SOURCES} APPEND PROPERTY COMPILE_DEFINITIONS TY_HAS_ONEDNN)
else()
  list(FILTER ONEDNN_SOURCES EXCLUDE REGEX "/(load|backend)[.]c$")
  set_source_files_properties(${ONEDNN_SOURCES} PROPERTIES HEADER_FILE_ONLY ON)
endif()
