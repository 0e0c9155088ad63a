add_subdirectory(support)
add_subdirectory(source)
add_subdirectory(recipe)
