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

void fl_url_redact(char *text)
{
    for (char *url = text; (url = strcasestr(url, "http")); url++) {
        if (!fl_is_http_url(url))
            continue;
        cut((char *)after_scheme(url), fl_url_host(url));
        char *query = url + strcspn(url, "? ");
        if (*query != '?')
            continue;
        const char *end = query + strcspn(query, " ");
        while (strchr(":;,)'\"", end[-1])) /* these belong to the sentence around it */
            end--;
        cut(query, end);
    }
}
