#include "pipeline/storage/remote/location.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include <xxhash.h>

#include "pipeline/support/text.h"
#include "pipeline/support/url.h"

typedef struct fl_grant {
    const char *url;   /* without the other two */
    const char *user;  /* USER:PASSWORD@, or empty */
    const char *query; /* from its question mark, or empty */
    struct fl_grant *next;
} grant;

static uint64_t add_text(uint64_t hash, const char *text, size_t length)
{
    return XXH3_64bits_withSeed(text, length, hash);
}

static fl_status refuse_length(fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE, "the URL is too long");
}

char *fl_percent_encode(const char *text, size_t length, const char *kept, char *out,
                        const char *end)
{
    static const char digits[] = "0123456789ABCDEF";
    if (!out)
        return NULL;
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = text[i];
        if (end - out < 4)
            return NULL;
        bool is_kept = (byte < 128 && isalnum(byte)) || strchr("-._~", byte) || strchr(kept, byte);
        /* A percent sign that starts no escape stands for itself. */
        if (is_kept && byte == '%')
            is_kept = i + 2 < length && isxdigit((unsigned char)text[i + 1]) &&
                      isxdigit((unsigned char)text[i + 2]);
        if (is_kept)
            *out++ = (char)byte;
        else
            out = mempcpy(out, (char[]){'%', digits[byte >> 4], digits[byte & 15]}, 3);
    }
    *out = '\0';
    return out;
}

/* HTTP */

static int scheme_length(const char *url)
{
    return (int)(strcspn(url, ":") + strlen("://"));
}

static int host_length(const char *url)
{
    return (int)(url + fl_url_origin_length(url) - fl_url_host(url));
}

/* After a space or a # libcurl might see another host than we do. */
static bool has_plain_origin(const char *url)
{
    return host_length(url) > 0 && strchr("/?", url[fl_url_origin_length(url)]);
}

static fl_status refuse_origin(fl_error *err)
{
    return fl_fail(err, FL_ERR_VALUE,
                   "the URL has no valid host and port; in a password, write / as %%2F, ? as %%3F, "
                   "# as %%23 and a space as %%20");
}

bool fl_is_same_origin(const char *url, const char *other)
{
    return has_plain_origin(url) && has_plain_origin(other) &&
           strncasecmp(url, other, scheme_length(url)) == 0 &&
           host_length(url) == host_length(other) &&
           strncasecmp(fl_url_host(url), fl_url_host(other), host_length(url)) == 0;
}

fl_status fl_grants_add(fl_grants *grants, const char **url, fl_error *err)
{
    assert(fl_is_http_url(*url));
    fl_arena *arena = &grants->arena;
    const char *given = *url, *user = given + scheme_length(given), *host = fl_url_host(given);
    const char *query = strchrnul(host, '?');
    if (fl_url_has_bad_port(given))
        return refuse_origin(err);
    grant *added = fl_arena_alloc(arena, sizeof *added);
    if (!added ||
        !(added->url = fl_text_format(arena, "%.*s%.*s", scheme_length(given), given,
                                      (int)(query - host), host)) ||
        !(added->user = fl_arena_text(arena, user, host - user)) ||
        !(added->query = fl_arena_text(arena, query, strlen(query))))
        return fl_fail_memory(err);
    for (const grant *other = grants->first; other; other = other->next)
        if (strcmp(other->url, added->url) == 0 && strcmp(other->query, added->query) != 0)
            return fl_fail(err, FL_ERR_VALUE,
                           "the recipe names %s twice with different queries, which Feedline "
                           "cannot tell apart",
                           added->url);
    added->next = grants->first;
    grants->first = added;
    *url = added->url;
    return FL_OK;
}

void fl_grants_free(fl_grants *grants)
{
    fl_arena_free(&grants->arena);
    grants->first = NULL;
}

/* Leaves out the parameters that grant access, if `is_grant`. */
static uint64_t hash_query(const char *query, bool is_grant)
{
    uint64_t hash = 0;
    for (const char *mark = query; *mark; mark = strchrnul(mark + 1, '&'))
        if (!is_grant || !fl_url_parameter_grants_access(mark + 1))
            hash = add_text(hash, mark + 1, strcspn(mark + 1, "&"));
    return hash;
}

/* Best is the URL itself, then a folder or a range that leads to it, and then a file in a nearby
 * folder. That two files' names start alike means nothing. */
static size_t closeness(const char *url, const char *named)
{
    size_t length = 0;
    while (url[length] && url[length] == named[length])
        length++;
    if (url[length] == named[length])
        return SIZE_MAX;
    if (named[length] == '{' || (!named[length] && (url[length] == '/' || url[length - 1] == '/')))
        return 2 * length + 1;
    while (length > 0 && url[length - 1] != '/')
        length--;
    return 2 * length;
}

/* The closest of those for the URL's server, or NULL. */
static fl_status find_grant(const fl_grants *grants, const char *url, const grant **best,
                            fl_error *err)
{
    const grant *rival = NULL;
    size_t closest = 0;
    *best = NULL;
    for (const grant *g = grants->first; g; g = g->next) {
        size_t score = closeness(url, g->url);
        if (!fl_is_same_origin(url, g->url) || (*best && score < closest))
            continue;
        if (!*best || score > closest) {
            *best = g;
            rival = NULL;
            closest = score;
        } else if (hash_query(g->query, true) != hash_query((*best)->query, true)) {
            rival = g;
        }
    }
    if (rival && !strchr(url, '?'))
        return fl_fail(err, FL_ERR_REFUSED,
                       "it may belong to %s or to %s, which have different queries; give both the "
                       "same, or put their files in different folders",
                       rival->url, (*best)->url);
    return FL_OK;
}

static bool has_host(const char *url, const char *host)
{
    const char *own = fl_url_host(url);
    return strncasecmp(own, host, strlen(host)) == 0 && strchr(":/?", own[strlen(host)]);
}

/* A list may name any server, so the token goes only to those that the user has named. It never
 * leaves the machine unencrypted. */
static bool takes_token(const char *url, bool is_in_recipe)
{
    const char *host = fl_variable("FEEDLINE_HTTP_TOKEN_HOST");
    bool is_private = strncasecmp(url, "https:", 6) == 0 || has_host(url, "localhost") ||
                      has_host(url, "127.0.0.1") || has_host(url, "[::1]");
    return is_private && (host ? has_host(url, host) : is_in_recipe);
}

fl_status fl_location_of_http(const fl_grants *grants, const char *url, fl_location *location,
                              fl_error *err)
{
    static const char kept[] = "%/:@!$&'()*+,;=?";
    assert(fl_is_http_url(url));
    if (!has_plain_origin(url) || fl_url_has_bad_port(url))
        return refuse_origin(err);
    if (strlen(url) >= PATH_MAX)
        return refuse_length(err);
    const grant *granted;
    FL_TRY(find_grant(grants, url, &granted, err));
    const char *rest = url + scheme_length(url), *host = fl_url_host(url);
    const char *path = url + fl_url_origin_length(url), *path_end = strchrnul(path, '?');
    const char *query = *path_end || !granted ? path_end : granted->query;
    char *start = location->target, *end = start + sizeof location->target;
    int length = snprintf(start, PATH_MAX, "%.*s%s%.*s", scheme_length(url), url,
                          granted && host == rest ? granted->user : "", (int)(path - rest), rest);
    char *at = length < PATH_MAX ? start + length : NULL;
    at = fl_percent_encode(path, path_end - path, kept, at, end);
    if (!fl_percent_encode(query, strlen(query), kept, at, end))
        return refuse_length(err);
    *location->bucket = '\0';
    location->takes_token = takes_token(start, granted != NULL);
    /* The recipe's query is the same for all of its objects, and so tells none from another. */
    location->query_hash = hash_query(query, !*path_end || fl_url_query_is_signed(query));
    host = fl_url_host(start);
    location->key = add_text(location->query_hash + scheme_length(url), host, at - host) | 1;
    return FL_OK;
}

/* S3 */

uint64_t fl_s3_object_key(const char *endpoint, const char *bucket, const char *key)
{
    uint64_t hash = add_text(add_text(0, endpoint, strlen(endpoint)), bucket, strlen(bucket));
    return add_text(hash, key, strlen(key)) | 1;
}

static void normalize(const char *path, char *key)
{
    size_t used = 0;
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (length == 2 && strncmp(path, "..", 2) == 0) {
            const char *slash = memrchr(key, '/', used);
            used = slash ? (size_t)(slash - key) : 0;
        } else if (length > 1 || (length == 1 && *path != '.')) {
            if (used > 0)
                key[used++] = '/';
            memcpy(key + used, path, length);
            used += length;
        }
    }
    key[used] = '\0';
}

fl_status fl_location_of_s3(const char *endpoint, const char *url, char key[PATH_MAX],
                            fl_location *location, fl_error *err)
{
    if (strlen(url) >= PATH_MAX - 1) /* a folder's key gets a slash */
        return refuse_length(err);
    const char *bucket = url + scheme_length(url);
    size_t length = 0;
    while (isalnum((unsigned char)bucket[length]) ||
           (bucket[length] && strchr("-._", bucket[length])))
        length++;
    if (!isalnum((unsigned char)*bucket) || length >= FL_BUCKET_SIZE ||
        !strchr("/", bucket[length]))
        return fl_fail(err, FL_ERR_VALUE,
                       "write s3://BUCKET/KEY, and name any other server by storage.endpoint");
    *(char *)mempcpy(location->bucket, bucket, length) = '\0';
    normalize(bucket + length, key);
    *location->target = '/';
    if (!fl_percent_encode(key, strlen(key), "/", location->target + 1,
                           location->target + sizeof location->target))
        return refuse_length(err);
    location->takes_token = false;
    location->query_hash = 0;
    location->key = fl_s3_object_key(endpoint, location->bucket, key);
    return FL_OK;
}
