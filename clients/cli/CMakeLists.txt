# Objects, so that the tests can link the same command with a stand-in for CUDA.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(fl_cli OBJECT ${sources})
target_link_libraries(fl_cli PUBLIC fl_client fl_server)
feedline_expose(fl_cli)

add_executable(feedline)
target_link_libraries(feedline PRIVATE fl_cli fl_client)
set_target_properties(feedline PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
