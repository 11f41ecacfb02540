/* A blocking HTTP client for --server. An address is unix:PATH, HOST:PORT or
 * http[s]://HOST[:PORT][/PREFIX]. The token comes from FUMEHOOD_TOKEN. Each call has a connection
 * of its own, so a run is cancelled when we die. */
#pragma once

#include "cli/options.h"

/* Sends `body`, which may be NULL. On a 2xx status `reply`, unless NULL, gets the JSON that came
 * back (NULL if nothing did). Otherwise the message has the server's own account:
 *   -EINVAL  400, 413 or a wrong address     -EACCES  401     -EPERM  403     -ENOENT  404
 *   -EAGAIN  429, after waiting as told a few times           -EBUSY  409
 *   other    anything else */
int remote_call(const char *address, const char *method, const char *path, const json_t *body,
                json_t **reply, struct err *err);

/* May it stand in a request's head as it is? */
bool remote_is_one_word(const char *text, size_t len);

/* Takes each line of a stream. A negative errno hangs up, and is returned. */
typedef int remote_listener(void *context, const json_t *event, struct err *err);
/* POSTs a request that has `stream` set. */
int remote_stream(const char *address, const char *path, const json_t *body,
                  remote_listener *listener, void *context, struct err *err);

/* A call whose connection has been upgraded. One thread may send while another receives. */
struct remote_link;

/* Fails as remote_call() does, or with -ECONNREFUSED for a 502. */
int remote_link_open(const char *address, const char *method, const char *path, const json_t *body,
                     struct remote_link **out, struct err *err);
/* Accepts NULL. */
void remote_link_free(struct remote_link *link);
/* No data ends our direction. */
int remote_link_send(struct remote_link *link, struct bytes data);
/* Gives the next piece, borrowed until the next call, or no data at the end of that direction. */
int remote_link_receive(struct remote_link *link, struct bytes *piece);
/* Takes all that comes as remote_stream() does. */
int remote_link_listen(struct remote_link *link, remote_listener *listener, void *context,
                       struct err *err);
/* After the end of what comes: returns when the server has hung up. */
void remote_link_await_close(struct remote_link *link);
/* Whoever waits in one of these calls gets a failure. */
void remote_link_cut(struct remote_link *link);

/* A new request body with what the options say: `agent_id`, and as `policy` only the keys that they
 * state, for the server to tighten its own with. */
int remote_request(const struct options *options, json_t **body, struct err *err);
