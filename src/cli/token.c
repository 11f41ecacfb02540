#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"
#include "service/config.h"
#include "service/config_edit.h"

#include <sodium.h>

#define TOKEN_PREFIX "fh_"
#define TOKEN_BYTES 32
#define BASE64 sodium_base64_VARIANT_URLSAFE_NO_PADDING

struct settings {
    const char *config;
    bool for_e2b;
};

static const struct flag flags[] = {
    {"config", 0, FLAG_TEXT, offsetof(struct settings, config), "FILE",
     "add the tenant to this configuration, and print only the token"},
    {"e2b", 0, FLAG_SWITCH, offsetof(struct settings, for_e2b), NULL,
     "in the form that E2B's SDKs take as E2B_API_KEY"},
    {0},
};

static const struct usage usage = {
    .name = "token",
    .operands = "[TENANT]",
    .about = "Makes a token for a tenant of `fumehood serve`. The token is for the client, and is "
             "shown once, on standard error. Standard output gets the lines for the server's "
             "--config file, which hold only its hash.",
    .examples = "fumehood token acme > service.yaml\n"
                "fumehood token --config service.yaml beta\n"
                "fumehood token --e2b acme > service.yaml\n"
                "fumehood token --json\n",
    .groups = OPTIONS_JSON,
    .flags = flags,
};

static char *make_token(bool for_e2b)
{
    unsigned char secret[TOKEN_BYTES];
    char text[2 * TOKEN_BYTES + 1];
    randombytes_buf(secret, sizeof secret);
    if (for_e2b)
        return mem_printf("e2b_%s", sodium_bin2hex(text, sizeof text, secret, sizeof secret));
    return mem_printf(TOKEN_PREFIX "%s",
                      sodium_bin2base64(text, sizeof text, secret, sizeof secret, BASE64));
}

int command_token(int argc, char **argv)
{
    AUTO_OPTIONS options = {0};
    struct settings settings = {0};
    int status = options_parse(&usage, argc, argv, &options, &settings);
    if (status != OPTIONS_PARSED)
        return status;
    const char *tenant = options.operands.count ? options.operands.items[0] : "default";
    if (options.operands.count > 1 || !config_is_tenant_name(tenant))
        return options_refuse(&usage,
                              "give one name, of up to %d letters, digits, '.', '_' and '-'",
                              CONFIG_TENANT_NAME_MAX);

    AUTO_FREE char *token = make_token(settings.for_e2b);
    char hash[CODEC_SHA256_SIZE];
    codec_sha256(hash, bytes_of(token));
    struct err err;
    if (settings.config && config_add_tenant(settings.config, tenant, hash, &err) < 0)
        return output_error(&err);
    if (options.json) {
        json_auto_t *made =
            json_pack("{ss ss ss}", "tenant", tenant, "token", token, "token_sha256", hash);
        return output_json(made);
    }
    if (settings.config) {
        AUTO_FREE char *line = mem_printf("%s\n", token);
        err_log("added %s to %s; SIGHUP makes a server read it. The token is kept nowhere:", tenant,
                settings.config);
        return output_bytes(bytes_of(line));
    }
    AUTO_FREE char *lines =
        mem_printf("tenants:\n  %s:\n    token_sha256: [\"%s\"]\n", tenant, hash);
    err_log("the token for %s, which is kept nowhere: %s", tenant, token);
    return output_bytes(bytes_of(lines));
}
