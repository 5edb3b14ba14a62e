# The plugin, and the bridge for the TensorFlow whose headers it is built with.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND_ERROR_IS_FATAL ANY OUTPUT_VARIABLE tensorflow_folder
  COMMAND "${Python_EXECUTABLE}" -c
          "from importlib.util import find_spec as f; print(*f('tensorflow').submodule_search_locations, end='')")
set(tensorflow_headers "${tensorflow_folder}/include")

# Importing TensorFlow to ask its version would load the plugin that is being replaced.
file(GLOB tensorflow_metadata "${tensorflow_folder}/../tensorflow-[0-9]*.dist-info"
  "${tensorflow_folder}/../tensorflow_cpu-[0-9]*.dist-info")
string(REGEX MATCH "-([0-9][^-/]*)\\.dist-info" matched "${tensorflow_metadata}")
set(tensorflow_version "${CMAKE_MATCH_1}")

find_program(PROTOC_C protoc-c REQUIRED)
find_library(PROTOBUF_C libprotobuf-c.a REQUIRED)
set(messages "${CMAKE_BINARY_DIR}/generated/messages.pb-c")
file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/generated")
add_custom_command(OUTPUT "${messages}.c" "${messages}.h" DEPENDS src/plugin/messages.proto VERBATIM
  COMMAND "${PROTOC_C}" "--c_out=${CMAKE_BINARY_DIR}/generated" "-I${CMAKE_SOURCE_DIR}/src/plugin"
          messages.proto)

file(GLOB plugin_sources CONFIGURE_DEPENDS src/plugin/*.c)
add_library(tfcl MODULE ${plugin_sources} "${messages}.c")
target_include_directories(tfcl SYSTEM PRIVATE "${tensorflow_headers}" "${CMAKE_BINARY_DIR}/generated")
target_link_libraries(tfcl PRIVATE tfcl_core "${PROTOBUF_C}")
# Drivers call back into the plugin from their own threads, so it is never unloaded.
target_link_options(tfcl PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined LINKER:-z,nodelete)
install(TARGETS tfcl LIBRARY DESTINATION tensorflow-plugins)

if(tensorflow_version MATCHES "^2\\.2[01]\\.")
  add_library(tfcl_bridge MODULE src/bridge/variables.cc src/bridge/variants.cc)
  set_target_properties(tfcl_bridge PROPERTIES PREFIX "" OUTPUT_NAME "bridge-${tensorflow_version}"
    CXX_STANDARD 17 CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON SKIP_BUILD_RPATH ON)
  # These must match the wheel's own build.
  target_compile_definitions(tfcl_bridge PRIVATE NDEBUG _GLIBCXX_USE_CXX11_ABI=1 EIGEN_MAX_ALIGN_BYTES=64)
  target_include_directories(tfcl_bridge SYSTEM PRIVATE "${tensorflow_headers}")
  target_link_libraries(tfcl_bridge PRIVATE "${tensorflow_folder}/libtensorflow_framework.so.2")
  target_link_options(tfcl_bridge PRIVATE LINKER:--no-undefined)
  install(TARGETS tfcl_bridge LIBRARY DESTINATION tfcl)
endif()

install(FILES python/tfcl.pth python/_tfcl_hook.py DESTINATION .)
