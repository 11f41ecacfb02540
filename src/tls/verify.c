#include "tls/verify.h"

#include "egress/ip.h"
#include "egress/roots.h"

#include <openssl/x509v3.h>
#include <string.h>

static bool mentions(const struct buf *der, const X509_NAME *name)
{
    const unsigned char *encoded;
    size_t len;
    return X509_NAME_get0_der(name, &encoded, &len) && memmem(der->data, der->len, encoded, len);
}

static bool may_vouch_for(const struct buf *der, STACK_OF(X509) * chain)
{
    for (int i = 0; i < sk_X509_num(chain); i++)
        if (mentions(der, X509_get_issuer_name(sk_X509_value(chain, i))))
            return true;
    return false;
}

/* To parse all of a system's authorities takes longer than a whole run. Only those that the
 * server's chain names are parsed, and then OpenSSL judges as it always does. */
static int verify_chain(X509_STORE_CTX *check, void *context)
{
    AUTO_BUF der = buf_with_max(ROOTS_MAX);
    for (struct bytes rest = *(struct bytes *)context; roots_next(&rest, &der);) {
        if (!may_vouch_for(&der, X509_STORE_CTX_get0_untrusted(check)))
            continue;
        const unsigned char *start = (const unsigned char *)der.data;
        X509 *root = d2i_X509(NULL, &start, (long)der.len);
        if (root)
            X509_STORE_add_cert(X509_STORE_CTX_get0_store(check), root);
        X509_free(root);
    }
    return X509_verify_cert(check) > 0;
}

SSL_CTX *verify_context_new(struct bytes roots)
{
    static const unsigned char protocols[] = "\x08http/1.1";
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        SSL_CTX_set_alpn_protos(context, protocols, sizeof protocols - 1) != 0) {
        SSL_CTX_free(context);
        return NULL;
    }
    struct bytes *kept = mem_alloc(sizeof *kept);
    *kept = roots;
    SSL_CTX_set_cert_verify_callback(context, verify_chain, kept);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_security_level(context, 2);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    X509_VERIFY_PARAM *checks = SSL_CTX_get0_param(context);
    /* An authority that the user lists need not be a root. */
    X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
                                                X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    return context;
}

SSL *verify_connection_new(SSL_CTX *context, const char *host)
{
    SSL *ssl = SSL_new(context);
    struct ip address;
    bool good = ssl && (ip_parse(host, &address)
                            ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host)
                            : X509_VERIFY_PARAM_set1_host(SSL_get0_param(ssl), host, 0) &&
                                  SSL_set_tlsext_host_name(ssl, host));
    if (!good) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_connect_state(ssl);
    return ssl;
}
