/* What a loader does with a daemon's description of its recipe: keeps a copy, and chooses fields.
 */
#pragma once

#include "clients/c/launcher/settings.h"
#include "pipeline/protocol/message.h"

enum { FL_MAX_ASKED_FIELDS = 256 }; /* more than any schema has */

/* A deep copy, whose text lies in `arena`. */
fl_status fl_recipe_info_copy(const fl_recipe_info *info, fl_arena *arena, fl_recipe_info *copy,
                              fl_error *err);

/* Refuses a field that the settings require and the schema lacks. */
fl_status fl_recipe_info_check_fields(const fl_recipe_info *info, const fl_settings *settings,
                                      fl_error *err);

/* The required fields, and the optional ones that the recipe offers. The result may lie in `room`.
 */
fl_texts fl_recipe_info_fields_to_request(const fl_recipe_info *info, const fl_settings *settings,
                                          const char *room[FL_MAX_ASKED_FIELDS + 1]);
