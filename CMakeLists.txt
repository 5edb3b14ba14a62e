cmake_minimum_required(VERSION 3.22)
project(tfcl LANGUAGES C CXX)

option(TFCL_PLUGIN "Build the TensorFlow plugin; this needs TensorFlow's headers" ON)
option(TFCL_TESTS "Build the C tests, which need no TensorFlow" OFF)
option(TFCL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
# Tables and structs leave their trailing members to be zero.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(TFCL_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Threads REQUIRED)
find_path(OPENCL_HEADERS CL/cl.h REQUIRED)
find_path(XXHASH_HEADERS xxhash.h REQUIRED)

# Everything below TensorFlow.
file(GLOB core_sources CONFIGURE_DEPENDS
  src/base/*.c src/ir/*.c src/ops/*.c src/compiler/*.c src/device/*.c src/runtime/*.c)
file(GLOB templates CONFIGURE_DEPENDS src/compiler/templates/*.cl)
foreach(template IN LISTS templates)
  get_filename_component(name "${template}" NAME)
  set(embedded "${CMAKE_BINARY_DIR}/generated/${name}.c")
  add_custom_command(OUTPUT "${embedded}" DEPENDS "${template}" cmake/embed.cmake VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DINPUT=${template}" "-DOUTPUT=${embedded}"
            -P "${CMAKE_SOURCE_DIR}/cmake/embed.cmake")
  list(APPEND core_sources "${embedded}")
endforeach()
add_library(tfcl_core STATIC ${core_sources})
target_include_directories(tfcl_core PUBLIC src)
target_include_directories(tfcl_core SYSTEM PRIVATE "${OPENCL_HEADERS}" "${XXHASH_HEADERS}")
target_link_libraries(tfcl_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)

if(TFCL_PLUGIN)
  include(cmake/plugin.cmake)
endif()

if(TFCL_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
