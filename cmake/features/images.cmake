# PNG, JPEG and EXIF. Only the headers are needed here: the libraries are opened on first use.
function(image_library name module)
  string(TOUPPER ${name} upper)
  pkg_check_modules(${upper} QUIET ${module})
  if(${upper}_FOUND)
    list(TRANSFORM ${upper}_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE includes)
    set_source_files_properties(src/formats/image/${name}.c PROPERTIES
      COMPILE_DEFINITIONS TY_HAVE_${upper} COMPILE_OPTIONS "${includes}")
  endif()
endfunction()

image_library(png libpng16)
image_library(jpeg libjpeg)
image_library(exif libexif)
