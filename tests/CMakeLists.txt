pkg_check_modules(CUNIT REQUIRED IMPORTED_TARGET cunit)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(weft_test_support STATIC EXCLUDE_FROM_ALL ${support_sources})
target_link_libraries(weft_test_support PUBLIC weft_internal PkgConfig::CUNIT)
target_compile_definitions(weft_test_support PUBLIC SOURCE_FOLDER="${PROJECT_SOURCE_DIR}"
                                                    BUILD_FOLDER="${PROJECT_BINARY_DIR}")

# `cmake --build build --target tests` builds them all.
add_custom_target(tests)
set(common_environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
                       LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/leaks.txt:print_suppressions=0)

# One program for each folder. Those in unit/ and command/ run once for each file, whose name is their suite's.
foreach(kind unit command ranks)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${kind}/*.c)
    add_executable(${kind}_tests EXCLUDE_FROM_ALL ${sources})
    target_link_libraries(${kind}_tests PRIVATE weft_test_support)
    add_dependencies(tests ${kind}_tests)
    set(environment ${common_environment})
    if(NOT kind STREQUAL unit) # Only the slow unwinder gets from Open MPI's plug-ins to a suppressed library.
        string(APPEND environment ":fast_unwind_on_malloc=0")
    endif()
    if(kind STREQUAL ranks)
        foreach(count 1 2 3 4 6 12)
            add_test(NAME ranks.${count} COMMAND ${MPIEXEC_EXECUTABLE} -np ${count} $<TARGET_FILE:ranks_tests>)
            set_tests_properties(ranks.${count} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 400)
        endforeach()
        continue()
    endif()
    list(FILTER sources INCLUDE REGEX "_test\\.c$")
    foreach(source ${sources})
        get_filename_component(suite ${source} NAME_WE)
        string(REGEX REPLACE "_test$" "" suite ${suite})
        add_test(NAME ${kind}.${suite} COMMAND ${kind}_tests "${suite}.*")
        set_tests_properties(${kind}.${suite} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 400)
    endforeach()
endforeach()
add_dependencies(command_tests weft_command ranks_tests)

# The examples see only the public headers, and check their own results.
file(GLOB example_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/examples/*.c)
add_custom_target(examples)
add_dependencies(tests examples)
foreach(source ${example_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(example_${name} EXCLUDE_FROM_ALL ${source})
    set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name}
                                                     RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
    target_link_libraries(example_${name} PRIVATE weft MPI::MPI_C)
    add_dependencies(examples example_${name})
    add_test(NAME example.${name} COMMAND ${MPIEXEC_EXECUTABLE} -np 3 $<TARGET_FILE:example_${name}>)
    set_tests_properties(example.${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 400)
endforeach()

# One program for each file.
add_custom_target(benchmarks)
file(GLOB benchmark_sources CONFIGURE_DEPENDS benchmarks/*.c)
list(FILTER benchmark_sources EXCLUDE REGEX "/solve_iopddl\\.c$")
foreach(source ${benchmark_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} EXCLUDE_FROM_ALL ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    target_link_libraries(${name} PRIVATE weft_test_support)
    add_dependencies(benchmarks ${name})
endforeach()

# The solver's contest driver is part of the default build.
add_executable(solve_iopddl benchmarks/solve_iopddl.c)
set_target_properties(solve_iopddl PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(solve_iopddl PRIVATE weft_internal)
add_dependencies(command_tests solve_iopddl)

if(WEFT_FUZZ)
    add_subdirectory(fuzz)
endif()
