# The plugin, and a bridge for each TensorFlow at hand that needs one.

set(TFCL_TENSORFLOWS "" CACHE STRING "Folders of TensorFlow's Python package; by default Python's own")
set(tensorflows ${TFCL_TENSORFLOWS})
if(NOT tensorflows)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND_ERROR_IS_FATAL ANY OUTPUT_VARIABLE tensorflows
    COMMAND "${Python_EXECUTABLE}" -c
            "from importlib.util import find_spec as f; print(*f('tensorflow').submodule_search_locations, end='')")
endif()
list(GET tensorflows 0 first_tensorflow)

find_program(PROTOC_C protoc-c REQUIRED)
find_library(PROTOBUF_C libprotobuf-c.a REQUIRED)
set(messages "${CMAKE_BINARY_DIR}/generated/messages.pb-c")
file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/generated")
add_custom_command(OUTPUT "${messages}.c" "${messages}.h" DEPENDS src/plugin/api/messages.proto VERBATIM
  COMMAND "${PROTOC_C}" "--c_out=${CMAKE_BINARY_DIR}/generated" "-I${CMAKE_SOURCE_DIR}/src/plugin/api"
          messages.proto)

file(GLOB_RECURSE plugin_sources CONFIGURE_DEPENDS src/plugin/*.c)
add_library(tfcl MODULE ${plugin_sources} "${messages}.c")
target_include_directories(tfcl SYSTEM PRIVATE "${first_tensorflow}/include" "${CMAKE_BINARY_DIR}/generated")
target_link_libraries(tfcl PRIVATE tfcl_core "${PROTOBUF_C}")
target_link_options(tfcl PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
if(WIN32)
  set_target_properties(tfcl PROPERTIES PREFIX "")
  set(tensorflows "")  # Their wheels lack what a bridge needs.
else()
  # Drivers call back into the plugin from their own threads, so it is never unloaded.
  target_link_options(tfcl PRIVATE LINKER:-z,nodelete)
  enable_language(CXX)
endif()
install(TARGETS tfcl LIBRARY DESTINATION tensorflow-plugins)

foreach(folder IN LISTS tensorflows)
  # Importing TensorFlow to ask its version would load the plugin that is being replaced.
  file(GLOB metadata "${folder}/../tensorflow-[0-9]*.dist-info" "${folder}/../tensorflow_cpu-[0-9]*.dist-info")
  if(NOT metadata MATCHES "-(2\\.(19|20|21)\\.[^-/]*)\\.dist-info")
    continue()
  endif()
  set(bridge "bridge-${CMAKE_MATCH_1}")
  add_library(${bridge} MODULE src/bridge/variables.cc src/bridge/variants.cc)
  set_target_properties(${bridge} PROPERTIES PREFIX "" CXX_STANDARD 17 CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON SKIP_BUILD_RPATH ON)
  # These must match the wheel's own build.
  target_compile_definitions(${bridge} PRIVATE NDEBUG _GLIBCXX_USE_CXX11_ABI=1 EIGEN_MAX_ALIGN_BYTES=64)
  target_include_directories(${bridge} SYSTEM PRIVATE "${folder}/include")
  target_link_libraries(${bridge} PRIVATE "${folder}/libtensorflow_framework.so.2")
  target_link_options(${bridge} PRIVATE LINKER:--no-undefined)
  install(TARGETS ${bridge} LIBRARY DESTINATION tfcl)
endforeach()

if(SKBUILD)
  install(FILES python/tfcl.pth python/_tfcl_hook.py DESTINATION .)
endif()

# These libraries are linked in, so their notices go along.
foreach(name protobuf-c xxhash sqlite3)
  install(FILES /usr/share/doc/lib${name}-dev/copyright DESTINATION tfcl/licenses RENAME ${name} OPTIONAL)
endforeach()
if(WIN32)
  install(FILES /usr/share/doc/mingw-w64-common/copyright DESTINATION tfcl/licenses RENAME mingw-w64)
endif()
