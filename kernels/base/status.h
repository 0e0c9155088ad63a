/* How every layer reports failure: a status to branch on and a message for people. */
#pragma once

/* The values are public (feedline.h) and the names travel on the wire: only ever append. */
typedef enum {
    FL_OK = 0,
    FL_ERR_VALUE,      /* an argument, a shape or a recipe is wrong */
    FL_ERR_TYPE,       /* an unsupported dtype */
    FL_ERR_BAD_SAMPLE, /* a file was read but holds no usable image */
    FL_ERR_MISSING,    /* a file of the dataset does not exist */
    FL_ERR_IO,
    FL_ERR_MEMORY,
    FL_ERR_TIMEOUT,
    FL_ERR_PROTOCOL,
    FL_ERR_MISMATCH, /* a fingerprint differs */
    FL_ERR_REFUSED,  /* a limit, a key or an endpoint in use */
    FL_STATUS_COUNT
} fl_status;

enum { FL_MESSAGE_SIZE = 1024 };

typedef struct {
    fl_status status;
    char message[FL_MESSAGE_SIZE];
} fl_error;

#define FL_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define FL_COUNT(array) (sizeof(array) / sizeof(array)[0])
#define FL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define FL_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Returns from the caller if `call` fails. */
#define FL_TRY(call)              \
    do {                          \
        fl_status tried = (call); \
        if (tried != FL_OK)       \
            return tried;         \
    } while (0)

void fl_error_set(fl_error *err, fl_status status, const char *format, ...) FL_PRINTF(3);

/* Unlike a bare value, a call may go unused without a warning. */
static inline fl_status fl_status_of(fl_status status)
{
    return status;
}

/* Fills `err` and gives `status`. A macro, so that static analysis sees which status. */
#define fl_fail(err, status, ...) (fl_error_set(err, status, __VA_ARGS__), fl_status_of(status))
#define fl_fail_memory(err) fl_fail(err, FL_ERR_MEMORY, "out of memory")

/* Puts "CONTEXT: " before the message, and returns the error's status. */
fl_status fl_error_context(fl_error *err, const char *format, ...) FL_PRINTF(2);

/* Continues the message, and returns the error's status. */
fl_status fl_error_append(fl_error *err, const char *format, ...) FL_PRINTF(2);

/* Indexed by status, ending in NULL. */
extern const char *const fl_status_names[];
