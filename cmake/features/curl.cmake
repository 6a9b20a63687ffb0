# libcurl, for ty.hub. Only its header is needed here: it takes milliseconds to load, so it is opened
# on first use.
pkg_check_modules(CURL QUIET libcurl>=7.66)
if(CURL_FOUND)
  set_source_files_properties(src/formats/download.c PROPERTIES
    COMPILE_DEFINITIONS TY_HAVE_CURL INCLUDE_DIRECTORIES "${CURL_INCLUDE_DIRS}")
endif()

# For the specs: a hub on 127.0.0.1.
if(TYCHO_BUILD_SPECS)
  add_executable(mock_hub spec/c/mock_hub.c)
endif()
