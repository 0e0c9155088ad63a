/* An op is one primitive step on one image, as plain data. Its class is a table of all that is
 * known about ops of that kind. Narrowing, fusing, masks, annotations and the executors read only
 * that table, and never ask which kind an op is.
 *
 * To add an op, give it a kind and a member of fl_op, write its class, and list the class in op.c.
 * tests/c/stages/test_ops.c then fails until the class is complete and agrees with its kernel. */
#pragma once

#include <float.h>

#include "kernels/base/arena.h"
#include "kernels/base/buffer.h"
#include "kernels/cuda/tasks.h"
#include "kernels/effects/clahe.h"
#include "kernels/effects/neighborhood.h"
#include "kernels/effects/noise.h"
#include "kernels/effects/turn.h"
#include "stages/decode/jpeg/round_trip.h"
#include "stages/plan/bounds.h"
#include "stages/plan/transform.h"

typedef enum {
    FL_OP_CROP,
    FL_OP_FLIP,
    FL_OP_RESAMPLE,
    FL_OP_WARP,
    FL_OP_COMPOSE,
    FL_OP_TONE,
    FL_OP_COLOR,
    FL_OP_SHARPEN,
    FL_OP_BLUR,
    FL_OP_ERASE,
    FL_OP_TURN,
    FL_OP_NOISE,
    FL_OP_HOLES,
    FL_OP_NEIGHBORHOOD,
    FL_OP_CLAHE,
    FL_OP_JPEG,
    FL_OP_KINDS /* how many there are */
} fl_op_kind;

/* The box may reach outside the image, which pads it. */
typedef struct {
    int top, left;
    alignas(float) uint8_t fill[FL_MAX_PIXEL_BYTES]; /* one pixel, in the image's format */
} fl_crop;

/* A row may be made of several images, its inputs. Input 0 is the row's own sample, and the others
 * are its partners. Each has a plan of its own, whose result one op of a lower input draws. */
enum { FL_MAX_INPUTS = 16, FL_MAX_LAYERS = 3 };

typedef struct {
    int count;
    int inputs[FL_MAX_LAYERS]; /* whose results the layers show */
    fl_layer layers[FL_MAX_LAYERS];
} fl_compose;

enum { FL_MAX_STAGES = 64 }; /* of a recipe */

typedef struct {
    fl_op_kind kind;
    int stage; /* the position in the recipe of the stage that asked for it */
    fl_size in, out;
    fl_rect window; /* the part of the output to compute */
    union {
        fl_crop crop;
        fl_axis flip;
        fl_resample resample;
        fl_warp warp;
        fl_compose compose;
        fl_tone tone;
        fl_color color;
        float sharpness;
        fl_blur blur;
        fl_erase erase;
        fl_turn turn;
        fl_added_noise noise;
        fl_holes holes;
        fl_neighborhood neighborhood;
        fl_clahe clahe;
        fl_jpeg_round_trip jpeg;
    };
} fl_op;

enum { FL_MAX_LATTICE_CELLS = 64 };

enum { FL_MAX_PAIR_SCALE = 64 };

/* In place of a value, since no pixel can hold it. */
#define FL_SAME_FILL DBL_MAX

/* How a further image or mask differs from the main image, whose geometry it takes. */
typedef struct {
    int scale; /* how many times as large it is, along both axes */
    int channels;
    bool is_nearest; /* its pixels are never blended, as a mask's are not */
    double fill;     /* for what lies outside it; FL_SAME_FILL needs the same format */
    fl_dtype dtype;
} fl_pairing;

/* What an op works with on the CPU. */
typedef struct {
    const fl_kernels *kernels;
    fl_patch src;             /* holds at least the op's source */
    fl_patch dst;             /* the op's window, which it fills */
    fl_buffer *scratch;       /* the op may resize it */
    const fl_patch *partners; /* their plans' results, by input */
} fl_cpu_call;

/* Where an op finds device memory for its CUDA task. All of it lasts until the task has run. */
typedef struct {
    fl_scratch *work;
    /* Gives the device's address for a copy of a table. A `shared` table belongs to the recipe, so
     * one copy can serve every image. */
    const void *(*upload)(void *context, const void *table, size_t bytes, bool shared);
    void *context;
    const fl_patch *partners; /* their plans' results, by input */
} fl_cuda_memory;

/* A table that an op points to. */
typedef struct {
    size_t member; /* where the pointer lies in the fl_op */
    size_t bytes;
    bool is_shared; /* it belongs to the recipe */
} fl_op_table;

enum { FL_MAX_OP_TABLES = FL_MAX_LAYERS };

/* How an op travels in a packet, whose reader trusts none of its bytes. */
typedef struct {
    size_t bytes; /* of its member of the union */

    /* Whether the class's other functions and its CUDA kernel are safe with this op, for any window
     * and whatever its tables hold. `in` and `out` pass fl_is_image_size, and the member may be any
     * bytes. Its pointers only say whether there is a table. `pack` is the batch's. */
    bool (*is_sound)(const fl_op *op, const fl_pack *pack);

    /* Lists the tables of a sound op, and counts them. It must name every pointer that is not NULL
     * and that the kernel reads. NULL for an op without pointers. */
    int (*list_tables)(const fl_op *op, fl_op_table tables[FL_MAX_OP_TABLES]);

    /* The most pixels that a sound op reads to make one. NULL if that is one. */
    int64_t (*count_taps)(const fl_op *op);
} fl_op_transport;

typedef struct {
    /* Every class sets all of these, unless one says otherwise. */

    const char *name;
    unsigned formats; /* the fl_pixel_formats that it accepts, as a set of bits */

    /* A part of the input, never empty, that holds all that the op's window depends on. */
    fl_rect (*source)(const fl_op *op);

    /* Sets `map` to take a point of the input to its place in the output. Pixel edges lie at
     * integers, so pixel i covers i to i + 1. False if no projective map can say that. */
    bool (*map_points)(const fl_op *op, fl_transform *map);

    /* Turns a copy of the op, whose `in` and `out` are scaled already, into what a mask or a paired
     * image takes. It must not blend pixels if the pairing is nearest. Tables go in `arena`. Gives
     * FL_ERR_VALUE if the two results would not line up. NULL if they skip the op, which only an op
     * that moves no pixel may say. */
    fl_status (*adapt_to_pair)(fl_op *op, const fl_pairing *pairing, fl_arena *arena,
                               fl_error *err);

    /* Completes a task whose source and window are set, and names the kernel that runs it. A task
     * is plain data, so this needs no CUDA toolkit. NULL if no kernel can: a row that has the op is
     * then made on the CPU, whatever the recipe's device. */
    fl_cuda_kernel (*describe_for_cuda)(const fl_op *op, const fl_cuda_memory *memory,
                                        fl_cuda_task *task);

    /* For exactly the ops that have a CUDA kernel. */
    fl_op_transport transport;

    /* A class sets exactly one of these two. Ops of the second sort change the packed row of the
     * batch in place, so they come last in a plan. */

    fl_status (*run)(const fl_op *op, const fl_cpu_call *call, fl_error *err);
    void (*run_packed)(const fl_op *op, const fl_pack *pack, int channels, fl_size padded,
                       void *row);

    /* Only for an op that reads partners: sets, by input, the part of each one's result that the
     * op's window depends on. None is empty. */
    void (*partner_sources)(const fl_op *op, fl_rect sources[FL_MAX_INPUTS]);

    /* The rest only save work, so any of them may be NULL. */

    /* Whether the op, whose input and output have the same size, can be left out. */
    bool (*changes_nothing)(const fl_op *op);

    /* Makes `op` do the work of the op after it too, with the same bytes. False if it cannot. */
    bool (*absorb)(fl_op *op, const fl_op *next);

    /* For an op whose window is a plain copy of a box of its input: that box. Where the input holds
     * all of it, an executor points at those pixels and runs nothing. */
    fl_rect (*copied_box)(const fl_op *op);

    /* Whether `run` may get the same patch as `src` and `dst`, and then saves a copy. */
    bool can_overwrite_source;

    /* For an op that means the same at any scale: fits it to an input of size `in`, which is
     * `factor` times smaller than `op->in`. It sets `out`; the caller then sets `in`. */
    void (*shrink)(fl_op *op, fl_size in, int factor);

    /* For an op that can shrink, and keeps its `out` when it does: how many times smaller its input
     * could be, and still have a pixel for each one of the output. */
    int (*spare_factor)(const fl_op *op);
} fl_op_class;

/* In geometry_ops.c. */
extern const fl_op_class fl_op_crop, fl_op_flip, fl_op_turn, fl_op_resample, fl_op_warp;

/* In compose_op.c. */
extern const fl_op_class fl_op_compose;

/* In color_ops.c. */
extern const fl_op_class fl_op_tone, fl_op_color, fl_op_sharpen, fl_op_blur, fl_op_erase;

/* In effect_ops.c. */
extern const fl_op_class fl_op_noise, fl_op_holes, fl_op_neighborhood, fl_op_clahe, fl_op_jpeg;

/* Indexed by kind. */
extern const fl_op_class *const fl_op_classes[FL_OP_KINDS];

static inline const fl_op_class *fl_op_class_of(const fl_op *op)
{
    return fl_op_classes[op->kind];
}

/* The `source` and `map_points` of an op that moves no pixel. */
fl_rect fl_op_own_window(const fl_op *op);
bool fl_op_points_stay(const fl_op *op, fl_transform *map);

static inline bool fl_op_keeps_size(const fl_op *op)
{
    return fl_size_equal(op->in, op->out);
}

static inline int fl_op_list_tables(const fl_op *op, fl_op_table tables[FL_MAX_OP_TABLES])
{
    const fl_op_transport *transport = &fl_op_class_of(op)->transport;
    return transport->list_tables ? transport->list_tables(op, tables) : 0;
}

static inline bool fl_op_accepts(const fl_op *op, fl_dtype dtype, int channels)
{
    return fl_op_class_of(op)->formats & fl_pixel_format_of(dtype, channels);
}

/* If the op only copies pixels that `pixels` holds, makes `pixels` its result without touching any.
 * False if the op must run. */
bool fl_op_run_in_place(const fl_op *op, fl_patch *pixels);
