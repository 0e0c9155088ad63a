#include "pipeline/dataset/layouts/annotations/yolo/yolo_files.h"

#include <ctype.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/label_text.h"
#include "pipeline/dataset/layouts/classes.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"
#include "pipeline/support/url.h"

/* Enough that a few missing files do not change how a list is read. */
enum { FILES_LOOKED_FOR = 8 };

static const fl_storage *storage_of(const fl_yolo_files *files)
{
    return files->builder->opts->storage;
}

/* The configuration */

static const char *const usual_configs[] = {"data.yaml", "dataset.yaml", "data.yml", "obj.data",
                                            NULL};

static bool is_yaml(const char *path)
{
    return fl_name_has_extension(path, "yaml") || fl_name_has_extension(path, "yml");
}

bool fl_yolo_names_config(const char *path)
{
    return is_yaml(path) || strcmp(fl_name_base(path), "obj.data") == 0;
}

/* The first of the names that the folder has, or NULL. */
static const char *find_first(const fl_storage *storage, const char *folder,
                              const char *const *names)
{
    char path[PATH_MAX];
    while (*names &&
           !(fl_name_join(folder, *names, path, sizeof path) &&
             fl_storage_describe(storage, path, &(fl_object_info){0}, &(fl_error){0}) == FL_OK))
        names++;
    return *names;
}

bool fl_yolo_is_dataset_folder(const fl_storage *storage, const char *folder)
{
    static const char *const signs[] = {
        "labels", "train/labels", "valid/labels", "val/labels", "test/labels", "obj.names", NULL};
    return find_first(storage, folder, usual_configs) && find_first(storage, folder, signs);
}

static fl_status find_config(fl_yolo_files *files, const char **path, fl_error *err)
{
    fl_object_kind kind;
    *path = files->builder->opts->path;
    FL_TRY(fl_path_kind_of(storage_of(files), *path, &kind, err));
    if (kind != FL_OBJECT_FOLDER)
        return FL_OK;
    const char *name = find_first(storage_of(files), *path, usual_configs);
    if (!name)
        return fl_fail(err, FL_ERR_VALUE,
                       "it has no data.yaml or obj.data; give the path of the file that names the "
                       "classes and the images' folders");
    return fl_path_follow(*path, name, &files->arena, path, err);
}

/* From an image's path to its label file's */

/* The last folder named images on the way to a file, or NULL. In a zip file, one above it does not
 * count. */
static const char *find_images_part(const char *path)
{
    static const char part[] = "images/";
    const char *last = NULL;
    for (const char *at = path; (at = strstr(at, part)); at++)
        if ((at == path || at[-1] == '/') && !strcasestr(at, ".zip/"))
            last = at;
    return last;
}

/* `suffix` takes the place of what follows the path's first `length` bytes. */
static fl_status mirror(const char *path, size_t length, const char *suffix, fl_arena *arena,
                        const char **mirrored, fl_error *err)
{
    char *copy = fl_text_format(arena, "%.*s%s", (int)length, path, suffix);
    if (!(*mirrored = copy))
        return fl_fail_memory(err);
    static const char labels[] = "labels"; /* as long as the part that it replaces */
    const char *part = find_images_part(copy);
    if (part)
        memcpy(copy + (part - copy), labels, sizeof labels - 1);
    return FL_OK;
}

static fl_status label_of(const char *image, fl_arena *arena, const char **label, fl_error *err)
{
    return mirror(image, fl_name_stem_length(image), ".txt", arena, label, err);
}

/* Paths that lead nowhere */

/* Says where the paths that start with `prefix` really are. */
typedef struct {
    const char *prefix; /* which is left off */
    const char *folder; /* that the rest starts from; NULL if no place was found */
} rebasing;

/* Where to look, in this order. */
typedef struct {
    const char *at[5];
    int count;
} folder_list;

static bool is_absolute(const char *path)
{
    return *path == '/' || fl_is_url(path) || (isalpha((unsigned char)*path) && path[1] == ':');
}

static bool is_text_file(const char *path)
{
    return fl_name_has_extension(path, "txt") || fl_name_has_extension(path, "names");
}

/* A dataset in a zip file or on a server does not mean the files around that. */
static bool may_follow(const fl_yolo_files *files, const char *path)
{
    const char *zip = strcasestr(files->folder, ".zip/");
    if (zip && !zip[strlen(".zip/")] && strncmp(path, "..", 2) == 0)
        return false;
    return *path != '/' || !(zip || fl_is_url(files->folder));
}

static fl_status list_bases(fl_yolo_files *files, folder_list *bases, fl_error *err)
{
    const char *root = files->builder->opts->root, *path = files->config.path;
    if (root)
        bases->at[bases->count++] = root;
    else if (path && may_follow(files, path))
        FL_TRY(fl_path_follow(files->folder, path, &files->arena, &bases->at[bases->count++], err));
    bases->at[bases->count++] = files->folder;
    /* Ultralytics' own files lie beside the folder that they name. */
    if (!root && path && *fl_name_base(path) && *fl_name_base(path) != '.')
        FL_TRY(fl_path_follow(files->folder, fl_name_base(path), &files->arena,
                              &bases->at[bases->count++], err));
    return FL_OK;
}

/* Whether `rest`, an end of `path`, may stand for it within that folder. Too short an end would
 * find another subset's files: valid/images must not become images. */
static bool may_shorten(const fl_yolo_files *files, const char *path, const char *rest,
                        const char *folder)
{
    if (rest == path)
        return may_follow(files, path);
    if (folder == files->builder->opts->root && fl_name_is_image(path))
        return true;
    size_t dropped = (size_t)(rest - path);
    if (is_absolute(path)) {
        const char *slash = strchr(rest, '/');
        return (slash && slash[1]) || fl_split_named(rest) != FL_NO_SPLIT || is_text_file(rest);
    }
    /* Roboflow writes ../ before its paths, and CVAT data/. */
    return strspn(path, "./") >= dropped ||
           (dropped == strlen("data/") && strncmp(path, "data/", dropped) == 0);
}

static fl_status apply(fl_yolo_files *files, rebasing how, const char *written, const char **path,
                       fl_error *err)
{
    size_t length = strlen(how.prefix);
    const char *rest = strncmp(written, how.prefix, length) == 0 ? written + length : written;
    return fl_path_follow(how.folder, rest, &files->arena, path, err);
}

static fl_status leads_somewhere(fl_yolo_files *files, rebasing how, const char *written,
                                 bool to_label, bool *exists, fl_error *err)
{
    const char *path;
    fl_object_kind kind;
    FL_TRY(apply(files, how, written, &path, err));
    if (to_label)
        FL_TRY(label_of(path, &files->arena, &path, err));
    FL_TRY(fl_path_kind_of(storage_of(files), path, &kind, err));
    *exists = kind != FL_OBJECT_OTHER;
    return FL_OK;
}

/* Finds the first way in which the path exists, or with `to_label` its label file. */
static fl_status find_rebasing(fl_yolo_files *files, const folder_list *folders,
                               const char *written, bool to_label, rebasing *found, fl_error *err)
{
    *found = (rebasing){0};
    for (const char *rest = written; *rest;) {
        for (int i = 0; i < folders->count; i++) {
            if (!may_shorten(files, written, rest, folders->at[i]))
                continue;
            bool exists;
            rebasing how = {fl_arena_text(&files->arena, written, rest - written), folders->at[i]};
            if (!how.prefix)
                return fl_fail_memory(err);
            FL_TRY(leads_somewhere(files, how, written, to_label, &exists, err));
            if (exists) {
                *found = how;
                return FL_OK;
            }
        }
        rest = strchrnul(rest, '/');
        rest += strspn(rest, "/");
    }
    return FL_OK;
}

/* For a path that the configuration has under that key. */
static fl_status locate(fl_yolo_files *files, const char *key, const char *written,
                        const char **path, fl_error *err)
{
    folder_list bases = {0};
    rebasing how;
    FL_TRY(list_bases(files, &bases, err));
    /* A server would answer for a folder with an error, or with a page that is no list. */
    bool is_over_http = !fl_folder_can_be_listed(fl_is_url(written) ? written : *bases.at);
    if (is_over_http && !is_text_file(written) && !strcasestr(written, ".zip"))
        return fl_fail(err, FL_ERR_VALUE,
                       "`%s` names %.200s, but HTTP cannot list a folder; name a .txt file of the "
                       "images' paths, or serve the dataset as a zip file",
                       key, written);
    FL_TRY(find_rebasing(files, &bases, written, false, &how, err));
    if (!how.folder)
        return fl_fail(err, FL_ERR_VALUE,
                       "`%s` names %.200s, which is not in %.200s; source.root gives the dataset's "
                       "folder, and source.subset picks train, val or test",
                       key, written, *files->folder ? files->folder : ".");
    FL_TRY(apply(files, how, written, path, err));
    if (*how.prefix || how.folder != bases.at[0])
        fl_log_line(files->log, "%s: `%s` names %s, which is taken to be %s",
                    files->builder->opts->path, key, written, *path);

    bool is_also_within = false;
    if (!*how.prefix && strncmp(written, "../", 3) == 0)
        FL_TRY(leads_somewhere(files, (rebasing){"../", how.folder}, written, false,
                               &is_also_within, err));
    if (is_also_within)
        fl_log_warning(files->log,
                       "%s: `%s` leads out of the dataset's folder, to %s, although that has %s "
                       "too; to read the latter, remove the ../",
                       files->builder->opts->path, key, *path, written + 3);
    return FL_OK;
}

static fl_status parse_config(fl_yolo_files *files, const char *path, fl_buffer *text,
                              fl_error *err)
{
    fl_yolo_config *config = &files->config;
    FL_TRY(fl_label_file_read(storage_of(files), path, text, err));
    if (!fl_name_has_extension(path, "data"))
        return fl_yolo_config_parse_yaml(fl_buffer_bytes(text), fl_name_base(path), &files->arena,
                                         config, err);
    FL_TRY(fl_yolo_config_parse_darknet(fl_buffer_bytes(text), &files->arena, config, err));
    FL_TRY(locate(files, "names", config->names_file, &path, err));
    if (fl_label_file_read(storage_of(files), path, text, err) != FL_OK ||
        fl_yolo_config_parse_names(fl_buffer_bytes(text), &files->arena, config, err) != FL_OK)
        return fl_error_context(err, "%.300s", path);
    return FL_OK;
}

fl_status fl_yolo_files_read_config(fl_yolo_files *files, fl_error *err)
{
    const char *path;
    FL_TRY(find_config(files, &path, err));
    if (!(files->folder = fl_path_folder(path, &files->arena)))
        return fl_fail_memory(err);
    fl_buffer text = {0};
    fl_status status = parse_config(files, path, &text, err);
    fl_buffer_free(&text);
    return status;
}

/* Images and their labels */

static fl_status add_label_of(fl_yolo_files *files, const char *image, fl_error *err)
{
    const char *label;
    FL_TRY(label_of(image, &files->arena, &label, err));
    return fl_paths_add(&files->labels, label, err);
}

static bool is_any_image(const char *name)
{
    return fl_name_is_image(name) || fl_name_is_other_image(name);
}

/* labelImg keeps the classes' names among the labels. */
static bool is_label_file(const char *name)
{
    return fl_name_has_extension(name, "txt") && strcmp(name, "classes.txt") != 0 &&
           strncasecmp(name, "readme", strlen("readme")) != 0;
}

/* Takes the paths from `first` on that are no images out again. */
static void keep_images(fl_yolo_files *files, size_t first)
{
    const char **paths = fl_paths_at(&files->images);
    size_t kept = first;
    for (size_t i = first; i < fl_paths_count(&files->images); i++)
        if (fl_name_is_image(paths[i]))
            paths[kept++] = paths[i];
        else
            fl_builder_omit(files->builder, FL_OMIT_NOT_IMAGE, paths[i]);
    files->images.buffer.size = kept * sizeof *paths;
}

static fl_status add_folder(fl_yolo_files *files, const char *folder, fl_error *err)
{
    size_t first = fl_paths_count(&files->images);
    FL_TRY(
        fl_paths_find(storage_of(files), folder, is_any_image, &files->arena, &files->images, err));
    keep_images(files, first);
    for (size_t i = first; i < fl_paths_count(&files->images); i++)
        FL_TRY(add_label_of(files, fl_paths_at(&files->images)[i], err));

    const char *labels;
    fl_object_kind kind = FL_OBJECT_OTHER;
    FL_TRY(mirror(folder, strlen(folder), *fl_name_base(folder) ? "/" : "", &files->arena, &labels,
                  err));
    if (strncmp(labels, folder, strlen(folder)) != 0)
        FL_TRY(fl_path_kind_of(storage_of(files), labels, &kind, err));
    if (kind != FL_OBJECT_FOLDER)
        return FL_OK;
    return fl_paths_find(storage_of(files), labels, is_label_file, &files->arena,
                         &files->listed_labels, err);
}

static fl_status add_lines(fl_yolo_files *files, fl_bytes text, fl_error *err)
{
    fl_lines lines;
    FL_TRY(fl_lines_start(&lines, text, &files->arena, err));
    for (char *line; (line = fl_lines_next(&lines));) {
        size_t length = strlen(line);
        if (length > 1 && *line == '"' && line[length - 1] == '"')
            line++ [length - 1] = '\0'; /* Windows' "Copy as path" */
        fl_name_use_slashes(line);
        if (*line)
            FL_TRY(fl_paths_add(&files->images, line, err));
    }
    return FL_OK;
}

/* For the list's lines, which are the images from `first` on. */
static fl_status find_list_rebasing(fl_yolo_files *files, const folder_list *folders, size_t first,
                                    bool to_label, rebasing *found, fl_error *err)
{
    size_t size = fl_paths_count(&files->images) - first, count = FL_MIN(size, FILES_LOOKED_FOR);
    *found = (rebasing){0};
    for (size_t i = 0; i < count && !found->folder; i++)
        FL_TRY(find_rebasing(files, folders, fl_paths_at(&files->images)[first + i * size / count],
                             to_label, found, err));
    return FL_OK;
}

static fl_status place_lines(fl_yolo_files *files, const char *list, size_t first, fl_error *err)
{
    const fl_source_opts *opts = files->builder->opts;
    folder_list folders = {0};
    if (opts->root)
        folders.at[folders.count++] = opts->root;
    if (!(folders.at[folders.count++] = fl_path_folder(list, &files->arena)))
        return fl_fail_memory(err);
    FL_TRY(list_bases(files, &folders, err));

    const char **paths = fl_paths_at(&files->images);
    rebasing images, labels = {0};
    FL_TRY(find_list_rebasing(files, &folders, first, false, &images, err));
    if (!images.folder)
        return fl_fail(err, FL_ERR_VALUE,
                       "none of the images looked for exists, such as %.200s; source.root gives "
                       "the folder that holds them",
                       paths[first]);
    /* CVAT exports labels without their images, which then lie anywhere. */
    if (opts->root)
        FL_TRY(find_list_rebasing(files, &folders, first, true, &labels, err));
    if (*images.prefix)
        fl_log_line(files->log, "%s: paths that start with %s are taken from %s", list,
                    images.prefix, *images.folder ? images.folder : ".");
    for (size_t i = first; i < fl_paths_count(&files->images); i++) {
        const char *beside_label;
        FL_TRY(apply(files, labels.folder ? labels : images, paths[i], &beside_label, err));
        FL_TRY(add_label_of(files, beside_label, err));
        FL_TRY(apply(files, images, paths[i], &paths[i], err));
    }
    return FL_OK;
}

static fl_status add_list(fl_yolo_files *files, const char *list, fl_error *err)
{
    size_t first = fl_paths_count(&files->images);
    fl_buffer text = {0};
    fl_status status = fl_label_file_read(storage_of(files), list, &text, err);
    if (status == FL_OK)
        status = add_lines(files, fl_buffer_bytes(&text), err);
    fl_buffer_free(&text);
    keep_images(files, first);
    if (status == FL_OK && fl_paths_count(&files->images) > first)
        status = place_lines(files, list, first, err);
    return status == FL_OK ? FL_OK : fl_error_context(err, "%.300s", list);
}

fl_status fl_yolo_files_find(fl_yolo_files *files, int subset, fl_error *err)
{
    fl_texts written = files->config.subsets[subset];
    for (int i = 0; i < written.count; i++) {
        const char *path;
        fl_object_kind kind;
        FL_TRY(locate(files, fl_yolo_subset_names[subset], written.at[i], &path, err));
        FL_TRY(fl_path_kind_of(storage_of(files), path, &kind, err));
        FL_TRY(kind == FL_OBJECT_FOLDER ? add_folder(files, path, err)
                                        : add_list(files, path, err));
    }
    return FL_OK;
}

void fl_yolo_files_free(fl_yolo_files *files)
{
    fl_buffer_free(&files->images.buffer);
    fl_buffer_free(&files->labels.buffer);
    fl_buffer_free(&files->listed_labels.buffer);
    fl_arena_free(&files->arena);
}
