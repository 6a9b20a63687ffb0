# utf8proc and Oniguruma, for ty.tokenizer. They are opened on first use.
pkg_check_modules(UTF8PROC QUIET libutf8proc)
if(UTF8PROC_FOUND)
  # The number in its name changes with the layout of its tables.
  get_filename_component(utf8proc_file "${UTF8PROC_LINK_LIBRARIES}" REALPATH)
  string(REGEX MATCH "libutf8proc\\.so(\\.[0-9]+)?" utf8proc_name "${utf8proc_file}")
  set_source_files_properties(src/formats/tokenizer/unicode.c PROPERTIES
    COMPILE_DEFINITIONS TY_UTF8PROC="${utf8proc_name}" INCLUDE_DIRECTORIES "${UTF8PROC_INCLUDE_DIRS}")
endif()

pkg_check_modules(ONIGURUMA QUIET oniguruma>=6.9.7)
if(ONIGURUMA_FOUND)
  set_source_files_properties(src/formats/tokenizer/regex.c PROPERTIES
    COMPILE_DEFINITIONS TY_HAVE_ONIGURUMA INCLUDE_DIRECTORIES "${ONIGURUMA_INCLUDE_DIRS}")
endif()
