#include "tls/authority_maker.h"

#include "base/fd.h"
#include "egress/authority.h"
#include "egress/helper.h"
#include "egress/roots.h"
#include "tls/certificates.h"

#include <openssl/pem.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Java's keystore, JKS: the one kind whose certificates it reads without being told a password. */
#define JKS_MAGIC 0xfeedfeed
enum { JKS_VERSION = 2, JKS_TRUSTED_CERTIFICATE = 2 };
/* What its checksum starts from: Java's usual password in UTF-16, and a fixed phrase. */
static const char jks_salt[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";

static void add_number(struct buf *out, uint64_t number, size_t width)
{
    while (width--)
        buf_add(out, &(uint8_t){(uint8_t)(number >> 8 * width)}, 1);
}

static void add_sized(struct buf *out, struct bytes data, size_t width)
{
    add_number(out, data.len, width);
    buf_add(out, data.data, data.len);
}

static void add_entries(struct bytes pem, struct buf *entries, unsigned *count)
{
    AUTO_BUF der = buf_with_max(ROOTS_MAX);
    while (roots_next(&pem, &der)) {
        char alias[16];
        snprintf(alias, sizeof alias, "%u", ++*count);
        add_number(entries, JKS_TRUSTED_CERTIFICATE, 4);
        add_sized(entries, bytes_of(alias), 2);
        add_number(entries, 0, 8); /* when it was added */
        add_sized(entries, bytes_of("X.509"), 2);
        add_sized(entries, buf_bytes(&der), 4);
    }
}

static bool add_keystore(struct bytes own, struct bytes roots, struct buf *answer)
{
    AUTO_BUF entries = buf_with_max(AUTHORITY_MAX);
    AUTO_BUF store = buf_with_max(AUTHORITY_MAX);
    unsigned count = 0;
    add_entries(own, &entries, &count);
    add_entries(roots, &entries, &count);
    const size_t salt = sizeof jks_salt - 1;
    buf_add(&store, jks_salt, salt);
    add_number(&store, JKS_MAGIC, 4);
    add_number(&store, JKS_VERSION, 4);
    add_number(&store, count, 4);
    buf_add(&store, entries.data, entries.len);
    unsigned char checksum[EVP_MAX_MD_SIZE];
    unsigned len;
    if (!EVP_Digest(store.data, store.len, checksum, &len, EVP_sha1(), NULL))
        return false;
    buf_add(&store, checksum, len);
    frame_add(answer, "keystore", (struct bytes){store.data + salt, store.len - salt});
    return !entries.overflowed && !store.overflowed;
}

static struct bytes text_of(BIO *memory)
{
    char *data;
    size_t len = (size_t)BIO_get_mem_data(memory, &data);
    return (struct bytes){data, len};
}

static bool add_identity(const struct identity *made, struct bytes roots, struct buf *answer)
{
    unsigned char *key = NULL;
    int key_len = i2d_PrivateKey(made->key, &key);
    BIO *pem = BIO_new(BIO_s_mem());
    bool good = key_len > 0 && pem && PEM_write_bio_X509(pem, made->certificate) &&
                add_keystore(text_of(pem), roots, answer);
    if (good) {
        frame_add(answer, "key", (struct bytes){(char *)key, (size_t)key_len});
        frame_add(answer, "certificate", text_of(pem));
    }
    OPENSSL_free(key);
    BIO_free(pem);
    return good;
}

static bool add_server(const struct identity *authority, struct bytes host, struct buf *answer)
{
    struct target target;
    EVP_PKEY *key = target_parse(host, &target) ? certificates_new_key() : NULL;
    X509 *certificate = key ? certificates_new_server(authority, key, &target) : NULL;
    BIO *pem = BIO_new(BIO_s_mem());
    bool good = certificate && pem &&
                PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL) &&
                PEM_write_bio_X509(pem, certificate);
    if (good)
        frame_add(answer, "server", text_of(pem));
    BIO_free(pem);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return good;
}

static bool make(const struct frame *order, struct buf *answer)
{
    AUTO_STRLIST hosts = {0};
    for (struct bytes pairs = order->pairs, key, value; frame_next(&pairs, &key, &value);)
        if (bytes_equal(key, "host"))
            strlist_push(&hosts, mem_copy(value.data, value.len));
    struct identity made = {certificates_new_key()};
    made.certificate = made.key ? certificates_new_authority(made.key, &hosts) : NULL;
    size_t mark = frame_begin(answer, "authority");
    struct bytes server = frame_get(order, "server");
    bool good = made.certificate && add_identity(&made, frame_get(order, "roots"), answer) &&
                (!server.data || add_server(&made, server, answer));
    frame_end(answer, mark);
    X509_free(made.certificate);
    EVP_PKEY_free(made.key);
    return good && !answer->overflowed;
}

int authority_maker_main(int argc, char **argv)
{
    int fds[AUTHORITY_FD_COUNT];
    AUTO_BUF question = buf_with_max(AUTHORITY_MAX);
    AUTO_BUF answer = buf_with_max(AUTHORITY_MAX);
    struct frame order;
    bool good = helper_read_fds(argc, argv, fds, AUTHORITY_FD_COUNT) &&
                frame_read_file(fds[AUTHORITY_FD_ORDER], &question, &order) &&
                make(&order, &answer) &&
                fd_write_all(fds[AUTHORITY_FD_ANSWER], answer.data, answer.len) == 0;
    _exit(good ? 0 : 1); /* a sanitizer could not look into a process that hides its memory */
}
