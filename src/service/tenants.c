#include "service/tenants.h"

#include "base/clock.h"
#include "server/state.h"
#include "session/session.h"

#include <sodium.h>
#include <string.h>

static bool same_name(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static struct tenant *find_or_add(struct server *server, const struct tenant_config *config)
{
    struct tenant **place = &server->tenants;
    for (; *place; place = &(*place)->next)
        if (same_name((*place)->name, config->name))
            return *place;
    struct tenant *tenant = *place = mem_alloc(sizeof *tenant);
    tenant->server = server;
    tenant->name = mem_strdup(config->name);
    tenant->allowance = (double)config->quota.runs_per_minute;
    tenant->allowance_ms = clock_ms();
    TAILQ_INIT(&tenant->queue);
    return tenant;
}

void tenants_update(struct server *server)
{
    for (struct tenant *tenant = server->tenants; tenant; tenant = tenant->next)
        tenant->config = NULL;
    for (size_t i = 0; i < server->config.tenant_count; i++) {
        struct tenant *tenant = find_or_add(server, &server->config.tenants[i]);
        tenant->config = &server->config.tenants[i];
        tenant->quota = tenant->config->quota;
    }
    for (struct tenant *tenant = server->tenants; tenant; tenant = tenant->next)
        if (!tenant->config)
            session_close_tenant(server->engine, tenant->name);
}

void tenants_free(struct server *server)
{
    while (server->tenants) {
        struct tenant *tenant = server->tenants;
        server->tenants = tenant->next;
        free(tenant->name);
        free(tenant->early_cancels);
        free(tenant);
    }
}

struct tenant *tenant_by_name(const struct server *server, const char *name)
{
    for (struct tenant *tenant = server->tenants; tenant; tenant = tenant->next)
        if (tenant->config && same_name(tenant->name, name))
            return tenant;
    return NULL;
}

static bool hash_bearer(const char *authorization, char hash[CODEC_SHA256_SIZE])
{
    if (!authorization || strncasecmp(authorization, "Bearer ", 7) != 0)
        return false;
    const char *token = authorization + 7;
    codec_sha256(hash, bytes_of(token + strspn(token, " ")));
    return true;
}

/* Every hash is compared in full, so the time taken says nothing of which came close. */
static bool has_hash(const struct strlist *hashes, const char *hash)
{
    bool found = false;
    for (size_t i = 0; i < hashes->count; i++)
        found |= sodium_memcmp(hashes->items[i], hash, CODEC_SHA256_SIZE - 1) == 0;
    return found;
}

bool tenant_token_matches(const struct strlist *hashes, const char *authorization)
{
    char hash[CODEC_SHA256_SIZE];
    return hash_bearer(authorization, hash) && has_hash(hashes, hash);
}

struct tenant *tenant_authenticate(const struct server *server, const char *authorization)
{
    if (!server->config.has_tokens)
        return tenant_by_name(server, NULL);
    char hash[CODEC_SHA256_SIZE];
    if (!hash_bearer(authorization, hash))
        return NULL;
    struct tenant *found = NULL;
    for (struct tenant *tenant = server->tenants; tenant; tenant = tenant->next)
        if (tenant->config && has_hash(&tenant->config->token_hashes, hash))
            found = tenant;
    return found;
}
