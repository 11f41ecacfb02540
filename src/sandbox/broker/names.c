#include "sandbox/broker/names.h"

#include "base/text.h"
#include "policy/hosts.h"
#include "sandbox/broker/requests.h"

#include <ctype.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/utsname.h>

enum { NAMES_MAX = 4096 };

struct name {
    uint32_t stand_in;
    char *text;
};

struct names {
    const struct broker_config *config;
    struct name *known; /* the policy's own, and then a ring of those that the run has asked for */
    size_t listed, asked;
};

static size_t count_known(const struct names *names)
{
    return names->listed + (names->asked < NAMES_MAX ? names->asked : NAMES_MAX);
}

const char *names_find(const struct names *names, uint32_t stand_in)
{
    for (size_t i = 0; i < count_known(names); i++)
        if (names->known[i].stand_in == stand_in)
            return names->known[i].text;
    return NULL;
}

/* FNV-1a. A run that makes two names collide misleads only itself. */
static uint32_t hash_of(const char *name)
{
    uint32_t hash = 2166136261U;
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 16777619U;
    return hash;
}

/* Returns whether the name has it already. */
static bool choose_stand_in(const struct names *names, const char *name, uint32_t *stand_in)
{
    for (uint32_t hash = hash_of(name);; hash++) {
        *stand_in = STAND_IN_FIRST | (hash & ~STAND_IN_MASK);
        const char *owner = names_find(names, *stand_in);
        if (!owner || strcmp(owner, name) == 0)
            return owner != NULL;
    }
}

static void keep(struct names *names, size_t slot, uint32_t stand_in, const char *name)
{
    if (slot < count_known(names))
        free(names->known[slot].text);
    else
        names->known = mem_resize(names->known, slot + 1, sizeof *names->known);
    names->known[slot] = (struct name){stand_in, mem_strdup(name)};
}

struct names *names_new(const struct broker_config *config)
{
    struct names *names = mem_alloc(sizeof *names);
    names->config = config;
    /* So that their addresses work in a copy of a session, which has resolved nothing itself. */
    for (size_t i = 0; i < config->destinations->count && names->listed < NAMES_MAX; i++) {
        const char *entry = config->destinations->items[i];
        AUTO_FREE char *name = mem_copy(entry, strcspn(entry, ":"));
        uint32_t stand_in;
        if (host_is_name(name) && !choose_stand_in(names, name, &stand_in)) {
            keep(names, names->listed, stand_in, name);
            names->listed++;
        }
    }
    return names;
}

/* Returns whether it is new. */
static bool admit(struct names *names, const char *name, uint32_t *stand_in)
{
    if (choose_stand_in(names, name, stand_in))
        return false;
    keep(names, names->listed + names->asked % NAMES_MAX, *stand_in, name);
    names->asked++;
    return true;
}

static uint32_t stand_in_for(struct names *names, const char *name)
{
    uint32_t stand_in;
    if (admit(names, name, &stand_in))
        names->config->named(names->config->context, name);
    return stand_in;
}

void names_learn(struct names *names, const char *name)
{
    uint32_t stand_in;
    if (host_is_name(name))
        admit(names, name, &stand_in);
}

static bool is_allowed(const struct names *names, const char *name, bool by_any)
{
    const struct strlist *allowed = names->config->destinations;
    for (size_t i = 0; i < allowed->count; i++)
        if (strcmp(allowed->items[i], "any") == 0 ? by_any
                                                  : host_covers_name(allowed->items[i], name))
            return true;
    return false;
}

static bool is_this_machine(const char *name)
{
    struct utsname machine;
    return strcmp(name, "localhost") == 0 ||
           (uname(&machine) == 0 && strcasecmp(name, machine.nodename) == 0);
}

uint32_t names_resolve(struct names *names, const char *asked, bool tell)
{
    char name[RESOLVE_NAME_SIZE] = "";
    size_t len = strlen(asked) - text_ends(asked, ".");
    for (size_t i = 0; i < len && len < sizeof name; i++)
        name[i] = (char)tolower((unsigned char)asked[i]);
    if (!host_is_name(name))
        return 0;
    bool is_local = text_ends(name, ".localhost");
    if (is_this_machine(name))
        return INADDR_LOOPBACK;
    if (is_allowed(names, name, !is_local))
        return stand_in_for(names, name);
    if (is_local)
        return INADDR_LOOPBACK;
    if (tell)
        names->config->denied(names->config->context, "network", name);
    return 0;
}

long broker_resolve(struct call *call)
{
    if (!call->names)
        return -ENOTTY;
    struct resolve_request request;
    int rc = call_read(call, call->args[2], &request, sizeof request);
    if (rc < 0)
        return rc;
    request.name[sizeof request.name - 1] = '\0';
    request.address = htonl(names_resolve(call->names, request.name, true));
    return call_write(call, call->args[2], &request.address, sizeof request.address);
}
