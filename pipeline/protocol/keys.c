#include "pipeline/protocol/keys.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zmq.h>

#include "pipeline/protocol/socket.h"
#include "pipeline/support/file.h"
#include "pipeline/support/text.h"

enum { KEY_LETTERS = 40, MAX_FILE_BYTES = 1 << 20 };

typedef struct {
    char z85[KEY_LETTERS + 1];
} key;

/* A key may start with #, so a line is a comment only if its first word is not as long as a key.
 * Whatever follows a key on its line is ignored. */
static fl_status parse_keys(char *text, const char *path, fl_buffer *keys, fl_error *err)
{
    text += fl_text_mark_length(text, strlen(text));
    for (int number = 1; text; number++) {
        char *line = strsep(&text, "\n");
        line += strspn(line, " \t");
        line[strcspn(line, " \t\r")] = '\0';
        if (*line == '\0' || (*line == '#' && strlen(line) != KEY_LETTERS))
            continue;
        uint8_t bytes[FL_KEY_BYTES];
        if (strlen(line) != KEY_LETTERS || !zmq_z85_decode(bytes, line))
            return fl_fail(err, FL_ERR_VALUE, "%s:%d: not a key of %d Z85 characters", path, number,
                           KEY_LETTERS);
        FL_TRY(fl_buffer_append(keys, bytes, sizeof bytes, err));
    }
    return keys->size > 0 ? FL_OK : fl_fail(err, FL_ERR_VALUE, "%s holds no key", path);
}

static fl_status read_keys(const char *folder, const char *name, fl_buffer *keys, fl_error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    keys->size = 0;
    fl_buffer text = {0};
    fl_status status = fl_file_read(path, MAX_FILE_BYTES, &text, err);
    if (status == FL_OK)
        status = parse_keys((char *)text.data, path, keys, err);
    else if (status == FL_ERR_MISSING)
        fl_error_append(err, "; `feedline keygen` makes keys");
    fl_buffer_free(&text);
    return status;
}

static fl_status read_key(const char *folder, const char *name, key *out, fl_error *err)
{
    fl_buffer keys = {0};
    fl_status status = read_keys(folder, name, &keys, err);
    if (status == FL_OK)
        zmq_z85_encode(out->z85, keys.data, FL_KEY_BYTES);
    fl_buffer_free(&keys);
    return status;
}

fl_status fl_keys_read_allowed(const char *folder, fl_buffer *keys, fl_error *err)
{
    return read_keys(folder, "allowed", keys, err);
}

/* `how` is O_EXCL for a file of its own, or O_APPEND for a list. */
static fl_status write_key(const char *folder, const char *name, int how, const key *k,
                           const char *remark, fl_error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | how, 0600);
    if (fd < 0 && errno == EEXIST)
        return fl_fail(err, FL_ERR_REFUSED, "%s exists, and keys are never overwritten", path);
    /* A list that was edited by hand may lack its last line end. */
    const char *gap = fd >= 0 && lseek(fd, 0, SEEK_END) > 0 ? "\n" : "";
    bool written = fd >= 0 && dprintf(fd, "%s%s%s%.*s\n", gap, k->z85, *remark ? " " : "",
                                      (int)strcspn(remark, "\n"), remark) > 0;
    if (fd < 0 || close(fd) != 0 || !written)
        return fl_fail(err, FL_ERR_IO, "cannot write %s: %m", path);
    return FL_OK;
}

static fl_status fail_no_curve(fl_error *err)
{
    return fl_fail(err, FL_ERR_REFUSED, "this libzmq was built without CURVE");
}

/* Writes the secret key to a new file. */
static fl_status make_pair(const char *folder, const char *name, key *public, fl_error *err)
{
    key secret;
    if (zmq_curve_keypair(public->z85, secret.z85) != 0)
        return fail_no_curve(err);
    if (mkdir(folder, 0700) != 0 && errno != EEXIST)
        return fl_fail(err, FL_ERR_IO, "cannot make %s: %m", folder);
    return write_key(folder, name, O_EXCL, &secret, "", err);
}

fl_status fl_keys_generate(const char *folder, fl_error *err)
{
    key server, client;
    FL_TRY(make_pair(folder, "server.key", &server, err));
    FL_TRY(write_key(folder, "server.pub", O_EXCL, &server, "", err));
    FL_TRY(make_pair(folder, "client.key", &client, err));
    return write_key(folder, "allowed", O_APPEND, &client, "client.key", err);
}

fl_status fl_keys_add_client(const char *folder, const char *client_folder, fl_error *err)
{
    key server, client;
    FL_TRY(read_key(folder, "server.pub", &server, err));
    FL_TRY(make_pair(client_folder, "client.key", &client, err));
    FL_TRY(write_key(client_folder, "server.pub", O_EXCL, &server, "", err));
    return write_key(folder, "allowed", O_APPEND, &client, client_folder, err);
}

static fl_status set_key(void *socket, int option, const key *k, fl_error *err)
{
    return zmq_setsockopt(socket, option, k->z85, sizeof k->z85) == 0 ? FL_OK : fail_no_curve(err);
}

fl_status fl_keys_secure_server(const char *folder, void *socket, fl_error *err)
{
    key secret;
    FL_TRY(read_key(folder, "server.key", &secret, err));
    fl_socket_set(socket, ZMQ_CURVE_SERVER, 1);
    return set_key(socket, ZMQ_CURVE_SECRETKEY, &secret, err);
}

fl_status fl_keys_secure_client(const char *folder, void *socket, fl_error *err)
{
    key server, secret, public;
    FL_TRY(read_key(folder, "server.pub", &server, err));
    FL_TRY(read_key(folder, "client.key", &secret, err));
    if (zmq_curve_public(public.z85, secret.z85) != 0)
        return fail_no_curve(err);
    FL_TRY(set_key(socket, ZMQ_CURVE_SERVERKEY, &server, err));
    FL_TRY(set_key(socket, ZMQ_CURVE_PUBLICKEY, &public, err));
    return set_key(socket, ZMQ_CURVE_SECRETKEY, &secret, err);
}
