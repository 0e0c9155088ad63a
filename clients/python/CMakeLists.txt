if(SKBUILD)
    install(TARGETS libfeedline feedline DESTINATION feedline)
    return()
endif()

# The package as a wheel lays it out, made of links: PYTHONPATH=build/python uses the checkout.
set(package ${PROJECT_BINARY_DIR}/python/feedline)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS feedline/*.py feedline/py.typed)
foreach(file ${files} ${PROJECT_BINARY_DIR}/libfeedline.so ${PROJECT_BINARY_DIR}/feedline)
    cmake_path(GET file FILENAME name)
    file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
