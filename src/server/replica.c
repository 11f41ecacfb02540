#include "server/replica.h"

#include "base/clock.h"
#include "base/text.h"

#include <sodium.h>
#include <string.h>
#include <time.h>

#define PASS_SCHEME "Fumehood-Replica "
#define SESSION_ID_MAX 256
#define BASE64 sodium_base64_VARIANT_URLSAFE_NO_PADDING

/* A pass is good for this long, on either side of its time: replicas' clocks differ. */
#define PASS_LIFE_SECONDS 120
/* Follows the seal in an id whose holder takes dated passes. Release 0.1 knows only undated ones,
 * and puts none of these in an id. */
#define TAKES_DATED '_'

struct replica {
    const struct service *service;
    union address address;
    uint64_t started_ms;
    uint64_t passes;
};

/* Encrypted as well as authenticated, so that tenants learn nothing of the network. */
struct place {
    uint8_t is_ipv6;
    uint8_t host[16];
    uint8_t port[2];
};

/* The tag doubles as the cipher's nonce, as in SIV. */
struct seal {
    uint8_t tag[17];
    uint8_t place[sizeof(struct place)];
};

#define PREFIX_LEN (sizeof(struct seal) / 3 * 4)
_Static_assert(sizeof(struct seal) % 3 == 0, "the prefix must be whole groups of base64");

/* `purpose` keeps the uses of the one key apart. */
static void sign(const struct replica *replica, const char *purpose, const char *tenant,
                 struct bytes message, uint8_t mac[crypto_auth_hmacsha256_BYTES])
{
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, service_config(replica->service)->replicas.key,
                                CONFIG_KEY_SIZE);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)purpose, strlen(purpose) + 1);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)tenant, strlen(tenant) + 1);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)message.data, message.len);
    crypto_auth_hmacsha256_final(&state, mac);
}

static void tag_place(const struct replica *replica, const struct tenant *tenant,
                      const struct place *place, struct seal *seal)
{
    uint8_t mac[crypto_auth_hmacsha256_BYTES];
    sign(replica, "tag", tenant_name(tenant), (struct bytes){(const char *)place, sizeof *place},
         mac);
    memcpy(seal->tag, mac, sizeof seal->tag);
}

static void mask_place(const struct replica *replica, const struct tenant *tenant,
                       const struct seal *seal, const void *from, void *to)
{
    uint8_t mask[crypto_auth_hmacsha256_BYTES];
    sign(replica, "mask", tenant_name(tenant),
         (struct bytes){(const char *)seal->tag, sizeof seal->tag}, mask);
    for (size_t i = 0; i < sizeof(struct place); i++)
        ((uint8_t *)to)[i] = ((const uint8_t *)from)[i] ^ mask[i];
}

static struct place place_of(union address address)
{
    struct place place = {.is_ipv6 = address.any.sa_family == AF_INET6};
    if (place.is_ipv6)
        memcpy(place.host, &address.in6.sin6_addr, sizeof address.in6.sin6_addr);
    else
        memcpy(place.host, &address.in.sin_addr, sizeof address.in.sin_addr);
    memcpy(place.port, address_port(&address), sizeof place.port);
    return place;
}

static union address address_of(const struct place *place)
{
    union address address;
    memset(&address, 0, sizeof address);
    address.any.sa_family = place->is_ipv6 ? AF_INET6 : AF_INET;
    if (place->is_ipv6)
        memcpy(&address.in6.sin6_addr, place->host, sizeof address.in6.sin6_addr);
    else
        memcpy(&address.in.sin_addr, place->host, sizeof address.in.sin_addr);
    memcpy(address_port(&address), place->port, sizeof place->port);
    return address;
}

int replica_check(const union address *address, const struct config *config, struct err *err)
{
    bool is_replica = address->any.sa_family != AF_UNSPEC;
    if (is_replica != (config->replicas.key_file != NULL))
        return err_set(err, -EINVAL, "--replica-address and replicas.key_file go together");
    if (!is_replica)
        return 0;
    if (!config->has_tokens)
        return err_set(err, -EINVAL, "replicas need tenants, with tokens");
    struct place place = place_of(*address);
    if (address->any.sa_family == AF_UNIX || sodium_is_zero(place.host, sizeof place.host) ||
        sodium_is_zero(place.port, 2))
        return err_set(
            err, -EINVAL,
            "--replica-address must be the HOST:PORT at which others reach this replica");
    return 0;
}

struct replica *replica_new(const union address *address, const struct service *service)
{
    if (address->any.sa_family == AF_UNSPEC)
        return NULL;
    struct replica *replica = mem_alloc(sizeof *replica);
    *replica = (struct replica){service, *address, clock_ms()};
    return replica;
}

char *replica_id_prefix(const struct replica *replica, const struct tenant *tenant)
{
    if (!replica)
        return NULL;
    struct place place = place_of(replica->address);
    struct seal seal;
    tag_place(replica, tenant, &place, &seal);
    mask_place(replica, tenant, &seal, &place, seal.place);
    char *prefix = mem_alloc(PREFIX_LEN + 2);
    sodium_bin2base64(prefix, PREFIX_LEN + 1, (uint8_t *)&seal, sizeof seal, BASE64);
    prefix[PREFIX_LEN] = TAKES_DATED;
    return prefix;
}

/* It goes into a header, so nothing else may be in it. */
static bool is_well_formed(const char *session_id)
{
    size_t len = strspn(session_id, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                    "0123456789-_.");
    return !session_id[len] && len > PREFIX_LEN && len <= SESSION_ID_MAX;
}

static bool open_id(const struct replica *replica, const struct tenant *tenant,
                    const char *session_id, struct place *place)
{
    struct seal seal, expected;
    if (!is_well_formed(session_id) || sodium_base642bin((uint8_t *)&seal, sizeof seal, session_id,
                                                         PREFIX_LEN, NULL, NULL, NULL, BASE64) != 0)
        return false;
    mask_place(replica, tenant, &seal, seal.place, place);
    tag_place(replica, tenant, place, &expected);
    return sodium_memcmp(seal.tag, expected.tag, sizeof seal.tag) == 0;
}

/* "Fumehood-Replica TENANT SESSION TIME MAC", in seconds since 1970. With no `time` it is undated.
 */
static char *make_pass(const struct replica *replica, const char *tenant, const char *session_id,
                       const char *time)
{
    uint8_t mac[crypto_auth_hmacsha256_BYTES];
    char hex[2 * sizeof mac + 1];
    AUTO_FREE char *claim = time ? mem_printf("%s %s", session_id, time) : mem_strdup(session_id);
    sign(replica, time ? "dated pass" : "pass", tenant, bytes_of(claim), mac);
    return mem_printf(PASS_SCHEME "%s %s %s", tenant, claim,
                      sodium_bin2hex(hex, sizeof hex, mac, sizeof mac));
}

char *replica_pass_for(struct replica *replica, const struct tenant *tenant, const char *session_id,
                       const char *holder, union address *address)
{
    struct place place;
    const char *prefix = holder ? holder : session_id;
    if (!replica || !is_well_formed(session_id) || !open_id(replica, tenant, prefix, &place))
        return NULL;
    struct place here = place_of(replica->address);
    if (memcmp(&place, &here, sizeof place) == 0)
        return NULL;
    *address = address_of(&place);
    replica->passes++;
    AUTO_FREE char *now = mem_printf("%lld", (long long)time(NULL));
    return make_pass(replica, tenant_name(tenant), session_id,
                     prefix[PREFIX_LEN] == TAKES_DATED ? now : NULL);
}

uint64_t replica_count_passes(const struct replica *replica)
{
    return replica ? replica->passes : 0;
}

/* NULL if it is still good. Only a replica that is yet to be upgraded makes an undated pass for a
 * session of ours. */
static const char *why_stale(const struct replica *replica, const char *made)
{
    uint64_t window_ms = service_config(replica->service)->replicas.upgrade_window_ms;
    if (!made)
        return clock_ms() - replica->started_ms < window_ms
                   ? NULL
                   : "the pass is from an older replica, and replicas.upgrade_window is over";
    long long at = strtoll(made, NULL, 10), now = time(NULL);
    return at >= now - PASS_LIFE_SECONDS && at <= now + PASS_LIFE_SECONDS
               ? NULL
               : "the pass has expired, or the replicas' clocks differ by more than two minutes";
}

struct tenant *replica_authenticate(const struct replica *replica, const char *authorization,
                                    char **session_id, const char **why)
{
    if (!replica || !authorization || !text_starts(authorization, PASS_SCHEME))
        return NULL;
    AUTO_FREE char *copy = mem_strdup(authorization + strlen(PASS_SCHEME));
    char *rest = copy;
    const char *name = strsep(&rest, " "), *id = strsep(&rest, " ");
    if (!rest)
        return NULL;
    const char *made = strchr(rest, ' ') ? strsep(&rest, " ") : NULL;
    AUTO_FREE char *expected = make_pass(replica, name, id, made);
    size_t len = strlen(expected);
    if (len != strlen(authorization) || sodium_memcmp(expected, authorization, len) != 0)
        return NULL;
    const char *stale = why_stale(replica, made);
    if (stale) {
        *why = stale;
        return NULL;
    }
    *session_id = mem_strdup(id);
    return service_tenant(replica->service, name);
}
