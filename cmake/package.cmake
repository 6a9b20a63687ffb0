# The Debian package, which `cpack` makes.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Tycho authors" CACHE STRING "The maintainer of the package")
set(CPACK_PACKAGE_DESCRIPTION
    "The tycho command, the module for Lua 5.4, and the C library with its headers.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# dpkg-shlibdeps finds what is linked. What is opened on first use has to be named.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libopenblas0)
set(RECOMMENDS lua5.4 "gcc | c-compiler" libc6-dev)
macro(recommend found package)
  if(${found})
    list(APPEND RECOMMENDS "${package}")
  endif()
endmacro()
string(REGEX REPLACE "\\.so\\.?" "" utf8proc_package "${utf8proc_name}")
recommend(CURL_FOUND libcurl4)
recommend(LIBEDIT_FOUND libedit2)
recommend(PCRE2_FOUND libpcre2-8-0)
recommend(UTF8PROC_FOUND "${utf8proc_package}")
recommend(ONEDNN_IS_2 libdnnl2)
list(JOIN RECOMMENDS ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS)

include(CPack)
