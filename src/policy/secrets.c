#include "policy/secrets.h"

#include "base/text.h"
#include "http/parse.h"
#include "policy/hosts.h"
#include "policy/spelling.h"

#include <ctype.h>
#include <stddef.h>
#include <string.h>

#define AT(field) offsetof(struct secret_spec, field)

static char *secret_host(const char *text, const char *base_dir, struct err *err)
{
    AUTO_FREE char *host = host_pattern(text, base_dir, err);
    if (!text_same(host, "any"))
        return mem_take(&host);
    err_set(err, -EINVAL, "a secret for any host could be sent to anybody; name its hosts");
    return NULL;
}

static char *header_name(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    AUTO_FREE char *name = mem_strdup(text);
    char *at = name;
    for (; http_is_token_char(*at); at++)
        *at = (char)tolower((unsigned char)*at);
    if (at > name && !*at)
        return mem_take(&name);
    err_set(err, -EINVAL, "give a header's name alone, such as Authorization");
    return NULL;
}

/* Its error quotes nothing, since `from_env: $KEY` puts the value here. */
static char *variable(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    const char *at = text;
    while (isalnum((unsigned char)*at) || *at == '_')
        at++;
    if (at > text && !*at && !isdigit((unsigned char)*text))
        return mem_strdup(text);
    err_set(err, -EINVAL, "give the name of a variable, such as API_KEY, not its value");
    return NULL;
}

static const struct record_field fields[] = {
    {"hosts", AT(hosts), secret_host},
    {"headers", AT(headers), header_name},
    {"from_env", AT(from_env), variable, .single = true},
    {"from_file", AT(from_file), name_path, .single = true},
    {0},
};

const struct secret_spec *secrets_find(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->secret_count; i++)
        if (strcmp(policy->secrets[i].name, name) == 0)
            return &policy->secrets[i];
    return NULL;
}

bool secrets_use_variable(const struct policy *policy, const char *name)
{
    return strlist_has(&policy->secret_variables, name) || secrets_find(policy, name);
}

void secrets_keep_from(struct policy *policy, const struct policy *owner)
{
    for (size_t i = 0; i < owner->secret_count; i++) {
        const struct secret_spec *secret = &owner->secrets[i];
        if (secret->from_env)
            strlist_add_unique(&policy->secret_variables, secret->from_env);
        else
            strlist_add_unique(&policy->secret_files, secret->from_file);
    }
}

void secrets_seal(struct policy *policy)
{
    for (size_t i = 0; i < policy->secret_count; i++)
        if (!policy->secrets[i].from_env && !policy->secrets[i].from_file)
            policy->secrets[i].from_env = mem_strdup(policy->secrets[i].name);
    secrets_keep_from(policy, policy);
}

static void clear(struct policy *policy)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        free(policy->secrets[i].name);
        record_free(fields, &policy->secrets[i]);
    }
    free(mem_take(&policy->secrets));
    policy->secret_count = 0;
}

static void unshare(struct policy *policy)
{
    size_t size = policy->secret_count * sizeof *policy->secrets;
    if (!policy->secret_count)
        return;
    policy->secrets = memcpy(mem_alloc(size), policy->secrets, size);
    for (size_t i = 0; i < policy->secret_count; i++) {
        policy->secrets[i].name = mem_strdup(policy->secrets[i].name);
        record_unshare(fields, &policy->secrets[i]);
    }
}

/* A secret that is there already gains the hosts. */
static int add_one(struct policy *policy, const char *name, const json_t *map, const char *base_dir,
                   struct err *err)
{
    struct secret_spec *secret = (struct secret_spec *)secrets_find(policy, name);
    if (!secret && policy->secret_count == POLICY_SECRETS_MAX)
        return err_set(err, -EINVAL, "a policy has at most %d secrets", POLICY_SECRETS_MAX);
    if (!secret) {
        policy->secrets = mem_resize(policy->secrets, policy->secret_count + 1, sizeof *secret);
        secret = &policy->secrets[policy->secret_count++];
        *secret = (struct secret_spec){.name = mem_strdup(name)};
    }
    if (record_read(fields, map, base_dir, secret, err) < 0)
        return -EINVAL;
    if (!secret->hosts.count)
        return err_set(err, -EINVAL, "it needs hosts, which alone get its value");
    if (secret->from_env && secret->from_file)
        return err_set(err, -EINVAL, "give from_env or from_file, not both");
    return 0;
}

/* NAME@HOST, as a flag has it. */
static int add_text(struct policy *policy, const char *text, struct err *err)
{
    const char *at = strchr(text, '@');
    AUTO_FREE char *typed = mem_copy(text, at ? (size_t)(at - text) : 0);
    AUTO_FREE char *name = variable(typed, NULL, NULL);
    if (!at || !name)
        return err_set(err, -EINVAL, "expected NAME@HOST, where NAME is a variable's name");
    json_auto_t *map = json_pack("{ss}", "hosts", at + 1);
    return add_one(policy, name, map, NULL, err) < 0 ? err_wrap(err, -EINVAL, "%s", name) : 0;
}

static int add(struct policy *policy, const json_t *value, const char *base_dir, struct err *err)
{
    if (json_is_string(value))
        return add_text(policy, json_string_value(value), err);
    if (!json_is_object(value) && !json_is_null(value) &&
        !(json_is_array(value) && !json_array_size(value)))
        return err_set(err, -EINVAL, "expected a map of NAME: {hosts: [HOST], from_env: NAME}");
    const char *typed;
    json_t *map;
    json_object_foreach((json_t *)value, typed, map)
    {
        AUTO_FREE char *name = variable(typed, NULL, err);
        if (!name)
            return -EINVAL;
        if (add_one(policy, name, map, base_dir, err) < 0)
            return err_wrap(err, -EINVAL, "%s", name);
    }
    return 0;
}

static json_t *get(const struct policy *policy)
{
    json_t *all = json_object();
    for (size_t i = 0; i < policy->secret_count; i++)
        json_object_set_new(all, policy->secrets[i].name,
                            record_write(fields, &policy->secrets[i]));
    return all;
}

static bool names_host(const json_t *value)
{
    const char *name, *field;
    json_t *map, *unused;
    json_object_foreach((json_t *)value, name, map)
    {
        json_object_foreach(map, field, unused)
        {
            if (spelling_same(field, "from_env") || spelling_same(field, "from_file"))
                return true;
        }
    }
    return false;
}

static bool has_host(const struct secret_spec *secret, const char *host)
{
    for (size_t i = 0; i < secret->hosts.count; i++)
        if (host_covers(secret->hosts.items[i], host))
            return true;
    return false;
}

static int narrow(const struct secret_spec *had, struct secret_spec *asked, struct err *err)
{
    for (size_t i = 0; i < asked->hosts.count; i++)
        if (!has_host(had, asked->hosts.items[i]))
            return err_set(err, -EPERM, "sending %s to '%.100s'", had->name, asked->hosts.items[i]);
    for (size_t i = 0; had->headers.count && i < asked->headers.count; i++)
        if (!strlist_has(&had->headers, asked->headers.items[i]))
            return err_set(err, -EPERM, "sending %s in '%.100s'", had->name,
                           asked->headers.items[i]);
    if (!asked->headers.count)
        strlist_add_all(&asked->headers, &had->headers);
    if (!asked->from_env && !asked->from_file) {
        asked->from_env = mem_strdup(had->from_env);
        asked->from_file = mem_strdup(had->from_file);
    }
    return 0;
}

static int tighten(const struct policy *base, struct policy *asked, struct err *err)
{
    for (size_t i = 0; i < asked->secret_count; i++) {
        const struct secret_spec *had = secrets_find(base, asked->secrets[i].name);
        if (!had)
            return err_set(err, -EPERM, "adding '%.100s'", asked->secrets[i].name);
        if (narrow(had, &asked->secrets[i], err) < 0)
            return -EPERM;
    }
    return 0;
}

const struct record_type secrets_type = {"map", clear, unshare, add, get, names_host, tighten};
