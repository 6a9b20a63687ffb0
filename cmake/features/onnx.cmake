# ONNX files, through protobuf-c and code that is generated from ONNX's schema.
pkg_check_modules(PROTOBUF_C QUIET IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC_C protoc-c)
find_path(ONNX_SCHEMA_DIR onnx.proto PATH_SUFFIXES onnx)

if(PROTOBUF_C_FOUND AND PROTOC_C AND ONNX_SCHEMA_DIR)
  set(ONNX_GENERATED ${PROJECT_BINARY_DIR}/onnx)
  file(MAKE_DIRECTORY ${ONNX_GENERATED})
  add_custom_command(
    OUTPUT ${ONNX_GENERATED}/onnx.pb-c.c ${ONNX_GENERATED}/onnx.pb-c.h
    COMMAND ${PROTOC_C} --proto_path=${ONNX_SCHEMA_DIR} --c_out=${ONNX_GENERATED} onnx.proto
    DEPENDS ${ONNX_SCHEMA_DIR}/onnx.proto
    VERBATIM)
  add_library(onnx_schema OBJECT ${ONNX_GENERATED}/onnx.pb-c.c)
  target_compile_options(onnx_schema PRIVATE -w)
  target_include_directories(onnx_schema SYSTEM PRIVATE ${PROTOBUF_C_INCLUDE_DIRS})
  list(APPEND OBJECTS $<TARGET_OBJECTS:onnx_schema>)
  list(APPEND LIBRARIES PkgConfig::PROTOBUF_C)

  add_dependencies(core onnx_schema)
  set_property(
    SOURCE src/formats/onnx.c src/formats/onnx_tensor.c src/lua/io/onnx_messages.c
    APPEND PROPERTY COMPILE_OPTIONS -DTY_HAVE_ONNX -isystem${ONNX_GENERATED} ${PROTOBUF_C_CFLAGS})
endif()
