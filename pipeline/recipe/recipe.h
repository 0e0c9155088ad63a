/* A recipe, read and checked. Loading goes through these steps:
 *
 *     parse the YAML into a tree           ../yaml/node.c
 *     expand abbreviated stages            stage_list.c
 *     apply --set and --data to the tree   override.c
 *     fill structs from option tables      section.c, stage_list.c, declared_fields.c, selection.c
 *     hash the options                     fingerprint.c
 *
 * Every node of the tree knows where it was written, so an error at any step names the file, line
 * and column, or the override. A loaded recipe never changes, so any thread may read it, and all
 * that it points to lives in its arena. draw.h turns it into a plan for one sample, and schema.h
 * into the list of fields. */
#pragma once

#include "pipeline/dataset/dataset.h"
#include "pipeline/dataset/sampler/sampler.h"
#include "pipeline/storage/remote/remote.h"
#include "stages/stage.h"

enum { FL_RECIPE_VERSION = 1 };

typedef enum { FL_BAD_REPLACE, FL_BAD_BLANK, FL_BAD_FAIL } fl_bad_sample_policy;

/* A stage's options from one epoch on. Without a schedule there is one phase. */
typedef struct fl_phase {
    uint64_t first_epoch;
    void *opts;
    double p; /* the probability that the stage is applied */
    struct fl_phase *next;
} fl_phase;

typedef struct {
    const fl_stage_def *def;
    const char *id;  /* or NULL */
    uint64_t stream; /* of its random numbers */
    bool takes_p;
    fl_phase *phases;
    int branch_count;
    fl_branch *branches; /* or NULL */
    int end;             /* the position after it and the stages of its branches */
    int inputs_before;   /* how many images the stages before it may have joined into one */
} fl_stage;

typedef struct {
    int64_t pixels;
} fl_cache_opts;

/* The stages form a tree, which is stored in preorder: `end` skips over a stage's branches. */
typedef struct {
    const char *name;
    int version;
    int64_t seed;
    const char *device;
    fl_bad_sample_policy on_bad_sample;
    int mask_fill;
    bool keep_mask_size;
    fl_mask_table mask_labels;
    int mask_threshold;    /* or 0 */
    int pillow;            /* 12 or 13; it changes bytes, but is in no fingerprint */
    fl_source_opts source; /* its path is NULL if the recipe names none */
    fl_sampler_opts sampler;
    fl_cache_opts cache;
    fl_storage_opts storage;
    int64_t loader_timeout; /* no option: see fl_remote_opts */
    /* No option either: whether the loader that started the daemon has other ranks on its host. */
    enum { FL_RANK_IS_ALONE, FL_RANKS_SHARE_DAEMON, FL_RANKS_HAVE_OWN_DAEMONS } ranks;
    fl_remote *remote; /* NULL until fl_recipe_open_storage */
    int stage_count;
    fl_stage stages[FL_MAX_STAGES]; /* in written order; a branch's stages follow their owner */
    int views_stage;                /* the position of the stage that makes views, or 0 */
    int inputs;                     /* how many images may make a row; 1 without partners */
    fl_format format;
    uint64_t fingerprint;
    fl_arena arena;
} fl_recipe;

/* A recipe as the command line names it. */
typedef struct {
    /* A preset, a file, or - for standard input; NAME= may stand before it. */
    const char *recipe;
    const char *data;   /* or NULL */
    fl_texts overrides; /* each KEY=VALUE */
    fl_bytes text;      /* unless empty, used instead of reading the file */
} fl_recipe_spec;

/* A part of the recipe outside its stages. */
typedef struct {
    const char *name; /* NULL for the top level */
    const fl_option *options;
    size_t offset, size; /* of its struct in fl_recipe */
    const char *help;
    const char *parent;        /* the section that holds it, or NULL */
    const char *const *others; /* its keys that are not options, ending in NULL; or NULL */
    bool is_map_of_names;      /* its keys are the user's own names, and each has these options */
} fl_recipe_section;

/* Ends with one that has no options. */
extern const fl_recipe_section fl_recipe_sections[];

/* A fault in the recipe gives FL_ERR_VALUE, with its file, line and column. */
fl_status fl_recipe_load(const fl_recipe_spec *spec, fl_recipe **recipe, fl_error *err);
void fl_recipe_destroy(fl_recipe **recipe);

/* Lets the source's paths be URLs, and takes the secrets out of those. Call it before the
 * dataset is opened and other threads see the recipe. A second call does nothing. */
fl_status fl_recipe_open_storage(fl_recipe *recipe, const fl_log *log, fl_error *err);

/* Whether the recipe itself has a URL. A list or a listing may lead to remote storage too. */
bool fl_recipe_names_url(const fl_recipe *recipe);

/* The position of the first stage with that role, which the recipe must have. */
int fl_recipe_find(const fl_recipe *recipe, fl_stage_role role);

const fl_phase *fl_stage_phase(const fl_stage *stage, uint64_t epoch);

/* Its id, or else its name. */
const char *fl_stage_label(const fl_stage *stage);

/* Whether it says `device: trainer`, so that clients which ask for packets get them. */
bool fl_recipe_runs_in_trainer(const fl_recipe *recipe);
