/* Telling URLs from paths, and keeping their secrets out of what is shown or stored. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether the text starts with a scheme and ://, be it one that Feedline reads or not. */
bool fl_is_url(const char *text);

/* For http:// and https://, in any letter case. */
bool fl_is_http_url(const char *text);

/* The length of a URL up to its path: the scheme, any user and password, the host and the port. */
size_t fl_url_origin_length(const char *url);

/* Where the host starts, after any user and password. */
const char *fl_url_host(const char *url);

/* Whether a query's parameter, NAME=VALUE up to the next &, grants access rather than names the
 * object. It knows those of S3, CloudFront, Google Cloud Storage and Azure, and `token`. */
bool fl_url_parameter_grants_access(const char *parameter);

/* Whether a query, from its question mark, is a whole signature of one of those stores. Otherwise a
 * parameter such as `token` or `sig` may be what tells one object from another. */
bool fl_url_query_is_signed(const char *query);

/* Whether what follows the host's colon is no number. */
bool fl_url_has_bad_port(const char *url);

/* Whether it is an HTTP URL with a user, or with such a parameter. */
bool fl_url_has_secret(const char *text);

/* Removes the user and the password from every URL within the text, and the query from those of
 * HTTP. Any query goes, since a server may give its token any name. */
void fl_url_redact(char *text);
