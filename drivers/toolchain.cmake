# Builds a CMake project with sdfg-cc: cmake --toolchain "$(sdfg toolchain)" ...

# These are left to CMake, which finds them on the PATH once a project enables their language.
set(CMAKE_C_COMPILER sdfg-cc)
set(CMAKE_Fortran_COMPILER sdfg-f90)

# A target with any C++ in it is linked as C++, and its C and Fortran gain only through our link.
set(_sdfg_inputs "<LINK_FLAGS> <OBJECTS> -o <TARGET> <LINK_LIBRARIES>")
set(CMAKE_CXX_LINK_EXECUTABLE "sdfg-ld <FLAGS> <CMAKE_CXX_LINK_FLAGS> ${_sdfg_inputs}")
set(CMAKE_CXX_CREATE_SHARED_LIBRARY "sdfg-ld <CMAKE_SHARED_LIBRARY_CXX_FLAGS> \
<LANGUAGE_COMPILE_FLAGS> <CMAKE_SHARED_LIBRARY_CREATE_CXX_FLAGS> <SONAME_FLAG><TARGET_SONAME> \
${_sdfg_inputs}")
