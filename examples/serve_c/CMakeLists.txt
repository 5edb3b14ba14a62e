# TENSORFLOW is the folder of TensorFlow's Python package, which has the C API. Python is not used.
#   cmake -S . -B build -DTENSORFLOW=... && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(serve C)

find_package(Threads REQUIRED)
add_executable(serve serve.c)
target_include_directories(serve SYSTEM PRIVATE "${TENSORFLOW}/include")
target_link_libraries(serve PRIVATE Threads::Threads m "${TENSORFLOW}/libtensorflow_cc.so.2"
  "${TENSORFLOW}/libtensorflow_framework.so.2")
target_link_options(serve PRIVATE LINKER:--allow-shlib-undefined)
