add_library(test_recipes STATIC recipes.c)
target_include_directories(test_recipes PUBLIC . ${PROJECT_SOURCE_DIR}/tests/c)
target_link_libraries(test_recipes PUBLIC fl_inspect test_sources)

feedline_test(test_support test_sources)
feedline_test(test_recipe test_recipes)
feedline_test(test_protocol fl_protocol)

foreach(folder dataset engine monitor server storage)
    add_subdirectory(${folder})
endforeach()
