# find_package(tfcl) for kernel libraries. `tfcl cmake-dir` prints the value for tfcl_DIR.
#
#   tfcl::headers                       The headers. There is nothing to link.
#   tfcl_add_library(NAME SOURCES...)   Builds the kernel library NAME.so, or NAME.dll.

if(NOT TARGET tfcl::headers)
  get_filename_component(_tfcl_include "${CMAKE_CURRENT_LIST_DIR}/../include" ABSOLUTE)
  add_library(tfcl::headers INTERFACE IMPORTED)
  set_target_properties(tfcl::headers PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_tfcl_include}")
  unset(_tfcl_include)
endif()

function(tfcl_add_library name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE tfcl::headers $<$<PLATFORM_ID:Linux>:m>)
  set_target_properties(${name} PROPERTIES
    PREFIX "" C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
endfunction()
