#include "cli/remote.h"

#include "base/fd.h"
#include "base/member.h"
#include "base/text.h"
#include "cli/remote_tls.h"
#include "http/body.h"
#include "http/resolver.h"
#include "http/write.h"
#include "io/tcp.h"

#include <ctype.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MESSAGE_MAX (512 * MIB)
#define READ_SIZE (64 * KIB)
#define CONNECT_TIMEOUT_S 10
#define ADDRESS_FORMS                                                                              \
    "an address is unix:PATH, HOST:PORT, http://HOST[:PORT] or https://HOST[:PORT]"
#define ATTEMPTS 4
#define RETRY_WAIT_MAX_S 30

struct call {
    const char *address;
    bool upgrades;
    char *host;   /* as the Host header has it */
    char *prefix; /* goes before each path */
    int fd;
    struct tls_bridge tls;

    struct buf input;
    size_t input_used;
    int status;
    uint64_t retry_after_s; /* 0 if it is not given */
    struct http_body body;
    struct bytes content; /* in `input`, and not yet taken */
};

static struct call call_to(const char *address, bool upgrades)
{
    return (struct call){address, upgrades, .fd = -1, .tls.queue = -1,
                         .input = buf_with_max(HTTP_LONGEST_HEAD + READ_SIZE)};
}

static void call_free(struct call *call)
{
    free(call->host);
    free(call->prefix);
    fd_close(&call->fd);
    tls_bridge_stop(&call->tls, 0);
    buf_free(&call->input);
    *call = call_to(call->address, call->upgrades);
}

bool remote_is_one_word(const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (!isgraph((unsigned char)text[i]))
            return false;
    return true;
}

static int connect_to(const union address *address)
{
    struct timeval patience = {.tv_sec = CONNECT_TIMEOUT_S}, forever = {0};
    AUTO_FD fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        connect(fd, &address->any, address_len(address)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &forever, sizeof forever) < 0)
        return errno == EINPROGRESS || errno == EAGAIN ? -ETIMEDOUT : -errno;
    return fd_take(&fd);
}

static int connect_first(const union address *addresses, int count, struct err *err)
{
    int fd = -EHOSTUNREACH;
    for (int i = 0; i < count && fd < 0; i++)
        fd = connect_to(&addresses[i]);
    return fd < 0 ? err_set(err, -ECONNREFUSED, "%s", strerror(-fd)) : fd;
}

static int connect_unix(const char *path, struct err *err)
{
    union address address;
    int rc = address_of_path(path, &address, err);
    return rc < 0 ? rc : connect_first(&address, 1, err);
}

static int connect_tcp(struct call *call, int default_port, bool secure, struct err *err)
{
    struct endpoint endpoint;
    if (!address_split(call->host, default_port, &endpoint))
        return err_set(err, -EINVAL, ADDRESS_FORMS);
    AUTO_FREE union address *found = NULL;
    int count = resolver_find(&endpoint, &found, err);
    AUTO_FD fd = count < 0 ? count : connect_first(found, count, err);
    if (fd < 0 || !secure)
        return fd_take(&fd);
    tcp_send_at_once(fd);
    return remote_tls_open(&call->tls, fd, endpoint.host, err);
}

static int connect_call(struct call *call, struct err *err)
{
    const char *address = call->address;
    if (text_starts(address, "unix:")) {
        call->host = mem_strdup("localhost");
        return connect_unix(address + strlen("unix:"), err);
    }
    bool secure = strncasecmp(address, "https://", strlen("https://")) == 0;
    bool url = secure || strncasecmp(address, "http://", strlen("http://")) == 0;
    const char *host = url ? address + strlen("http://") + secure : address;
    if (strstr(host, "://"))
        return err_set(err, -EINVAL, ADDRESS_FORMS);
    if (!remote_is_one_word(host, strlen(host)))
        return err_set(err, -EINVAL, "an address is printable ASCII, with no space");
    size_t len = strcspn(host, "/");
    call->host = mem_copy(host, len);
    call->prefix = mem_copy(host + len, strlen(host + len) - text_ends(host, "/"));
    return connect_tcp(call, secure ? 443 : url ? 80 : ADDRESS_PORT_NEEDED, secure, err);
}

static int add_token(struct buf *head, struct err *err)
{
    const char *token = getenv("FUMEHOOD_TOKEN");
    size_t len = token ? strlen(token) : 0;
    while (len && isspace((unsigned char)token[len - 1]))
        len--;
    if (!remote_is_one_word(token, len))
        return err_set(err, -EINVAL, "FUMEHOOD_TOKEN holds a space or a control character");
    if (len)
        buf_printf(head, "Authorization: Bearer %.*s\r\n", (int)len, token);
    return 0;
}

static int refuse_reply(const struct call *call, int rc, struct err *err)
{
    return err_set(err, rc, "the server at %s %s", call->address,
                   rc == -ECONNRESET ? "hung up before it had answered"
                   : rc == -EMSGSIZE ? "sent too much"
                                     : "does not answer as fumehood does");
}

static struct bytes unread(const struct call *call)
{
    return (struct bytes){buf_text(&call->input) + call->input_used,
                          call->input.len - call->input_used};
}

/* Returns how much came, which is 0 at the end, or -ECONNRESET. */
static ssize_t receive(struct call *call)
{
    buf_consume(&call->input, call->input_used);
    call->input_used = 0;
    char *room = buf_reserve(&call->input, READ_SIZE);
    ssize_t len = room ? TEMP_FAILURE_RETRY(read(call->fd, room, READ_SIZE)) : -1;
    if (len < 0)
        return -ECONNRESET;
    buf_commit(&call->input, (size_t)len);
    return len;
}

static int read_head(struct call *call)
{
    struct http_response response;
    struct http_framing framing = {HTTP_CHUNKED};
    ssize_t len;
    while ((len = http_parse_response(unread(call), &response)) == 0)
        if (receive(call) <= 0)
            return -ECONNRESET;
    bool switched = len > 0 && call->upgrades && response.status == 101;
    if (!switched && (len < 0 || response.status < 200 || response.status > 599 ||
                      http_response_framing(&response, &framing) < 0))
        return -EBADMSG;
    call->input_used += (size_t)len;
    call->status = response.status;
    call->body = http_body_of(framing);
    if (!http_parse_number(http_find_field(&response.lines, "Retry-After"), &call->retry_after_s))
        call->retry_after_s = 0;
    return 0;
}

/* Leaves `content` empty only at the body's end. */
static int await_content(struct call *call)
{
    while (!call->content.len && !http_body_is_done(&call->body)) {
        ssize_t used = http_body_next(&call->body, unread(call), &call->content, NULL);
        if (used < 0)
            return -EBADMSG;
        call->input_used += (size_t)used;
        ssize_t len = used ? used : receive(call);
        if (len <= 0)
            return len == 0 && http_body_may_end(&call->body) ? 0 : -ECONNRESET;
    }
    return 0;
}

enum extent { ONE_LINE, THE_REST };

static int read_content(struct call *call, enum extent extent, struct buf *into)
{
    for (const char *end = NULL; !end;) {
        int rc = await_content(call);
        struct bytes *content = &call->content;
        if (rc < 0 || !content->len)
            return rc;
        end = extent == ONE_LINE ? memchr(content->data, '\n', content->len) : NULL;
        size_t len = end ? (size_t)(end - content->data) + 1 : content->len;
        if (buf_add(into, content->data, len) < 0)
            return -EMSGSIZE;
        *content = (struct bytes){content->data + len, content->len - len};
    }
    return 0;
}

static int exchange(struct call *call, const char *method, const char *path, struct bytes body,
                    struct err *err)
{
    if (strchr(call->address, '@') && !text_starts(call->address, "unix:"))
        return err_set(err, -EINVAL, "the token belongs in FUMEHOOD_TOKEN, not in the address");
    call->fd = connect_call(call, err);
    if (call->fd < 0)
        return err_wrap(err, call->fd, "cannot reach the server at %s", call->address);
    AUTO_BUF head = buf_with_max(MIB);
    http_write_request_line(&head, bytes_of(method), false, "%s%s",
                            call->prefix ? call->prefix : "", path);
    http_write_field(&head, "Host", call->host);
    buf_add_text(&head, call->upgrades ? HTTP_UPGRADE_FIELDS : "Connection: close\r\n");
    if (add_token(&head, err) < 0)
        return -EINVAL;
    http_write_field(&head, "Content-Type", "application/json");
    http_write_framing(&head, (struct http_framing){HTTP_SIZED, body.len});
    http_write_head_end(&head);
    /* A server that refuses early stops reading, and its answer says why. */
    if (fd_write_all(call->fd, head.data, head.len) == 0)
        fd_write_all(call->fd, body.data, body.len);
    int rc = read_head(call);
    return rc < 0 ? refuse_reply(call, rc, err) : 0;
}

/* Gives NULL at the end of the body. */
static int read_json(struct call *call, enum extent extent, json_t **out, struct err *err)
{
    AUTO_BUF text = buf_with_max(MESSAGE_MAX);
    int rc = read_content(call, extent, &text);
    *out = rc == 0 && text.len ? json_loadb(text.data, text.len, JSON_ALLOW_NUL, NULL) : NULL;
    if (rc == 0 && text.len && !*out)
        rc = -EBADMSG;
    return rc < 0 ? refuse_reply(call, rc, err) : 0;
}

static int read_problem(struct call *call, struct err *err)
{
    static const struct {
        int status;
        int code;
    } codes[] = {{400, EINVAL}, {401, EACCES}, {403, EPERM},  {404, ENOENT},
                 {409, EBUSY},  {413, EINVAL}, {429, EAGAIN}, {502, ECONNREFUSED}};
    int code = EIO;
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].status == call->status)
            code = codes[i].code;
    json_auto_t *problem = NULL;
    read_json(call, THE_REST, &problem, NULL);
    const char *detail = member_text(problem, "detail");
    return err_set(err, -code, "the server answered %d%s%s%s", call->status, detail ? ": " : "",
                   detail ? detail : "",
                   code == EACCES ? " (the token comes from FUMEHOOD_TOKEN)" : "");
}

/* Ends at the start of a successful reply's body. Only a 429 is tried again: nothing ran. */
static int call_open(struct call *call, const char *method, const char *path, const json_t *body,
                     struct err *err)
{
    AUTO_BUF text = buf_with_max(MESSAGE_MAX);
    if (body && codec_add_json(&text, body) < 0)
        return err_set(err, -EINVAL, "the request is too large");
    for (int attempt = 1;; attempt++) {
        int rc = exchange(call, method, path, buf_bytes(&text), err);
        if (rc < 0 || call->status < 300)
            return rc;
        uint64_t wait_s = call->retry_after_s;
        if (call->status != 429 || attempt == ATTEMPTS || wait_s > RETRY_WAIT_MAX_S)
            return read_problem(call, err);
        call_free(call);
        sleep(wait_s ? (unsigned)wait_s : 1);
    }
}

int remote_call(const char *address, const char *method, const char *path, const json_t *body,
                json_t **reply, struct err *err)
{
    CLEANUP(call_free) struct call call = call_to(address, false);
    int rc = call_open(&call, method, path, body, err);
    return rc < 0 || !reply ? rc : read_json(&call, THE_REST, reply, err);
}

static int read_events(struct call *call, remote_listener *listener, void *context, struct err *err)
{
    int rc = 0;
    while (rc == 0) {
        json_auto_t *event = NULL;
        rc = read_json(call, ONE_LINE, &event, err);
        if (!event)
            break;
        rc = listener(context, event, err);
    }
    return rc;
}

int remote_stream(const char *address, const char *path, const json_t *body,
                  remote_listener *listener, void *context, struct err *err)
{
    CLEANUP(call_free) struct call call = call_to(address, false);
    int rc = call_open(&call, "POST", path, body, err);
    return rc < 0 ? rc : read_events(&call, listener, context, err);
}

struct remote_link {
    struct call call;
};

int remote_link_open(const char *address, const char *method, const char *path, const json_t *body,
                     struct remote_link **out, struct err *err)
{
    struct remote_link *link = mem_alloc(sizeof *link);
    link->call = call_to(address, true);
    int rc = call_open(&link->call, method, path, body, err);
    if (rc == 0 && link->call.status != 101)
        rc = err_set(err, -EPROTO,
                     "the server at %s, or a proxy before it, does not upgrade connections, which "
                     "--tty and --publish need",
                     address);
    if (rc < 0) {
        remote_link_free(link);
        return rc;
    }
    tcp_send_at_once(link->call.fd);
    *out = link;
    return 0;
}

void remote_link_free(struct remote_link *link)
{
    if (link)
        call_free(&link->call);
    free(link);
}

int remote_link_send(struct remote_link *link, struct bytes data)
{
    if (!data.len)
        return fd_write_all(link->call.fd, HTTP_LAST_CHUNK, strlen(HTTP_LAST_CHUNK));
    char room[HTTP_CHUNK_START_SIZE];
    struct bytes start = http_chunk_start(room, data.len);
    AUTO_BUF chunk = buf_with_max(start.len + data.len + strlen(HTTP_LINE_END));
    buf_add(&chunk, start.data, start.len);
    buf_add(&chunk, data.data, data.len);
    buf_add_text(&chunk, HTTP_LINE_END);
    return fd_write_all(link->call.fd, chunk.data, chunk.len);
}

int remote_link_receive(struct remote_link *link, struct bytes *piece)
{
    int rc = await_content(&link->call);
    *piece = link->call.content;
    link->call.content.len = 0;
    return rc;
}

int remote_link_listen(struct remote_link *link, remote_listener *listener, void *context,
                       struct err *err)
{
    return read_events(&link->call, listener, context, err);
}

void remote_link_await_close(struct remote_link *link)
{
    while (receive(&link->call) > 0)
        link->call.input_used = link->call.input.len;
}

void remote_link_cut(struct remote_link *link)
{
    shutdown(link->call.fd, SHUT_RDWR);
}

/* Variables are ours to give, not the server's: they travel as the request's own `env`. */
static void move_variables(json_t *policy, json_t *body)
{
    json_auto_t *env = json_object();
    const json_t *names = json_object_get(policy, "env_pass");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (getenv(name))
            json_object_set_new(env, name, codec_json_string(getenv(name)));
    }
    json_object_update(env, json_object_get(policy, "env"));
    json_object_del(policy, "env");
    json_object_del(policy, "env_pass");
    if (json_object_size(env))
        json_object_set(body, "env", env);
}

int remote_request(const struct options *options, json_t **body, struct err *err)
{
    struct policy_sources sources = options_sources(options);
    json_auto_t *policy = NULL;
    if (policy_stated(&sources, &policy, err) < 0)
        return -EINVAL;
    *body = json_object();
    move_variables(policy, *body);
    if (json_object_size(policy))
        json_object_set(*body, "policy", policy);
    if (options->agent_id)
        json_object_set_new(*body, "agent_id", codec_json_string(options->agent_id));
    if (options->metadata.count)
        json_object_set_new(*body, "metadata", options_metadata(options));
    return 0;
}
