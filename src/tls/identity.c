#include "tls/identity.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

static void close_bio(BIO **bio)
{
    BIO_free(*bio);
}

static BIO *reader_of(struct bytes pem)
{
    return BIO_new_mem_buf(pem.len ? pem.data : "", (int)pem.len);
}

static const char *last_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    return reason ? reason : "OpenSSL gives no reason";
}

static int use_leaf(SSL_CTX *context, X509 *leaf, struct err *err)
{
    if (X509_cmp_current_time(X509_get0_notAfter(leaf)) < 0)
        return err_set(err, -EINVAL, "server.tls_cert: the certificate has expired");
    if (!SSL_CTX_use_certificate(context, leaf))
        return err_set(err, -EINVAL, "server.tls_cert: can't use the certificate: %s",
                       last_reason());
    return 0;
}

static int use_chain(SSL_CTX *context, struct bytes pem, struct err *err)
{
    CLEANUP(close_bio) BIO *reader = reader_of(pem);
    X509 *next = PEM_read_bio_X509_AUX(reader, NULL, NULL, NULL);
    if (!next)
        return err_set(err, -EINVAL, "server.tls_cert: the file holds no whole certificate in PEM");
    int rc = use_leaf(context, next, err);
    X509_free(next);
    while (rc == 0 && (next = PEM_read_bio_X509(reader, NULL, NULL, NULL))) {
        if (!SSL_CTX_add1_chain_cert(context, next))
            rc = err_set(err, -EINVAL, "server.tls_cert: can't use its chain: %s", last_reason());
        X509_free(next);
    }
    /* As when the file is read while it is being written. */
    if (rc == 0 && ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return err_set(err, -EINVAL, "server.tls_cert: a certificate of its chain is damaged");
    return rc;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): OpenSSL's signature */
static int note_asked(char *password, int size, int writing, void *asked)
{
    (void)password, (void)size, (void)writing;
    *(bool *)asked = true;
    return -1;
}

static int use_key(SSL_CTX *context, struct bytes pem, struct err *err)
{
    CLEANUP(close_bio) BIO *reader = reader_of(pem);
    bool encrypted = false;
    EVP_PKEY *key = PEM_read_bio_PrivateKey(reader, NULL, note_asked, &encrypted);
    if (!key)
        return err_set(err, -EINVAL, "server.tls_key: %s",
                       encrypted ? "the key needs a password; give one that has none"
                                 : "the file holds no private key in PEM");
    bool matches = X509_check_private_key(SSL_CTX_get0_certificate(context), key) &&
                   SSL_CTX_use_PrivateKey(context, key);
    EVP_PKEY_free(key);
    return matches ? 0
                   : err_set(err, -EINVAL,
                             "server.tls_key is not the key of the first certificate in "
                             "server.tls_cert");
}

SSL_CTX *identity_context_new(struct bytes chain_pem, struct bytes key_pem, struct err *err)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20")) {
        err_set(err, -EIO, "set up TLS: %s", last_reason());
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_security_level(context, 2);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    if (use_chain(context, chain_pem, err) == 0 && use_key(context, key_pem, err) == 0)
        return context;
    SSL_CTX_free(context);
    return NULL;
}

static bool shares_a_name(X509 *peer, const X509 *own)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(own, NID_subject_alt_name, NULL, NULL);
    bool shares = false;
    for (int i = 0; i < sk_GENERAL_NAME_num(names) && !shares; i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        shares = name->type == GEN_DNS &&
                 X509_check_host(peer, (const char *)ASN1_STRING_get0_data(name->d.dNSName),
                                 (size_t)ASN1_STRING_length(name->d.dNSName),
                                 X509_CHECK_FLAG_NO_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT,
                                 NULL) == 1;
    }
    GENERAL_NAMES_free(names);
    return shares;
}

static int judge_fellow(int passed, X509_STORE_CTX *check)
{
    if (passed || X509_STORE_CTX_get_error(check) != X509_V_ERR_IP_ADDRESS_MISMATCH)
        return passed;
    const SSL *connection = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());
    const X509 *own = SSL_get_app_data(connection);
    X509 *peer = X509_STORE_CTX_get0_cert(check);
    if (X509_cmp(peer, own) != 0 && !shares_a_name(peer, own))
        return 0;
    X509_STORE_CTX_set_error(check, X509_V_OK);
    return 1;
}

void identity_accept_fellow(SSL *connection, SSL_CTX *own)
{
    SSL_set_app_data(connection, SSL_CTX_get0_certificate(own));
    SSL_set_verify(connection, SSL_VERIFY_PEER, judge_fellow);
}
