/* The files of configs/, built in. */
#pragma once

/* In step with each other, sorted by name, and ending in NULL. */
extern const char *const fl_preset_names[];
extern const char *const fl_preset_texts[];
