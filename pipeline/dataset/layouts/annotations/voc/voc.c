#include "pipeline/dataset/layouts/annotations/voc/voc.h"

#include <stdio.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/voc/voc_files.h"
#include "pipeline/dataset/layouts/annotations/voc/voc_xml.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"

/* Their usual order is the sorted one, in which the annotator numbers classes without ids. */
static const char *const usual_classes[] = {
    "aeroplane", "bicycle",     "bird",  "boat",        "bottle", "bus",       "car",
    "cat",       "chair",       "cow",   "diningtable", "dog",    "horse",     "motorbike",
    "person",    "pottedplant", "sheep", "sofa",        "train",  "tvmonitor", NULL};

typedef struct {
    fl_annotator *annotator;
    fl_voc_files files;
    fl_classes classes; /* a class's number is also its category's */
    fl_paths others;    /* the XML files of other subsets */
    bool *is_image_used;
    fl_buffer objects; /* of fl_parsed_object, for one image */
} voc_layout;

static fl_status meet_class(voc_layout *layout, const char *name, int64_t *number, fl_error *err)
{
    int known = fl_classes_met(&layout->classes).count;
    FL_TRY(fl_classes_meet(&layout->classes, name, number, err));
    if (*number < known)
        return FL_OK;
    fl_category category = {.name = fl_classes_met(&layout->classes).at[*number]};
    return fl_annotator_add_category(layout->annotator, category, number, err);
}

static fl_status parse_file(void *context, fl_bytes text, fl_arena *arena, void *file,
                            fl_error *err)
{
    (void)context;
    return fl_voc_parse(text, arena, file, err);
}

static fl_status read_files(voc_layout *layout, const fl_paths *paths,
                            fl_status (*take)(void *, size_t, void *, const fl_error *, fl_error *),
                            fl_error *err)
{
    fl_label_reading reading = {.storage = layout->files.builder->opts->storage,
                                .log = layout->files.log,
                                .paths = paths,
                                .result_size = sizeof(fl_voc_file),
                                .parse = parse_file,
                                .take = take,
                                .context = layout};
    return fl_label_files_read(&reading, err);
}

/* Samples */

static fl_status collect_objects(voc_layout *layout, const char *path, const fl_voc_file *file,
                                 fl_error *err)
{
    double first_pixel = layout->files.builder->opts->one_based_corners;
    layout->objects.size = 0;
    for (const fl_voc_object *from = file->objects; from < file->objects + file->count; from++) {
        fl_parsed_object parsed = {.object.box = from->box,
                                   .is_difficult = from->is_difficult,
                                   .place = {path, "line", from->line}};
        parsed.object.box.x1 -= first_pixel;
        parsed.object.box.y1 -= first_pixel;
        FL_TRY(meet_class(layout, from->name, &parsed.object.label, err));
        FL_TRY(fl_buffer_append(&layout->objects, &parsed, sizeof parsed, err));
    }
    return FL_OK;
}

/* <filename> is often left over from before a renaming, so it settles only the extension. Gives
 * NULL if there is no such image, or if it is unclear which. */
static const char *choose_image(voc_layout *layout, const char *id, const fl_voc_file *file,
                                char guess[PATH_MAX], size_t *count)
{
    const fl_voc_files *files = &layout->files;
    bool is_named = file->image_name && fl_name_is_image(file->image_name);
    snprintf(guess, PATH_MAX, "%s%s", id, is_named ? strrchr(file->image_name, '.') : ".jpg");
    size_t first = fl_voc_files_find_images(files, id, count);
    const char *chosen = fl_paths_count(&files->images) == 0 ? guess : NULL;
    for (size_t i = first; i < first + *count; i++) {
        const char *name = fl_paths_at(&files->images)[i];
        layout->is_image_used[i] = true;
        chosen = *count == 1 || strcmp(name, guess) == 0 ? name : chosen;
    }
    return chosen;
}

static fl_status take_sample(void *context, size_t index, void *result, const fl_error *failure,
                             fl_error *err)
{
    voc_layout *layout = context;
    const fl_voc_file *file = result;
    const char *id = fl_paths_at(&layout->files.ids)[index];
    fl_annotation_place place = {fl_paths_at(&layout->files.xml_files)[index]};
    char guess[PATH_MAX];
    size_t count;
    const char *name = choose_image(layout, id, file, guess, &count);
    if (failure)
        return fl_annotator_report(layout->annotator, FL_PROBLEM_BAD_IMAGE, place, err, "%s",
                                   failure->message);
    /* Even without its image, since its classes count when another subset is read. */
    FL_TRY(collect_objects(layout, place.file, file, err));
    if (!name)
        return fl_annotator_report(
            layout->annotator, FL_PROBLEM_NO_IMAGE, place, err, "%s has %s named %s",
            *layout->files.image_folder ? layout->files.image_folder : ".",
            count > 0 ? "several images, of which <filename> gives none," : "no image", id);
    fl_parsed_image image = {.name = name,
                             .annotation = {.text_id = {(const uint8_t *)id, strlen(id)},
                                            .size = file->size,
                                            .count = file->count},
                             .objects = (const fl_parsed_object *)layout->objects.data};
    return fl_annotator_add_image(layout->annotator, &image, &(bool){0}, err);
}

/* Nobody has looked at such an image, so it cannot be taken to show no objects. A folder that
 * source.root names may hold other subsets' images too. */
static fl_status report_unused_images(const voc_layout *layout, fl_error *err)
{
    const fl_voc_files *files = &layout->files;
    if (files->id_file || files->builder->opts->root)
        return FL_OK;
    for (size_t i = 0; i < fl_paths_count(&files->images); i++) {
        char path[PATH_MAX];
        if (layout->is_image_used[i])
            continue;
        fl_name_join(files->image_folder, fl_paths_at(&files->images)[i], path, sizeof path);
        FL_TRY(fl_annotator_report(layout->annotator, FL_PROBLEM_BAD_IMAGE,
                                   (fl_annotation_place){path}, err, "it has no XML file"));
    }
    return FL_OK;
}

/* Classes */

/* A file that fails here is reported when its own subset is read. */
static fl_status take_classes(void *layout, size_t index, void *result, const fl_error *failure,
                              fl_error *err)
{
    (void)index, (void)failure;
    const fl_voc_file *file = result;
    for (int i = 0; i < file->count; i++)
        FL_TRY(meet_class(layout, file->objects[i].name, &(int64_t){0}, err));
    return FL_OK;
}

/* NULL if every class is one of the usual twenty. */
static const char *find_unusual_class(const voc_layout *layout)
{
    fl_texts names = fl_classes_met(&layout->classes);
    for (int i = 0; i < names.count; i++)
        if (fl_text_find(names.at[i], usual_classes) < 0)
            return names.at[i];
    return NULL;
}

static fl_status gather_classes(voc_layout *layout, fl_error *err)
{
    fl_voc_files *files = &layout->files;
    const char *path = files->builder->opts->path;
    bool can_list = fl_folder_can_be_listed(files->xml_folder);
    if (can_list && (fl_voc_files_find_others(files, &layout->others, err) != FL_OK ||
                     read_files(layout, &layout->others, take_classes, err) != FL_OK))
        return fl_error_append(err, "; other subsets are read for their classes, unless "
                                    "source.classes lists those");
    const char *unusual = find_unusual_class(layout);
    if (unusual && !can_list)
        return fl_fail(err, FL_ERR_VALUE,
                       "'%.100s' is none of VOC's twenty classes, and HTTP cannot list the other "
                       "subsets' files to find theirs; list the classes in source.classes",
                       unusual);
    for (const char *const *name = usual_classes; *name && !unusual; name++)
        FL_TRY(meet_class(layout, *name, &(int64_t){0}, err));
    if (unusual)
        fl_log_line(files->log,
                    "%s: the classes are the %d names in %zu XML files, sorted; to give another "
                    "dataset the same labels, list them in source.classes",
                    path, fl_classes_met(&layout->classes).count,
                    fl_paths_count(&files->xml_files) + fl_paths_count(&layout->others));
    else
        fl_log_line(files->log, "%s: the classes are VOC's twenty; source.classes lists others",
                    path);
    return FL_OK;
}

static fl_status list(voc_layout *layout, fl_error *err)
{
    fl_voc_files *files = &layout->files;
    fl_builder *builder = files->builder;
    FL_TRY(fl_voc_files_find(files, err));
    builder->root =
        fl_arena_text(&builder->arena, files->image_folder, strlen(files->image_folder));
    layout->is_image_used =
        fl_arena_alloc(&files->arena, fl_paths_count(&files->images) * sizeof(bool));
    if (!builder->root || !layout->is_image_used)
        return fl_fail_memory(err);
    FL_TRY(fl_annotator_set_format(layout->annotator, (fl_annotation_format){.has_text_ids = true},
                                   (fl_texts){0}, err));
    FL_TRY(read_files(layout, &files->xml_files, take_sample, err));
    FL_TRY(fl_annotator_refuse_if_all_wrong(layout->annotator, err));
    FL_TRY(report_unused_images(layout, err));
    return builder->opts->classes.count > 0 ? FL_OK : gather_classes(layout, err);
}

fl_status fl_voc_list(fl_annotator *annotator, const fl_log *log, fl_error *err)
{
    voc_layout layout = {annotator, .files = {.builder = annotator->builder, .log = log}};
    fl_status status = list(&layout, err);
    fl_voc_files_free(&layout.files);
    fl_classes_free(&layout.classes);
    fl_buffer_free(&layout.others.buffer);
    fl_buffer_free(&layout.objects);
    return status;
}
