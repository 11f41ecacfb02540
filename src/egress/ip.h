/* IP addresses, and which of them a run may reach. Pure functions. */
#pragma once

#include "base/strlist.h"

#include <netinet/in.h>

#define IP_TEXT_SIZE INET6_ADDRSTRLEN

/* IPv4 is held as ::ffff:A.B.C.D, so that both spellings are one address. */
struct ip {
    uint8_t bytes[16];
};

enum ip_kind {
    IP_PUBLIC,
    IP_LOOPBACK,
    IP_PRIVATE,
    IP_LINK_LOCAL,
    IP_METADATA,
    IP_RESERVED,
};

/* IPv6, or IPv4 in any spelling that a C library reads: 127.1, 0x7f.0.0.1, 2130706433. */
bool ip_parse(const char *text, struct ip *out);
/* The usual spelling. Returns `out`. */
const char *ip_text(char out[IP_TEXT_SIZE], const struct ip *address);
bool ip_from_socket(const struct sockaddr *socket, struct ip *out);

/* An IPv6 address that a gateway turns into an IPv4 one is of that one's kind. */
enum ip_kind ip_kind(const struct ip *address);
/* `ranges` holds ADDRESS or ADDRESS/BITS. An entry that is neither holds nothing. */
bool ip_listed(const struct ip *address, const struct strlist *ranges);
/* Is it public and none of the host's `own`, or else listed in `allow_private`? Never where
 * runs at the landlock level listen. */
bool ip_allowed(const struct ip *address, const struct strlist *allow_private,
                const struct strlist *own);
