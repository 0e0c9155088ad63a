#include "pipeline/storage/remote/s3/aws_profile.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <jansson.h>

#include "pipeline/storage/names.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/file.h"
#include "pipeline/support/process.h"
#include "pipeline/support/text.h"
#include "pipeline/support/thread.h"

enum { MAX_FILE_BYTES = 16 << 20, MAX_OUTPUT_BYTES = 64 << 10, PROCESS_SECONDS = 60 };

const char *fl_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The shared files */

static bool heads_profile(char *line, bool is_config, const char *wanted)
{
    static const char word[] = "profile";
    line[strcspn(line, "]")] = '\0';
    char *name = fl_text_trim(line + 1);
    if (is_config && strncmp(name, word, strlen(word)) == 0 &&
        isblank((unsigned char)name[strlen(word)]))
        name = fl_text_trim(name + strlen(word));
    else if (is_config && strcmp(name, "default") != 0)
        return false;
    size_t length = strlen(name);
    if (length >= 2 && strchr("\"'", *name) && name[length - 1] == *name) {
        name[length - 1] = '\0';
        name++;
    }
    return strcmp(name, wanted) == 0;
}

static fl_status take_setting(char *line, fl_aws_profile *profile, fl_error *err)
{
    const struct {
        const char *key, **value;
    } settings[] = {
        {"aws_access_key_id", &profile->key_id},
        {"aws_secret_access_key", &profile->secret},
        {"aws_session_token", &profile->token},
        {"credential_process", &profile->process},
        {"region", &profile->region},
        {"endpoint_url", &profile->endpoint},
        {"role_arn", &profile->role},
        {"sso_session", &profile->sso},
        {"sso_start_url", &profile->sso},
    };
    const char *key = fl_text_trim(strsep(&line, "=:"));
    for (size_t i = 0; line && i < FL_COUNT(settings); i++) {
        if (strcasecmp(key, settings[i].key) != 0)
            continue;
        const char *value = fl_text_trim(line);
        bool is_command = settings[i].value == &profile->process;
        size_t length = is_command ? strlen(value) : strcspn(value, " \t"); /* before a comment */
        if (length > 0 && !(*settings[i].value = fl_arena_text(&profile->arena, value, length)))
            return fl_fail_memory(err);
    }
    return FL_OK;
}

fl_status fl_aws_profile_parse(char *text, bool is_config, fl_aws_profile *profile, fl_error *err)
{
    bool is_wanted = false;
    size_t key_indent = SIZE_MAX; /* lines that are indented more belong to the key above */
    text += fl_text_mark_length(text, strlen(text));
    for (char *line; (line = strsep(&text, "\r\n"));) {
        size_t indent = strspn(line, " \t");
        line = fl_text_trim(line);
        if (*line == '[') {
            profile->exists |= is_wanted = heads_profile(line, is_config, profile->name);
            key_indent = SIZE_MAX;
        } else if (is_wanted && *line && !strchr("#;", *line) && indent <= key_indent) {
            key_indent = indent;
            FL_TRY(take_setting(line, profile, err));
        }
    }
    return FL_OK;
}

static fl_status load_file(bool is_config, fl_aws_profile *profile, fl_error *err)
{
    const char *name = fl_variable(is_config ? "AWS_CONFIG_FILE" : "AWS_SHARED_CREDENTIALS_FILE");
    const char *home = fl_variable("HOME");
    char path[PATH_MAX];
    if (!name)
        name = is_config ? "~/.aws/config" : "~/.aws/credentials";
    bool is_in_home = home && strncmp(name, "~/", 2) == 0;
    FL_TRY(fl_name_path(is_in_home ? home : "", is_in_home ? name + 2 : name, path, err));
    if (access(path, F_OK) != 0)
        return FL_OK;
    fl_buffer text = {0};
    fl_status status = fl_file_read(path, MAX_FILE_BYTES, &text, err);
    if (status == FL_OK)
        status = fl_aws_profile_parse((char *)text.data, is_config, profile, err);
    fl_buffer_free(&text);
    return status;
}

fl_status fl_aws_profile_load(fl_aws_profile *profile, fl_error *err)
{
    const char *name = fl_variable("AWS_PROFILE");
    *profile = (fl_aws_profile){.name = name ? name : "default"};
    FL_TRY(load_file(true, profile, err));
    FL_TRY(load_file(false, profile, err));
    if (!profile->exists && strcmp(profile->name, "default") != 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "AWS_PROFILE is '%s', but neither the AWS config file nor the credentials "
                       "file has that profile",
                       name);
    return FL_OK;
}

void fl_aws_profile_free(fl_aws_profile *profile)
{
    fl_arena_free(&profile->arena);
}

/* Credentials */

/* They go into headers, so they are checked. The line break that a mounted secret ends with is
 * dropped. */
static bool copy_word(const char *text, char *out, size_t out_size)
{
    static const char blanks[] = " \t\r\n";
    text = text ? text + strspn(text, blanks) : "";
    size_t length = strlen(text);
    while (length > 0 && strchr(blanks, text[length - 1]))
        length--;
    for (size_t i = 0; i < length; i++)
        if (iscntrl((unsigned char)text[i]))
            return false;
    return (size_t)snprintf(out, out_size, "%.*s", (int)length, text) < out_size;
}

static fl_status set_keys(fl_aws_credentials *c, const char *key_id, const char *secret,
                          const char *token, const char *source, fl_error *err)
{
    if (!copy_word(key_id, c->key_id, sizeof c->key_id) ||
        !copy_word(secret, c->secret, sizeof c->secret) ||
        !copy_word(token, c->token, sizeof c->token))
        return fl_fail(err, FL_ERR_VALUE,
                       "the credentials from %s are too long, or hold a control character", source);
    if (!*c->key_id || !*c->secret)
        return fl_fail(err, FL_ERR_VALUE, "the credentials from %s lack the %s", source,
                       *c->key_id ? "secret access key" : "access key id");
    return FL_OK;
}

/* RFC 3339, such as 2031-01-31T12:00:00Z, perhaps with a fraction or an offset from UTC. */
static bool parse_time(const char *text, int64_t *seconds)
{
    struct tm parts = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (!rest || !*rest || !(rest = strptime(rest + 1, "%H:%M:%S", &parts)))
        return false;
    if (*rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (*rest && (!(rest = strptime(rest, "%z", &zone)) || *rest))
        return false;
    *seconds = timegm(&parts) - zone.tm_gmtoff;
    return *seconds > 0;
}

fl_status fl_aws_credentials_parse(fl_bytes json, fl_aws_credentials *credentials, fl_error *err)
{
    /* Jansson's own message would quote the text. */
    json_t *root = json_loadb((const char *)json.data, json.size, 0, NULL);
    const char *expiration = json_string_value(json_object_get(root, "Expiration"));
    fl_status status;
    if (json_integer_value(json_object_get(root, "Version")) != 1)
        status = fl_fail(err, FL_ERR_VALUE,
                         "credential_process printed no JSON object with \"Version\": 1");
    else if (expiration && !parse_time(expiration, &credentials->expires))
        status = fl_fail(err, FL_ERR_VALUE,
                         "credential_process gave an Expiration unlike 2031-01-31T12:00:00Z");
    else
        status = set_keys(credentials, json_string_value(json_object_get(root, "AccessKeyId")),
                          json_string_value(json_object_get(root, "SecretAccessKey")),
                          json_string_value(json_object_get(root, "SessionToken")),
                          "credential_process", err);
    json_decref(root);
    return status;
}

/* In a group of its own, so that all of it can be ended. What it writes to standard error may hold
 * secrets, and would land in the trainer's log. Returns 0 or an errno. */
static int spawn_shell(const char *command, int output, pid_t *child)
{
    /* A daemon inherits its first descriptors from the loader, and they are not closed on exec. */
    enum { INHERITED = 8 };
    fl_redirection files[INHERITED] = {{output, STDOUT_FILENO}, {FL_NULL_DEVICE, STDIN_FILENO}};
    for (int descriptor = STDERR_FILENO; descriptor < INHERITED; descriptor++)
        files[descriptor] = (fl_redirection){FL_NULL_DEVICE, descriptor};
    fl_process_opts shell = {.program = "/bin/sh",
                             .arguments = (const char *[]){"sh", "-c", command, NULL},
                             .redirections = files,
                             .redirection_count = INHERITED,
                             .has_own_group = true};
    return fl_process_start(&shell, child);
}

/* Until the child has ended, which leaves `*child` 0, and its pipe is empty. */
static fl_status collect_output(int input, pid_t *child, const atomic_bool *cancelled,
                                fl_buffer *output, fl_error *err)
{
    int how = 0;
    for (int64_t deadline = fl_now() + PROCESS_SECONDS * FL_SECOND;;) {
        char block[4096];
        ssize_t size =
            poll(&(struct pollfd){input, POLLIN}, 1, 0) > 0 ? read(input, block, sizeof block) : 0;
        if (size > 0)
            FL_TRY(fl_buffer_append(output, block, size, err));
        else if (!*child)
            break;
        else if (waitpid(*child, &how, WNOHANG) != 0)
            *child = 0;
        else
            fl_sleep(5 * FL_MILLISECOND);
        if (output->size > MAX_OUTPUT_BYTES)
            return fl_fail(err, FL_ERR_VALUE, "credential_process printed over %d bytes",
                           MAX_OUTPUT_BYTES);
        if (*cancelled || fl_now() > deadline)
            return fl_fail(err, FL_ERR_IO, "credential_process did not end within %d s",
                           PROCESS_SECONDS);
    }
    if (how != 0)
        return fl_fail(err, FL_ERR_IO,
                       "credential_process failed with %s %d; run it by hand to see why",
                       WIFEXITED(how) ? "status" : "signal",
                       WIFEXITED(how) ? WEXITSTATUS(how) : WTERMSIG(how));
    return FL_OK;
}

static fl_status run_process(const char *command, const atomic_bool *cancelled,
                             fl_aws_credentials *credentials, fl_error *err)
{
    int ends[2] = {-1, -1};
    pid_t child = 0;
    int code = pipe2(ends, O_CLOEXEC) == 0 ? spawn_shell(command, ends[1], &child) : errno;
    fl_close(&ends[1]);
    fl_buffer output = {0};
    fl_status status =
        code == 0 ? collect_output(ends[0], &child, cancelled, &output, err)
                  : fl_fail(err, FL_ERR_IO, "cannot start credential_process: %s", strerror(code));
    if (code == 0 && child > 0) {
        kill(-child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    fl_close(&ends[0]);
    if (status == FL_OK)
        status = fl_aws_credentials_parse(fl_buffer_bytes(&output), credentials, err);
    fl_buffer_free(&output);
    return status;
}

static fl_status follow_profile(const fl_aws_profile *profile, const atomic_bool *cancelled,
                                fl_aws_credentials *credentials, fl_error *err)
{
    credentials->is_renewable = profile->key_id || profile->process;
    if ((profile->key_id || profile->secret) && !profile->role)
        return set_keys(credentials, profile->key_id, profile->secret, profile->token,
                        "the AWS profile", err);
    if (profile->process)
        return run_process(profile->process, cancelled, credentials, err);
    if (profile->role || profile->sso)
        return fl_fail(err, FL_ERR_VALUE,
                       "the AWS profile '%s' signs in by %s; set AWS_PROFILE to another profile "
                       "with `credential_process = aws configure export-credentials --profile %s`",
                       profile->name, profile->role ? "a role" : "SSO", profile->name);
    return FL_OK;
}

fl_status fl_aws_credentials_find(const atomic_bool *cancelled, fl_aws_credentials *credentials,
                                  fl_error *err)
{
    *credentials = (fl_aws_credentials){0};
    const char *key_id = fl_variable("AWS_ACCESS_KEY_ID");
    const char *secret = fl_variable("AWS_SECRET_ACCESS_KEY");
    if (key_id || secret)
        return set_keys(credentials, key_id, secret, fl_variable("AWS_SESSION_TOKEN"),
                        "the environment", err);
    fl_aws_profile profile;
    fl_status status = fl_aws_profile_load(&profile, err);
    if (status == FL_OK)
        status = follow_profile(&profile, cancelled, credentials, err);
    fl_aws_profile_free(&profile);
    return status;
}
