#include "egress/ip.h"

#include "sandbox/broker/loopback_names.h"

#include <arpa/inet.h>
#include <string.h>

enum { V4_OFFSET = 12, ALL_BITS = 128, V4_BITS = 32 };

static const struct ip v4_prefix = {{[10] = 0xff, [11] = 0xff}};

/* After IANA's special-purpose address registries. The first match counts. */
static const struct {
    const char *range;
    enum ip_kind kind;
} kinds[] = {
    {"169.254.169.254", IP_METADATA},
    {"100.100.100.200", IP_METADATA}, /* Alibaba */
    {"168.63.129.16", IP_METADATA},   /* Azure's, which looks public */
    {"fd00:ec2::254", IP_METADATA},
    {"0.0.0.0/8", IP_LOOPBACK}, /* Linux connects 0.0.0.0 to the host itself */
    {"127.0.0.0/8", IP_LOOPBACK},
    {"::/127", IP_LOOPBACK},
    {"10.0.0.0/8", IP_PRIVATE},
    {"100.64.0.0/10", IP_PRIVATE},
    {"172.16.0.0/12", IP_PRIVATE},
    {"192.168.0.0/16", IP_PRIVATE},
    {"fc00::/7", IP_PRIVATE},
    {"fec0::/10", IP_PRIVATE},
    {"169.254.0.0/16", IP_LINK_LOCAL},
    {"fe80::/10", IP_LINK_LOCAL},
    {"192.0.0.0/24", IP_RESERVED},
    {"192.0.2.0/24", IP_RESERVED},
    {"192.88.99.0/24", IP_RESERVED},
    {"198.18.0.0/15", IP_RESERVED},
    {"198.51.100.0/24", IP_RESERVED},
    {"203.0.113.0/24", IP_RESERVED},
    {"224.0.0.0/3", IP_RESERVED},
    {"2001::/23", IP_RESERVED}, /* with Teredo, which wraps any IPv4 address */
    {"2001:db8::/32", IP_RESERVED},
    {"3fff::/20", IP_RESERVED},
    {"0.0.0.0/0", IP_PUBLIC},
    {"2000::/3", IP_PUBLIC},
};

/* IPv6 ranges that carry an IPv4 address, and where. */
static const struct {
    const char *range;
    size_t offset;
} gateways[] = {
    {"64:ff9b::/96", V4_OFFSET}, /* NAT64 */
    {"2002::/16", 2},            /* 6to4 */
};

static struct ip from_v4(const void *four_bytes)
{
    struct ip address = v4_prefix;
    memcpy(address.bytes + V4_OFFSET, four_bytes, 4);
    return address;
}

bool ip_parse(const char *text, struct ip *out)
{
    if (strchr(text, ':'))
        return inet_pton(AF_INET6, text, out->bytes) == 1;
    /* inet_aton() would pass over whatever follows a space. */
    struct in_addr v4;
    if (text[strspn(text, "0123456789abcdefABCDEFxX.")] || !inet_aton(text, &v4))
        return false;
    *out = from_v4(&v4);
    return true;
}

static bool ip_is_v4(const struct ip *address)
{
    return memcmp(address->bytes, v4_prefix.bytes, V4_OFFSET) == 0;
}

const char *ip_text(char out[IP_TEXT_SIZE], const struct ip *address)
{
    if (ip_is_v4(address))
        inet_ntop(AF_INET, address->bytes + V4_OFFSET, out, IP_TEXT_SIZE);
    else
        inet_ntop(AF_INET6, address->bytes, out, IP_TEXT_SIZE);
    return out;
}

bool ip_from_socket(const struct sockaddr *socket, struct ip *out)
{
    if (socket->sa_family == AF_INET)
        *out = from_v4(&((const struct sockaddr_in *)socket)->sin_addr);
    else if (socket->sa_family == AF_INET6)
        memcpy(out->bytes, &((const struct sockaddr_in6 *)socket)->sin6_addr, sizeof out->bytes);
    else
        return false;
    return true;
}

static bool parse_range(const char *range, struct ip *base, size_t *bits)
{
    size_t len = strcspn(range, "/");
    char text[IP_TEXT_SIZE] = "";
    if (len >= sizeof text)
        return false;
    memcpy(text, range, len);
    if (!ip_parse(text, base))
        return false;
    *bits = ALL_BITS;
    if (!range[len])
        return true;
    const char *digits = range + len + 1;
    size_t count = strspn(digits, "0123456789");
    if (count == 0 || count > 3 || digits[count])
        return false;
    *bits = strtoul(digits, NULL, 10) + (strchr(text, ':') ? 0 : ALL_BITS - V4_BITS);
    return *bits <= ALL_BITS;
}

static bool within(const struct ip *address, const char *range)
{
    struct ip base;
    size_t bits;
    if (!parse_range(range, &base, &bits))
        return false;
    /* ::/0 is every IPv6 address, though our form of IPv4 lies inside it. */
    if (ip_is_v4(address) && bits < ALL_BITS - V4_BITS)
        return false;
    size_t whole = bits / 8;
    return memcmp(address->bytes, base.bytes, whole) == 0 &&
           (bits % 8 == 0 || (address->bytes[whole] ^ base.bytes[whole]) >> (8 - bits % 8) == 0);
}

static struct ip unwrapped(const struct ip *address)
{
    for (size_t i = 0; i < COUNT_OF(gateways); i++)
        if (within(address, gateways[i].range))
            return from_v4(address->bytes + gateways[i].offset);
    return *address;
}

enum ip_kind ip_kind(const struct ip *address)
{
    struct ip real = unwrapped(address);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (within(&real, kinds[i].range))
            return kinds[i].kind;
    return IP_RESERVED;
}

bool ip_listed(const struct ip *address, const struct strlist *ranges)
{
    for (size_t i = 0; i < ranges->count; i++)
        if (within(address, ranges->items[i]))
            return true;
    return false;
}

bool ip_allowed(const struct ip *address, const struct strlist *allow_private,
                const struct strlist *own)
{
    struct ip real = unwrapped(address);
    if (within(&real, LOOPBACK_RANGE))
        return false;
    return ip_listed(address, allow_private) ||
           (ip_kind(address) == IP_PUBLIC && !ip_listed(&real, own));
}
