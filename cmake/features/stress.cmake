# For the specs: a library that makes a save die at its worst moment.
if(TYCHO_BUILD_SPECS)
  add_library(mortal MODULE spec/c/mortal.c)
  set_target_properties(mortal PROPERTIES PREFIX "")
endif()
