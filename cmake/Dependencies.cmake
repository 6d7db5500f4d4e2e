set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C)
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# Debian has three builds of OpenBLAS. The one on OpenMP starts no threads beside Weft's own. It is looked
# up alone, since another library's folder would offer the system's choice first.
set(callers_path "$ENV{PKG_CONFIG_PATH}")
set(ENV{PKG_CONFIG_PATH} "${callers_path}:/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-openmp/pkgconfig")
pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)
set(ENV{PKG_CONFIG_PATH} "${callers_path}")

pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET hwloc sleef yaml-0.1 libprotobuf-c zlib libxxhash libisal)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
find_library(CSV_LIBRARY csv REQUIRED)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)

add_library(weft_dependencies INTERFACE)
target_link_libraries(weft_dependencies INTERFACE MPI::MPI_C OpenMP::OpenMP_C Threads::Threads PkgConfig::LIBRARIES
                                                  PkgConfig::OPENBLAS PkgConfig::JANSSON ${CSV_LIBRARY} m)
target_include_directories(weft_dependencies SYSTEM INTERFACE ${RANDOM123_INCLUDE_DIR} ${DLPACK_INCLUDE_DIR}
                                                              ${PROJECT_BINARY_DIR}/generated)
target_include_directories(weft_dependencies INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/api/include)
target_compile_definitions(weft_dependencies INTERFACE WEFT_VERSION="${PROJECT_VERSION}")
