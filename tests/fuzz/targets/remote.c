/* What remote storage parses: an answer's head, S3's XML, the AWS files, a credential process's
 * output, and URLs. The first byte picks one. No request is made and no process is run. */
#include <stdlib.h>
#include <string.h>

#include "fuzzing.h"
#include "pipeline/storage/remote/location.h"
#include "pipeline/storage/remote/response.h"
#include "pipeline/support/url.h"

/* An answer that counts has the first byte that was asked for, and stays within its object. */
static void fuzz_head(fl_bytes input)
{
    enum { BODY = 100 };
    fl_response_head head = {0};
    while (input.size > 0) {
        fl_bytes line = take_part(&input, "\n", 1);
        fl_response_head_add_line(&head, (const char *)line.data, line.size);
    }
    fl_error err;
    fl_content content;
    if (!fl_response_has_content(&head))
        require(fl_response_failure(&head, &(fl_s3_error){0}, &err) != FL_ERR_BAD_SAMPLE);
    else if (fl_response_content(&head, BODY, 0, BODY, &content, &err) == FL_OK)
        require(content.offset == 0 && content.object_size >= BODY);
}

static void fuzz_xml(fl_bytes input)
{
    fl_error err;
    fl_s3_page page = {0};
    if (fl_s3_page_parse(input, &page, &err) != FL_OK)
        require_refusal(err, FL_ERR_VALUE);
    const fl_s3_entry *entries = (const fl_s3_entry *)page.entries.data;
    for (size_t i = 0; i < page.entries.size / sizeof *entries; i++)
        require(entries[i].size >= 0 && entries[i].key && entries[i].etag);
    fl_s3_page_free(&page);
    require(!strchr(fl_s3_error_parse(input).message, '\n'));
}

static void fuzz_profile(fl_bytes input)
{
    fl_error err;
    fl_aws_profile profile = {.name = "p"};
    for (int is_config = 0; is_config < 2; is_config++) {
        char *text = copy_as_text(input);
        require_ok(fl_aws_profile_parse(text, is_config, &profile, &err));
        free(text);
    }
    require(!profile.region || (profile.exists && !strpbrk(profile.region, " \r\n")));
    fl_aws_profile_free(&profile);
}

/* Credentials go into headers. */
static void fuzz_credentials(fl_bytes input)
{
    fl_error err;
    fl_aws_credentials found = {0};
    if (fl_aws_credentials_parse(input, &found, &err) == FL_OK)
        require(*found.key_id && !strpbrk(found.key_id, "\r\n") && !strpbrk(found.token, "\r\n"));
    else
        require_refusal(err, FL_ERR_VALUE);
}

/* What is sent leads to the URL's own server, and nothing in its path can end the request's line.
 */
static void fuzz_url(fl_bytes input)
{
    char *url = copy_as_text(input), key[PATH_MAX];
    fl_error err;
    fl_location location;
    fl_grants grants = {0};
    const char *shown = url;
    if (fl_is_http_url(url) && fl_url_has_bad_port(url)) {
        require(fl_grants_add(&grants, &shown, &err) == FL_ERR_VALUE);
    } else if (fl_is_http_url(url)) {
        require_ok(fl_grants_add(&grants, &shown, &err));
        require(!strchr(shown, '?'));
        if (fl_location_of_http(&grants, shown, &location, &err) == FL_OK)
            require(fl_is_same_origin(location.target, url) &&
                    !strpbrk(location.target + fl_url_origin_length(location.target), " \r\n#"));
    } else if (fl_is_url(url) && fl_location_of_s3("", url, key, &location, &err) == FL_OK) {
        require(!strpbrk(location.target, " \r\n#?") && !strstr(location.target, "/../"));
    }
    fl_grants_free(&grants);
    fl_url_redact(url);
    free(url);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    static void (*const parsers[])(fl_bytes) = {fuzz_head, fuzz_xml, fuzz_profile, fuzz_credentials,
                                                fuzz_url};
    fl_bytes input = {data, length};
    size_t which = (size_t)take_byte(&input) % FL_COUNT(parsers);
    parsers[which](input);
    return 0;
}
