#   cmake -S . -B build -Dtfcl_DIR="$(tfcl cmake-dir)" && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(custom_div C)

find_package(tfcl REQUIRED)
tfcl_add_library(custom_div custom_div.c)
tfcl_add_library(own_kernel own_kernel.c)
