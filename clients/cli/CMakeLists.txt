# Objects, so that the tests can link the same command with a stand-in for CUDA.
feedline_library(fl_cli OBJECT FOLDERS . commands preview reports terminal USES fl_client fl_inspect fl_server
    ${CMAKE_DL_LIBS})

add_executable(feedline)
target_link_libraries(feedline PRIVATE fl_cli fl_client)
set_target_properties(feedline PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
