/* Finds a Pascal VOC dataset's files. An image's id is the path of its XML file from their folder,
 * without the extension, and the image has the same path from the images' folder. */
#pragma once

#include "pipeline/dataset/layouts/annotations/label_files.h"

/* Starts zeroed but for the first two. */
typedef struct {
    fl_builder *builder;
    const fl_log *log;
    const char *root;
    const char *xml_folder, *image_folder;
    const char *id_file; /* that lists the subset, or NULL if it is all of `xml_folder` */
    fl_paths ids, xml_files;
    fl_paths images; /* their names, by id; none if the folder cannot be listed */
    fl_arena arena;
} fl_voc_files;

/* Whether the folder has VOC's usual two. */
bool fl_voc_is_dataset_folder(const fl_storage *storage, const char *folder);

/* Fills all the rest, following `source.path`, `source.root` and `source.subset`. */
fl_status fl_voc_files_find(fl_voc_files *files, fl_error *err);

/* The position in `images` of the first with that id, and how many have it. */
size_t fl_voc_files_find_images(const fl_voc_files *files, const char *id, size_t *count);

/* Gives the XML files of the other subsets: those that `id_file` leaves out, and those in folders
 * such as valid beside a root such as train. */
fl_status fl_voc_files_find_others(fl_voc_files *files, fl_paths *others, fl_error *err);

void fl_voc_files_free(fl_voc_files *files);
