# PNG and JPEG. stb is compiled in from its headers: Debian's libstb.so aborts on a failed
# assertion, has decoders that are not wanted, and would be one more library to load at the start.
find_path(STB_INCLUDE_DIR stb_image_write.h PATH_SUFFIXES stb)
if(STB_INCLUDE_DIR)
  set_property(SOURCE src/formats/image.c APPEND PROPERTY COMPILE_DEFINITIONS TY_HAS_STB)
  set_property(SOURCE src/formats/image.c APPEND PROPERTY COMPILE_OPTIONS -isystem${STB_INCLUDE_DIR})
  target_sources(core PRIVATE cmake/features/stb.c)
  # stb shifts and multiplies signed numbers past their range.
  set_property(SOURCE cmake/features/stb.c APPEND PROPERTY COMPILE_OPTIONS
               -isystem${STB_INCLUDE_DIR} -w -fwrapv -fno-sanitize=undefined)
endif()
