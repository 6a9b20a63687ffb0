# CUDA. Nothing of the toolkit is needed here: the driver declares what it uses, and opens the
# libraries on first use.
file(GLOB CUDA_SOURCES CONFIGURE_DEPENDS kernels/gpu/cuda/*.c)

# For the specs: the driver on its own, a check of kernels with NVRTC, and a mock of the libraries.
if(TYCHO_BUILD_SPECS OR NOT DEFINED TYCHO_BUILD_SPECS)
  set(CUDA_BASE alloc arena map status text vec)
  list(TRANSFORM CUDA_BASE REPLACE ".+" "src/base/\\0.c")
  add_library(cuda_alone STATIC ${CUDA_SOURCES} ${CUDA_BASE})
  target_link_libraries(cuda_alone PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)
  foreach(program cuda_check nvrtc_check)
    add_executable(${program} spec/c/${program}.c)
    target_link_libraries(${program} PRIVATE cuda_alone)
  endforeach()

  add_library(mock_cuda MODULE spec/c/mock_cuda.c)
  target_compile_options(mock_cuda PRIVATE -fno-sanitize=all) # they cannot follow its fibres
  target_link_libraries(mock_cuda PRIVATE ${CMAKE_DL_LIBS} m)
endif()
