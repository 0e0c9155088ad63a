#include "pipeline/recipe/recipe.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "pipeline/dataset/layouts/class_file.h"
#include "pipeline/recipe/load.h"
#include "pipeline/recipe/presets.h"
#include "pipeline/recipe/section.h"
#include "pipeline/recipe/storage_section.h"
#include "pipeline/support/file.h"
#include "pipeline/support/text.h"

static const char *const policy_names[] = {
    [FL_BAD_REPLACE] = "replace", [FL_BAD_BLANK] = "blank", [FL_BAD_FAIL] = "fail", NULL};

static const fl_option top_options[] = {
    FL_OPT(fl_recipe, seed, INT64, .def = "0", .max = 0x1p63, .no_fingerprint = true,
           .help = "the seed for shuffling and augmentation; the loader's seed overrides it"),
    FL_OPT(fl_recipe, device, TEXT, .def = "cpu", .no_fingerprint = true,
           .help = "where images are decoded and augmented: cpu, cuda, cuda:N, auto, or trainer "
                   "for the training process's own GPU"),
    FL_OPT(fl_recipe, on_bad_sample, ENUM, .names = policy_names,
           .help = "what to do with a corrupt sample; the default is replace when shuffling, and "
                   "otherwise blank"),
    FL_OPT(
        fl_recipe, mask_fill, INT, .def = "255", .max = FL_MAX_MASK_LABEL,
        .help =
            "the label that masks get in padding and outside a warp; use it as your ignore_index"),
    FL_OPT(fl_recipe, mask_labels, TABLE,
           .help = "maps the masks' stored values or colors to labels, as in {0: 0, 255: 1}"),
    FL_OPT(fl_recipe, mask_threshold, INT, .min = 1, .max = FL_MAX_MASK_VALUE,
           .help = "mask pixels that are at least this bright get the label 1, and the others 0"),
    FL_OPT(fl_recipe, keep_mask_size, BOOL, .def = "false",
           .help =
               "deliver masks at their stored size, without applying the stages, for evaluation"),
    FL_OPT(fl_recipe, pillow, INT, .def = "13", .min = 12, .max = 13, .no_fingerprint = true,
           .help = "the version of Pillow whose resizes to match; 12 gives the same pixels as "
                   "Feedline 0.1.0"),
    FL_OPT(fl_recipe, version, INT, .def = "1", .min = 1, .max = INT_MAX, .no_fingerprint = true,
           .help = "the version of the recipe format"),
    {0},
};

static const fl_option cache_options[] = {
    FL_OPT(fl_cache_opts, pixels, BYTES, .def = "0", .max = 0x1p62, .no_fingerprint = true,
           .help = "the memory for decoded images, in addition to the daemon's --memory; 0 turns "
                   "the cache off"),
    {0},
};

const char *const fl_recipe_parts[] = {"source",  "objects", "sampler", "cache",
                                       "storage", "stages",  NULL};
static const char *const source_parts[] = {"split", "fields", "where", "parts", NULL};

const fl_recipe_section fl_recipe_sections[] = {
    {.options = top_options,
     .size = sizeof(fl_recipe),
     .help = "The top-level options of a recipe. Its other top-level keys are stages and the "
             "sections source, objects, sampler, cache and storage.",
     .others = fl_recipe_parts},
    {.name = "source",
     .options = fl_source_options,
     .offset = offsetof(fl_recipe, source),
     .size = sizeof(fl_source_opts),
     .help =
         "The section that describes the dataset. Besides these options, it takes split, fields, "
         "parts and where. The last filters samples by their values, as in {fold: [0, 1]}.",
     .others = source_parts},
    {.name = "split",
     .options = fl_split_options,
     .offset = offsetof(fl_recipe, source.split),
     .size = sizeof(fl_split_opts),
     .help = "The section of source that holds out a stratified fold for validation.",
     .parent = "source"},
    {.name = "fields",
     .options = fl_field_options,
     .parent = "source",
     .is_map_of_names = true,
     .help = "The section of source that declares extra fields, such as captions and paired "
             "images. Each key is a field's name, and takes these options."},
    {.name = "objects",
     .options = fl_object_options,
     .offset = offsetof(fl_recipe, format.objects),
     .size = sizeof(fl_object_opts),
     .help = "The section that says how boxes, masks and keypoints are matched to their images."},
    {.name = "sampler",
     .options = fl_sampler_options,
     .offset = offsetof(fl_recipe, sampler),
     .size = sizeof(fl_sampler_opts),
     .help = "The section that sets which samples an epoch has, and their order."},
    {.name = "cache",
     .options = cache_options,
     .offset = offsetof(fl_recipe, cache),
     .size = sizeof(fl_cache_opts),
     .help = "The section that caches decoded images in memory."},
    {.name = "storage",
     .options = fl_storage_options,
     .offset = offsetof(fl_recipe, storage),
     .size = sizeof(fl_storage_opts),
     .help = "The section that says how the dataset is read."},
    {0},
};

static bool is_file(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && !S_ISDIR(info.st_mode);
}

/* Splits NAME=RECIPE, or else names the recipe by its file's stem. Returns the RECIPE part. */
static const char *take_name(const char *given, fl_recipe *recipe)
{
    size_t length = strcspn(given, "=/");
    if (length > 0 && given[length] == '=' && !is_file(given)) {
        recipe->name = fl_arena_text(&recipe->arena, given, length);
        return given + length + 1;
    }
    const char *base = strcmp(given, "-") == 0 ? "recipe" : basename(given);
    const char *dot = strrchr(base, '.');
    recipe->name = fl_arena_text(&recipe->arena, base, dot ? (size_t)(dot - base) : strlen(base));
    return given;
}

static fl_status parse_file(const char *path, fl_bytes text, fl_origin *origin, fl_arena *arena,
                            fl_node **root, fl_error *err)
{
    const char *slash = strrchr(path, '/');
    if (strcmp(path, "-") == 0) {
        origin->name = "recipe";
        /* A loader sends a dict, or any other object of a program's, as JSON on one line. */
        origin->is_generated = text.size > 1 && memcmp(text.data, "{\"", 2) == 0 &&
                               !memchr(text.data, '\n', text.size);
        path = "/dev/stdin";
    } else if (text.size == 0 && !is_file(path)) {
        fl_fail(err, FL_ERR_VALUE, "'%s' is neither a recipe file nor a preset", path);
        return fl_text_suggest(err, path, fl_preset_names);
    } else if (slash && !(origin->folder = fl_arena_text(arena, path, (size_t)(slash - path)))) {
        return fl_fail_memory(err);
    }
    if (text.size > 0)
        return fl_node_parse(text, origin, arena, root, err);
    fl_buffer yaml = {0};
    fl_status status = fl_file_read(path, FL_MAX_RECIPE_BYTES, &yaml, err);
    if (status == FL_OK)
        status = fl_node_parse(fl_buffer_bytes(&yaml), origin, arena, root, err);
    fl_buffer_free(&yaml);
    return status;
}

static fl_status parse(const char *given, fl_bytes contents, fl_origin *origin, fl_arena *arena,
                       fl_node **root, fl_error *err)
{
    int preset = fl_text_find(given, fl_preset_names);
    if (preset < 0)
        return parse_file(given, contents, origin, arena, root, err);
    const char *text = fl_preset_texts[preset];
    return fl_node_parse((fl_bytes){(const uint8_t *)text, strlen(text)}, origin, arena, root, err);
}

/* This runs before the other checks, which would report a later format's keys as typos. */
static fl_status check_version(const fl_node *root, fl_error *err)
{
    const fl_node *node = fl_node_find(root, "version");
    int64_t version;
    if (node && node->text && fl_text_to_count(node->text, &version) && version > FL_RECIPE_VERSION)
        return fl_fail_at(err, node->place,
                          "this Feedline reads recipes up to version %d, not %s; upgrade it",
                          FL_RECIPE_VERSION, node->text);
    return FL_OK;
}

static fl_status check_device(const fl_node *root, const char *device, fl_error *err)
{
    static const char *const names[] = {"cpu", "cuda", "auto", "trainer", NULL};
    int64_t ordinal;
    if (fl_text_find(device, names) >= 0 ||
        (strncmp(device, "cuda:", 5) == 0 && fl_text_to_count(device + 5, &ordinal)))
        return FL_OK;
    return fl_fail_at(err, fl_node_find(root, "device")->place,
                      "device must be cpu, cuda, cuda:N, auto or trainer, not '%s'", device);
}

bool fl_recipe_runs_in_trainer(const fl_recipe *recipe)
{
    return strcmp(recipe->device, "trainer") == 0;
}

static fl_status check_mask_rule(const fl_node *root, const fl_recipe *recipe, fl_error *err)
{
    if (recipe->mask_threshold == 0 || recipe->mask_labels.count == 0)
        return FL_OK;
    return fl_fail_at(err, fl_node_find(root, "mask_threshold")->key_place,
                      "give either mask_threshold or mask_labels, not both");
}

/* NULL if it is absent or null, so that --set can take a section away. */
static const fl_node *find_section(const fl_node *root, const fl_recipe_section *part)
{
    const fl_node *holder = part->parent ? fl_node_find(root, part->parent) : root;
    const fl_node *map = part->name ? fl_node_find(holder, part->name) : root;
    return map && map->kind != FL_NODE_NULL ? map : NULL;
}

fl_status fl_recipe_read_class_file(const fl_node *section, fl_source_opts *source, fl_arena *arena,
                                    fl_error *err)
{
    if (!source->class_file && source->class_columns.count > 0)
        return fl_fail_at(err, fl_node_find(section, "class_columns")->place,
                          "class_columns is for a class file, but classes names none");
    if (!source->class_file || fl_class_file_read(source->class_file, source, arena, err) == FL_OK)
        return FL_OK;
    fl_error_context(err, "%s, the file that classes names", source->class_file);
    return fl_error_at(err, fl_node_find(section, "classes")->place);
}

static fl_status read_sections(const fl_node *root, fl_recipe *recipe, fl_error *err)
{
    for (const fl_recipe_section *part = fl_recipe_sections; part->options; part++) {
        if (part->is_map_of_names) {
            FL_TRY(fl_declared_fields_read(find_section(root, part), recipe, err));
            continue;
        }
        fl_section section = {.name = part->name ? part->name : "a recipe",
                              .options = part->options,
                              .other_keys = part->others};
        if (part->options == fl_source_options)
            section.file_of_lines = &recipe->source.class_file;
        FL_TRY(fl_section_read(&section, find_section(root, part), (char *)recipe + part->offset,
                               &recipe->arena, err));
    }
    FL_TRY(fl_recipe_read_class_file(fl_node_find(root, "source"), &recipe->source, &recipe->arena,
                                     err));
    FL_TRY(fl_selection_read(fl_node_find(root, "source"), recipe, err));
    FL_TRY(fl_cache_size_finish(fl_node_find(root, "source"), "index_cache_size",
                                &recipe->source.index_cache_size, err));
    FL_TRY(fl_storage_section_finish(root, &recipe->storage, err));
    FL_TRY(check_mask_rule(root, recipe, err));
    return check_device(root, recipe->device, err);
}

/* Buckets come from the sampler, and a stage gives the images their size. */
static fl_status check_buckets(const fl_node *root, const fl_recipe *recipe, fl_error *err)
{
    bool has_stage = false, has_buckets = recipe->sampler.buckets.count > 0;
    for (int i = 0; i < recipe->stage_count; i++)
        has_stage |= recipe->stages[i].def->takes_bucket;
    if (has_stage && !has_buckets)
        return fl_fail_at(err, fl_node_find(root, "stages")->key_place,
                          "resize_to_bucket needs buckets, as in 'sampler: {buckets: {area: [1024, "
                          "1024]}}'");
    if (has_buckets && !has_stage)
        return fl_fail_at(err, fl_node_find(fl_node_find(root, "sampler"), "buckets")->key_place,
                          "buckets need the stage resize_to_bucket; to batch like shapes together "
                          "without it, use sampler.aspect_groups");
    return FL_OK;
}

static fl_status read_tree(const fl_node *root, fl_recipe *recipe, fl_error *err)
{
    FL_TRY(read_sections(root, recipe, err));
    FL_TRY(fl_stages_read(root, recipe, err));
    FL_TRY(check_buckets(root, recipe, err));
    recipe->source.needs_sizes = fl_sampler_needs_sizes(&recipe->sampler);
    recipe->source.decode = recipe->format.decode;

    /* Spelling out the default policy must not change the fingerprint. */
    int default_policy = recipe->sampler.shuffle ? FL_BAD_REPLACE : FL_BAD_BLANK;
    int policy = (int)recipe->on_bad_sample < 0 ? default_policy : (int)recipe->on_bad_sample;
    recipe->on_bad_sample = (fl_bad_sample_policy)(policy == default_policy ? -1 : policy);
    FL_TRY(fl_recipe_fingerprint(recipe, err));
    recipe->on_bad_sample = (fl_bad_sample_policy)policy;
    return FL_OK;
}

static fl_status load(const fl_recipe_spec *spec, fl_recipe *recipe, fl_error *err)
{
    const char *given = take_name(spec->recipe, recipe);
    if (!recipe->name)
        return fl_fail_memory(err);
    fl_origin origin = {.name = given, .has_lines = true};
    fl_node *root = NULL;
    FL_TRY(parse(given, spec->text, &origin, &recipe->arena, &root, err));
    if (!root || root->kind != FL_NODE_MAP)
        return fl_fail(err, FL_ERR_VALUE,
                       "%s: a recipe is a YAML map with 'source' and 'stages'; `feedline presets "
                       "imagenet-train` prints an example",
                       origin.name);
    FL_TRY(check_version(root, err));
    FL_TRY(fl_stages_expand(root, &recipe->arena, err));
    FL_TRY(fl_overrides_apply(spec, root, &recipe->arena, err));
    return read_tree(root, recipe, err);
}

fl_status fl_recipe_load(const fl_recipe_spec *spec, fl_recipe **recipe, fl_error *err)
{
    if (!(*recipe = calloc(1, sizeof **recipe)))
        return fl_fail_memory(err);
    fl_status status = load(spec, *recipe, err);
    if (status != FL_OK)
        fl_recipe_destroy(recipe);
    return status;
}

void fl_recipe_destroy(fl_recipe **recipe)
{
    if (*recipe) {
        fl_remote_destroy(&(*recipe)->remote);
        fl_arena_free(&(*recipe)->arena);
    }
    free(*recipe);
    *recipe = NULL;
}

int fl_recipe_find(const fl_recipe *recipe, fl_stage_role role)
{
    int stage = 0;
    while (stage < recipe->stage_count && recipe->stages[stage].def->role != role)
        stage++;
    assert(stage < recipe->stage_count);
    return stage;
}

const fl_phase *fl_stage_phase(const fl_stage *stage, uint64_t epoch)
{
    const fl_phase *phase = stage->phases;
    while (phase->next && phase->next->first_epoch <= epoch)
        phase = phase->next;
    return phase;
}

const char *fl_stage_label(const fl_stage *stage)
{
    return stage->id ? stage->id : stage->def->name;
}
