#include "pipeline/storage/remote/request.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pipeline/storage/remote/s3/signature.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/url.h"

enum { MAX_REDIRECTS = 10, MAX_ERROR_BYTES = 64 << 10, RECEIVE_BYTES = 32 << 10 };

/* Settings */

/* The wheel's libcurl knows only the place of the machine that built it. */
static const char *find_authorities(void)
{
    static const char *const variables[] = {"AWS_CA_BUNDLE", "SSL_CERT_FILE", "CURL_CA_BUNDLE",
                                            "REQUESTS_CA_BUNDLE"};
    static const char *const places[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat and its relatives */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/ssl/ca-bundle.pem", /* SUSE */
        "/etc/ssl/cert.pem",
    };
    for (size_t i = 0; i < FL_COUNT(variables); i++)
        if (fl_variable(variables[i]))
            return fl_variable(variables[i]);
    for (size_t i = 0; i < FL_COUNT(places); i++)
        if (access(places[i], R_OK) == 0)
            return places[i];
    return NULL;
}

fl_status fl_client_settings_find(fl_client_settings *settings, fl_error *err)
{
    *settings = (fl_client_settings){find_authorities(), fl_variable("SSL_CERT_DIR")};
    const char *token = fl_variable("FEEDLINE_HTTP_TOKEN");
    if (token && asprintf(&settings->token_header, "Authorization: Bearer %.*s",
                          (int)strcspn(token, "\r\n"), token) < 0) {
        settings->token_header = NULL;
        return fl_fail_memory(err);
    }
    return FL_OK;
}

/* Receiving */

static size_t on_header(char *line, size_t one, size_t length, void *context)
{
    (void)one;
    fl_attempt *attempt = context;
    if (!attempt->answered_at)
        attempt->answered_at = attempt->heard_at = fl_now();
    fl_response_head_add_line(&attempt->head, line, length);
    return length;
}

static int64_t max_body_size(const fl_attempt *attempt)
{
    const fl_request *request = attempt->request;
    if (!fl_response_has_content(&attempt->head))
        return MAX_ERROR_BYTES;
    return FL_MAX(request->end - request->start,
                  attempt->head.status == 200 ? request->max_whole : 0);
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    fl_attempt *attempt = context;
    const fl_response_head *head = &attempt->head;
    fl_buffer *body = &attempt->body;
    fl_error ignored;
    attempt->heard_at = fl_now();
    int64_t expected = FL_MAX(head->length, (int64_t)(body->size + size));
    if (expected > max_body_size(attempt)) {
        attempt->stop = fl_response_has_content(head) ? FL_STOPPED_TOO_LARGE : FL_STOPPED_AS_ENOUGH;
    } else if (attempt->request->wants_no_body && head->status == 200 && !head->is_chunked &&
               head->length > attempt->request->end) {
        attempt->stop = FL_STOPPED_AS_ENOUGH;
    } else if ((!body->data &&
                fl_spare_buffers_take(attempt->spares, expected, body, &ignored) != FL_OK) ||
               fl_buffer_append(body, bytes, size, &ignored) != FL_OK) {
        attempt->stop = FL_STOPPED_NO_MEMORY;
    }
    return attempt->stop ? 0 : size;
}

fl_attempt *fl_attempt_new(const fl_client_settings *settings, fl_spare_buffers *spares)
{
    fl_attempt *attempt = calloc(1, sizeof *attempt);
    CURL *curl = attempt ? attempt->curl = curl_easy_init() : NULL;
    if (!curl) {
        free(attempt);
        return NULL;
    }
    attempt->spares = spares;
    curl_easy_setopt(curl, CURLOPT_PRIVATE, attempt);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "feedline/" FEEDLINE_VERSION);
    /* HTTP/2 would put all requests on one connection, and so on one of a store's many servers. */
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BYTES);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, attempt->curl_message);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, attempt);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, attempt);
    /* With a folder as well, libcurl would parse the file again for each connection. */
    if (settings->authorities || settings->authority_folder) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, settings->authorities);
        curl_easy_setopt(curl, CURLOPT_CAPATH, settings->authority_folder);
    }
    return attempt;
}

void fl_attempt_clear(fl_attempt *attempt)
{
    curl_slist_free_all(attempt->headers);
    free(attempt->url);
    fl_spare_buffers_give(attempt->spares, &attempt->body);
    *attempt = (fl_attempt){.curl = attempt->curl, .spares = attempt->spares};
}

void fl_attempt_destroy(fl_attempt **attempt)
{
    curl_easy_cleanup((*attempt)->curl);
    fl_attempt_clear(*attempt);
    free(*attempt);
    *attempt = NULL;
}

/* Preparing */

static bool add_header(fl_attempt *attempt, const char *header)
{
    struct curl_slist *longer = curl_slist_append(attempt->headers, header);
    if (longer)
        attempt->headers = longer;
    return longer != NULL;
}

static bool set_text(const fl_attempt *attempt, CURLoption option, const char *text)
{
    return curl_easy_setopt(attempt->curl, option, text) == CURLE_OK;
}

static bool sign(fl_attempt *attempt)
{
    fl_aws_credentials keys;
    fl_s3_credentials(attempt->request->s3, &keys);
    if (!(attempt->has_credentials = *keys.key_id != '\0'))
        return true;
    attempt->can_renew = keys.is_renewable;
    attempt->credentials_expire = keys.expires;
    const char *redirect = attempt->request->redirect;
    fl_signed_headers headers;
    bool is_signed = fl_sign_request(redirect ? redirect : attempt->url, attempt->region, &keys,
                                     time(NULL), &headers);
    for (int i = 0; is_signed && i < headers.count; i++)
        is_signed = add_header(attempt, headers.lines[i]);
    return is_signed;
}

static bool authorize(fl_attempt *attempt, const fl_client_settings *settings)
{
    const fl_request *request = attempt->request;
    if (request->redirect && !fl_is_same_origin(request->redirect, attempt->url))
        return true;
    if (request->s3)
        return sign(attempt);
    attempt->has_credentials = request->takes_token && settings->token_header;
    return !attempt->has_credentials || add_header(attempt, settings->token_header);
}

/* It is then meant for this host, and `http_proxy` would take it to another. */
static bool has_token_in_the_clear(const fl_attempt *attempt)
{
    return attempt->has_credentials && !attempt->request->s3 &&
           strncasecmp(attempt->url, "http:", 5) == 0;
}

fl_status fl_attempt_prepare(fl_attempt *attempt, fl_request *request,
                             const fl_client_settings *settings, fl_error *err)
{
    attempt->request = request;
    attempt->began_at = attempt->heard_at = fl_now();
    attempt->url = request->s3
                       ? fl_s3_url(request->s3, request->bucket, request->target, attempt->region)
                       : strdup(request->target);
    char range[48];
    snprintf(range, sizeof range, "%lld-%lld", (long long)request->start,
             (long long)request->end - 1);
    if (!attempt->url || !authorize(attempt, settings) ||
        !set_text(attempt, CURLOPT_URL, request->redirect ? request->redirect : attempt->url) ||
        !set_text(attempt, CURLOPT_PROXY, has_token_in_the_clear(attempt) ? "" : NULL) ||
        !set_text(attempt, CURLOPT_RANGE, request->end > 0 ? range : NULL))
        return fl_fail_memory(err);
    curl_easy_setopt(attempt->curl, CURLOPT_HTTPHEADER, attempt->headers);
    return FL_OK;
}

/* Concluding */

static fl_status describe_curl_failure(const fl_attempt *attempt, CURLcode result, fl_error *err)
{
    const char *why = *attempt->curl_message ? attempt->curl_message : curl_easy_strerror(result);
    if (result == CURLE_OUT_OF_MEMORY || attempt->stop == FL_STOPPED_NO_MEMORY)
        return fl_fail_memory(err);
    if (attempt->stop == FL_STOPPED_TOO_LARGE &&
        (attempt->head.status != 200 || !attempt->request->end))
        return fl_fail(err, FL_ERR_REFUSED, "the server sends more than was asked for");
    if (attempt->stop == FL_STOPPED_TOO_LARGE)
        return fl_fail(err, FL_ERR_REFUSED,
                       "the server ignores ranges, and the object is too large to be fetched whole "
                       "(over %lld bytes, a limit that grows with storage.cache_size up to 256M); "
                       "download it, or use a server that supports ranges",
                       (long long)attempt->request->max_whole);
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        return fl_fail(err, FL_ERR_REFUSED,
                       "cannot verify the server's certificate (%s); SSL_CERT_FILE names a file of "
                       "authorities to trust",
                       why);
    bool is_final = result == CURLE_URL_MALFORMAT || result == CURLE_UNSUPPORTED_PROTOCOL;
    return fl_fail(err, is_final ? FL_ERR_REFUSED : FL_ERR_IO, "%s", why);
}

static fl_status follow_redirect(const fl_attempt *attempt, const char *url, fl_error *err)
{
    fl_request *request = attempt->request;
    const char *from = request->redirect ? request->redirect : attempt->url;
    if (!fl_is_http_url(url) || (strncasecmp(from, "https", 5) == 0 && url[4] == ':'))
        return fl_fail(err, FL_ERR_REFUSED, "the server redirects to %.*s, which is not followed",
                       (int)FL_MIN(strcspn(url, ":"), 16), url);
    char *copy = strdup(url);
    if (!copy)
        return fl_fail_memory(err);
    free(request->redirect);
    request->redirect = copy;
    return FL_OK;
}

static bool has_moved_region(const fl_attempt *attempt, const fl_s3_error *error)
{
    const fl_request *request = attempt->request;
    const char *region = *attempt->head.region ? attempt->head.region : error->region;
    int status = attempt->head.status;
    return request->s3 && !request->redirect && (status == 301 || status == 400) &&
           strcmp(region, attempt->region) != 0 &&
           fl_s3_set_region(request->s3, request->bucket, region);
}

static bool have_credentials_expired(const fl_attempt *attempt, const fl_s3_error *error)
{
    int64_t expiry = attempt->credentials_expire;
    return strcmp(error->code, "ExpiredToken") == 0 ||
           strcmp(error->code, "TokenRefreshRequired") == 0 ||
           (attempt->head.status == 403 && expiry &&
            expiry <= fl_clock_read(CLOCK_REALTIME) / FL_SECOND);
}

static void explain_denial(const fl_attempt *attempt, fl_error *err)
{
    const fl_request *request = attempt->request;
    if (request->redirect && !attempt->has_credentials)
        fl_error_append(err, " by %.*s, to which the request was redirected without credentials",
                        (int)fl_url_origin_length(request->redirect), request->redirect);
    else if (request->s3 && !attempt->has_credentials)
        fl_error_append(err,
                        "; the request was anonymous, so set AWS_PROFILE, or AWS_ACCESS_KEY_ID "
                        "and AWS_SECRET_ACCESS_KEY");
    else if (!attempt->has_credentials)
        fl_error_append(err, request->takes_token
                                 ? "; FEEDLINE_HTTP_TOKEN can give a bearer token"
                                 : "; FEEDLINE_HTTP_TOKEN is sent only over HTTPS, to the recipe's "
                                   "hosts or to FEEDLINE_HTTP_TOKEN_HOST");
}

/* FL_OK if the request is to go elsewhere. */
static fl_status conclude_without_content(const fl_attempt *attempt, fl_error *err)
{
    fl_s3_error error = fl_s3_error_parse(fl_buffer_bytes(&attempt->body));
    const char *url = NULL;
    curl_easy_getinfo(attempt->curl, CURLINFO_REDIRECT_URL, &url);
    bool has_moved = has_moved_region(attempt, &error);
    if ((has_moved || url) && ++attempt->request->redirects > MAX_REDIRECTS)
        return fl_fail(err, FL_ERR_REFUSED, "more than %d redirects", MAX_REDIRECTS);
    if (has_moved || url)
        return has_moved ? FL_OK : follow_redirect(attempt, url, err);
    fl_response_failure(&attempt->head, &error, err);
    if (attempt->can_renew && have_credentials_expired(attempt, &error)) {
        fl_s3_renew_credentials(attempt->request->s3);
        err->status = FL_ERR_IO;
        fl_error_append(err, "; the credentials have expired");
    } else if (attempt->head.status == 401 || attempt->head.status == 403) {
        explain_denial(attempt, err);
    }
    return err->status;
}

static fl_status take_content(fl_attempt *attempt, fl_error *err)
{
    fl_request *request = attempt->request;
    int64_t size = attempt->stop ? attempt->head.length : (int64_t)attempt->body.size;
    FL_TRY(fl_response_content(&attempt->head, size, request->start, request->end,
                               &request->content, err));
    if (attempt->head.status != 416) {
        request->body = attempt->body;
        attempt->body = (fl_buffer){0};
    }
    return FL_OK;
}

fl_attempt_outcome fl_attempt_conclude(fl_attempt *attempt, CURLcode result)
{
    fl_error *err = &attempt->request->error;
    if (result != CURLE_OK && attempt->stop != FL_STOPPED_AS_ENOUGH)
        err->status = describe_curl_failure(attempt, result, err);
    else if (fl_response_has_content(&attempt->head) || attempt->head.status == 416)
        err->status = take_content(attempt, err);
    else if ((err->status = conclude_without_content(attempt, err)) == FL_OK)
        return FL_ATTEMPT_REDIRECTED;
    return err->status == FL_ERR_IO ? FL_ATTEMPT_FAILED : FL_ATTEMPT_ENDS_REQUEST;
}
