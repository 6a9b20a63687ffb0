# libcurl and libcrypto, for ty.hub. Only their headers are needed here: they take milliseconds to
# load, so they are opened on first use.
pkg_check_modules(CURL QUIET libcurl>=7.66)
if(CURL_FOUND)
  set_source_files_properties(src/formats/hub/download.c PROPERTIES
    COMPILE_DEFINITIONS TY_HAVE_CURL INCLUDE_DIRECTORIES "${CURL_INCLUDE_DIRS}")
endif()

pkg_check_modules(CRYPTO QUIET libcrypto>=3)
if(CRYPTO_FOUND)
  string(REGEX MATCH "^[0-9]+" crypto_major "${CRYPTO_VERSION}")
  set_source_files_properties(src/formats/hub/digest.c PROPERTIES
    COMPILE_DEFINITIONS TY_LIBCRYPTO="libcrypto.so.${crypto_major}"
    INCLUDE_DIRECTORIES "${CRYPTO_INCLUDE_DIRS}")
endif()

# For the specs: a hub on 127.0.0.1.
if(TYCHO_BUILD_SPECS)
  add_executable(mock_hub spec/c/mock_hub.c)
endif()
