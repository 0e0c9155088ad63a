/* libfeedline: batches from a Feedline daemon, and its operators on your own arrays.
 *
 * Every call that can fail returns a status and, unless `error` is NULL, fills it with a message.
 * The library never prints or exits. An option struct starts with its own size, so that later
 * releases can add members without breaking a compiled program: begin with its _INIT macro. */
#ifndef FEEDLINE_H
#define FEEDLINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FEEDLINE_API __attribute__((visibility("default")))

/* Later releases may add errors; treat one that you do not know as any other. */
typedef enum {
    FEEDLINE_AGAIN = -2, /* not yet: repeat the call (with a poll_interval, or peeking) */
    FEEDLINE_END = -1,   /* the pass is over */
    FEEDLINE_OK = 0,
    FEEDLINE_INVALID_VALUE, /* an argument, a shape or a recipe is wrong */
    FEEDLINE_INVALID_TYPE,  /* an unsupported dtype */
    FEEDLINE_BAD_SAMPLE,    /* a file holds no usable image */
    FEEDLINE_MISSING,       /* a file does not exist */
    FEEDLINE_IO,
    FEEDLINE_OUT_OF_MEMORY,
    FEEDLINE_TIMEOUT,
    FEEDLINE_PROTOCOL,
    FEEDLINE_MISMATCH, /* another dataset or recipe than expected */
    FEEDLINE_REFUSED,  /* a limit or a key */
} feedline_status;

typedef struct {
    char message[1024]; /* UTF-8, without control characters */
} feedline_error;

typedef enum {
    FEEDLINE_UINT8,
    FEEDLINE_FLOAT32,
    FEEDLINE_FLOAT16,
    FEEDLINE_BFLOAT16,
    FEEDLINE_FLOAT64,
    FEEDLINE_INT8,
    FEEDLINE_INT32,
    FEEDLINE_INT64,
    FEEDLINE_BOOL,
    FEEDLINE_UINT16,
} feedline_dtype;

/* A dense array in C order. It owns neither its data nor its shape. */
typedef struct {
    void *data;
    feedline_dtype dtype;
    int rank;
    const int64_t *shape;
} feedline_tensor;

FEEDLINE_API const char *feedline_version(void);

/* Of an error, as the protocol spells it: "timeout", "mismatch" and so on. */
FEEDLINE_API const char *feedline_status_name(feedline_status status);

/* As NumPy spells it, or NULL past the last dtype. */
FEEDLINE_API const char *feedline_dtype_name(feedline_dtype dtype);

/* ---- Batches ---- */

/* Named tensors, for the loader's `fields`. A recipe with views has "images.0", "images.1" and so
 * on in place of "images", and likewise for masks and matrices. A field of text or bytes, such as
 * "paths", is two tensors: row r is the uint8 "paths.values" from "paths.offsets"[r] up to
 * "paths.offsets"[r + 1], which are int64. Text is UTF-8 without a terminator.
 *
 * A batch lasts until it is released, whatever happens to its loader or daemon, and writing to it
 * affects nobody else. Any thread may use it. */
typedef struct feedline_batch feedline_batch;

FEEDLINE_API feedline_status feedline_batch_tensor(const feedline_batch *batch, const char *name,
                                                   feedline_tensor *tensor, feedline_error *error);

/* The name of the tensor with that number, or NULL past the last. */
FEEDLINE_API const char *feedline_batch_name(const feedline_batch *batch, int number);

/* Short text, fit for a log or a file's name, that feedline_loader_batch and the command's --at
 * take. It lasts as long as the batch. */
FEEDLINE_API const char *feedline_batch_address(const feedline_batch *batch);

/* The number of the GPU that holds that tensor's data, or -1 if the host does. Only the main image
 * is ever on a GPU, and only after feedline_loader_use_gpu. Its data is complete, so any stream may
 * read it.
 *
 * A loader has room on its GPU for two batches, and gives ordinary ones while both are held. So
 * copy the tensors, and release the batch at once.
 *
 * For the next two calls, one thread at a time uses the batch, with that GPU as its current device,
 * and `stream` is a cudaStream_t of that GPU. Neither waits. */
FEEDLINE_API int feedline_batch_gpu(const feedline_batch *batch, const char *name);

/* Queues a copy of a tensor that is on a GPU into the caller's memory there. The batch may be
 * released before the copy has run. */
FEEDLINE_API feedline_status feedline_batch_copy(feedline_batch *batch, const char *name,
                                                 void *destination, size_t destination_bytes,
                                                 void *stream, feedline_error *error);

/* For a caller that reads a GPU's tensors in place: once the batch is released, they still last
 * until the work that is now in `stream` has run. It does nothing to an ordinary batch. */
FEEDLINE_API feedline_status feedline_batch_record_stream(feedline_batch *batch, void *stream,
                                                          feedline_error *error);

/* Clears the pointer, and is safe twice. It is quick, since the loader's own thread unmaps. */
FEEDLINE_API void feedline_batch_release(feedline_batch **batch);

/* ---- Loaders ---- */

/* One thread at a time may use a loader and its passes. In a forked child a loader connects
 * afresh, and leaves its parent's connection and daemon alone. */
typedef struct feedline_loader feedline_loader;

typedef struct {
    size_t struct_size;

    /* With endpoints, the name of a recipe that the daemons serve; otherwise a preset or a file. */
    const char *recipe;

    /* Running daemons, ending in NULL: "local", "ipc://PATH" or "tcp://HOST:PORT". */
    const char *const *endpoints;
    const char *keys; /* a folder from `feedline keygen` */

    /* Without endpoints the loader runs a daemon of its own, and restarts it if it dies. */
    const char *recipe_text;      /* YAML, in place of `recipe` */
    const char *data;             /* as --data */
    const char *const *overrides; /* as --set, ending in NULL */
    const char *memory;           /* as --memory */
    const char *program;          /* the feedline command; NULL finds it on PATH */
    int64_t threads;              /* 0: every usable core */

    int64_t batch_size;     /* 0: the recipe's */
    int64_t seed;           /* -1: the recipe's */
    const char *last_batch; /* "drop", "partial" or "pad"; NULL: the recipe's */
    int64_t rank;           /* -1, with a world_size of 0: found at first use */
    int64_t world_size;
    int64_t prefetch; /* batches asked for ahead, at most 64; 0 chooses */
    double timeout;   /* seconds that a wait may last; 0: 300 */

    /* If positive, a call that would block for longer returns FEEDLINE_AGAIN, so that the caller
     * can handle signals. The timeout runs on over the repeated calls. */
    double poll_interval;

    /* Under a launcher, the ranks of a host share their own daemon unless this is 0. With
     * endpoints it stays -1. */
    int64_t shared;

    /* The fields to deliver, ending in NULL; "indices" and "valid" always come with them. NULL
     * gives "images", "labels", "indices", "valid" and, if the source has them, "masks", "boxes"
     * and "box_labels". */
    const char *const *fields;

    /* The Python whose pyarrow opens Parquet and Arrow files. FEEDLINE_PYTHON comes before it, and
     * python3 on PATH after it. */
    const char *python;

    /* In place of `data`: a descriptor of a column file (docs/internals/tables.md), or 0. The file
     * must not change afterwards. The loader keeps a descriptor of its own. */
    int64_t table_descriptor;

    /* Unless NULL, takes the place of `fields` if the dataset has annotations, and so "boxes". */
    const char *const *annotated_fields;

    /* Delivered beside a given `fields` if the recipe offers them, such as "keypoints". */
    const char *const *optional_fields;

    /* If 1, rows may differ in size even though the recipe has no `pad_to`. "images" may then have
     * one axis, along which the images follow one another at the sizes in the field "sizes"; a row
     * that is not valid takes one pixel. Other images and masks are padded to the largest. */
    int64_t own_sizes;
} feedline_loader_options;

#define FEEDLINE_LOADER_OPTIONS_INIT \
    {.struct_size = sizeof(feedline_loader_options), .seed = -1, .rank = -1, .shared = -1}

/* Copies the options and starts connecting; does not wait. */
FEEDLINE_API feedline_status feedline_loader_open(const feedline_loader_options *options,
                                                  feedline_loader **loader, feedline_error *error);

/* Stops the loader's own daemon, unless other ranks share it. Clears the pointer, and is safe
 * twice. */
FEEDLINE_API void feedline_loader_close(feedline_loader **loader);

/* The loader owns it. Later releases may add members. */
typedef struct {
    int64_t samples;    /* in the dataset */
    int64_t batch_size; /* of this rank */
    int64_t seed;
    int64_t epoch; /* of the pass in progress, or else of the next */
    int64_t class_count;
    const char *const *classes; /* by label; file names, so not always UTF-8 */
    int64_t length;             /* the positions in an epoch, over all ranks */
    const char *last_batch;     /* "drop", "partial" or "pad" */

    /* All the fields that the recipe offers. A type is "image", "mask", "label", "int64",
     * "float32", "bool", "text" or "bytes", and later releases may add others. */
    int64_t field_count;
    const char *const *field_names, *const *field_types;

    /* These are fixed by the first feedline_loader_steps or feedline_pass_begin. */
    int64_t rank, world_size; /* the world size is 0 until then */
    /* Under a launcher, a line for the log that says where those two came from. */
    const char *rank_notice;
    /* A warning for the log if, with this batch size and world size, a window shuffle makes several
     * hosts read the same samples, or "drop" leaves out much of the buckets. Otherwise NULL. */
    const char *shuffle_notice;

    /* What is probably a mistake in the dataset, each with the option to use, as UTF-8 without
     * control characters. Show them: a loader's own daemon does not. */
    int64_t warning_count;
    const char *const *warnings;

    /* By label, the id that the annotations give each class, for mapping predictions back; NULL if
     * the classes have no ids. An id is empty if the class has none, and otherwise a whole number
     * in decimal, unless `has_text_class_ids` is 1. */
    const char *const *class_ids;
    int64_t has_text_class_ids;

    /* The recipe's options of `batch` with these names. The pixels' range is "0-255" without
     * `normalize`, "0-1" with one that has no mean and std, and otherwise "standardized". In place
     * of the first, uint16 pixels have "0-65535". In place of the first two, float32 pixels have
     * "0-1" with a `decode.range` and "unbounded" without. All four are NULL from a daemon of
     * release 0.1.0. */
    const char *layout, *box_format, *coordinates, *pixel_range;
    int64_t pads_images; /* 1 if `batch` has `pad_to` or `pad_multiple` */

    int64_t runs_in_trainer; /* 1 if the recipe has `device: trainer` */

    /* Why the field "matrices" does not lead back to the coordinates of the dataset's annotations,
     * with the option to change; or NULL. */
    const char *coordinate_mismatch;

    /* 1 if the pass that was last begun gives any rank a batch of fewer than `batch_size` rows. It
     * is the same on every rank. */
    int64_t has_short_batches;
} feedline_loader_info;

/* Waits for the first handshake, as every call below does. `info` stays current. */
FEEDLINE_API feedline_status feedline_loader_describe(feedline_loader *loader,
                                                      const feedline_loader_info **info,
                                                      feedline_error *error);

/* Tells the loader what a framework knows, which counts for less than the options and for more
 * than a launcher's environment variables. Does not wait. Once the rank and world size are in use,
 * a change fails the next call that uses them. */
FEEDLINE_API void feedline_loader_suggest_rank(feedline_loader *loader, int64_t rank,
                                               int64_t world_size);

/* Names the CUDA device on which the loader finishes batches if the recipe has `device: trainer`,
 * or none with -1, which is the default. Does not wait. Any batch may still come in the ordinary
 * form, with the same bytes, so ask feedline_batch_gpu of each. All do if the GPU or
 * libfeedline_cuda cannot be used. */
FEEDLINE_API void feedline_loader_use_gpu(feedline_loader *loader, int device);

/* A warning for the log about why batches are not finished on that GPU, or NULL. It gives each only
 * once, so call it after every batch. The text lasts until the loader's next call. */
FEEDLINE_API const char *feedline_loader_gpu_notice(feedline_loader *loader);

/* What the training loop may wait for in its own process, between a batch's arrival and its use. */
typedef enum {
    FEEDLINE_WAIT_NONE,
    FEEDLINE_WAIT_TRANSFORM,
    FEEDLINE_WAIT_UPLOAD,
    FEEDLINE_WAIT_SAMPLE_TRANSFORM,
} feedline_wait;

/* Says what the loop waits for from now on, so that the daemon's verdict can name it. The loader
 * times its waits for the daemon itself. */
FEEDLINE_API void feedline_loader_report_wait(feedline_loader *loader, feedline_wait wait);

/* The batches of a whole epoch, which is the same number on every rank. */
FEEDLINE_API feedline_status feedline_loader_steps(feedline_loader *loader, int64_t *steps,
                                                   feedline_error *error);

/* The batches of the next pass, which are fewer than an epoch's after a state was restored. */
FEEDLINE_API feedline_status feedline_loader_steps_left(feedline_loader *loader, int64_t *steps,
                                                        feedline_error *error);

/* Replaces the options of these names, for a framework that has its own. Call it between passes. */
FEEDLINE_API feedline_status feedline_loader_set_batching(feedline_loader *loader,
                                                          int64_t batch_size,
                                                          const char *last_batch,
                                                          feedline_error *error);

/* Chooses the epoch of the next pass; that of a restored state keeps its position. Does not wait.
 */
FEEDLINE_API feedline_status feedline_loader_set_epoch(feedline_loader *loader, int64_t epoch,
                                                       feedline_error *error);

/* What all ranks have consumed, as JSON text that lasts until the loader's next call. Any rank's
 * state restores every rank, at any world size and batch size. Needs no living daemon. */
FEEDLINE_API feedline_status feedline_loader_save(feedline_loader *loader, const char **state,
                                                  feedline_error *error);

/* Makes the next pass continue from the state, with its seed. Another dataset or recipe gives
 * FEEDLINE_MISMATCH if `strict`. */
FEEDLINE_API feedline_status feedline_loader_restore(feedline_loader *loader, const char *state,
                                                     bool strict, feedline_error *error);

/* What the daemon (the first that answers, if there are several) has done, as JSON text that lasts
 * until the loader's next call. With `device: trainer`, it includes the loader's own GPU. */
FEEDLINE_API feedline_status feedline_loader_stats(feedline_loader *loader, const char **stats,
                                                   feedline_error *error);

/* The path of the sample that `indices` names, as its daemon sees it: bytes, not always UTF-8, that
 * last until the loader's next call. Neighboring indices come in one request. */
FEEDLINE_API feedline_status feedline_loader_path(feedline_loader *loader, int64_t index,
                                                  const char **path, feedline_error *error);

/* Waits for the batch at an address, of any rank, which the caller releases. No pass moves. The
 * address of another dataset or recipe gives FEEDLINE_MISMATCH. */
FEEDLINE_API feedline_status feedline_loader_batch(feedline_loader *loader, const char *address,
                                                   feedline_batch **batch, feedline_error *error);

/* The label of every sample, by index, from the daemon's listing; no image is read. They are int64
 * [samples], with -1 for a sample without one, or float32 [samples, columns], and last as long as
 * the loader. A daemon of release 0.1.0 gives FEEDLINE_REFUSED. */
FEEDLINE_API feedline_status feedline_loader_labels(feedline_loader *loader,
                                                    feedline_tensor *labels, feedline_error *error);

/* Starts `feedline preview` on the recipe and the dataset of the loader's own daemon, which are not
 * listed again, and does not wait. `flags` end in NULL, and must have -o with an absolute path. The
 * command's messages go to the descriptor `messages`. The caller waits for the child `process`,
 * which ends early if the loader closes. A loader with endpoints gives FEEDLINE_INVALID_VALUE. */
FEEDLINE_API feedline_status feedline_loader_start_preview(feedline_loader *loader,
                                                           const char *const *flags, int messages,
                                                           int *process, feedline_error *error);

/* ---- Passes ---- */

/* One run through an epoch: the one after the last begun, unless set_epoch or restore has said
 * otherwise. It may be used only while its loader is open. */
typedef struct feedline_pass feedline_pass;

FEEDLINE_API feedline_status feedline_pass_begin(feedline_loader *loader, feedline_pass **pass,
                                                 feedline_error *error);

/* The address of this rank's next batch: that of `pass`, unless it is NULL or has none left, and
 * otherwise the first of the next pass. It lasts until the loader's next call. No pass moves, and
 * the rank is not fixed by it. */
FEEDLINE_API feedline_status feedline_loader_next_address(feedline_loader *loader,
                                                          const feedline_pass *pass,
                                                          const char **address,
                                                          feedline_error *error);

/* Waits for this rank's next batch, which the caller releases, or gives FEEDLINE_END. After a
 * failure the pass has not moved, and calling again tries the same batch. If every row of the pass
 * is blank, its last batch fails with FEEDLINE_BAD_SAMPLE. */
FEEDLINE_API feedline_status feedline_pass_next(feedline_pass *pass, feedline_batch **batch,
                                                feedline_error *error);

/* For a caller that works on batches ahead of their turn, while a saved state is to count only
 * those that were used: gives the batch `ahead` steps after the next, or FEEDLINE_END, and does not
 * move the pass. Unless `wait`, a batch that has not arrived gives FEEDLINE_AGAIN at once. */
FEEDLINE_API feedline_status feedline_pass_peek(feedline_pass *pass, int64_t ahead, bool wait,
                                                feedline_batch **batch, feedline_error *error);

/* Moves the pass as feedline_pass_next does, but without a batch and without waiting. */
FEEDLINE_API feedline_status feedline_pass_skip(feedline_pass *pass, feedline_error *error);

/* What all ranks have consumed of the pass's epoch. */
FEEDLINE_API int64_t feedline_pass_position(const feedline_pass *pass);

/* Moves the pass back to an earlier feedline_pass_position, for a caller that was interrupted
 * before it could use the batch. Any other position is ignored. */
FEEDLINE_API void feedline_pass_rewind(feedline_pass *pass, int64_t position);

/* Clears the pointer, and is safe twice, also after the loader has closed. */
FEEDLINE_API void feedline_pass_end(feedline_pass **pass);

/* ---- Supervisors ---- */

/* Keeps a daemon running for other processes, as a loader keeps its own: it restarts one that dies
 * or freezes, and gives up on one that keeps dying. The daemon ends with this process at the
 * latest. One thread at a time may use a supervisor. */
typedef struct feedline_supervisor feedline_supervisor;

typedef struct {
    size_t struct_size;
    const char *endpoint; /* as --bind, with a fixed port */
    const char *keys;     /* as --keys; it must hold a client's key too. NULL is --insecure. */
    /* The other arguments of `feedline serve`, for one recipe, ending in NULL. */
    const char *const *arguments;
    const char *recipe_text; /* YAML in place of the recipe's file, or NULL */
    const char *program;     /* the feedline command; NULL finds it on PATH */
    const char *python;      /* as in feedline_loader_options */
} feedline_supervisor_options;

#define FEEDLINE_SUPERVISOR_OPTIONS_INIT {.struct_size = sizeof(feedline_supervisor_options)}

/* Copies the options and starts the daemon; does not wait. */
FEEDLINE_API feedline_status feedline_supervisor_start(const feedline_supervisor_options *options,
                                                       feedline_supervisor **supervisor,
                                                       feedline_error *error);

/* Does not wait. Gives FEEDLINE_OK while the daemon serves, and FEEDLINE_AGAIN while it starts.
 * Either way `error` says why it last died or could not restart, or is empty. Any other status
 * means that the supervisor has given up. */
FEEDLINE_API feedline_status feedline_supervisor_check(feedline_supervisor *supervisor,
                                                       feedline_error *error);

/* Stops the daemon. Clears the pointer, and is safe twice. */
FEEDLINE_API void feedline_supervisor_stop(feedline_supervisor **supervisor);

/* ---- Operators ---- */

/* docs/reference/operators.md has the formulas. The caller allocates `out`, with the input's dtype
 * and the shape that the operator's _shape function gives; it must not overlap an input. A call
 * that fails writes nothing. Each runs on the calling thread, and any number of threads may call at
 * once. */

typedef struct {
    size_t struct_size;
    /* "nearest", "nearest_exact", "bilinear" (or NULL), "bicubic", "lanczos" or "area". The last
     * two are Pillow's LANCZOS and OpenCV's INTER_AREA, and antialias whether asked to or not. */
    const char *mode;
    bool align_corners;
    bool antialias; /* as Pillow; not with the nearest modes, and needs the default alignment */
    int align_mode; /* 1 makes bilinear scale from the first pixel instead of the edge */

    /* The first of these that is present sets the size of the result. */
    const int64_t *size; /* [height, width] */
    int size_count;
    const int64_t *out_size; /* [height, width] */
    int out_size_count;
    const float *scale_input; /* stands in for `scale` unless NULL */
    float scale;              /* present if positive */
    int64_t out_h, out_w;

    /* With `antialias` or "lanczos", 12 or 13 orders the two passes as that version of Pillow does,
     * which can change how uint8 rounds. 0 always filters horizontally first. */
    int64_t pillow;
} feedline_resize_options;

#define FEEDLINE_RESIZE_OPTIONS_INIT {.struct_size = sizeof(feedline_resize_options)}

/* `x` is [N, C, H, W] of uint8, int32 or float32. */
FEEDLINE_API feedline_status feedline_resize_shape(const feedline_tensor *x,
                                                   const feedline_resize_options *options,
                                                   int64_t shape[4], feedline_error *error);
FEEDLINE_API feedline_status feedline_resize(const feedline_tensor *x,
                                             const feedline_resize_options *options,
                                             const feedline_tensor *out, feedline_error *error);

typedef struct {
    size_t struct_size;
    bool align_corners;       /* true by default, as in Paddle and unlike PyTorch */
    const char *mode;         /* "bilinear" (or NULL), "nearest" or "bicubic" */
    const char *padding_mode; /* "zeros" (or NULL), "border" or "reflection" */
} feedline_grid_sample_options;

#define FEEDLINE_GRID_SAMPLE_OPTIONS_INIT \
    {.struct_size = sizeof(feedline_grid_sample_options), .align_corners = true}

/* `x` [N, C, H, W] and `grid` [N, Ho, Wo, 2], both float32 or both float64, give [N, C, Ho, Wo]. */
FEEDLINE_API feedline_status feedline_grid_sample_shape(const feedline_tensor *x,
                                                        const feedline_tensor *grid,
                                                        const feedline_grid_sample_options *options,
                                                        int64_t shape[4], feedline_error *error);
FEEDLINE_API feedline_status feedline_grid_sample(const feedline_tensor *x,
                                                  const feedline_tensor *grid,
                                                  const feedline_grid_sample_options *options,
                                                  const feedline_tensor *out,
                                                  feedline_error *error);

/* Merges axes `start_axis` through `stop_axis`; negative ones count from the end. `x` is float32,
 * float64, int8, uint8, int32 or int64. `shape` has room for the rank of `x`, and for at least one
 * axis. */
FEEDLINE_API feedline_status feedline_flatten_shape(const feedline_tensor *x, int start_axis,
                                                    int stop_axis, int64_t *shape, int *rank,
                                                    feedline_error *error);

/* Here `out` may have the data of `x`, which flattens in place: nothing is copied. */
FEEDLINE_API feedline_status feedline_flatten(const feedline_tensor *x, int start_axis,
                                              int stop_axis, const feedline_tensor *out,
                                              feedline_error *error);

/* What the gradient needs to remember: `xshape` gets 0 and then the dimensions of `x`. */
FEEDLINE_API feedline_status feedline_flatten_xshape(const feedline_tensor *x, int64_t *xshape,
                                                     feedline_error *error);

/* `x_grad` has the shape that follows the 0 of `xshape`, and may have the data of `out_grad`. */
FEEDLINE_API feedline_status feedline_flatten_grad(const feedline_tensor *out_grad,
                                                   const int64_t *xshape, int xshape_count,
                                                   const feedline_tensor *x_grad,
                                                   feedline_error *error);

#ifdef __cplusplus
}
#endif

#endif
