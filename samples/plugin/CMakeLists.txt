# cmake -B build && cmake --build build && tycho returns.lua build/discount.so
cmake_minimum_required(VERSION 3.18)
project(discount LANGUAGES C)

find_package(tycho REQUIRED)

# A plug-in needs Tycho's headers, and links nothing of it.
add_library(discount MODULE discount.c)
set_target_properties(discount PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden)
target_link_libraries(discount PRIVATE tycho::headers)
