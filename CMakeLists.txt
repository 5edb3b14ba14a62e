cmake_minimum_required(VERSION 3.22)
project(tfcl LANGUAGES C)

option(TFCL_PLUGIN "Build the TensorFlow plugin; this needs TensorFlow's headers" ON)
option(TFCL_TESTS "Build the C tests, which need no TensorFlow" OFF)
option(TFCL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TFCL_FUZZ "Build the fuzzer for StableHLO text; this needs Clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REPLACE "version = " "" version "${version}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)
add_compile_definitions(_GNU_SOURCE "TFCL_VERSION=${version}")
# Tables and structs leave their trailing members to be zero.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(TFCL_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(TFCL_FUZZ)
  # GCC defines this macro itself.
  add_compile_options(-fsanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__ -O1)
endif()

find_path(OPENCL_HEADERS CL/cl.h REQUIRED)
find_path(XXHASH_HEADERS xxhash.h REQUIRED)
find_library(SQLITE libsqlite3.a REQUIRED)

# Everything below TensorFlow.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS
  src/base/*.c src/ir/*.c src/ops/*.c src/stablehlo/*.c src/compiler/*.c src/device/*.c
  src/runtime/*.c)
if(WIN32)
  list(FILTER core_sources EXCLUDE REGEX "/src/base/linux/[^/]*$")
  set(system_libraries bcrypt ntdll)
else()
  list(FILTER core_sources EXCLUDE REGEX "/src/base/windows/[^/]*$")
  find_package(Threads REQUIRED)
  set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m)
endif()
file(GLOB_RECURSE templates CONFIGURE_DEPENDS src/*.cl)
foreach(template IN LISTS templates)
  get_filename_component(name "${template}" NAME)
  set(embedded "${CMAKE_BINARY_DIR}/generated/${name}.c")
  add_custom_command(OUTPUT "${embedded}" DEPENDS "${template}" cmake/embed.cmake VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DINPUT=${template}" "-DOUTPUT=${embedded}"
            -P "${CMAKE_SOURCE_DIR}/cmake/embed.cmake")
  list(APPEND core_sources "${embedded}")
endforeach()
add_library(tfcl_core STATIC ${core_sources})
target_include_directories(tfcl_core PUBLIC src include)
target_include_directories(tfcl_core SYSTEM PRIVATE "${OPENCL_HEADERS}" "${XXHASH_HEADERS}")
target_link_libraries(tfcl_core PUBLIC "${SQLITE}" ${system_libraries})

# The build tree has the layout of an installation, in which tfcl_installed_path() looks for files.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/tfcl")
add_executable(tfcl-build src/worker/main.c)
target_link_libraries(tfcl-build PRIVATE tfcl_core)
install(TARGETS tfcl-build RUNTIME DESTINATION tfcl)

file(GLOB run_sources CONFIGURE_DEPENDS tools/run/*.c)
add_executable(tfcl-run ${run_sources})
target_link_libraries(tfcl-run PRIVATE tfcl_core)
install(TARGETS tfcl-run RUNTIME DESTINATION tfcl)

file(GLOB bench_sources CONFIGURE_DEPENDS bench/kernels/*.c)
add_executable(tfcl-bench ${bench_sources})
target_link_libraries(tfcl-bench PRIVATE tfcl_core)
install(TARGETS tfcl-bench RUNTIME DESTINATION tfcl)

# The paper driver, for `make inspect`. It is not installed.
if(NOT TFCL_PLUGIN AND NOT WIN32)
  add_library(paper SHARED tools/paper/driver.c)
  target_include_directories(paper SYSTEM PRIVATE "${OPENCL_HEADERS}")
  set_target_properties(paper PROPERTIES OUTPUT_NAME OpenCL SOVERSION 1 C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/paper")
endif()

# The CMake package for kernel libraries.
install(DIRECTORY include DESTINATION tfcl)
install(FILES cmake/tfclConfig.cmake DESTINATION tfcl/cmake)

if(TFCL_PLUGIN)
  include(cmake/plugin.cmake)
endif()

if(TFCL_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()

if(TFCL_FUZZ)
  add_executable(fuzz-stablehlo tests/fuzz/stablehlo.c)
  target_link_libraries(fuzz-stablehlo PRIVATE tfcl_core -fsanitize=fuzzer)
endif()
