#include "pipeline/dataset/layouts/annotations/voc/voc_files.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/label_text.h"
#include "pipeline/dataset/layouts/classes.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/compare.h"
#include "pipeline/support/text.h"
#include "pipeline/support/texts.h"

static const char *const xml_folders[] = {"Annotations/", "annotations/", NULL};
static const char *const image_folders[] = {"JPEGImages/", "images/", "Images/", NULL};

static const fl_storage *storage_of(const fl_voc_files *files)
{
    return files->builder->opts->storage;
}

static bool is_xml(const char *name)
{
    return fl_name_has_extension(name, "xml");
}

bool fl_voc_is_dataset_folder(const fl_storage *storage, const char *folder)
{
    char path[PATH_MAX];
    fl_object_info info;
    fl_error ignored;
    return fl_name_join(folder, *xml_folders, path, sizeof path) &&
           fl_storage_describe(storage, path, &info, &ignored) == FL_OK &&
           fl_name_join(folder, *image_folders, path, sizeof path) &&
           fl_storage_describe(storage, path, &info, &ignored) == FL_OK;
}

/* Gives the path of the first of `names` that the folder has, or leaves `path` as it is. */
static fl_status find_first(fl_voc_files *files, const char *folder, const char *const *names,
                            fl_object_kind wanted, const char **path, fl_error *err)
{
    for (; *names; names++) {
        const char *candidate;
        fl_object_kind kind;
        FL_TRY(fl_path_follow(folder, *names, &files->arena, &candidate, err));
        FL_TRY(fl_path_kind_of(storage_of(files), candidate, &kind, err));
        if (kind == wanted) {
            *path = candidate;
            break;
        }
    }
    return FL_OK;
}

/* The folder's own name, with the slashes after it. */
static const char *last_part(const char *folder)
{
    const char *start = folder + strlen(folder);
    while (start > folder && start[-1] == '/')
        start--;
    while (start > folder && start[-1] != '/')
        start--;
    return start;
}

/* The subset */

static fl_status find_root(fl_voc_files *files, fl_error *err)
{
    const char *path = files->builder->opts->path;
    fl_object_kind kind;
    FL_TRY(fl_path_kind_of(storage_of(files), path, &kind, err));
    if (kind == FL_OBJECT_FOLDER) {
        const char *folder =
            fl_text_format(&files->arena, "%s%s", path, *fl_name_base(path) ? "/" : "");
        if (!folder)
            return fl_fail_memory(err);
        bool is_of_xml = fl_text_find(last_part(folder), xml_folders) >= 0;
        return fl_path_follow(folder, is_of_xml ? ".." : ".", &files->arena, &files->root, err);
    }
    if (!fl_name_has_extension(path, "txt"))
        return fl_fail(err, FL_ERR_VALUE,
                       "source.format is voc, so source.path must be the dataset's folder or a "
                       "file of ids such as ImageSets/Main/train.txt");
    const char *end = fl_name_base(path);
    for (const char *at = path; (at = strstr(at, "ImageSets/")); at++)
        end = at == path || at[-1] == '/' ? at : end;
    files->id_file = path;
    files->root = fl_arena_text(&files->arena, path, end - path);
    return files->root ? FL_OK : fl_fail_memory(err);
}

static fl_status find_id_file(fl_voc_files *files, const char *subset, const char **path,
                              fl_error *err)
{
    const char *names[] = {fl_text_format(&files->arena, "ImageSets/Main/%s.txt", subset),
                           fl_text_format(&files->arena, "ImageSets/%s.txt", subset), NULL};
    if (!names[0] || !names[1])
        return fl_fail_memory(err);
    return find_first(files, files->root, names, FL_OBJECT_FILE, path, err);
}

static fl_status find_subset(fl_voc_files *files, const char *subset, fl_error *err)
{
    FL_TRY(find_id_file(files, subset, &files->id_file, err));
    if (files->id_file || !fl_folder_can_be_listed(files->root))
        return FL_OK;
    fl_split_name split = fl_split_named(subset);
    const char *folder = NULL,
               *names[] = {fl_text_format(&files->arena, "%s/", subset),
                           split == FL_SPLIT_VAL ? "valid/" : NULL, "validation/", NULL};
    if (!*names)
        return fl_fail_memory(err);
    FL_TRY(find_first(files, files->root, names, FL_OBJECT_FOLDER, &folder, err));
    if (folder)
        files->root = folder;
    else if (split == FL_NO_SPLIT || split != fl_split_named(last_part(files->root)))
        return fl_fail(err, FL_ERR_VALUE,
                       "it has no subset '%.40s', which would be ImageSets/Main/%.40s.txt or a "
                       "folder of that name; set source.subset to all for every image",
                       subset, subset);
    return FL_OK;
}

static fl_status warn_of_subsets(fl_voc_files *files, fl_error *err)
{
    static const char *const folders[] = {"val/", "valid/", "validation/", "test/", NULL};
    const char *held_out = NULL;
    FL_TRY(find_first(files, files->root, folders, FL_OBJECT_FOLDER, &held_out, err));
    FL_TRY(find_id_file(files, "test", &held_out, err));
    FL_TRY(find_id_file(files, "val", &held_out, err));
    if (held_out)
        fl_log_warning(files->log,
                       "%s: every image is read, including those of %s; set source.subset to one "
                       "such as train, or to all if that is meant",
                       files->builder->opts->path, held_out);
    return FL_OK;
}

static fl_status choose_subset(fl_voc_files *files, fl_error *err)
{
    const char *subset = files->builder->opts->subset;
    FL_TRY(find_root(files, err));
    if (files->id_file)
        return FL_OK;
    if (subset && strcmp(subset, "all") != 0)
        FL_TRY(find_subset(files, subset, err));
    if (!files->id_file && !fl_folder_can_be_listed(files->root))
        return fl_fail(err, FL_ERR_VALUE,
                       "HTTP cannot list a folder, so source.subset has to name a file that is in "
                       "ImageSets/Main, as train does train.txt");
    return subset ? FL_OK : warn_of_subsets(files, err);
}

/* Files */

static fl_status find_folders(fl_voc_files *files, fl_error *err)
{
    files->xml_folder = files->image_folder = files->root;
    FL_TRY(find_first(files, files->root, xml_folders, FL_OBJECT_FOLDER, &files->xml_folder, err));
    if (files->builder->opts->root)
        files->image_folder = files->builder->opts->root;
    else if (files->xml_folder != files->root)
        FL_TRY(find_first(files, files->root, image_folders, FL_OBJECT_FOLDER, &files->image_folder,
                          err));
    return FL_OK;
}

static const char *within(const char *folder, const char *path)
{
    path += strlen(folder);
    return *folder ? path + strspn(path, "/") : path;
}

static fl_status add_listed_ids(fl_voc_files *files, fl_bytes text, fl_error *err)
{
    fl_lines lines;
    FL_TRY(fl_lines_start(&lines, text, &files->arena, err));
    for (char *id; (id = fl_lines_next(&lines));) {
        if (!*id)
            continue;
        if (is_xml(id) || fl_name_is_image(id))
            id[fl_name_stem_length(id)] = '\0';
        const char *name = fl_text_format(&files->arena, "%s.xml", id), *path;
        if (!name)
            return fl_fail_memory(err);
        FL_TRY(fl_path_follow(files->xml_folder, name, &files->arena, &path, err));
        FL_TRY(fl_paths_add(&files->ids, id, err));
        FL_TRY(fl_paths_add(&files->xml_files, path, err));
    }
    return fl_paths_count(&files->ids) > 0 ? FL_OK : fl_fail(err, FL_ERR_VALUE, "it lists no ids");
}

static fl_status read_id_file(fl_voc_files *files, fl_error *err)
{
    fl_buffer text = {0};
    fl_status status = fl_label_file_read(storage_of(files), files->id_file, &text, err);
    if (status == FL_OK)
        status = add_listed_ids(files, fl_buffer_bytes(&text), err);
    fl_buffer_free(&text);
    return status == FL_OK ? FL_OK : fl_error_context(err, "%.300s", files->id_file);
}

static fl_status find_all_ids(fl_voc_files *files, fl_error *err)
{
    FL_TRY(fl_paths_find(storage_of(files), files->xml_folder, is_xml, &files->arena,
                         &files->xml_files, err));
    for (size_t i = 0; i < fl_paths_count(&files->xml_files); i++) {
        const char *name = within(files->xml_folder, fl_paths_at(&files->xml_files)[i]);
        FL_TRY(fl_paths_add(&files->ids,
                            fl_arena_text(&files->arena, name, fl_name_stem_length(name)), err));
    }
    if (fl_paths_count(&files->ids) == 0)
        return fl_fail(err, FL_ERR_VALUE, "there is no XML file in %.300s", files->xml_folder);
    return FL_OK;
}

static int compare_with_id(const char *image, const char *id, size_t id_length)
{
    size_t length = fl_name_stem_length(image);
    int order = memcmp(image, id, FL_MIN(length, id_length));
    return order ? order : FL_COMPARE(length, id_length);
}

static int compare_images(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    int order = compare_with_id(a, b, fl_name_stem_length(b));
    return order ? order : strcmp(a, b);
}

static fl_status find_images(fl_voc_files *files, fl_error *err)
{
    if (!fl_folder_can_be_listed(files->image_folder))
        return FL_OK;
    FL_TRY(fl_paths_find(storage_of(files), files->image_folder, fl_name_is_image, &files->arena,
                         &files->images, err));
    const char **images = fl_paths_at(&files->images);
    size_t count = fl_paths_count(&files->images);
    if (count == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "there is no image in %.300s; source.root gives the images' folder",
                       *files->image_folder ? files->image_folder : ".");
    for (size_t i = 0; i < count; i++)
        images[i] = within(files->image_folder, images[i]);
    qsort(images, count, sizeof *images, compare_images);
    return FL_OK;
}

fl_status fl_voc_files_find(fl_voc_files *files, fl_error *err)
{
    FL_TRY(choose_subset(files, err));
    FL_TRY(find_folders(files, err));
    FL_TRY(files->id_file ? read_id_file(files, err) : find_all_ids(files, err));
    return find_images(files, err);
}

size_t fl_voc_files_find_images(const fl_voc_files *files, const char *id, size_t *count)
{
    const char **images = fl_paths_at(&files->images);
    size_t low = 0, size = fl_paths_count(&files->images), high = size, length = strlen(id);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_with_id(images[middle], id, length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *count = 0;
    while (low + *count < size && compare_with_id(images[low + *count], id, length) == 0)
        ++*count;
    return low;
}

/* The other subsets */

static fl_status find_unlisted(fl_voc_files *files, fl_paths *others, fl_error *err)
{
    size_t count = fl_paths_count(&files->xml_files), kept = 0;
    const char **own = fl_arena_alloc(&files->arena, count * sizeof *own);
    if (!own)
        return fl_fail_memory(err);
    qsort(memcpy(own, fl_paths_at(&files->xml_files), count * sizeof *own), count, sizeof *own,
          fl_compare_texts);
    FL_TRY(fl_paths_find(storage_of(files), files->xml_folder, is_xml, &files->arena, others, err));
    const char **paths = fl_paths_at(others);
    for (size_t i = 0; i < fl_paths_count(others); i++)
        if (!bsearch(&paths[i], own, count, sizeof *own, fl_compare_texts))
            paths[kept++] = paths[i];
    others->buffer.size = kept * sizeof *paths;
    return FL_OK;
}

typedef struct {
    fl_voc_files *files;
    const char *own; /* the root's name */
    fl_paths names;
} sibling_search;

static fl_status take_sibling(void *context, const fl_folder_entry *entry, fl_error *err)
{
    sibling_search *search = context;
    size_t length = strlen(entry->name);
    if (entry->kind != FL_OBJECT_FOLDER || fl_split_named(entry->name) == FL_NO_SPLIT ||
        (strncmp(search->own, entry->name, length) == 0 && strchr("/", search->own[length])))
        return FL_OK;
    return fl_paths_add(&search->names, fl_arena_text(&search->files->arena, entry->name, length),
                        err);
}

static fl_status find_in_siblings(sibling_search *search, const char *root, fl_paths *others,
                                  fl_error *err)
{
    fl_voc_files *files = search->files;
    const char *parent;
    FL_TRY(fl_path_follow(root, "..", &files->arena, &parent, err));
    fl_folder_visitor visitor = {fl_name_is_hidden, take_sibling, search};
    if (fl_storage_list(storage_of(files), *parent ? parent : ".", &visitor, err) != FL_OK)
        return fl_error_context(err, "cannot list %.300s", *parent ? parent : ".");
    for (size_t i = 0; i < fl_paths_count(&search->names); i++) {
        const char *folder;
        FL_TRY(fl_path_follow(parent, fl_paths_at(&search->names)[i], &files->arena, &folder, err));
        FL_TRY(find_first(files, folder, xml_folders, FL_OBJECT_FOLDER, &folder, err));
        FL_TRY(fl_paths_find(storage_of(files), folder, is_xml, &files->arena, others, err));
    }
    return FL_OK;
}

fl_status fl_voc_files_find_others(fl_voc_files *files, fl_paths *others, fl_error *err)
{
    if (files->id_file)
        FL_TRY(find_unlisted(files, others, err));
    char resolved[PATH_MAX];
    const char *root = files->root;
    if (strchr(".", *last_part(root))) { /* as in . and .., which hide the folder's name */
        FL_TRY(fl_storage_resolve(storage_of(files), *root ? root : ".", resolved, err));
        root = resolved;
    }
    sibling_search search = {files, last_part(root)};
    if (fl_split_named(search.own) == FL_NO_SPLIT)
        return FL_OK;
    fl_status status = find_in_siblings(&search, root, others, err);
    fl_buffer_free(&search.names.buffer);
    return status;
}

void fl_voc_files_free(fl_voc_files *files)
{
    fl_buffer_free(&files->ids.buffer);
    fl_buffer_free(&files->xml_files.buffer);
    fl_buffer_free(&files->images.buffer);
    fl_arena_free(&files->arena);
}
