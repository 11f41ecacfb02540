/* One socket that never blocks, with TLS or without. Writing always succeeds, into `out`; the
 * caller bounds that by reading nothing more while it is not empty. */
#pragma once

#include "base/buf.h"

#include <openssl/ssl.h>

enum stream_end {
    STREAM_OPEN,
    STREAM_CLOSED, /* in good order */
    STREAM_CUT,    /* closed, but TLS did not say so */
    STREAM_FAILED, /* reset, or a fault in TLS */
};

struct stream {
    int fd;
    SSL *ssl;            /* NULL: in the clear */
    struct buf early;    /* read already, */
    size_t taken;        /* of which this much has been passed on */
    struct buf out;      /* for the socket, */
    size_t written;      /* of which it has this much */
    bool drained;        /* nothing can be read until the socket says so; the caller clears it */
    enum stream_end end; /* of what it sends */
    bool shut;           /* it will get no more */
    int reason;          /* OpenSSL's, after STREAM_FAILED; or 0 */
};

/* Takes `fd`. The stream must then stay where it is. */
void stream_open(struct stream *stream, int fd);
/* Accepts one that is closed already. */
void stream_close(struct stream *stream);

/* The first byte that it has sent, which stays to be read; or -1. */
int stream_peek(struct stream *stream);
/* Takes `ssl`, which has been told whether to accept or to connect. */
void stream_start_tls(struct stream *stream, SSL *ssl);
/* Goes on with the handshake. True once that is over, which `end` shows if it has failed. */
bool stream_shake(struct stream *stream);

/* Returns 0 when there is nothing for now, or at its end. */
size_t stream_read(struct stream *stream, char *into, size_t size);
/* Reads what has come, without decrypting it, and drops it. */
void stream_discard(struct stream *stream, char *room, size_t size);
/* Empties `data`. */
void stream_write(struct stream *stream, struct buf *data);
/* Returns whether nothing is left to write. */
bool stream_flush(struct stream *stream);
/* Sends the rest, and then the end; call it until `shut`. Only with `whole` does TLS confirm it. */
void stream_finish(struct stream *stream, bool whole);
