# Builds with the conda-forge compilers and libraries that scripts/package has installed in the folder
# $FEEDLINE_TOOLCHAIN. The system's own are never found, since they may need a recent glibc.
set(toolchain $ENV{FEEDLINE_TOOLCHAIN})

set(CMAKE_C_COMPILER ${toolchain}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CUDA_HOST_COMPILER ${toolchain}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_CUDA_COMPILER ${toolchain}/bin/nvcc)

set(CMAKE_FIND_ROOT_PATH ${toolchain} ${toolchain}/targets/x86_64-linux
    ${toolchain}/x86_64-conda-linux-gnu/sysroot)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(ENV{PKG_CONFIG_LIBDIR} ${toolchain}/lib/pkgconfig:${toolchain}/share/pkgconfig)
unset(ENV{PKG_CONFIG_PATH})

# auditwheel follows this path to the libraries that it copies, and then replaces it.
set(CMAKE_INSTALL_RPATH ${toolchain}/lib)
