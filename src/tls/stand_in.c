#include "tls/stand_in.h"

#include "egress/roots.h"
#include "tls/certificates.h"

#include <string.h>

enum { ISSUED_MAX = 32 };

/* Both ends are on this machine, where AES is usually the fastest. */
#define SUITES "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
#define OLDER_SUITES "ECDHE+AESGCM:ECDHE+CHACHA20"

struct stand_in {
    SSL_CTX *context;
    struct identity authority;
    EVP_PKEY *key; /* of every certificate that it issues */
    struct issued {
        char host[TARGET_HOST_SIZE];
        X509 *certificate;
    } issued[ISSUED_MAX];
    size_t issued_count; /* ever */
};

/* A client may name no host: we name the target to the server whatever it says. */
static int check_name(SSL *ssl, int *alert, void *context)
{
    (void)context;
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    const struct target *target = SSL_get_app_data(ssl);
    if (target && (!name || target_is_named(target, bytes_of(name))))
        return SSL_TLSEXT_ERR_OK;
    SSL_set_app_data(ssl, NULL);
    *alert = SSL_AD_UNRECOGNIZED_NAME;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

bool stand_in_was_misnamed(const SSL *ssl)
{
    return !SSL_get_app_data(ssl);
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_len,
                           const unsigned char *offered, unsigned len, void *context)
{
    (void)ssl, (void)context;
    static const unsigned char ours[] = "\x08http/1.1\x08http/1.0";
    return len && SSL_select_next_proto((unsigned char **)chosen, chosen_len, ours, sizeof ours - 1,
                                        offered, len) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool configure(SSL_CTX *context)
{
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET |
                                     SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_tlsext_servername_callback(context, check_name);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
           SSL_CTX_set_num_tickets(context, 0) && SSL_CTX_set_ciphersuites(context, SUITES) &&
           SSL_CTX_set_cipher_list(context, OLDER_SUITES);
}

struct stand_in *stand_in_new(struct bytes key, struct bytes certificate)
{
    AUTO_BUF der = buf_with_max(ROOTS_MAX);
    if (!key.len || !certificate.len || !roots_next(&certificate, &der))
        return NULL;
    const unsigned char *key_at = (const unsigned char *)key.data;
    const unsigned char *certificate_at = (const unsigned char *)der.data;
    AUTO_FREE struct stand_in *made = mem_alloc(sizeof *made);
    made->authority.key = d2i_PrivateKey(EVP_PKEY_EC, NULL, &key_at, (long)key.len);
    made->authority.certificate = d2i_X509(NULL, &certificate_at, (long)der.len);
    made->key = certificates_new_key();
    made->context = SSL_CTX_new(TLS_server_method());
    bool good = made->authority.key && made->authority.certificate && made->key && made->context &&
                configure(made->context);
    return good ? mem_take(&made) : NULL;
}

static X509 *certificate_for(struct stand_in *stand_in, const struct target *target)
{
    for (size_t i = 0; i < ISSUED_MAX; i++)
        if (strcmp(stand_in->issued[i].host, target->host) == 0)
            return stand_in->issued[i].certificate;
    X509 *made = certificates_new_server(&stand_in->authority, stand_in->key, target);
    if (!made)
        return NULL;
    struct issued *oldest = &stand_in->issued[stand_in->issued_count++ % ISSUED_MAX];
    X509_free(oldest->certificate);
    memcpy(oldest->host, target->host, sizeof oldest->host);
    return oldest->certificate = made;
}

SSL *stand_in_accept(struct stand_in *stand_in, const struct target *target)
{
    X509 *certificate = certificate_for(stand_in, target);
    SSL *ssl = certificate ? SSL_new(stand_in->context) : NULL;
    if (!ssl || !SSL_use_cert_and_key(ssl, certificate, stand_in->key, NULL, 1) ||
        !SSL_set_app_data(ssl, (void *)target)) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_accept_state(ssl);
    return ssl;
}
