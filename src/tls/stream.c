#include "tls/stream.h"

#include "base/fd.h"

#include <errno.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define PENDING_MAX (16 * MIB)
/* Several records for each system call. OpenSSL's own read-ahead moves all the rest after each. */
#define READ_AHEAD (128 * KIB)

void stream_open(struct stream *stream, int fd)
{
    *stream = (struct stream){
        .fd = fd, .early = buf_with_max(PENDING_MAX), .out = buf_with_max(PENDING_MAX)};
}

void stream_close(struct stream *stream)
{
    SSL_free(mem_take(&stream->ssl));
    fd_close(&stream->fd);
    buf_free(&stream->early);
    buf_free(&stream->out);
    stream->taken = stream->written = 0;
    stream->shut = true;
    stream->end = STREAM_FAILED;
}

static size_t read_socket(struct stream *stream, char *into, size_t size)
{
    if (stream->drained || stream->end != STREAM_OPEN)
        return 0;
    ssize_t len = read(stream->fd, into, size);
    /* A short read has taken all, and asking again would only cost a call. */
    stream->drained = len < (ssize_t)size;
    if (len == 0)
        stream->end = stream->ssl ? STREAM_CUT : STREAM_CLOSED;
    else if (len < 0 && errno != EAGAIN)
        stream->end = STREAM_FAILED;
    return len > 0 ? (size_t)len : 0;
}

/* Returns how much of `early` is yet to be taken. */
static size_t read_ahead(struct stream *stream)
{
    struct buf *early = &stream->early;
    if (stream->taken == early->len) {
        buf_truncate(early, stream->taken = 0);
        buf_commit(early, read_socket(stream, buf_reserve(early, READ_AHEAD), READ_AHEAD));
    }
    return early->len - stream->taken;
}

static size_t read_raw(struct stream *stream, char *into, size_t size)
{
    if (!stream->ssl && stream->taken == stream->early.len)
        return read_socket(stream, into, size);
    size_t len = read_ahead(stream);
    len = len < size ? len : size;
    memcpy(into, stream->early.data + stream->taken, len);
    stream->taken += len;
    return len;
}

int stream_peek(struct stream *stream)
{
    return read_ahead(stream) ? (unsigned char)stream->early.data[stream->taken] : -1;
}

/* OpenSSL is never told of the socket's end, which is ours to judge. */
static int bio_read(BIO *bio, char *into, size_t size, size_t *len)
{
    BIO_clear_retry_flags(bio);
    if (!(*len = read_raw(BIO_get_data(bio), into, size)))
        BIO_set_retry_read(bio);
    return *len > 0;
}

static int bio_write(BIO *bio, const char *data, size_t len, size_t *taken)
{
    struct stream *stream = BIO_get_data(bio);
    *taken = len;
    return stream->shut || buf_add(&stream->out, data, len) == 0;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO *bio_new(struct stream *stream)
{
    static BIO_METHOD *method;
    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream"))) {
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }
    BIO *bio = method ? BIO_new(method) : NULL;
    if (!bio)
        abort(); /* out of memory */
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    return bio;
}

void stream_start_tls(struct stream *stream, SSL *ssl)
{
    BIO *bio = bio_new(stream);
    SSL_set_bio(ssl, bio, bio);
    stream->ssl = ssl;
}

static void note_failure(struct stream *stream, int result)
{
    int error = SSL_get_error(stream->ssl, result);
    if (error == SSL_ERROR_WANT_READ)
        return;
    stream->end = error == SSL_ERROR_ZERO_RETURN ? STREAM_CLOSED : STREAM_FAILED;
    stream->reason = ERR_GET_REASON(ERR_peek_error());
    ERR_clear_error(); /* or it would be taken for another stream's */
}

bool stream_shake(struct stream *stream)
{
    if (stream->end == STREAM_OPEN && !SSL_is_init_finished(stream->ssl)) {
        ERR_clear_error();
        int result = SSL_do_handshake(stream->ssl);
        if (result <= 0)
            note_failure(stream, result);
    }
    return stream->end != STREAM_OPEN || SSL_is_init_finished(stream->ssl);
}

size_t stream_read(struct stream *stream, char *into, size_t size)
{
    if (!stream->ssl)
        return read_raw(stream, into, size);
    size_t total = 0;
    for (size_t len; total < size && stream->end == STREAM_OPEN; total += len) {
        if (!SSL_read_ex(stream->ssl, into + total, size - total, &len)) {
            note_failure(stream, 0);
            break;
        }
    }
    return total;
}

void stream_discard(struct stream *stream, char *room, size_t size)
{
    read_socket(stream, room, size);
}

void stream_write(struct stream *stream, struct buf *data)
{
    size_t taken;
    bool good = !data->len || stream->shut ||
                (stream->ssl ? SSL_write_ex(stream->ssl, data->data, data->len, &taken)
                             : buf_add(&stream->out, data->data, data->len) == 0);
    if (!good) {
        ERR_clear_error();
        stream->shut = true;
        stream->end = STREAM_FAILED;
    }
    buf_truncate(data, 0);
}

bool stream_flush(struct stream *stream)
{
    struct buf *out = &stream->out;
    if (!stream->shut && out->len) {
        ssize_t len = write(stream->fd, out->data + stream->written, out->len - stream->written);
        stream->written += len > 0 ? (size_t)len : 0;
        stream->shut = len < 0 && errno != EAGAIN;
    }
    if (stream->shut || stream->written == out->len)
        buf_truncate(out, stream->written = 0);
    return !out->len;
}

void stream_finish(struct stream *stream, bool whole)
{
    if (stream->shut)
        return;
    if (whole && stream->ssl && stream->end != STREAM_FAILED && SSL_is_init_finished(stream->ssl) &&
        !(SSL_get_shutdown(stream->ssl) & SSL_SENT_SHUTDOWN) && SSL_shutdown(stream->ssl) < 0)
        ERR_clear_error();
    if (stream_flush(stream)) {
        shutdown(stream->fd, SHUT_WR);
        stream->shut = true;
    }
}
