/* Pascal VOC datasets: an XML file for each image, in a folder of their own or beside the images.
 *
 *     voc_files.c   which files make the subset, and which belong to other subsets
 *     voc_xml.c     one XML file
 *     voc.c         makes samples of them
 *
 * - No file lists the classes, so they are gathered from every subset's files. A label thus means
 *   the same in training and in validation.
 * - An image has all the objects of its file, or it is left out. */
#pragma once

#include "pipeline/dataset/layouts/annotations/annotator.h"

/* See formats.c. */
fl_status fl_voc_list(fl_annotator *annotator, const fl_log *log, fl_error *err);
