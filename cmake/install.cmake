# What is installed, and where. No file names the prefix, so an installed tree can be moved.
include(CMakePackageConfigHelpers)

# Strings, because CMake would make a relative PATH from the command line absolute.
set(TYCHO_INSTALL_LUADIR ${CMAKE_INSTALL_DATADIR}/lua/5.4 CACHE STRING "Where the Lua files go")
set(TYCHO_INSTALL_MODULEDIR ${CMAKE_INSTALL_LIBDIR}/lua/5.4 CACHE STRING "Where tycho.so goes")

# The module and the library have the same objects, and each exports only its own part of them.
foreach(target module library)
  set(script ${PROJECT_SOURCE_DIR}/cmake/${target}.map)
  target_link_options(${target} PRIVATE -Wl,--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endforeach()

# A plug-in needs only these.
add_library(headers INTERFACE)
target_include_directories(headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(library INTERFACE headers)
set_target_properties(library PROPERTIES EXPORT_NAME tycho)
add_library(tycho::tycho ALIAS library)
add_library(tycho::headers ALIAS headers)

install(TARGETS tycho)
install(TARGETS module LIBRARY DESTINATION ${TYCHO_INSTALL_MODULEDIR})
install(DIRECTORY lua/tycho DESTINATION ${TYCHO_INSTALL_LUADIR} FILES_MATCHING PATTERN *.lua)
install(DIRECTORY include/ TYPE INCLUDE FILES_MATCHING PATTERN *.h)
install(DIRECTORY types DESTINATION ${CMAKE_INSTALL_DATADIR}/tycho)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs samples TYPE DOC PATTERN build EXCLUDE)

if(TYCHO_INSTALL_LIBRARY)
  set(PACKAGE_DIR ${CMAKE_INSTALL_LIBDIR}/cmake/tycho)
  install(TARGETS library headers EXPORT tycho)
  install(EXPORT tycho NAMESPACE tycho:: FILE tycho-config.cmake DESTINATION ${PACKAGE_DIR})
  write_basic_package_version_file(tycho-config-version.cmake COMPATIBILITY SameMajorVersion)
  install(FILES ${PROJECT_BINARY_DIR}/tycho-config-version.cmake DESTINATION ${PACKAGE_DIR})

  file(RELATIVE_PATH PC_TO_INCLUDE ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
       ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/tycho.pc.in tycho.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/tycho.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

  include(cmake/package.cmake)
endif()
