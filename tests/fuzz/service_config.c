/* The server's --config file, and its addresses. */
#include "http/listener.h"
#include "service/config.h"

#include <arpa/inet.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

static void check_address(const char *text)
{
    union address address, again;
    struct endpoint endpoint;
    /* A name would be looked up. */
    if (address_split(text, ADDRESS_PORT_NEEDED, &endpoint) &&
        inet_pton(strchr(endpoint.host, ':') ? AF_INET6 : AF_INET, endpoint.host, &address) != 1)
        return;
    if (address_parse(text, &address, NULL) < 0)
        return;
    AUTO_FREE char *written = address_text(&address);
    require(address_parse(written, &again, NULL) == 0);
    AUTO_FREE char *rewritten = address_text(&again);
    require(strcmp(written, rewritten) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = mem_copy(data, size);
    check_address(text);

    struct err err;
    struct config config;
    AUTO_DOCUMENT document = {0};
    if (document_parse("fuzz", (struct bytes){text, size}, &document, &err) < 0 ||
        !json_is_object(document.root))
        return 0;
    /* It would have us open whatever file it names. */
    AUTO_BUF keys = buf_with_max(8 * MIB);
    codec_add_json(&keys, document.root);
    if (strcasestr(buf_text(&keys), "replicas") ||
        config_from_document(&document, &(struct policy_sources){0}, &config, &err) < 0)
        return 0;
    for (size_t i = 0; i < config.tenant_count; i++) {
        const struct tenant_config *tenant = &config.tenants[i];
        require(tenant->policy && tenant->quota.max_concurrent && tenant->quota.runs_per_minute);
        require(config.has_tokens ? tenant->token_hashes.count > 0 : config.socket_mode == 0600);
    }
    config_free(&config);
    return 0;
}
