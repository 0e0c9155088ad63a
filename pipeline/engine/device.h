/* Where a recipe's stages after decode run. */
#pragma once

#include "pipeline/recipe/recipe.h"
#include "pipeline/support/log.h"

/* A device is this, or the number of a CUDA device. */
enum { FL_CPU = -1 };

/* Refuses a GPU that the recipe names and cannot use, with the reason. Logs what `auto` chose, and
 * warns of a GPU that is probably not the one that was meant. */
fl_status fl_device_choose(const fl_recipe *recipe, const fl_log *log, int *device, fl_error *err);

/* As a recipe writes it. */
typedef struct {
    char text[24];
} fl_device_text;

fl_device_text fl_device_name(int device);
