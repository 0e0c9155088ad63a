/* Whenever a glob matches a file, it leads into the file's folder. The input is the glob. It meets
 * a storage without objects, so it names nothing on this machine. */
#include "pipeline/dataset/layouts/image_glob.h"
#include "datasets.h"

static fl_status describe(const fl_storage *storage, const char *path, fl_object_info *info,
                          fl_error *err)
{
    (void)storage, (void)path, (void)info;
    return fl_fail(err, FL_ERR_MISSING, "absent");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    fl_source_opts opts = {.storage = &(fl_storage){.describe = describe}};
    fl_builder builder = {.opts = &opts};
    fl_image_glob glob = {0};
    require((opts.path = fl_arena_text(&builder.arena, (const char *)data, length)));
    if (fl_image_glob_open(&builder, &glob, &(fl_error){0}) == FL_OK &&
        fl_image_glob_match(&glob, "cat/old", "a.jpg", false) == FL_GLOB_MATCH) {
        require(fl_image_glob_match(&glob, "", "cat", true) == FL_GLOB_MATCH);
        require(fl_image_glob_match(&glob, "cat", "old", true) == FL_GLOB_MATCH);
    }
    fl_buffer_free(&glob.patterns);
    fl_builder_free(&builder);
    return 0;
}
