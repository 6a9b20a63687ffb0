# Open MPI, for ty.dist. Only its header is needed here: the library is loaded on first use, and
# only in a process that mpirun has started.
option(TYCHO_MPI "Use Open MPI if it is installed" ON)
pkg_check_modules(OPEN_MPI QUIET ompi-c>=3)
if(TYCHO_MPI AND OPEN_MPI_FOUND)
  list(TRANSFORM OPEN_MPI_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE OPEN_MPI_HEADERS)
  set_property(SOURCE kernels/dist/wire.c APPEND PROPERTY COMPILE_OPTIONS -DTY_HAS_MPI
               ${OPEN_MPI_HEADERS})
endif()
