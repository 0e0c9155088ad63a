#include "pipeline/storage/remote/s3/signature.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <sodium.h>

#include "pipeline/support/url.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define HASH_OF_NO_BODY "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

enum { HASH_BYTES = crypto_hash_sha256_BYTES, HEX_SIZE = 2 * HASH_BYTES + 1 };

FL_PRINTF(2) static bool add_line(fl_signed_headers *headers, const char *format, ...)
{
    char *line =
        headers->count > 0 ? strchr(headers->lines[headers->count - 1], '\0') + 1 : headers->texts;
    size_t room = (size_t)(headers->texts + sizeof headers->texts - line);
    va_list args;
    va_start(args, format);
    bool fits = (size_t)vsnprintf(line, room, format, args) < room;
    va_end(args);
    headers->lines[headers->count++] = line;
    return fits;
}

static void add_to_hash(crypto_hash_sha256_state *state, const char *text, size_t length)
{
    crypto_hash_sha256_update(state, (const uint8_t *)text, length);
}

static void hash_line(crypto_hash_sha256_state *state, const char *text, size_t length)
{
    add_to_hash(state, text, length);
    add_to_hash(state, "\n", 1);
}

static void hash_canonical_request(const char *url, const fl_signed_headers *headers,
                                   const char *names, char hex[HEX_SIZE])
{
    const char *path = url + fl_url_origin_length(url), *path_end = strchrnul(path, '?');
    const char *query = path_end + (*path_end == '?');
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    hash_line(&state, "GET", strlen("GET"));
    hash_line(&state, path, path_end - path);
    hash_line(&state, query, strlen(query));
    for (int i = 0; i < headers->count; i++) {
        const char *space = strchr(headers->lines[i], ' '); /* after the colon, and not signed */
        add_to_hash(&state, headers->lines[i], space - headers->lines[i]);
        hash_line(&state, space + 1, strlen(space + 1));
    }
    hash_line(&state, "", 0);
    hash_line(&state, names, strlen(names));
    add_to_hash(&state, HASH_OF_NO_BODY, strlen(HASH_OF_NO_BODY));
    uint8_t hash[HASH_BYTES];
    crypto_hash_sha256_final(&state, hash);
    sodium_bin2hex(hex, HEX_SIZE, hash, sizeof hash);
}

/* Each text's HMAC is the key for the next. */
static void chain_hmacs(const char *secret, const char *const *texts, char hex[HEX_SIZE])
{
    char key[sizeof((fl_aws_credentials *)NULL)->secret + sizeof "AWS4"];
    size_t key_size = (size_t)snprintf(key, sizeof key, "AWS4%s", secret);
    for (; *texts; texts++, key_size = HASH_BYTES) {
        crypto_auth_hmacsha256_state state;
        crypto_auth_hmacsha256_init(&state, (const uint8_t *)key, key_size);
        crypto_auth_hmacsha256_update(&state, (const uint8_t *)*texts, strlen(*texts));
        crypto_auth_hmacsha256_final(&state, (uint8_t *)key);
    }
    sodium_bin2hex(hex, HEX_SIZE, (const uint8_t *)key, HASH_BYTES);
}

bool fl_sign_request(const char *url, const char *region, const fl_aws_credentials *credentials,
                     time_t now, fl_signed_headers *headers)
{
    char day[16], moment[32];
    const struct tm *parts = gmtime_r(&now, &(struct tm){0});
    strftime(day, sizeof day, "%Y%m%d", parts);
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", parts);
    const char *host = fl_url_host(url), *token = credentials->token;
    const char *names = *token ? "host;x-amz-content-sha256;x-amz-date;x-amz-security-token"
                               : "host;x-amz-content-sha256;x-amz-date";
    headers->count = 0;
    if (!add_line(headers, "host: %.*s", (int)(url + fl_url_origin_length(url) - host), host) ||
        !add_line(headers, "x-amz-content-sha256: " HASH_OF_NO_BODY) ||
        !add_line(headers, "x-amz-date: %s", moment) ||
        (*token && !add_line(headers, "x-amz-security-token: %s", token)))
        return false;

    char request_hash[HEX_SIZE], scope[128], signed_text[256], signature[HEX_SIZE];
    hash_canonical_request(url, headers, names, request_hash);
    snprintf(scope, sizeof scope, "%s/%s/s3/aws4_request", day, region);
    snprintf(signed_text, sizeof signed_text, ALGORITHM "\n%s\n%s\n%s", moment, scope,
             request_hash);
    chain_hmacs(credentials->secret,
                (const char *[]){day, region, "s3", "aws4_request", signed_text, NULL}, signature);
    return add_line(headers,
                    "Authorization: " ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                    credentials->key_id, scope, names, signature);
}
