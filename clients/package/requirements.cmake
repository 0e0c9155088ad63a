# Finds the libraries that Feedline uses. It stops with one message that names every missing package,
# since the folders' own searches would each stop at their first, by a name that no package manager knows.

# feedline_import(NAME MODULE...): the target PkgConfig::NAME, for some pkg-config modules. A module
# with two names is written `new|old`. List every module whose functions the code calls, because what
# one module brings along differs between its versions.
function(feedline_import name)
    add_library(PkgConfig::${name} INTERFACE IMPORTED)
    foreach(module ${ARGN})
        string(MAKE_C_IDENTIFIER "module_${module}" found)
        string(REPLACE "|" ";" names ${module})
        pkg_search_module(${found} REQUIRED IMPORTED_TARGET ${names})

        # Debian 13's msgpack-c.pc gives its folders relative to its prefix, which CMake refuses.
        set(folders "")
        foreach(folder ${${found}_INCLUDE_DIRS})
            cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY "${${found}_PREFIX}")
            list(APPEND folders ${folder})
        endforeach()
        set_target_properties(PkgConfig::${found} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${folders}")
        target_link_libraries(PkgConfig::${name} INTERFACE PkgConfig::${found})
    endforeach()
endfunction()

# feedline_require(PACKAGE CLUE...): the clue is a header, or else any of some pkg-config modules.
function(feedline_require package clue)
    string(MAKE_C_IDENTIFIER "has_${package}" found)
    if(clue MATCHES "\\.h$")
        find_file(${found} ${clue} NO_CACHE)
    elseif(PKG_CONFIG_FOUND)
        pkg_search_module(${found} QUIET ${clue} ${ARGN})
    endif()
    if(NOT ${found} AND NOT ${found}_FOUND)
        set(missing_packages ${missing_packages} ${package} PARENT_SCOPE)
    endif()
endfunction()

find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
    set(missing_packages pkg-config)
endif()
feedline_require(libarchive-dev libarchive)
feedline_require(libcsv-dev csv.h)
feedline_require(libdeflate-dev libdeflate)
feedline_require(libexif-dev libexif)
feedline_require(libjansson-dev jansson)
feedline_require(libjpeg-dev libjpeg)
feedline_require(libmicrohttpd-dev libmicrohttpd)
feedline_require(libmsgpack-dev msgpack-c msgpack)
feedline_require(libpng-dev libpng)
feedline_require(librandom123-dev Random123/philox.h)
feedline_require(libsnappy-dev snappy-c.h)
feedline_require(libstb-dev stb)
feedline_require(libutf8proc-dev libutf8proc)
feedline_require(libwebp-dev libwebpdemux)
feedline_require(libxxhash-dev libxxhash)
feedline_require(libyaml-dev yaml-0.1)
feedline_require(libzmq3-dev libzmq)
feedline_require(libzstd-dev libzstd)
if(FEEDLINE_TESTS)
    feedline_require(libcmocka-dev cmocka)
endif()

if(missing_packages)
    list(JOIN missing_packages " " names)
    message(FATAL_ERROR "Feedline needs packages that are not installed. On Debian or Ubuntu, run\n"
        "  sudo apt-get install ${names}")
endif()
