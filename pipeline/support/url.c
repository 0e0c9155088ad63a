#include "pipeline/support/url.h"

#include <assert.h>
#include <ctype.h>
#include <string.h>

#include "kernels/base/status.h"

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

bool fl_is_url(const char *text)
{
    const char *end = text;
    while (isalnum((unsigned char)*end))
        end++;
    return end > text + 1 && strncmp(end, "://", 3) == 0;
}

bool fl_is_http_url(const char *text)
{
    return starts_with(text, "http://") || starts_with(text, "https://");
}

static const char *after_scheme(const char *url)
{
    assert(fl_is_url(url));
    return strchr(url, ':') + strlen("://");
}

size_t fl_url_origin_length(const char *url)
{
    const char *start = after_scheme(url);
    return (size_t)(start - url) + strcspn(start, "/?# ");
}

const char *fl_url_host(const char *url)
{
    const char *start = after_scheme(url);
    const char *sign = memrchr(start, '@', fl_url_origin_length(url) - (size_t)(start - url));
    return sign ? sign + 1 : start;
}

bool fl_url_parameter_grants_access(const char *parameter)
{
    static const char *const starts[] = {
        "X-Amz-",
        "X-Goog-",
        "AWSAccessKeyId=",
        "GoogleAccessId=",
        "Signature=",
        "Expires=",
        "Policy=",
        "Key-Pair-Id=",
        "token=",
        "access_token=",
        "sig=",
        "se=",
        "st=",
        "sp=",
        "sv=",
        "sr=",
        "spr=",
        "skoid=",
        "sktid=",
        "skt=",
        "ske=",
        "sks=",
        "skv=",
    };
    for (size_t i = 0; i < FL_COUNT(starts); i++)
        if (starts_with(parameter, starts[i]))
            return true;
    return false;
}

static bool has_parameter(const char *query, const char *start)
{
    for (const char *mark = query; *mark; mark = strchrnul(mark + 1, '&'))
        if (starts_with(mark + 1, start))
            return true;
    return false;
}

bool fl_url_query_is_signed(const char *query)
{
    return has_parameter(query, "X-Amz-Signature=") || has_parameter(query, "X-Goog-Signature=") ||
           (has_parameter(query, "sig=") && has_parameter(query, "sv=")) ||
           (has_parameter(query, "Signature=") &&
            (has_parameter(query, "Expires=") || has_parameter(query, "Policy=")));
}

bool fl_url_has_bad_port(const char *url)
{
    const char *host = fl_url_host(url), *end = url + fl_url_origin_length(url);
    const char *colon = memrchr(host, ':', (size_t)(end - host));
    return colon && end[-1] != ']' && colon + 1 + strspn(colon + 1, "0123456789") < end;
}

bool fl_url_has_secret(const char *text)
{
    if (!fl_is_http_url(text))
        return false;
    for (const char *mark = strchr(text, '?'); mark; mark = strchr(mark + 1, '&'))
        if (fl_url_parameter_grants_access(mark + 1))
            return true;
    return fl_url_host(text) != after_scheme(text);
}

static void cut(char *start, const char *end)
{
    memmove(start, end, strlen(end) + 1);
}

/* A path may hold spaces. After one, a question mark starts the query only if a parameter follows,
 * since otherwise it belongs to the sentence. */
static char *find_query(char *url)
{
    char *mark = strchr(url, '?');
    bool is_query =
        mark &&
        (!memchr(url, ' ', (size_t)(mark - url)) ||
         (mark[strcspn(mark, "= ")] == '=' && !memmem(url, (size_t)(mark - url), "://", 3)));
    return is_query ? mark : NULL;
}

void fl_url_redact(char *text)
{
    for (char *rest = text; (rest = strstr(rest, "://"));) {
        char *url = rest;
        while (url > text && isalnum((unsigned char)url[-1]))
            url--;
        rest += strlen("://");
        if (!fl_is_url(url))
            continue;
        /* A password with a raw /, ?, # or space looks like a port that is no number. */
        const char *sign = fl_url_has_bad_port(url) ? strchr(rest, '@') : NULL;
        cut(rest, sign ? sign + 1 : fl_url_host(url));
        const char *http = strcasestr(url, "http"); /* an escape such as \x0a may precede it */
        char *query = http && http < rest ? find_query(rest) : NULL;
        if (!query)
            continue;
        const char *end = query + strcspn(query, " ");
        while (strchr(":;,)'\"", end[-1])) /* these belong to the sentence around it */
            end--;
        cut(query, end);
    }
}
