# The source of the devices' kernels goes into the library as text. OpenCL and CLBlast are loaded on
# first use, so only their headers are needed here.
file(GLOB GPU_SOURCES CONFIGURE_DEPENDS kernels/gpu/source/*.cl)
foreach(source ${GPU_SOURCES})
  get_filename_component(name ${source} NAME_WE)
  if(name STREQUAL prelude)
    list(PREPEND source ${PROJECT_SOURCE_DIR}/src/runtime/formulas.h)
  endif()
  add_custom_command(
    OUTPUT gpu_${name}.c
    COMMAND ${CMAKE_COMMAND} "-DHEADERS=${source}" -DOUTPUT=gpu_${name}.c -DNAME=ty_gpu_${name}_source
            -P ${PROJECT_SOURCE_DIR}/cmake/prelude.cmake
    DEPENDS ${source} cmake/prelude.cmake
    VERBATIM)
  target_sources(core PRIVATE gpu_${name}.c)
endforeach()

find_path(OPENCL_INCLUDE_DIR CL/cl.h)
find_path(CLBLAST_INCLUDE_DIR clblast_c.h)
if(OPENCL_INCLUDE_DIR)
  target_include_directories(core SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  set(GPU_DEFINITIONS TY_HAS_OPENCL)
  if(CLBLAST_INCLUDE_DIR)
    target_include_directories(core SYSTEM PRIVATE ${CLBLAST_INCLUDE_DIR})
    list(APPEND GPU_DEFINITIONS TY_HAS_CLBLAST)
  endif()
  file(GLOB OPENCL_SOURCES ${PROJECT_SOURCE_DIR}/kernels/gpu/opencl/*.c)
  set_property(SOURCE ${OPENCL_SOURCES} APPEND PROPERTY COMPILE_DEFINITIONS ${GPU_DEFINITIONS})
endif()
