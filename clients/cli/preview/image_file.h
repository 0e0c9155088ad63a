/* Saves an RGB image in the format that its file's name asks for. */
#pragma once

#include "kernels/base/image.h"

typedef enum { FL_FILE_PNG, FL_FILE_JPEG } fl_image_file_format;

/* A name without an extension, such as /dev/stdout, gets PNG. An unknown extension is refused. */
fl_status fl_image_file_format_of(const char *path, fl_image_file_format *format, fl_error *err);

fl_status fl_image_file_write(const fl_patch *image, fl_image_file_format format, const char *path,
                              fl_error *err);
