# CC=clang cmake -S . -B build-fuzz -DWEFT_FUZZ=ON && cmake --build build-fuzz --target fuzzers
# mkdir -p build-fuzz/corpus && build-fuzz/csv_fuzz -max_total_time=600 build-fuzz/corpus tests/fuzz/seeds/csv
# Documents and inline graphs start from configs/, and ONNX models from the files of libonnx-testdata.
add_custom_target(fuzzers)
file(GLOB targets CONFIGURE_DEPENDS *_fuzz.c)
foreach(source ${targets})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} EXCLUDE_FROM_ALL ${source} fuzz.c)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    target_link_libraries(${name} PRIVATE weft_internal)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${name})
endforeach()
