#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"
#include "service/config.h"

#include <sodium.h>

#define TOKEN_PREFIX "fh_"
#define TOKEN_BYTES 32
#define BASE64 sodium_base64_VARIANT_URLSAFE_NO_PADDING

static const struct flag flags[] = {
    {"e2b", 0, FLAG_SWITCH, 0, NULL, "in the form that E2B's SDKs take as E2B_API_KEY"},
    {0},
};

static const struct usage usage = {
    .name = "token",
    .operands = "[TENANT]",
    .about = "Makes a token for a tenant of `fumehood serve`. The token is for the client, and is "
             "shown once, on standard error. Standard output gets the lines for the server's "
             "--config file, which hold only its hash.",
    .examples = "fumehood token acme > service.yaml\n"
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
    bool for_e2b = false;
    int status = options_parse(&usage, argc, argv, &options, &for_e2b);
    if (status != OPTIONS_PARSED)
        return status;
    const char *tenant = options.operands.count ? options.operands.items[0] : "default";
    if (options.operands.count > 1 || !config_is_tenant_name(tenant))
        return options_refuse(&usage,
                              "give one name, of up to %d letters, digits, '.', '_' and '-'",
                              CONFIG_TENANT_NAME_MAX);

    AUTO_FREE char *token = make_token(for_e2b);
    char hash[CODEC_SHA256_SIZE];
    codec_sha256(hash, bytes_of(token));
    if (options.json) {
        json_auto_t *made =
            json_pack("{ss ss ss}", "tenant", tenant, "token", token, "token_sha256", hash);
        return output_json(made);
    }
    AUTO_FREE char *lines =
        mem_printf("tenants:\n  %s:\n    token_sha256: [\"%s\"]\n", tenant, hash);
    err_log("the token for %s, which is kept nowhere: %s", tenant, token);
    return output_bytes(bytes_of(lines));
}
