/* What the AWS tools' environment variables, shared files and credential processes say. None of
 * this uses the network. No message holds a secret. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "kernels/base/arena.h"
#include "kernels/base/buffer.h"

/* Starts zeroed, and a setting that is not given stays NULL. */
typedef struct {
    const char *name;
    bool exists;
    const char *key_id, *secret, *token, *process, *region, *endpoint;
    const char *role, *sso; /* ways to sign in that only the AWS tools can follow */
    fl_arena arena;
} fl_aws_profile;

/* Adds what one file says of the profile of that `name`. Sections of the config file are headed
 * [profile NAME], and those of the credentials file [NAME]. Changes the text. */
fl_status fl_aws_profile_parse(char *text, bool is_config, fl_aws_profile *profile, fl_error *err);

/* Reads $AWS_PROFILE, or the default profile, from both files. Free it even after a failure. */
fl_status fl_aws_profile_load(fl_aws_profile *profile, fl_error *err);
void fl_aws_profile_free(fl_aws_profile *profile);

typedef struct {
    char key_id[256], secret[256], token[8192]; /* all empty for anonymous requests */
    int64_t expires;                            /* in seconds since 1970, or 0 */
    bool is_renewable;                          /* looking again may give others */
} fl_aws_credentials;

/* Reads the JSON that a credential_process prints. */
fl_status fl_aws_credentials_parse(fl_bytes json, fl_aws_credentials *credentials, fl_error *err);

/* From the environment, or else the profile's keys, or else its credential_process, which is ended
 * after a minute or when `cancelled` is set. Finding none is no failure. */
fl_status fl_aws_credentials_find(const atomic_bool *cancelled, fl_aws_credentials *credentials,
                                  fl_error *err);

/* The variable's value, or NULL if it is unset or empty. */
const char *fl_variable(const char *name);
