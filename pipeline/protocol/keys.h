/* CURVE keys in a folder, each file holding Z85 text:
 *
 *     server.key   the daemon's secret key
 *     allowed      the public keys of the clients that it accepts, one to a line
 *     server.pub   the daemon's public key, for clients
 *     client.key   a client's secret key
 */
#pragma once

#include "kernels/base/buffer.h"

enum { FL_KEY_BYTES = 32 };

/* The daemon's answers to a client's key, as status codes of ZeroMQ's authentication protocol. */
typedef enum { FL_ZAP_ALLOWED = 200, FL_ZAP_DENIED = 400, FL_ZAP_CANNOT_CHECK = 500 } fl_zap_status;

/* Makes the folder, a daemon's keys and one allowed client's. It never overwrites a key. */
fl_status fl_keys_generate(const char *folder, fl_error *err);

/* Makes `client_folder` with all that a further client needs, and allows that client. */
fl_status fl_keys_add_client(const char *folder, const char *client_folder, fl_error *err);

/* Make a ZeroMQ socket use the folder's keys; before it binds or connects. */
fl_status fl_keys_secure_server(const char *folder, void *socket, fl_error *err);
fl_status fl_keys_secure_client(const char *folder, void *socket, fl_error *err);

/* Reads the allowed keys, FL_KEY_BYTES each, into `keys`. */
fl_status fl_keys_read_allowed(const char *folder, fl_buffer *keys, fl_error *err);
