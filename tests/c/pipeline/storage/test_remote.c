/* What remote storage works out without a server. Nothing here opens a socket. */
#include "testing.h"

#include <stdlib.h>

#include "pipeline/storage/names.h"
#include "pipeline/storage/remote/location.h"
#include "pipeline/storage/remote/response.h"
#include "pipeline/storage/remote/s3/signature.h"
#include "pipeline/support/url.h"

#define BYTES(text) ((fl_bytes){(const uint8_t *)(text), strlen(text)})

static void urls_lose_their_secrets_within_any_text(void **state)
{
    (void)state;
    char text[] =
        "shard HTTPS://me:p@ss@a.invalid/b.tar?sig=x&y=1: see 'http://c.invalid?k=v', ok? "
        "s3://b/what?.jpg";
    fl_url_redact(text);
    assert_string_equal(
        text, "shard HTTPS://a.invalid/b.tar: see 'http://c.invalid', ok? s3://b/what?.jpg");
    char odd[] = "\\x0ahttp://me:p/w@a.invalid/b c.jpg?k=v: s3://id:k+/y@b/k, http://[::1]/a@b";
    fl_url_redact(odd);
    assert_string_equal(odd, "\\x0ahttp://a.invalid/b c.jpg: s3://b/k, http://[::1]/a@b");
    assert_true(fl_url_has_secret("https://a.invalid/b?id=1&X-Amz-Signature=2"));
    assert_true(fl_url_has_secret("https://me:pw@a.invalid/b"));
    assert_false(fl_url_has_secret("https://a.invalid/b@2x.png?size=1"));
}

static void a_files_name_stays_literal_under_a_url(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"http://a.invalid/my%20data", "50%20?.jpg", "http://a.invalid/my%20data/50%2520%3F.jpg"},
        {"http://a.invalid/b.zip", "50%.jpg", "http://a.invalid/b.zip/50%.jpg"},
        {"s3://b/", "50%20?.jpg", "s3://b/50%20?.jpg"},
        {"/local", "http://a.invalid/%20", "http://a.invalid/%20"},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        char path[PATH_MAX];
        assert_true(fl_name_join(cases[i][0], cases[i][1], path, sizeof path));
        assert_string_equal(path, cases[i][2]);
    }
}

static fl_location http_location(const fl_grants *grants, const char *url)
{
    fl_error err;
    fl_location location;
    assert_ok(fl_location_of_http(grants, url, &location, &err));
    return location;
}

static void secrets_go_back_only_to_their_own_server(void **state)
{
    (void)state;
    fl_error err;
    fl_grants grants = {0};
    const char *urls[] = {"https://me:pw@a.invalid/x/list.csv?sig=1", "https://a.invalid/y/?sig=2",
                          "http://plain.invalid/"};
    for (size_t i = 0; i < FL_COUNT(urls); i++)
        assert_ok(fl_grants_add(&grants, &urls[i], &err));
    assert_string_equal(urls[0], "https://a.invalid/x/list.csv");
    static const struct {
        const char *url, *target;
        bool takes_token;
    } cases[] = {
        {"https://a.invalid/x/é #%.jpg", "https://me:pw@a.invalid/x/%C3%A9%20%23%25.jpg?sig=1",
         true},
        {"https://a.invalid/y/b%20c", "https://a.invalid/y/b%20c?sig=2", true},
        {"https://a.invalid/y/b?own", "https://a.invalid/y/b?own", true},
        {"http://a.invalid/x/b", "http://a.invalid/x/b", false},
        {"https://a.invalid:8/x/b", "https://a.invalid:8/x/b", false},
        {"https://a.invalid.other.invalid/x", "https://a.invalid.other.invalid/x", false},
        {"https://a.invalid@other.invalid/x", "https://a.invalid@other.invalid/x", false},
        {"http://plain.invalid/b", "http://plain.invalid/b", false},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        fl_location location = http_location(&grants, cases[i].url);
        assert_string_equal(location.target, cases[i].target);
        assert_int_equal(location.takes_token, cases[i].takes_token);
    }
    const char *unclear[] = {"https://a.invalid @other.invalid/",
                             "https://other.invalid#@a.invalid/"};
    for (size_t i = 0; i < FL_COUNT(unclear); i++) {
        assert_fails(fl_location_of_http(&grants, unclear[i], &(fl_location){0}, &err),
                     FL_ERR_VALUE, "host");
        assert_false(fl_is_same_origin(unclear[i], urls[0]));
    }
    uint64_t key = http_location(&grants, "https://b.invalid/c?id=1&sv=1&sig=1").key;
    assert_true(key == http_location(&grants, "https://b.invalid/c?sig=2&sv=1&id=1").key);
    assert_true(key != http_location(&grants, "https://b.invalid/c?id=2&sv=1&sig=1").key);
    assert_true(http_location(&grants, "https://b.invalid/c?sig=1").key !=
                http_location(&grants, "https://b.invalid/c?sig=2").key);
    fl_grants_free(&grants);
}

static void a_file_takes_the_query_of_the_path_that_leads_to_it(void **state)
{
    (void)state;
    fl_error err;
    fl_grants grants = {0};
    const char *urls[] = {"https://a.invalid/d/?root", "https://a.invalid/d/list.csv?list",
                          "https://a.invalid/d/masks?masks", "https://a.invalid/d/t{0..9}.tar?t"};
    for (size_t i = 0; i < FL_COUNT(urls); i++)
        assert_ok(fl_grants_add(&grants, &urls[i], &err));
    static const char *const cases[][2] = {
        {"https://a.invalid/d/lion.jpg", "?root"},     {"https://a.invalid/d/list.csv", "?list"},
        {"https://a.invalid/d/masks/a.png", "?masks"}, {"https://a.invalid/d/masks2/a", "?root"},
        {"https://a.invalid/d/t3.tar", "?t"},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        fl_location location = http_location(&grants, cases[i][0]);
        assert_string_equal(strchr(location.target, '?'), cases[i][1]);
    }
    fl_grants_free(&grants);
}

static void assert_s3_url(fl_s3 *s3, const char *path, const char *expected)
{
    fl_error err;
    fl_location location;
    char key[PATH_MAX], region[FL_REGION_SIZE];
    assert_ok(fl_location_of_s3("", path, key, &location, &err));
    char *url = fl_s3_url(s3, location.bucket, location.target, region);
    assert_string_equal(url, expected);
    free(url);
}

static void a_bucket_is_addressed_as_amazon_documents(void **state)
{
    (void)state;
    fl_error err;
    fl_s3 *s3;
    assert_ok(fl_s3_new(&(fl_storage_opts){.anonymous = true}, &(fl_log){0}, &s3, &err));
    assert_s3_url(s3, "s3://b/x//./y/../a b+=%é~",
                  "https://b.s3.us-east-1.amazonaws.com/x/a%20b%2B%3D%25%C3%A9~");
    assert_s3_url(s3, "s3://b.c/../k", "https://s3.us-east-1.amazonaws.com/b.c/k");
    assert_true(fl_s3_set_region(s3, "b", "cn-north-1"));
    assert_false(fl_s3_set_region(s3, "b", "other.invalid/"));
    assert_s3_url(s3, "s3://b/k", "https://b.s3.cn-north-1.amazonaws.com.cn/k");
    fl_s3_destroy(&s3);
    char key[PATH_MAX];
    assert_fails(fl_location_of_s3("", "s3://host:9000/k", key, &(fl_location){0}, &err),
                 FL_ERR_VALUE, "storage.endpoint");
}

/* The keys are the made-up ones of Amazon's documentation. */
static void a_listing_is_signed_as_in_amazons_example(void **state)
{
    (void)state;
    fl_aws_credentials keys = {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
    fl_signed_headers headers;
    assert_true(fl_sign_request("https://examplebucket.s3.amazonaws.com/?max-keys=2&prefix=J",
                                "us-east-1", &keys, 1369353600, &headers));
    assert_string_equal(
        strstr(headers.lines[headers.count - 1], "Signature="),
        "Signature=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

static fl_status judge(const char *status, const char *header, int64_t body_size, int64_t start,
                       fl_content *content, fl_error *err)
{
    fl_response_head head;
    fl_response_head_add_line(&head, status, strlen(status));
    fl_response_head_add_line(&head, header, strlen(header));
    return fl_response_content(&head, body_size, start, start + 100, content, err);
}

static void only_the_whole_of_the_right_range_counts(void **state)
{
    (void)state;
    static const char partial[] = "HTTP/1.1 206 Partial Content\r\n";
    fl_error err;
    fl_content content;
    assert_ok(judge(partial, "content-range: bytes 200-249/250\r\n", 50, 200, &content, &err));
    assert_true(content.offset == 200 && content.object_size == 250);
    assert_fails(judge(partial, "Content-Range: bytes 200-249/250", 49, 200, &content, &err),
                 FL_ERR_IO, "not as long");
    assert_fails(judge(partial, "Content-Range: bytes 0-99/250", 100, 100, &content, &err),
                 FL_ERR_REFUSED, "another range");
    assert_fails(judge(partial, "Content-Range: bytes 0-49/250", 50, 0, &content, &err),
                 FL_ERR_REFUSED, "another range");
    assert_ok(judge("HTTP/1.1 416 \r\n", "Server: s", 0, 0, &content, &err));
    assert_int_equal(content.object_size, 0);
    assert_ok(judge("HTTP/1.1 200 OK\r\n", "Content-Length: 250", 250, 200, &content, &err));
    assert_true(content.offset == 0 && content.ignores_ranges);
    assert_ok(judge("HTTP/1.1 200 OK", "Content-Range: bytes 0-99/250", 100, 0, &content, &err));
    assert_true(content.object_size == 250 && !content.ignores_ranges);
    assert_true(fl_etag_hash("W/\"a\"") == fl_etag_hash("a"));
}

static void keys_are_decoded_only_if_the_page_says_so(void **state)
{
    (void)state;
#define PAGE(rest)                                                                    \
    "<ListBucketResult><Contents><Key>a+%2B&amp;</Key><Size>7</Size></Contents>" rest \
    "</ListBucketResult>"
    const char *pages[] = {PAGE(""), PAGE("<EncodingType>url</EncodingType>")};
    const char *keys[] = {"a+%2B&", "a +&"};
    const char *refused[] = {"", "<html></html>", "<ListBucketResult>",
                             PAGE("<IsTruncated>true</IsTruncated>"),
                             PAGE("<Contents><Key>b</Key></Contents>")};
    fl_error err;
    fl_s3_page page = {0};
    for (size_t i = 0; i < FL_COUNT(pages); i++) {
        assert_ok(fl_s3_page_parse(BYTES(pages[i]), &page, &err));
        assert_int_equal(page.entries.size, sizeof(fl_s3_entry));
        assert_string_equal(((const fl_s3_entry *)page.entries.data)->key, keys[i]);
        fl_s3_page_free(&page);
    }
    for (size_t i = 0; i < FL_COUNT(refused); i++) {
        assert_fails(fl_s3_page_parse(BYTES(refused[i]), &page, &err), FL_ERR_VALUE, "listing");
        fl_s3_page_free(&page);
    }
}

static void an_expiry_may_be_in_any_zone(void **state)
{
    (void)state;
#define KEYS(time)                                                                                 \
    "{\"Version\": 1, \"AccessKeyId\": \"a\", \"SecretAccessKey\": \"b\", \"Expiration\": \"" time \
    "\"}"
    const char *texts[] = {KEYS("2001-09-09T01:46:40Z"), KEYS("2001-09-09T01:46:40.25+00:00"),
                           KEYS("2001-09-09T07:16:40+05:30"), KEYS("2001-09-09 01:46:40")};
    fl_error err;
    for (size_t i = 0; i < FL_COUNT(texts); i++) {
        fl_aws_credentials credentials = {0};
        assert_ok(fl_aws_credentials_parse(BYTES(texts[i]), &credentials, &err));
        assert_int_equal(credentials.expires, 1000000000);
    }
    assert_fails(fl_aws_credentials_parse(BYTES(KEYS("soon")), &(fl_aws_credentials){0}, &err),
                 FL_ERR_VALUE, "Expiration");
}

int main(void)
{
    clearenv(); /* so that none of the user's AWS settings is found */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls_lose_their_secrets_within_any_text),
        cmocka_unit_test(a_files_name_stays_literal_under_a_url),
        cmocka_unit_test(secrets_go_back_only_to_their_own_server),
        cmocka_unit_test(a_file_takes_the_query_of_the_path_that_leads_to_it),
        cmocka_unit_test(a_bucket_is_addressed_as_amazon_documents),
        cmocka_unit_test(a_listing_is_signed_as_in_amazons_example),
        cmocka_unit_test(only_the_whole_of_the_right_range_counts),
        cmocka_unit_test(keys_are_decoded_only_if_the_page_says_so),
        cmocka_unit_test(an_expiry_may_be_in_any_zone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
