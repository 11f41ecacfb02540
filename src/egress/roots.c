#include "egress/roots.h"

#include "base/codec.h"
#include "base/fd.h"

#include <fcntl.h>
#include <string.h>

#define BEGIN "-----BEGIN CERTIFICATE-----"

/* Of Debian and Arch, Fedora, SUSE, and Alpine. */
static const char *const system_lists[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};

const char *roots_read_system(struct buf *pem)
{
    for (size_t i = 0, start = pem->len; i < COUNT_OF(system_lists); i++) {
        if (fd_read_file(AT_FDCWD, system_lists[i], pem) >= 0 && buf_add_text(pem, "\n") == 0)
            return system_lists[i];
        buf_truncate(pem, start);
    }
    return NULL;
}

bool roots_next(struct bytes *pem, struct buf *der)
{
    const char *end = pem->data + pem->len;
    for (const char *at; (at = memmem(pem->data, pem->len, BEGIN, strlen(BEGIN)));) {
        at += strlen(BEGIN);
        const char *stop = memchr(at, '-', (size_t)(end - at));
        buf_truncate(der, 0);
        char *text = stop ? buf_reserve(der, (size_t)(stop - at)) : NULL;
        if (!text)
            return false;
        size_t len = 0;
        for (; at < stop; at++)
            if ((unsigned char)*at > ' ')
                text[len++] = *at;
        *pem = (struct bytes){stop, (size_t)(end - stop)};
        ssize_t decoded = codec_unbase64(text, (struct bytes){text, len});
        if (decoded > 0) {
            buf_commit(der, (size_t)decoded);
            return true;
        }
    }
    return false;
}
