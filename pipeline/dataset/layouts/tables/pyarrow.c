/* Opens Parquet and Arrow files with pyarrow, in a Python process that ends once they are listed.
 *
 * The process reads Parquet files through sockets that threads here serve, because only the daemon
 * knows the storage and its credentials. docs/internals/tables.md has the exchange. */
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pipeline/dataset/layouts/tables/table.h"
#include "pipeline/storage/files.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/process.h"
#include "pipeline/support/tables.h"
#include "pipeline/support/text.h"
#include "pipeline/support/thread.h"

enum { SOCKETS = 8, BLOCK_BYTES = 4 << 20 };

/* The process's descriptors. They also cover those that the daemon got from its loader. */
enum {
    REQUEST,
    PRINTED,
    COMPLAINTS,
    COLUMN_FILE,
    FIRST_SOCKET,
    DESCRIPTORS = FIRST_SOCKET + SOCKETS
};
_Static_assert((int)DESCRIPTORS > (int)FL_TABLE_DESCRIPTOR, "the process inherits none of ours");

/* The argument is the folder that holds this program's Python package, if it has one. It takes the
 * place of the working folder, from which nothing should be imported. */
static const char script[] = "import sys\n"
                             "sys.path[:] = [sys.argv[1], *filter(None, sys.path)]\n"
                             "from feedline._table_files import main\n"
                             "del sys.path[0]\n"
                             "main()";

typedef struct {
    const fl_storage *storage;
    const fl_table_file *files;
    size_t file_count;
    int socket;
    pthread_t thread;
    bool is_running;
    fl_buffer block;
    fl_error failure;
} read_server;

typedef struct {
    const char *python;
    int descriptors[DESCRIPTORS]; /* ours, by the number that each has in the process */
    read_server servers[SOCKETS];
} exchange;

/* Serving reads */

typedef struct {
    int64_t file, offset, size;
} read_request;

static bool send_all(int socket, fl_bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t sent = send(socket, bytes.data + done, bytes.size - done, MSG_NOSIGNAL);
        if (sent < 0)
            return false;
        done += (size_t)sent;
    }
    return true;
}

/* False if storage fails, or if the process has gone. */
static bool answer(read_server *server, read_request request)
{
    const char *path = server->files[request.file].path;
    fl_error *err = &server->failure;
    fl_object object;
    fl_status status = fl_storage_open(server->storage, path, &object, err);
    bool is_sent = status == FL_OK;
    if (is_sent) {
        for (int64_t done = 0; is_sent && done < request.size; done += BLOCK_BYTES) {
            status =
                fl_object_read_range(object, request.offset + done,
                                     FL_MIN(request.size - done, BLOCK_BYTES), &server->block, err);
            is_sent = status == FL_OK && send_all(server->socket, fl_buffer_bytes(&server->block));
        }
        fl_object_close(object);
    }
    if ((err->status = status) != FL_OK)
        fl_error_context(err, "%s", path);
    return is_sent;
}

static void *serve_reads(void *argument)
{
    read_server *server = argument;
    read_request request;
    while (recv(server->socket, &request, sizeof request, MSG_WAITALL) == sizeof request &&
           (size_t)request.file < server->file_count && request.offset >= 0 && request.size >= 0 &&
           request.size <= INT64_MAX - request.offset && answer(server, request))
        continue;
    shutdown(server->socket, SHUT_RDWR);
    fl_buffer_free(&server->block);
    return NULL;
}

/* The process */

/* Takes `made`, and moves it to where no other descriptor of the process can overwrite it. */
static fl_status keep(exchange *x, int number, int made, fl_error *err)
{
    x->descriptors[number] = fcntl(made, F_DUPFD_CLOEXEC, DESCRIPTORS);
    fl_status status = x->descriptors[number] >= 0 ? FL_OK : fl_fail(err, FL_ERR_IO, "%m");
    close(made);
    return status;
}

static fl_status open_descriptors(exchange *x, fl_error *err)
{
    for (int number = 0; number < FIRST_SOCKET; number++) {
        int file;
        FL_TRY(fl_local_create_in_memory(&file, err));
        FL_TRY(keep(x, number, file, err));
    }
    for (read_server *server = x->servers; server < x->servers + SOCKETS; server++) {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
            return fl_fail(err, FL_ERR_IO, "%m");
        server->socket = ends[0];
        FL_TRY(keep(x, FIRST_SOCKET + (int)(server - x->servers), ends[1], err));
        FL_TRY(fl_thread_start(&server->thread, "table reader", serve_reads, server, err));
        server->is_running = true;
    }
    return FL_OK;
}

/* JSON cannot hold a path that is not UTF-8. */
static json_t *as_hexadecimal(const char *text)
{
    char digits[2 * PATH_MAX + 1] = "";
    for (size_t i = 0; text[i] && i < PATH_MAX; i++)
        snprintf(digits + 2 * i, 3, "%02x", (unsigned char)text[i]);
    return json_string(digits);
}

/* The names that the recipe gives, so that their columns are read however large they are. */
static json_t *wanted_columns(const fl_source_opts *opts)
{
    json_t *names = json_array();
    for (int i = 0; i < opts->columns.count; i++)
        json_array_append_new(names, json_string(opts->columns.at[i]));
    for (int i = 0; i < opts->field_count; i++)
        json_array_append_new(names, json_string(opts->fields[i].from));
    for (int i = 0; i < opts->box_columns.count; i++)
        json_array_append_new(names, json_string(opts->box_columns.at[i]));
    json_array_append_new(names, json_string(opts->mask_column));
    return names;
}

static fl_status write_request(const exchange *x, const fl_source_opts *opts,
                               fl_source_format format, fl_error *err)
{
    const fl_table_file *files = x->servers->files;
    json_t *list = json_array();
    bool is_whole = true;
    for (size_t i = 0; i < x->servers->file_count; i++)
        is_whole &= json_array_append_new(list, json_pack("{s:o, s:I}", "path",
                                                          as_hexadecimal(files[i].path), "size",
                                                          (json_int_t)files[i].info.size)) == 0;
    json_t *request = json_pack("{s:s, s:o, s:i, s:i, s:o}", "format",
                                format == FL_SOURCE_ARROW ? "Arrow" : "Parquet", "files", list,
                                "root_length", (int)(files->name - files->path), "sockets", SOCKETS,
                                "wanted", wanted_columns(opts));
    char *text = is_whole ? json_dumps(request, 0) : NULL;
    json_decref(request);
    fl_status status = text ? fl_local_write(x->descriptors[REQUEST], 0,
                                             (fl_bytes){(uint8_t *)text, strlen(text)}, err)
                            : fl_fail_memory(err);
    free(text);
    return status;
}

/* In a wheel the program lies within the package. Links are not followed, since a build's package
 * has a link to it. */
static void find_package_parent(char folder[PATH_MAX])
{
    const char *program = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    snprintf(folder, PATH_MAX, "%.*s..", (int)(fl_name_base(program) - program), program);
}

static fl_status refuse_python(const exchange *x, const char *problem, fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE,
                   "Parquet and Arrow files are opened with pyarrow, but %s failed (%.400s); run "
                   "`pip install 'feedline[tables]'` and name that Python in " FL_PYTHON_VARIABLE
                   ", or use a listing that `feedline index` saved where it is installed",
                   x->python, problem);
}

static fl_status run_process(exchange *x, fl_error *err)
{
    char folder[PATH_MAX];
    find_package_parent(folder);
    fl_redirection files[DESCRIPTORS];
    for (int number = 0; number < DESCRIPTORS; number++)
        files[number] = (fl_redirection){x->descriptors[number], number};
    fl_process_opts python = {.program = x->python,
                              .arguments = (const char *[]){x->python, "-c", script, folder, NULL},
                              .redirections = files,
                              .redirection_count = DESCRIPTORS};
    pid_t process = 0;
    int code = fl_process_start(&python, &process);
    if (code == ENOMEM || code == EAGAIN)
        return fl_fail(err, FL_ERR_IO, "cannot start %s: %s", x->python, strerror(code));
    if (code != 0)
        return refuse_python(x, strerror(code), err);
    /* If the trainer ignores SIGCHLD there is no status, and the column file has to tell. */
    int status = 0;
    while (waitpid(process, &status, 0) < 0 && errno == EINTR)
        continue;
    if (WIFSIGNALED(status))
        return fl_fail(err, FL_ERR_VALUE,
                       "pyarrow ended with the signal '%s'; a file may be corrupt",
                       strsignal(WTERMSIG(status)));
    if (status == 0)
        return FL_OK;
    char complaints[1024] = "";
    int file = x->descriptors[COMPLAINTS];
    off_t start = FL_MAX(lseek(file, 0, SEEK_END) - (off_t)sizeof complaints + 1, 0);
    ssize_t size = pread(file, complaints, sizeof complaints - 1, start);
    complaints[FL_MAX(size, 1) - 1] = '\0';
    const char *last_line = strrchr(complaints, '\n');
    return refuse_python(x, last_line ? last_line + 1 : complaints, err);
}

/* A failure of storage is the cause of whatever pyarrow then reports. */
static fl_status stop_servers(exchange *x, fl_status status, fl_error *err)
{
    for (read_server *server = x->servers; server < x->servers + SOCKETS; server++) {
        if (server->is_running) {
            shutdown(server->socket, SHUT_RDWR);
            pthread_join(server->thread, NULL);
        }
        fl_close(&server->socket);
        if (server->failure.status != FL_OK)
            status = (*err = server->failure).status;
    }
    return status;
}

fl_status fl_table_read_with_pyarrow(fl_table *table, fl_source_format format,
                                     const fl_table_file *files, size_t file_count, fl_error *err)
{
    const fl_source_opts *opts = table->builder->opts;
    const char *python = getenv(FL_PYTHON_VARIABLE);
    exchange x = {.python = python && *python ? python : "python3"};
    for (int number = 0; number < DESCRIPTORS; number++)
        x.descriptors[number] = -1;
    for (int i = 0; i < SOCKETS; i++)
        x.servers[i] = (read_server){
            .storage = opts->storage, .files = files, .file_count = file_count, .socket = -1};
    fl_status status = open_descriptors(&x, err);
    if (status == FL_OK)
        status = write_request(&x, opts, format, err);
    if (status == FL_OK)
        status = run_process(&x, err);
    status = stop_servers(&x, status, err);
    fl_object output = {&fl_file_storage, x.descriptors[COLUMN_FILE]};
    if (status == FL_OK)
        status = fl_table_read_column_file(table, output, files, file_count, err);
    for (int number = 0; number < DESCRIPTORS; number++)
        fl_close(&x.descriptors[number]);
    return status;
}
