# Run by CPack on the staged files. A plug-in with a search path of its own links a library that is
# outside the system's folders, on which no package can depend.
file(GLOB_RECURSE modules ${CPACK_TEMPORARY_DIRECTORY}/*.so)
list(FILTER modules INCLUDE REGEX "/tycho/[^/]*$")
foreach(module ${modules})
  execute_process(COMMAND objdump -p ${module} OUTPUT_VARIABLE headers)
  if(headers MATCHES " R(UN)?PATH +(/[^\n]*)")
    get_filename_component(name ${module} NAME)
    message(NOTICE "${name} is left out of the package: it needs a library in ${CMAKE_MATCH_2}")
    file(REMOVE ${module})
  endif()
endforeach()
