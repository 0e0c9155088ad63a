/* A folder with a folder for each class, or a flat folder of unlabelled images. A glob of images
 * is the tree in which it starts, without what it does not match. */
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/classes.h"
#include "pipeline/dataset/layouts/image_glob.h"
#include "pipeline/dataset/layouts/layouts.h"
#include "pipeline/dataset/layouts/masks.h"
#include "pipeline/dataset/layouts/sidecars.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/parallel.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"

/* Folders that link to each other can be walked in factorially many ways without a loop. Real
 * trees nest a link or two, so those that lie deeper in links are counted and limited. */
enum { ORDINARY_LINKS = 2, MAX_FOLDERS_DEEP_IN_LINKS = 100000 };

typedef struct folder folder;
struct folder {
    const char *path; /* from the root, whose own is empty */
    const folder *parent;
    const folder *class_folder; /* the ancestor just below the root; NULL for the root */
    int links;                  /* followed on the way here */
    uint64_t identity;
    bool is_loop, holds_masks; /* or a field's partners */
    fl_buffer images;          /* names, each ending in a NUL */
    size_t image_count;
    fl_buffer others; /* the same for its other files, if fields are declared */
};

typedef struct {
    fl_builder *builder;
    fl_image_glob glob;
    bool takes_arrays;
    fl_buffer folders;  /* of folder *: the levels that have been scanned, or are being */
    size_t level_start; /* the first of `folders` that is being scanned */
    char lost_class[NAME_MAX + 1]; /* the root's first entry that cannot be followed, or empty */
    fl_error lost_class_failure;
    fl_suffixes suffixes;
    fl_buffer files; /* of const char *: the names in the folder whose images are being added */
    pthread_mutex_t lock; /* guards the rest, and the listing's omissions */
    fl_buffer next_level; /* of folder * */
    size_t deep_in_links;
    fl_arena arena;
} tree_walk;

static size_t folder_count(const tree_walk *walk)
{
    return walk->folders.size / sizeof(folder *);
}

static folder *folder_at(const tree_walk *walk, size_t index)
{
    return ((folder **)walk->folders.data)[index];
}

static void omit(tree_walk *walk, fl_omission_kind kind, const char *parent, const char *name)
{
    char path[PATH_MAX];
    fl_name_join(parent, name, path, sizeof path);
    pthread_mutex_lock(&walk->lock);
    fl_builder_omit(walk->builder, kind, path);
    pthread_mutex_unlock(&walk->lock);
}

/* The caller holds the lock. */
static fl_status queue_folder(tree_walk *walk, const folder *parent, const char *name, bool is_link,
                              fl_error *err)
{
    char path[PATH_MAX];
    FL_TRY(fl_name_path(parent->path, name, path, err));
    folder *child = fl_arena_alloc(&walk->arena, sizeof *child);
    if (!child || !(child->path = fl_arena_text(&walk->arena, path, strlen(path))))
        return fl_fail_memory(err);
    child->parent = parent;
    child->class_folder = parent->class_folder ? parent->class_folder : child;
    child->links = parent->links + is_link;
    if (child->links > ORDINARY_LINKS && ++walk->deep_in_links > MAX_FOLDERS_DEEP_IN_LINKS)
        return fl_fail(err, FL_ERR_VALUE,
                       "over %d folders, such as %s, lie behind more than %d links; remove the "
                       "links by which folders lead to each other",
                       MAX_FOLDERS_DEEP_IN_LINKS, path, ORDINARY_LINKS);
    return fl_buffer_append(&walk->next_level, &child, sizeof(folder *), err);
}

/* Whether it matters is known only once the whole tree has been seen. */
static void note_lost_class(tree_walk *walk, const fl_folder_entry *entry)
{
    if (!*walk->lost_class || strcmp(entry->name, walk->lost_class) < 0) {
        snprintf(walk->lost_class, sizeof walk->lost_class, "%s", entry->name);
        walk->lost_class_failure = *entry->failure;
    }
}

typedef struct {
    tree_walk *walk;
    folder *here;
} folder_scan;

/* A file that the glob passes over may still be a sidecar. */
static fl_status take_unmatched(tree_walk *walk, folder *here, const fl_folder_entry *entry,
                                fl_glob_match match, fl_error *err)
{
    if (entry->kind == FL_OBJECT_FILE && match != FL_GLOB_OTHER_CASE &&
        walk->builder->opts->field_count > 0)
        return fl_buffer_append(&here->others, entry->name, strlen(entry->name) + 1, err);
    if (entry->kind == FL_OBJECT_FILE)
        omit(walk, match == FL_GLOB_OTHER_CASE ? FL_OMIT_OTHER_CASE : FL_OMIT_UNMATCHED, here->path,
             entry->name);
    return FL_OK;
}

static fl_status take_entry(void *context, const fl_folder_entry *entry, fl_error *err)
{
    tree_walk *walk = ((folder_scan *)context)->walk;
    folder *here = ((folder_scan *)context)->here;
    const char *name = entry->name;
    if (fl_name_is_hidden(name)) {
        omit(walk, FL_OMIT_HIDDEN, here->path, name);
        return FL_OK;
    }
    bool may_be_folder =
        entry->failure ? fl_name_may_be_folder(name) : entry->kind == FL_OBJECT_FOLDER;
    fl_glob_match match = fl_image_glob_match(&walk->glob, here->path, name, may_be_folder);
    if (match != FL_GLOB_MATCH)
        return take_unmatched(walk, here, entry, match, err);
    if (entry->failure && entry->failure->status == FL_ERR_IO)
        return fl_fail(err, FL_ERR_IO, "%s: %s", name, entry->failure->message);
    if (entry->failure && may_be_folder) {
        if (!here->parent)
            note_lost_class(walk, entry);
        omit(walk, FL_OMIT_BROKEN_LINK, here->path, name);
        return FL_OK;
    }
    if (entry->kind == FL_OBJECT_FOLDER) {
        pthread_mutex_lock(&walk->lock);
        fl_status status = queue_folder(walk, here, name, entry->is_link, err);
        pthread_mutex_unlock(&walk->lock);
        return status;
    }
    /* A broken link stays a sample or a sidecar, to be reported when it is read. */
    bool is_file = entry->kind == FL_OBJECT_FILE || entry->failure,
         is_image = fl_is_tree_image(walk->builder->opts, walk->takes_arrays, name);
    if (is_file && !is_image && walk->builder->opts->field_count > 0)
        return fl_buffer_append(&here->others, name, strlen(name) + 1, err);
    if (!is_file || !is_image) {
        omit(walk, FL_OMIT_NOT_IMAGE, here->path, name);
        return FL_OK;
    }
    fl_omission_kind omission;
    if (!fl_masks_is_sample(walk->builder, name, &omission)) {
        omit(walk, omission, here->path, name);
        return FL_OK;
    }
    here->image_count++;
    return fl_buffer_append(&here->images, name, strlen(name) + 1, err);
}

static fl_status read_folder(tree_walk *walk, folder *here, const char *path, fl_error *err)
{
    fl_object_info info;
    FL_TRY(fl_storage_describe(walk->builder->opts->storage, path, &info, err));
    here->identity = info.identity;
    for (const folder *above = here->parent; above; above = above->parent)
        here->is_loop |= above->identity == here->identity;
    if (here->is_loop) {
        omit(walk, FL_OMIT_LOOP, "", here->path);
        return FL_OK;
    }
    uint64_t masks = walk->builder->masks_identity;
    here->holds_masks = here->parent && masks != 0 && here->identity == masks;
    if (here->holds_masks) {
        omit(walk, FL_OMIT_MASK_FOLDER, "", here->path);
        return FL_OK;
    }
    for (int i = 0; here->parent && i < walk->builder->opts->pairs_by_name; i++)
        here->holds_masks |= here->identity == walk->builder->pair_identities[i];
    if (here->holds_masks) {
        omit(walk, FL_OMIT_PAIR_FOLDER, "", here->path);
        return FL_OK;
    }
    fl_folder_visitor visitor = {.is_ignored = fl_name_is_hidden,
                                 .visit = take_entry,
                                 .context = &(folder_scan){walk, here}};
    return fl_storage_list(walk->builder->opts->storage, path, &visitor, err);
}

static fl_status scan_folder(void *context, size_t index, int thread, fl_error *err)
{
    (void)thread;
    tree_walk *walk = context;
    folder *here = folder_at(walk, walk->level_start + index);
    char path[PATH_MAX];
    FL_TRY(fl_name_path(walk->builder->root, here->path, path, err));
    if (read_folder(walk, here, path, err) != FL_OK)
        return fl_error_context(err, "cannot list %.300s", here->parent ? here->path : "it");
    return FL_OK;
}

/* Level by level, so that the threads share the folders however they are nested. */
static fl_status scan_levels(tree_walk *walk, folder *root, const fl_log *log, fl_error *err)
{
    FL_TRY(fl_buffer_append(&walk->folders, &root, sizeof(folder *), err));
    while (walk->level_start < folder_count(walk)) {
        fl_parallel_work level = {.count = folder_count(walk) - walk->level_start,
                                  .run = scan_folder,
                                  .context = walk,
                                  .threads = FL_LISTING_THREADS,
                                  .log = log,
                                  .what = walk->level_start > 0 ? "listing folders" : NULL};
        FL_TRY(fl_parallel_run(&level, err));
        walk->level_start += level.count;
        FL_TRY(fl_buffer_append(&walk->folders, walk->next_level.data, walk->next_level.size, err));
        walk->next_level.size = 0;
    }
    return FL_OK;
}

static void forget_folders(tree_walk *walk)
{
    for (size_t i = 0; i < folder_count(walk); i++) {
        fl_buffer_free(&folder_at(walk, i)->images);
        fl_buffer_free(&folder_at(walk, i)->others);
    }
    walk->folders.size = walk->level_start = walk->deep_in_links = 0;
}

static bool has_images(const tree_walk *walk)
{
    for (size_t i = 0; i < folder_count(walk); i++)
        if (folder_at(walk, i)->image_count > 0)
            return true;
    return false;
}

/* Only a whole scan can tell that .npy files are the only images, and then a second takes them. */
static fl_status scan_tree(tree_walk *walk, folder *root, const fl_log *log, fl_error *err)
{
    fl_builder without_omissions = *walk->builder;
    FL_TRY(scan_levels(walk, root, log, err));
    if (walk->builder->opts->format != FL_SOURCE_TREE || has_images(walk))
        return FL_OK;
    *walk->builder = without_omissions;
    forget_folders(walk);
    walk->takes_arrays = true;
    return scan_levels(walk, root, log, err);
}

/* By class and then by path, as ImageFolder sorts them: a/b comes before a-b, but after it within
 * a class. */
static int compare_folders(const void *left, const void *right)
{
    const folder *a = *(folder *const *)left, *b = *(folder *const *)right;
    if (a->class_folder != b->class_folder)
        return fl_text_compare(a->class_folder->path, b->class_folder->path);
    return fl_text_compare(a->path, b->path);
}

/* The name after `name` in a buffer of them, or the first after NULL. NULL at the end. */
static const char *next_name(const fl_buffer *names, const char *name)
{
    const char *start = (const char *)names->data;
    size_t offset = name ? (size_t)(name - start) + strlen(name) + 1 : 0;
    return offset < names->size ? start + offset : NULL;
}

static fl_status collect_names(const fl_buffer *names, fl_buffer *pointers, fl_error *err)
{
    for (const char *name = NULL; (name = next_name(names, name));)
        FL_TRY(fl_buffer_append(pointers, &name, sizeof name, err));
    return FL_OK;
}

static fl_status find_suffixes(tree_walk *walk, fl_error *err)
{
    fl_builder *builder = walk->builder;
    for (size_t i = 0; i < folder_count(walk); i++) {
        const folder *here = folder_at(walk, i);
        for (const char *name = NULL; (name = next_name(&here->others, name));)
            fl_suffixes_note(&walk->suffixes, builder->opts, name);
        for (const char *name = NULL; (name = next_name(&here->images, name));)
            fl_suffixes_note(&walk->suffixes, builder->opts, name);
    }
    FL_TRY(fl_suffixes_add_columns(&walk->suffixes, builder, err));
    for (size_t i = 0; i < folder_count(walk); i++) {
        const folder *here = folder_at(walk, i);
        for (const char *name = NULL; (name = next_name(&here->others, name));)
            if (!fl_is_sidecar(builder, name))
                omit(walk, FL_OMIT_NOT_IMAGE, here->path, name);
    }
    return FL_OK;
}

static int compare_without_case(const void *a, const void *b)
{
    const char *left = *(const char *const *)a, *right = *(const char *const *)b;
    int order = strcasecmp(left, right);
    return order ? order : strcmp(left, right);
}

/* For the samples from `first` on, which are the folder's. `walk->files` has their names. */
static fl_status add_sidecars(tree_walk *walk, const folder *from, size_t first, fl_error *err)
{
    fl_builder *builder = walk->builder;
    FL_TRY(collect_names(&from->others, &walk->files, err));
    const char **files = (const char **)walk->files.data;
    size_t count = walk->files.size / sizeof *files;
    qsort(files, count, sizeof *files, compare_without_case);
    for (size_t i = first; i < fl_builder_size(builder); i++) {
        const char *image = fl_name_base(fl_builder_name(builder, i));
        for (int k = 0; k < builder->field_count; k++) {
            char path[PATH_MAX];
            const char *suffix = builder->fields[k].name;
            ptrdiff_t found = fl_sidecar_find(
                files, count, fl_sidecar_image_name(builder->opts, image, suffix, path), suffix);
            if (found >= 0)
                FL_TRY(fl_name_path(from->path, files[found], path, err));
            FL_TRY(fl_column_builder_add(&builder->fields[k], found >= 0 ? path : NULL, err));
        }
    }
    return FL_OK;
}

static fl_status add_images(tree_walk *walk, folder *from, int64_t label, fl_error *err)
{
    fl_builder *builder = walk->builder;
    if (from->image_count == 0)
        return FL_OK;
    size_t first = fl_builder_size(builder);
    walk->files.size = 0;
    FL_TRY(collect_names(&from->images, &walk->files, err));
    const char **names = (const char **)walk->files.data;
    qsort(names, from->image_count, sizeof *names, fl_compare_file_names);
    for (size_t i = 0; i < from->image_count; i++) {
        char path[PATH_MAX];
        FL_TRY(fl_name_path(from->path, names[i], path, err));
        FL_TRY(fl_builder_add(builder, path, label, err));
    }
    if (builder->field_count > 0)
        FL_TRY(add_sidecars(walk, from, first, err));
    else
        fl_buffer_free(&from->images);
    return FL_OK;
}

static fl_status add_class_folders(tree_walk *walk, fl_classes *classes, fl_error *err)
{
    fl_label_origin origin = walk->builder->opts->label_from;
    bool by_top_folder = origin != FL_FROM_FOLDER && origin != FL_FROM_NOWHERE;
    qsort((folder **)walk->folders.data + 1, folder_count(walk) - 1, sizeof(folder *),
          compare_folders);
    for (size_t i = 1; i < folder_count(walk); i++) {
        folder *here = folder_at(walk, i);
        if (by_top_folder && here == here->class_folder && !here->is_loop && !here->holds_masks)
            FL_TRY(fl_classes_meet_folder(classes, here->path, err));
        if (here->image_count == 0)
            continue;
        int64_t number = FL_NO_LABEL;
        const char *name = by_top_folder ? here->class_folder->path : fl_name_base(here->path);
        if (origin != FL_FROM_NOWHERE)
            FL_TRY(fl_classes_meet(classes, name, &number, err));
        FL_TRY(add_images(walk, here, number, err));
    }
    return FL_OK;
}

static fl_status add_samples(tree_walk *walk, fl_classes *classes, fl_error *err)
{
    size_t in_classes = 0;
    for (size_t i = 1; i < folder_count(walk); i++)
        in_classes += folder_at(walk, i)->image_count;
    folder *root = folder_at(walk, 0);
    if (in_classes == 0 && root->image_count > 0)
        FL_TRY(fl_class_folders_check_absence(walk->builder->opts, err));
    if (in_classes == 0)
        return add_images(walk, root, FL_NO_LABEL, err);
    if (walk->builder->opts->label_from == FL_FROM_NOWHERE) {
        FL_TRY(add_images(walk, root, FL_NO_LABEL, err));
        return add_class_folders(walk, classes, err);
    }
    if (*walk->lost_class)
        FL_TRY(fl_builder_check_lost_class(walk->builder, walk->lost_class,
                                           walk->lost_class_failure.message, err));
    for (const char *name = NULL; (name = next_name(&root->images, name));)
        omit(walk, FL_OMIT_LOOSE, "", name);
    return add_class_folders(walk, classes, err);
}

static fl_status list(tree_walk *walk, folder *root, fl_classes *classes, const fl_log *log,
                      fl_error *err)
{
    FL_TRY(fl_class_folders_check_options(walk->builder->opts, err));
    FL_TRY(fl_classes_start_source(classes, walk->builder->opts, err));
    FL_TRY(fl_image_glob_open(walk->builder, &walk->glob, err));
    FL_TRY(scan_tree(walk, root, log, err));
    if (walk->builder->opts->field_count > 0)
        FL_TRY(find_suffixes(walk, err));
    FL_TRY(add_samples(walk, classes, err));
    FL_TRY(fl_suffixes_check_columns(&walk->suffixes, walk->builder, err));
    return fl_classes_assign_labels(classes, walk->builder, err);
}

fl_status fl_tree_list(fl_builder *builder, const fl_log *log, fl_error *err)
{
    builder->format = FL_SOURCE_TREE;
    tree_walk walk = {.builder = builder, .lock = PTHREAD_MUTEX_INITIALIZER};
    folder root = {.path = ""};
    fl_classes classes = {0};
    fl_status status = list(&walk, &root, &classes, log, err);

    fl_classes_free(&classes);
    forget_folders(&walk);
    fl_buffer_free(&walk.glob.patterns);
    fl_buffer_free(&walk.files);
    fl_buffer_free(&walk.folders);
    fl_buffer_free(&walk.next_level);
    fl_arena_free(&walk.arena);
    pthread_mutex_destroy(&walk.lock);
    return status;
}
