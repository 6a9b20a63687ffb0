# Makes every later search fail, so that each feature builds as it does where its package is missing.

# What an earlier run found stays in the cache, and is not searched for again.
if(TYCHO_SEARCHED)
  message(FATAL_ERROR "TYCHO_OPTIONAL=OFF needs a new build folder")
endif()

set(CMAKE_FIND_ROOT_PATH ${PROJECT_BINARY_DIR}/no-packages)
foreach(kind PROGRAM LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(PKG_CONFIG_USE_CMAKE_PREFIX_PATH OFF)
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_FIND_ROOT_PATH})
unset(ENV{PKG_CONFIG_PATH})
