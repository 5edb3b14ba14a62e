find_library(CMOCKA cmocka REQUIRED)
string(TOLOWER "${CMAKE_SYSTEM_NAME}" system)
add_library(harness OBJECT harness.c ${system}/host.c)
target_include_directories(harness PUBLIC .)
target_link_libraries(harness PUBLIC tfcl_core "${CMOCKA}")

function(add_c_test name)
  file(GLOB source ${name}.c ${system}/${name}.c)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE harness)
  add_dependencies(${name} tfcl-build)
endfunction()

# The leak checker crashes on the thread-local storage of libraries that were opened late.
set(sanitizer_options "ASAN_OPTIONS=intercept_tls_get_addr=0"
  "LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/driver-leaks.txt:print_suppressions=0")

foreach(name test_base test_system test_ir test_kernel_ir test_fusion test_device test_math test_cache
    test_store test_launches)
  add_c_test(${name})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${sanitizer_options}")
endforeach()

set(kernel_tests test_elementwise test_reductions test_irregular test_products test_paths test_custom
  test_control test_blocks test_attention)
foreach(name IN LISTS kernel_tests)
  add_c_test(${name})
  foreach(schedule cpu gpu)
    add_test(NAME ${name}.${schedule} COMMAND ${name})
    set_tests_properties(${name}.${schedule} PROPERTIES
      ENVIRONMENT "TFCL_SCHEDULE=${schedule};${sanitizer_options}")
  endforeach()
endforeach()

# Oclgrind simulates a device, and reports races and stray accesses. It exits 0 regardless.
# Its optimizer is off, since it miscomputes the widened vectors of conditions that that makes.
# It allocates at every step, so there the sanitizer records no allocation stacks.
if(NOT WIN32)
  find_library(OCLGRIND oclgrind-rt-icd PATH_SUFFIXES oclgrind REQUIRED)
  file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/oclgrind/oclgrind.icd" "${OCLGRIND}\n")
  foreach(name IN LISTS kernel_tests)
    add_test(NAME ${name}.oclgrind COMMAND ${name})
    set_tests_properties(${name}.oclgrind PROPERTIES
      ENVIRONMENT "TFCL_SCHEDULE=gpu;TFCL_DEVICES=oclgrind;OCLGRIND_DATA_RACES=1;OCLGRIND_BUILD_OPTIONS=-cl-opt-disable;OCL_ICD_VENDORS=${CMAKE_CURRENT_BINARY_DIR}/oclgrind;ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=0"
      FAIL_REGULAR_EXPRESSION "data race;Invalid (read|write);divergence;OCLGRIND FATAL;Kernel: k")
  endforeach()
endif()

add_c_test(test_large)
foreach(schedule cpu gpu)
  add_test(NAME test_large.${schedule} COMMAND test_large)
  set_tests_properties(test_large.${schedule} PROPERTIES
    ENVIRONMENT "TFCL_SCHEDULE=${schedule};${sanitizer_options}")
  # With `ctest -C full`, the kernel tests run again with 64-bit indices.
  foreach(name test_elementwise test_reductions test_irregular test_products test_paths)
    add_test(NAME ${name}.long.${schedule} COMMAND ${name} CONFIGURATIONS full)
    set_tests_properties(${name}.long.${schedule} PROPERTIES
      ENVIRONMENT "TEST_LONG_INDICES=1;TFCL_SCHEDULE=${schedule};${sanitizer_options}")
  endforeach()
endforeach()

# Each module states its own results.
file(GLOB modules CONFIGURE_DEPENDS ../stablehlo/*.mlir)
foreach(module IN LISTS modules)
  get_filename_component(name "${module}" NAME)
  add_test(NAME ${name} COMMAND tfcl-run "${module}" --check)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "TFCL_CACHE_SIZE=0;${sanitizer_options}")
endforeach()

add_test(NAME tfcl-bench COMMAND tfcl-bench --alone --seconds 0.01 "product-nt 33 70 20" "conv 1 9 3 8 3 2")
set_tests_properties(tfcl-bench PROPERTIES ENVIRONMENT "TFCL_CACHE_SIZE=0;${sanitizer_options}")
