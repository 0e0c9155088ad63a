/* A sidecar is a file or a member that lies beside an image, and has its name but for the suffix:
 * a.txt and a.json beside a.jpg. In folders and shards, declared fields come from sidecars.
 *
 * A field's `from` is a suffix, perhaps followed by a key, and nothing marks where the suffix ends:
 * seg.txt is a suffix, while json.score is a suffix and a key. So the suffix is taken to be the
 * longest start of `from` that some image has a sidecar for. */
#pragma once

#include "pipeline/dataset/listing/builder.h"

/* The sidecars' suffixes that a source has. Starts zeroed. */
typedef struct {
    const char *seen[16]; /* the first few extensions, for a message */
    int seen_count;
    bool has_metadata;                      /* Hugging Face's file, whose column a field may mean */
    size_t lengths[FL_MAX_DECLARED_FIELDS]; /* of the longest suffix found for each field */
} fl_suffixes;

/* Takes note of a file's or a member's name, which must outlast `suffixes`. */
void fl_suffixes_note(fl_suffixes *suffixes, const fl_source_opts *opts, const char *name);

/* Gives the listing a column for each suffix that a field names, or refuses a field that has none.
 */
fl_status fl_suffixes_add_columns(const fl_suffixes *suffixes, fl_builder *builder, fl_error *err);

/* After listing: refuses a column in which no sample has a value. */
fl_status fl_suffixes_check_columns(const fl_suffixes *suffixes, const fl_builder *builder,
                                    fl_error *err);

/* Whether the name ends in the suffix of one of the listing's columns. */
bool fl_is_sidecar(const fl_builder *builder, const char *name);

/* Whether the name is that of a declared image or mask that lies beside the images, and so no
 * sample's. */
bool fl_is_partner(const fl_source_opts *opts, const char *name);

/* Whether a file in a class tree is named as an image, and not as a field's value. Features are
 * often kept in .npy files, so such a file is one only if a glob asks for it, or with
 * `takes_arrays`, which is for a tree that source.format names and that has no other image. */
bool fl_is_tree_image(const fl_source_opts *opts, bool takes_arrays, const char *name);

/* Whether some field's suffix changes a name before its first dot, as _hr.png does. */
bool fl_sidecars_change_keys(const fl_source_opts *opts);

/* The name by which to find the image's sidecar with that suffix. For a partner it lacks
 * `source.image_suffix`, and then lies in `buffer`. */
const char *fl_sidecar_image_name(const fl_source_opts *opts, const char *image, const char *suffix,
                                  char buffer[PATH_MAX]);

/* Whether `name` is the image's with that suffix for its extension, whatever the letter case of its
 * suffix. */
bool fl_is_sidecar_of(const char *name, const char *image, const char *suffix);

/* The position of that name among `count` that strcasecmp has sorted, or -1. Among several, it is
 * the last. */
ptrdiff_t fl_sidecar_find(const char *const *names, size_t count, const char *image,
                          const char *suffix);
