#include "cli/remote_tls.h"

#include "base/fd.h"
#include "egress/pem_file.h"
#include "egress/roots.h"

#include <string.h>

enum { PATIENCE_MS = 60000 };

static int open_roots(struct err *err)
{
    static const char *const sources[][2] = {{SERVER_CA_VARIABLE, "--server-ca"},
                                             {"SSL_CERT_FILE", "SSL_CERT_FILE"}};
    AUTO_BUF pem = buf_with_max(ROOTS_MAX);
    for (size_t i = 0; i < COUNT_OF(sources) && !pem.len; i++) {
        const char *path = getenv(sources[i][0]);
        int rc = path && *path ? pem_file_read_roots(sources[i][1], path, &pem, err) : 0;
        if (rc < 0)
            return rc;
    }
    if (!pem.len && !roots_read_system(&pem))
        return err_set(err, -EINVAL, "this host has no list of authorities; give --server-ca FILE");
    int fd = fd_from_bytes(TLS_BRIDGE_NAME, buf_bytes(&pem));
    return fd < 0 ? err_set(err, fd, "hold the list of authorities: %s", strerror(-fd)) : fd;
}

static int explain(int rc, struct err *err)
{
    struct err said = *err;
    bool unknown = strstr(said.text, "issuer") || strstr(said.text, "self-signed");
    return err_set(err, rc, "TLS: %s%s", said.text,
                   unknown ? "; name its authority with --server-ca FILE" : "");
}

int remote_tls_open(struct tls_bridge *bridge, int tcp_fd, const char *host, struct err *err)
{
    AUTO_FD roots = open_roots(err);
    int rc = roots < 0 ? roots : tls_bridge_start(bridge, -1, -1, roots, err);
    if (rc < 0 || (rc = tls_bridge_hear(bridge, PATIENCE_MS, err)) < 0)
        return rc;
    AUTO_FD plain = tls_bridge_wrap(bridge, TLS_AS_CLIENT, host, tcp_fd);
    if (plain < 0)
        return err_set(err, plain, "start TLS: %s", strerror(-plain));
    struct err unwanted;
    rc = tls_bridge_hear(bridge, PATIENCE_MS, err ? err : &unwanted);
    return rc < 0 ? explain(rc, err ? err : &unwanted) : fd_take(&plain);
}
