#include "tls/certificates.h"

#include "base/codec.h"
#include "base/text.h"
#include "policy/hosts.h"

#include <openssl/x509v3.h>
#include <sodium.h>
#include <string.h>

enum { AUTHORITY_DAYS = 3650, SERVER_DAYS = 365 };

#define NO_ADDRESS ",excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::"
#define NO_NAME ",permitted;DNS:invalid"
#define ONE_IPV4 "255.255.255.255"
#define ONE_IPV6 "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"

/* As openssl.cnf would spell it. One with a NULL value is left out. */
struct extension {
    int nid;
    const char *value;
};

struct order {
    const char *field, *name; /* of its subject */
    int days;
    const struct extension *extensions; /* ends with a zero */
};

EVP_PKEY *certificates_new_key(void)
{
    return EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
}

static bool extend(X509 *made, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, made, NULL, NULL, 0);
    bool good = true;
    for (const struct extension *each = extensions; good && each->nid; each++) {
        if (!each->value)
            continue;
        X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, each->nid, each->value);
        good = extension && X509_add_ext(made, extension, -1);
        X509_EXTENSION_free(extension);
    }
    return good;
}

/* An issuer with no certificate signs its own. */
static X509 *issue(const struct identity *issuer, EVP_PKEY *key, const struct order *order)
{
    X509 *made = X509_new(), *signer = issuer->certificate ? issuer->certificate : made;
    uint64_t serial;
    randombytes_buf(&serial, sizeof serial);
    bool good = made && X509_set_version(made, X509_VERSION_3) &&
                ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
                X509_time_adj_ex(X509_getm_notBefore(made), -1, 0, NULL) &&
                X509_time_adj_ex(X509_getm_notAfter(made), order->days, 0, NULL) &&
                X509_NAME_add_entry_by_txt(X509_get_subject_name(made), order->field, MBSTRING_ASC,
                                           (const unsigned char *)order->name, -1, -1, 0) &&
                X509_set_issuer_name(made, X509_get_subject_name(signer)) &&
                X509_set_pubkey(made, key) && extend(made, signer, order->extensions) &&
                X509_sign(made, issuer->key, EVP_sha256());
    if (!good)
        X509_free(made);
    return good ? made : NULL;
}

/* NULL if a host is `any`. A kind of name that no constraint mentions would be free. */
static char *constraints_for(const struct strlist *hosts)
{
    AUTO_STRLIST parts = {0};
    bool has_name = false, has_address = false;
    for (size_t i = 0; i < hosts->count; i++) {
        AUTO_FREE char *host = host_without_port(hosts->items[i]);
        struct target target;
        if (strcmp(host, "any") == 0)
            return NULL;
        if (!target_parse(bytes_of(text_starts(host, "*.") ? host + 2 : host), &target))
            continue;
        const char *mask = strchr(target.host, ':') ? ONE_IPV6 : ONE_IPV4;
        strlist_push(&parts, target.numeric ? mem_printf(",permitted;IP:%s/%s", target.host, mask)
                                            : mem_printf(",permitted;DNS:%s", target.host));
        *(target.numeric ? &has_address : &has_name) = true;
    }
    AUTO_FREE char *permitted = strlist_join(&parts, "");
    return mem_printf("critical%s%s%s", permitted, has_name ? "" : NO_NAME,
                      has_address ? "" : NO_ADDRESS);
}

X509 *certificates_new_authority(EVP_PKEY *key, const struct strlist *hosts)
{
    AUTO_FREE char *constraints = constraints_for(hosts);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign"},
        {NID_subject_key_identifier, "hash"},
        {NID_name_constraints, constraints},
        {0},
    };
    /* A restored session trusts two of ours, and must be able to tell them apart. */
    char uuid[CODEC_UUID_SIZE];
    codec_uuid(uuid);
    AUTO_FREE char *name = mem_printf("fumehood sandbox authority %.8s", uuid);
    return issue(&(struct identity){key}, key,
                 &(struct order){"CN", name, AUTHORITY_DAYS, extensions});
}

X509 *certificates_new_server(const struct identity *authority, EVP_PKEY *key,
                              const struct target *target)
{
    AUTO_FREE char *name = mem_printf("%s:%s", target->numeric ? "IP" : "DNS", target->host);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid"},
        {NID_subject_alt_name, name},
        {0},
    };
    return issue(authority, key, &(struct order){"O", "fumehood proxy", SERVER_DAYS, extensions});
}
