feedline_import(draws jansson libxxhash)

# What the whole floor and those above it share. It is apart so that a client links no decoder.
feedline_floor(fl_stages
    SOURCES memory/arena.c memory/buffer.c portable_math.c rng.c
    USES fl_kernels PkgConfig::draws)
add_subdirectory(decode)

# By pattern, so that adding a stage touches only its own file and registry.c.
file(GLOB sources CONFIGURE_DEPENDS *.c adjust/*.c plan/*.c warp/*.c)
list(FILTER sources EXCLUDE REGEX "/(portable_math|rng)\\.c$")
feedline_floor(fl_stage_defs
    SOURCES ${sources}
    USES fl_decode)
