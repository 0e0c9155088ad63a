/* Tars made from a class tree or a flat folder, with any folders above it in the members' names, or
 * a tar for each class. Unlabelled WebDataset shards end up here too. They differ from a tar of a
 * folder in having no members that are folders. */
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/classes.h"
#include "pipeline/dataset/layouts/masks.h"
#include "pipeline/dataset/layouts/shards/shards.h"
#include "pipeline/dataset/layouts/sidecars.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/compare.h"
#include "pipeline/support/text.h"

typedef struct {
    const char *name; /* without a leading ./ */
    const fl_shard *shard;
    const fl_member *member;
    bool is_from_folder; /* its shard has members that are folders */
} image_member;

typedef struct {
    fl_builder *builder;
    const fl_shard *shards;
    size_t shard_count;
    fl_buffer images;        /* of image_member */
    fl_buffer folders;       /* of const char *, their names */
    fl_buffer links;         /* of const char *, the names of those that may lead to folders */
    fl_buffer sidecars;      /* of image_member, sorted by name without regard to letter case */
    fl_buffer sidecar_names; /* of const char *, in that order */
    bool takes_arrays, has_visible_image;
    size_t root_length;     /* of the start of the names that lies above the classes */
    bool has_split_folders; /* and then a folder such as train or test lies above them too */
    enum { NO_CLASSES, CLASS_FOLDERS, CLASS_SHARDS } class_source;
    fl_classes classes;
} tar_tree;

static bool has_member(const fl_shard *shard, fl_member_kind kind)
{
    for (size_t i = 0; i < fl_tar_index_size(&shard->index); i++)
        if (fl_tar_index_member(&shard->index, i)->kind == kind)
            return true;
    return false;
}

static bool has_images(const tar_tree *tree)
{
    for (const fl_shard *shard = tree->shards; shard < tree->shards + tree->shard_count; shard++) {
        for (size_t i = 0; i < fl_tar_index_size(&shard->index); i++) {
            const fl_member *member = fl_tar_index_member(&shard->index, i);
            if (member->kind == FL_MEMBER_FILE &&
                fl_is_tree_image(tree->builder->opts, false, member->name) &&
                fl_masks_is_sample(tree->builder, member->name, &(fl_omission_kind){0}))
                return true;
        }
    }
    return false;
}

static fl_status collect_members(tar_tree *tree, const fl_shard *shard, fl_error *err)
{
    bool is_from_folder = has_member(shard, FL_MEMBER_FOLDER);
    for (size_t i = 0; i < fl_tar_index_size(&shard->index); i++) {
        const fl_member *member = fl_tar_index_member(&shard->index, i);
        const char *name = member->name + (strncmp(member->name, "./", 2) == 0 ? 2 : 0);
        image_member image = {name, shard, member, is_from_folder};
        bool is_sidecar = member->kind == FL_MEMBER_FILE && (fl_is_sidecar(tree->builder, name) ||
                                                             fl_masks_is_mask(tree->builder, name));
        bool is_image = fl_is_tree_image(tree->builder->opts, tree->takes_arrays, name);
        fl_omission_kind omission;
        if (is_sidecar)
            FL_TRY(fl_buffer_append(&tree->sidecars, &image, sizeof image, err));
        if (member->kind == FL_MEMBER_FOLDER) {
            FL_TRY(fl_buffer_append(&tree->folders, &name, sizeof name, err));
        } else if (member->kind != FL_MEMBER_FILE) {
            fl_shard_omit_link(tree->builder, member);
            if (fl_name_may_be_folder(name))
                FL_TRY(fl_buffer_append(&tree->links, &name, sizeof name, err));
        } else if (fl_is_partner(tree->builder->opts, name)) {
            continue;
        } else if (is_image && !fl_masks_is_sample(tree->builder, name, &omission)) {
            fl_builder_omit(tree->builder, omission, name);
        } else if (is_image) {
            tree->has_visible_image |= !fl_name_is_hidden(name);
            FL_TRY(fl_buffer_append(&tree->images, &image, sizeof image, err));
        } else if (!is_sidecar) {
            fl_builder_omit(tree->builder, FL_OMIT_NOT_IMAGE, name);
        }
    }
    return FL_OK;
}

/* Leaves out the images whose names are hidden after their first `skip` bytes, as a tree's listing
 * would, and gives the number that remain. */
static size_t drop_hidden(tar_tree *tree, image_member *images, size_t count, size_t skip)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (!fl_name_is_hidden(images[i].name + skip))
            images[kept++] = images[i];
        else
            fl_builder_omit(tree->builder,
                            images[i].is_from_folder ? FL_OMIT_HIDDEN : FL_OMIT_DOT_FOLDER,
                            images[i].name);
    }
    return kept;
}

/* Writes the name up to its first slash. */
static char *first_part(const char *name, char part[PATH_MAX])
{
    size_t length = strcspn(name, "/");
    part[length] = '\0';
    return memcpy(part, name, length);
}

/* The folders that hold every image are not classes, unless source.classes says so. */
static fl_status find_root_length(tar_tree *tree, const image_member *images, size_t count,
                                  fl_error *err)
{
    const char *first = images[0].name;
    size_t shared = strlen(first);
    for (size_t i = 1; i < count; i++)
        while (strncmp(first, images[i].name, shared) != 0)
            shared--;
    char folder[PATH_MAX];
    while (tree->root_length + strlen(first_part(first + tree->root_length, folder)) < shared) {
        int64_t number;
        FL_TRY(fl_classes_find(&tree->classes, folder, &number, err));
        if (number >= 0)
            break;
        tree->root_length += strlen(folder) + 1;
    }
    return FL_OK;
}

/* Writes the shard's file name without its extension. */
static char *stem_of(const fl_shard *shard, char stem[PATH_MAX])
{
    char *dot = strrchr(first_part(fl_name_base(shard->file->path), stem), '.');
    if (dot)
        *dot = '\0';
    return stem;
}

/* The name from its class folder on. */
static const char *below_root(const tar_tree *tree, const char *name)
{
    name += tree->root_length;
    if (!tree->has_split_folders)
        return name;
    return strchr(name, '/') ? strchr(name, '/') + 1 : "";
}

static bool has_class_folders(const tar_tree *tree, const image_member *images, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strchr(below_root(tree, images[i].name), '/'))
            return true;
    return false;
}

/* Whoever names train.tar and test.tar together wants them joined. The recipe may say otherwise. */
static bool may_join_splits(const tar_tree *tree)
{
    fl_texts listed = tree->builder->opts->classes;
    unsigned splits = 0;
    for (int i = 0; i < listed.count; i++)
        splits |= fl_split_named(listed.at[i]);
    return tree->shard_count > 1 && !fl_are_several_splits(splits) &&
           tree->builder->opts->label_from == FL_FROM_AUTO;
}

/* Whether what would be the images' classes, their first folders or else their shards, are all
 * named like splits, and like several. */
static bool are_classes_splits(const tar_tree *tree, const image_member *images, size_t count)
{
    unsigned splits = 0;
    for (size_t i = 0; i < count; i++) {
        char stem[PATH_MAX];
        const char *name = images[i].name + tree->root_length;
        if (tree->class_source == CLASS_FOLDERS && !strchr(name, '/'))
            return false;
        fl_split_name split = fl_split_named(
            tree->class_source == CLASS_FOLDERS ? name : stem_of(images[i].shard, stem));
        if (split == FL_NO_SPLIT)
            return false;
        splits |= split;
    }
    return fl_are_several_splits(splits);
}

/* As in ImageNet, whose n01440764.tar holds n01440764_18.JPEG. One shard, such as a test.tar around
 * test_1.jpg, tells nothing. `images` is in the order of the shards. */
static bool are_named_after_shards(const image_member *images, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char stem[PATH_MAX];
        size_t length = strlen(stem_of(images[i].shard, stem));
        const char *name = fl_name_base(images[i].name);
        if (strncmp(name, stem, length) != 0 || name[length] != '_')
            return false;
    }
    return images[0].shard != images[count - 1].shard;
}

static fl_status find_class_source(tar_tree *tree, const image_member *images, size_t count,
                                   fl_error *err)
{
    char stem[PATH_MAX];
    int64_t listed;
    FL_TRY(fl_classes_find(&tree->classes, stem_of(images[0].shard, stem), &listed, err));
    if (tree->builder->opts->label_from == FL_FROM_NOWHERE)
        return FL_OK;
    if (has_class_folders(tree, images, count))
        tree->class_source = CLASS_FOLDERS;
    else if (listed >= 0 || are_named_after_shards(images, count))
        tree->class_source = CLASS_SHARDS;
    if (tree->class_source != NO_CLASSES && may_join_splits(tree) &&
        are_classes_splits(tree, images, count)) {
        tree->has_split_folders = tree->class_source == CLASS_FOLDERS;
        tree->class_source = has_class_folders(tree, images, count) ? CLASS_FOLDERS : NO_CLASSES;
        tree->builder->joins_splits = true;
        tree->builder->correction = "release 0.1.0 took these shards' train and test for classes";
    }
    return FL_OK;
}

static int compare_parts(const char *a, size_t a_length, const char *b, size_t b_length)
{
    if (a_length == b_length && memcmp(a, b, a_length) == 0)
        return 0;
    char a_part[PATH_MAX], b_part[PATH_MAX];
    a_part[a_length] = b_part[b_length] = '\0';
    return fl_text_compare(memcpy(a_part, a, a_length), memcpy(b_part, b, b_length));
}

static size_t folder_length(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? (size_t)(slash - name) : 0;
}

/* ImageFolder's order: by class, by folder, by name. A name may recur. */
static int compare_images(const void *left, const void *right, void *root_length)
{
    const image_member *x = left, *y = right;
    const char *a = x->name + *(size_t *)root_length, *b = y->name + *(size_t *)root_length;
    int order = compare_parts(a, strcspn(a, "/"), b, strcspn(b, "/"));
    order = order ? order : compare_parts(a, folder_length(a), b, folder_length(b));
    order = order ? order : fl_text_compare(a, b);
    order = order ? order : FL_COMPARE(x->shard, y->shard);
    return order ? order : FL_COMPARE(x->member, y->member);
}

static int compare_sidecars(const void *left, const void *right)
{
    const image_member *x = left, *y = right;
    int order = strcasecmp(x->name, y->name);
    order = order ? order : FL_COMPARE(x->shard, y->shard);
    return order ? order : FL_COMPARE(x->member, y->member);
}

static fl_status sort_sidecars(tar_tree *tree, fl_error *err)
{
    image_member *sidecars = (image_member *)tree->sidecars.data;
    size_t count = tree->sidecars.size / sizeof *sidecars;
    if (count > 0)
        qsort(sidecars, count, sizeof *sidecars, compare_sidecars);
    for (size_t i = 0; i < count; i++)
        FL_TRY(fl_buffer_append(&tree->sidecar_names, &sidecars[i].name, sizeof(char *), err));
    return FL_OK;
}

/* Shards may repeat each other's names, so a sidecar counts only in its image's shard. */
static const fl_member *find_sidecar(const tar_tree *tree, const image_member *image,
                                     const char *suffix)
{
    const image_member *sidecars = (const image_member *)tree->sidecars.data;
    const char *const *names = (const char *const *)tree->sidecar_names.data;
    ptrdiff_t found = (ptrdiff_t)(tree->sidecars.size / sizeof *sidecars);
    do
        found = fl_sidecar_find(names, found, image->name, suffix);
    while (found >= 0 && sidecars[found].shard != image->shard);
    return found >= 0 ? sidecars[found].member : NULL;
}

/* Gives the mask that lies beside the image, or NULL. */
static fl_status find_mask(const tar_tree *tree, const image_member *image, const fl_member **mask,
                           fl_error *err)
{
    char name[PATH_MAX];
    FL_TRY(fl_masks_name_for(tree->builder->opts, image->name, name, err));
    /* A file is its own sidecar, with its extension for the suffix. */
    *mask =
        find_sidecar(tree, &(image_member){name, image->shard}, name + fl_name_stem_length(name));
    return FL_OK;
}

static fl_status add_image(tar_tree *tree, const image_member *image, fl_error *err)
{
    const char *name = image->name + tree->root_length;
    if (tree->class_source == CLASS_FOLDERS && !strchr(below_root(tree, image->name), '/')) {
        fl_builder_omit(tree->builder, FL_OMIT_LOOSE, name);
        return FL_OK;
    }
    /* Unpacking a folder's tar keeps the last of a name, while WebDataset's readers keep all. */
    if (image->member->recurs && (image->is_from_folder || tree->class_source != NO_CLASSES)) {
        fl_builder_omit(tree->builder, FL_OMIT_REPLACED, name);
        return FL_OK;
    }
    if (image->member->recurs)
        tree->builder->correction = FL_CORRECTED_REPEATS;
    if (tree->builder->has_masks_beside) {
        const fl_member *mask;
        FL_TRY(find_mask(tree, image, &mask, err));
        if (!mask) {
            fl_builder_omit(tree->builder, FL_OMIT_NO_MASK, name);
            return FL_OK;
        }
        FL_TRY(fl_shard_add_member(&tree->builder->masks, image->shard, mask, err));
    }
    int64_t number = FL_NO_LABEL;
    char class_name[PATH_MAX];
    if (tree->class_source == CLASS_FOLDERS) {
        bool is_top = tree->builder->opts->label_from != FL_FROM_FOLDER;
        const char *path = below_root(tree, image->name);
        if (is_top || !fl_class_folder_of(path, false, class_name))
            first_part(path, class_name);
        FL_TRY(fl_classes_meet(&tree->classes, class_name, &number, err));
    } else if (tree->class_source == CLASS_SHARDS)
        FL_TRY(fl_classes_meet(&tree->classes, stem_of(image->shard, class_name), &number, err));
    FL_TRY(fl_builder_add(tree->builder, name, number, err));
    for (int i = 0; i < tree->builder->field_count; i++) {
        fl_column_builder *column = &tree->builder->fields[i];
        char buffer[PATH_MAX];
        image_member owner = {
            fl_sidecar_image_name(tree->builder->opts, image->name, column->name, buffer),
            image->shard};
        FL_TRY(fl_shard_add_member(column, image->shard, find_sidecar(tree, &owner, column->name),
                                   err));
    }
    return fl_shard_add_image(tree->builder, image->shard, image->member, err);
}

/* Writes the name of the class folder that the member is or lies in. False if there is none. */
static bool find_class_folder(const tar_tree *tree, const char *member, char name[PATH_MAX])
{
    return strncmp(member, tree->builder->root, tree->root_length) == 0 &&
           *first_part(below_root(tree, member), name) && strcmp(name, ".") != 0 &&
           !fl_name_is_hidden(member + tree->root_length);
}

static fl_status add_empty_classes(tar_tree *tree, fl_error *err)
{
    const char **folders = (const char **)tree->folders.data;
    char name[PATH_MAX];
    for (size_t i = 0; i < tree->folders.size / sizeof *folders; i++)
        if (find_class_folder(tree, folders[i], name))
            FL_TRY(fl_classes_meet_folder(&tree->classes, name, err));
    return FL_OK;
}

static fl_status check_linked_classes(const tar_tree *tree, fl_error *err)
{
    const char **links = (const char **)tree->links.data;
    char name[PATH_MAX];
    for (size_t i = 0; i < tree->links.size / sizeof *links; i++)
        if (find_class_folder(tree, links[i], name) && !strchr(below_root(tree, links[i]), '/'))
            FL_TRY(fl_builder_check_lost_class(
                tree->builder, links[i], "the tar holds only a link; tar -h follows links", err));
    return FL_OK;
}

/* A class's shard that has lost all its images keeps its label, as an empty folder does. A whole
 * shard of other files is no class. */
static fl_status add_empty_shards(tar_tree *tree, fl_error *err)
{
    int known = fl_classes_met(&tree->classes).count;
    for (const fl_shard *shard = tree->shards; shard < tree->shards + tree->shard_count; shard++) {
        char stem[PATH_MAX];
        if (shard->index.is_damaged || !has_member(shard, FL_MEMBER_FILE))
            FL_TRY(fl_classes_meet_folder(&tree->classes, stem_of(shard, stem), err));
    }
    if (fl_classes_met(&tree->classes).count > known)
        tree->builder->correction =
            "release 0.1.0 gave no label to a class whose shard has no images";
    return FL_OK;
}

/* The order sets samples of one name side by side, and only their shards' order tells them apart.
 */
static bool has_twin_shards(const fl_builder *builder)
{
    const fl_extent *extents = (const fl_extent *)builder->images.extents.data;
    for (size_t i = 1; i < fl_builder_size(builder); i++)
        if (extents[i].container != extents[i - 1].container &&
            fl_builder_labels(builder)[i] == fl_builder_labels(builder)[i - 1] &&
            strcmp(fl_builder_name(builder, i), fl_builder_name(builder, i - 1)) == 0)
            return true;
    return false;
}

/* Collects the members, and works out where the classes come from. */
static fl_status examine_members(tar_tree *tree, fl_error *err)
{
    FL_TRY(fl_classes_start_source(&tree->classes, tree->builder->opts, err));
    tree->takes_arrays = tree->builder->opts->format == FL_SOURCE_TREE && !has_images(tree);
    for (size_t i = 0; i < tree->shard_count; i++)
        FL_TRY(collect_members(tree, &tree->shards[i], err));
    image_member *images = (image_member *)tree->images.data;
    size_t count = tree->images.size / sizeof *images;
    if (count == 0)
        return FL_OK;
    /* A dot folder that holds every image is only where the dataset lay, as in home/u/.cache/. */
    if (tree->has_visible_image)
        count = drop_hidden(tree, images, count, 0);
    FL_TRY(find_root_length(tree, images, count, err));
    if (!tree->has_visible_image)
        count = drop_hidden(tree, images, count, tree->root_length);
    tree->images.size = count * sizeof *images;
    return count > 0 ? find_class_source(tree, images, count, err) : FL_OK;
}

static fl_status add_images(tar_tree *tree, fl_error *err)
{
    fl_builder *builder = tree->builder;
    image_member *images = (image_member *)tree->images.data;
    size_t count = tree->images.size / sizeof *images;
    if (tree->class_source == NO_CLASSES)
        FL_TRY(fl_class_folders_check_absence(builder->opts, err));
    FL_TRY(sort_sidecars(tree, err));
    if (!(builder->root = fl_arena_text(&builder->arena, images[0].name, tree->root_length)))
        return fl_fail_memory(err);
    qsort_r(images, count, sizeof *images, compare_images, &tree->root_length);

    for (size_t i = 0; i < count; i++)
        FL_TRY(add_image(tree, &images[i], err));
    if (tree->class_source == CLASS_FOLDERS) {
        FL_TRY(check_linked_classes(tree, err));
        if (builder->opts->label_from != FL_FROM_FOLDER)
            FL_TRY(add_empty_classes(tree, err));
    } else if (tree->class_source == CLASS_SHARDS) {
        FL_TRY(add_empty_shards(tree, err));
    }
    builder->has_twin_shards = has_twin_shards(builder);
    return fl_classes_assign_labels(&tree->classes, builder, err);
}

static void free_tree(tar_tree *tree)
{
    fl_classes_free(&tree->classes);
    fl_buffer_free(&tree->images);
    fl_buffer_free(&tree->folders);
    fl_buffer_free(&tree->links);
    fl_buffer_free(&tree->sidecars);
    fl_buffer_free(&tree->sidecar_names);
}

fl_status fl_shards_list_by_folder(fl_builder *builder, const fl_shard *shards, size_t count,
                                   fl_error *err)
{
    FL_TRY(fl_class_folders_check_options(builder->opts, err));
    tar_tree tree = {.builder = builder, .shards = shards, .shard_count = count};
    fl_status status = examine_members(&tree, err);
    if (status == FL_OK && tree.images.size > 0)
        status = add_images(&tree, err);
    free_tree(&tree);
    return status;
}

fl_status fl_shards_have_classes(const fl_source_opts *opts, const fl_shard *shards, size_t count,
                                 bool *have_classes, fl_error *err)
{
    fl_builder unused = {.opts = opts}; /* takes the omissions */
    tar_tree tree = {.builder = &unused, .shards = shards, .shard_count = count};
    fl_status status = examine_members(&tree, err);
    *have_classes = tree.class_source != NO_CLASSES;
    free_tree(&tree);
    return status;
}
