#include "service/config_keys.h"

#include "base/text.h"
#include "policy/spelling.h"

#include <string.h>

#define HEX_DIGITS "0123456789abcdef"

enum { MAY_BE_ZERO = 1 << 0, MAY_BE_UNLIMITED = 1 << 1 };

struct key {
    const char *section; /* NULL ends a table */
    const char *name;
    int (*read)(const char *text, void *field, struct err *err);
    size_t offset;
    unsigned range;
};

static int read_count(const char *text, void *field, struct err *err)
{
    return policy_parse_count(text, field, err);
}

static int read_size(const char *text, void *field, struct err *err)
{
    return policy_parse_size(text, field, err);
}

static int read_duration(const char *text, void *field, struct err *err)
{
    return policy_parse_duration(text, field, err);
}

static int read_mode(const char *text, void *field, struct err *err)
{
    size_t digits = strspn(text, "01234567");
    uint64_t mode = strtoull(text, NULL, 8);
    if (digits < 3 || text[digits] || mode > 0777)
        return err_set(err, -EINVAL, "'%s' is not a mode such as 0660", text);
    *(uint64_t *)field = mode;
    return 0;
}

static int read_switch(const char *text, void *field, struct err *err)
{
    return policy_parse_switch(text, field, err);
}

static int read_fate(const char *text, void *field, struct err *err)
{
    if (!(*(bool *)field = spelling_same(text, "pause")) && !spelling_same(text, "close"))
        return err_set(err, -EINVAL, "'%s' is neither close nor pause", text);
    return 0;
}

static int read_path(const char *text, void *field, struct err *err)
{
    (void)err;
    free(*(char **)field);
    *(char **)field = mem_strdup(text);
    return 0;
}

/* The message never repeats the value: it may be the token itself, pasted by mistake. */
static int read_hash(const char *text, void *field, struct err *err)
{
    AUTO_FREE char *hash = text_lower(mem_strdup(text));
    if (strlen(hash) != CODEC_SHA256_SIZE - 1 || hash[strspn(hash, HEX_DIGITS)])
        return err_set(
            err, -EINVAL,
            "give the 64 hexadecimal digits that `fumehood token` prints, not the token");
    strlist_add_unique(field, hash);
    return 0;
}

static int read_origin(const char *text, void *field, struct err *err)
{
    const char *host = strstr(text, "://");
    if (!host || !host[3] || strpbrk(host + 3, "/*"))
        return err_set(err, -EINVAL, "'%s' is not an origin such as https://example.com", text);
    strlist_push(field, text_lower(mem_strdup(text)));
    return 0;
}

#define AT(field) offsetof(struct config, field)
static const struct key server_keys[] = {
    {"server", "max_concurrent", read_count, AT(max_concurrent)},
    {"server", "max_spares", read_count, AT(max_spares)},
    {"server", "spare_idle", read_duration, AT(spare_idle_ms), MAY_BE_UNLIMITED},
    {"server", "max_connections", read_count, AT(connections.max)},
    {"server", "max_body", read_size, AT(max_body_bytes)},
    {"server", "client_timeout", read_duration, AT(connections.client_timeout_ms)},
    {"server", "idle_timeout", read_duration, AT(connections.idle_timeout_ms), MAY_BE_UNLIMITED},
    {"server", "socket_mode", read_mode, AT(socket_mode)},
    {"server", "tls_cert", read_path, AT(tls.cert)},
    {"server", "tls_key", read_path, AT(tls.key)},
    {"server", "allowed_origins", read_origin, AT(allowed_origins)},
    {"server", "metrics_token_sha256", read_hash, AT(metrics_token_hashes)},
    {"server", "e2b", read_switch, AT(e2b)},
    {"server", "e2b_public_ports", read_switch, AT(e2b_public_ports)},
    {"rotate", "after", read_duration, AT(rotate.after_ms), MAY_BE_UNLIMITED},
    {"rotate", "runs", read_count, AT(rotate.runs), MAY_BE_UNLIMITED},
    {"drain", "delay", read_duration, AT(drain.delay_ms), MAY_BE_ZERO},
    {"drain", "timeout", read_duration, AT(drain.timeout_ms), MAY_BE_UNLIMITED},
    {"sessions", "max", read_count, AT(sessions.max), MAY_BE_ZERO},
    {"sessions", "idle", read_duration, AT(sessions.idle_ms), MAY_BE_UNLIMITED},
    {"sessions", "age", read_duration, AT(sessions.age_ms), MAY_BE_UNLIMITED},
    {"sessions", "on_idle", read_fate, AT(sessions.pause_on_idle)},
    {"sessions", "on_shutdown", read_fate, AT(sessions.pause_on_shutdown)},
    {"sessions", "max_paused", read_count, AT(sessions.max_paused), MAY_BE_ZERO},
    {"sessions", "paused_age", read_duration, AT(sessions.paused_age_ms), MAY_BE_UNLIMITED},
    {"replicas", "key_file", read_path, AT(replicas.key_file)},
    {"replicas", "ca_file", read_path, AT(replicas.ca_file)},
    {"replicas", "upgrade_window", read_duration, AT(replicas.upgrade_window_ms), MAY_BE_ZERO},
    {0},
};
#undef AT

#define AT(field) offsetof(struct tenant_config, field)
static const struct key tenant_keys[] = {
    {"tenants", "token_sha256", read_hash, AT(token_hashes)},
    {"tenants", "max_concurrent", read_count, AT(quota.max_concurrent)},
    {"tenants", "max_queued", read_count, AT(quota.max_queued), MAY_BE_ZERO},
    {"tenants", "runs_per_minute", read_count, AT(quota.runs_per_minute), MAY_BE_UNLIMITED},
    {"tenants", "max_sessions", read_count, AT(quota.max_sessions), MAY_BE_ZERO},
    {"tenants", "max_buffered", read_size, AT(quota.max_buffered_bytes)},
    {"tenants", "policy"}, /* policy_load() reads it */
    {"tenants", "templates"},
    {0},
};
#undef AT

static int read_scalar(const struct key *key, const json_t *value, void *field, struct err *err)
{
    AUTO_FREE char *text = policy_scalar_text(value);
    if (!text)
        return err_set(err, -EINVAL, "give one value");
    if ((key->range & MAY_BE_UNLIMITED) && spelling_same(text, "unlimited")) {
        *(uint64_t *)field = UNLIMITED;
        return 0;
    }
    int rc = key->read(text, field, err);
    bool is_amount =
        key->read == read_count || key->read == read_size || key->read == read_duration;
    if (rc == 0 && is_amount && !*(uint64_t *)field && !(key->range & MAY_BE_ZERO))
        return err_set(err, -EINVAL, "it must be more than 0");
    return rc;
}

static int read_value(const struct key *key, const json_t *value, void *target, struct err *err)
{
    void *field = (char *)target + key->offset;
    if (!json_is_array(value) || (key->read != read_hash && key->read != read_origin))
        return read_scalar(key, value, field, err);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < json_array_size(value); i++)
        rc = read_scalar(key, json_array_get(value, i), field, err);
    return rc;
}

static int read_key(const struct key *keys, const char *section, const char *name,
                    const json_t *value, void *target, struct err *err)
{
    struct spelling spelling = {.typed = name};
    for (const struct key *key = keys; key->section; key++) {
        if (strcmp(key->section, section) != 0)
            continue;
        if (spelling_same(name, key->name))
            return key->read ? read_value(key, value, target, err) : 0;
        spelling_offer(&spelling, key->name);
    }
    return err_set(err, -EINVAL, "unknown key; the nearest is '%s'", spelling.nearest);
}

/* `label` is the section as a message names it. */
static int read_section(const struct document *document, const struct key *keys,
                        const char *section, const char *label, json_t *map, void *target,
                        struct err *err)
{
    if (!json_is_object(map) && !json_is_null(map)) {
        err_set(err, -EINVAL, "%s must be a map", label);
        return document_blame(document, map, NULL, err);
    }
    const char *name;
    json_t *value;
    json_object_foreach(map, name, value)
    {
        if (read_key(keys, section, name, value, target, err) < 0) {
            err_wrap(err, -EINVAL, "%s.%s", label, name);
            return document_blame(document, map, name, err);
        }
    }
    return 0;
}

/* The section that a top-level key names, alone or as in "rotate.after"; NULL for a policy key. */
static const char *section_of(const char *name)
{
    AUTO_FREE char *first = mem_copy(name, strcspn(name, "."));
    for (const struct key *key = server_keys; key->section; key++)
        if (spelling_same(first, key->section))
            return key->section;
    return NULL;
}

static int read_top_key(const struct document *document, const char *section, const char *name,
                        json_t *value, struct config *config, struct err *err)
{
    const char *dot = strchr(name, '.');
    if (!dot)
        return read_section(document, server_keys, section, section, value, config, err);
    if (read_key(server_keys, section, dot + 1, value, config, err) == 0)
        return 0;
    err_wrap(err, -EINVAL, "%s", name);
    return document_blame(document, document->root, name, err);
}

int config_keys_take(struct document *document, struct config *config, json_t *ours,
                     struct err *err)
{
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe(document->root, next, name, value)
    {
        const char *section = section_of(name);
        if (!section && !spelling_same(name, "tenants"))
            continue;
        if (!section && json_object_get(ours, "tenants")) {
            err_set(err, -EINVAL, "tenants is given twice");
            return document_blame(document, document->root, name, err);
        }
        int rc = section ? read_top_key(document, section, name, value, config, err) : 0;
        if (rc < 0)
            return rc;
        json_object_set(ours, section ? name : "tenants", value);
        json_object_del(document->root, name);
    }
    return 0;
}

int config_keys_read_tenant(const struct document *document, json_t *map,
                            struct tenant_config *tenant, struct err *err)
{
    AUTO_FREE char *label = mem_printf("tenants.%s", tenant->name);
    return read_section(document, tenant_keys, "tenants", label, map, tenant, err);
}
