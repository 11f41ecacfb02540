/* A destination, parsed once into the one form that is matched, resolved and recorded. */
#pragma once

#include "base/buf.h"
#include "egress/ip.h"

#define TARGET_HOST_SIZE 254
#define TARGET_TEXT_SIZE (TARGET_HOST_SIZE + sizeof "[]:65535")

struct target {
    /* A lower-case name with no final dot, or an address in its usual spelling. */
    char host[TARGET_HOST_SIZE];
    uint16_t port; /* 0 if none was given */
    bool numeric;
    struct ip address; /* if numeric */
};

/* The parts of SCHEME://USERINFO@AUTHORITY/REST. Those that it lacks have NULL data. */
struct url {
    struct bytes scheme;
    struct bytes userinfo;
    struct bytes authority;
    struct bytes rest; /* from the first '/', '?' or '#' */
};

/* HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. */
bool target_parse(struct bytes authority, struct target *out);
/* HOST:PORT, or [IPV6]:PORT. Returns `out`. */
const char *target_text(char out[TARGET_TEXT_SIZE], const struct target *target);
/* Does `authority`, as a Host field has it, name this host, and no other port? */
bool target_is_named(const struct target *target, struct bytes authority);
/* Is it the name `domain`, or one below it? */
bool target_within(const struct target *target, const char *domain);

/* Is it localhost, a name below that, or a loopback address? */
bool target_is_loopback(const struct target *target);

bool url_split(struct bytes text, struct url *out);
/* Where an http or https URL leads. */
bool url_target(const struct url *url, struct target *out);

enum match { MATCH_NONE, MATCH_ANY, MATCH_NAMED };

/* What the entries of network.allow say of `target`. */
enum match target_match(const struct target *target, const struct strlist *allow);
/* The same for one entry, which stands for every port if it names none. */
bool target_match_any_port(const struct target *target, const char *entry);
/* Does an entry name the host itself, as localhost or a loopback address, on any port? */
bool target_list_names_loopback(const struct strlist *allow);
