cmake_minimum_required(VERSION 3.18)
project(weft VERSION 0.1.0 DESCRIPTION "Auto-parallel training across MPI ranks" LANGUAGES C)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" WEFT_TOP_LEVEL)
option(WEFT_TESTS "Build the tests and benchmarks" ${WEFT_TOP_LEVEL})
option(WEFT_STRICT "Treat warnings as errors" OFF)
option(WEFT_SANITIZE "Build with ASan and UBSan" OFF)
option(WEFT_FUZZ "Build the libFuzzer targets too, with Clang, ASan and UBSan" OFF)

if(WEFT_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Library.cmake)

file(GLOB WEFT_COMMAND_SOURCES CONFIGURE_DEPENDS launch/*.c)
if(WEFT_COMMAND_SOURCES)
    add_executable(weft_command ${WEFT_COMMAND_SOURCES})
    set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft)
    target_link_libraries(weft_command PRIVATE weft PkgConfig::JANSSON m)
endif()

if(WEFT_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
