/* The input as each thing that E2B's clients send: a body, a stream, a path, a host and a query. */
#include "base/path.h"
#include "e2b/command_order.h"
#include "e2b/facts.h"
#include "e2b/signature.h"
#include "e2b/wire.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

static struct policy *template(void)
{
    static struct policy *policy;
    struct err err;
    json_auto_t *keys =
        json_pack("{ss s[s]}", "audit.sink", "off", "network.allow", "*.example.com");
    if (!policy)
        require(codec_init() == 0 &&
                policy_load(&(struct policy_sources){.document = keys}, &policy, &err) == 0);
    return policy;
}

static void keep_and_read(const struct e2b_terms *terms, const struct policy *policy)
{
    struct e2b_facts facts =
        e2b_facts_new("01234567-0123-0123-0123-0123456789ab", terms, policy, NULL);
    struct e2b_facts again;
    AUTO_FREE char *text = e2b_facts_write(&facts);
    json_auto_t *kept = json_pack("{ss ss}", "session_id", facts.id, "attachment", text);
    require(strlen(text) < 32 * KIB && e2b_facts_read(kept, &again));
    AUTO_FREE char *text_again = e2b_facts_write(&again);
    json_auto_t *shown = e2b_facts_show(&again);
    require(shown && strcmp(text, text_again) == 0);
    e2b_facts_free(&facts);
    e2b_facts_free(&again);
}

static void as_request(const json_t *request)
{
    struct err err;
    struct e2b_order order;
    AUTO_POLICY policy = NULL;
    if (e2b_order_read(request, &order, &err) == 0 &&
        e2b_order_policy(&order, template(), &policy, &err) == 0) {
        require(policy->limits.memory_bytes <= template()->limits.memory_bytes);
        require(policy->limits.millicpus <= template()->limits.millicpus);
        for (size_t i = 0; i < policy->network.allow.count; i++)
            require(!order.terms.offline && strstr(policy->network.allow.items[i], ".example.com"));
        keep_and_read(&order.terms, policy);
    }
    e2b_order_free(&order);
    struct command_order command;
    command_order_read(request, &command, &err);
    command_order_free(&command);
}

static void as_text(const char *text)
{
    struct err err;
    AUTO_FREE char *path = e2b_path(text, &err);
    require(!path || (*path == '/' && (!path[1] || path_is_plain(path + 1))));
    uint16_t port;
    char id[CODEC_UUID_SIZE];
    require(!e2b_read_host(text, &port, id) || (port && strlen(id) == CODEC_UUID_SIZE - 1));
    e2b_check_user(text, text, &err);
    bool matches;
    e2b_match_metadata(text, NULL, &matches, &err);
    int64_t ms;
    if (e2b_read_time(text, &ms))
        json_decref(e2b_time(ms));
    free(e2b_shell_word(text));
    struct signature signature;
    require(signature_read(text, false, 0, &signature, &err) < 0 ||
            !signature_is_by(&signature, "a"));
    struct e2b_facts facts;
    json_auto_t *kept = json_pack("{ss so}", "session_id", "01234567-0123-0123-0123-0123456789ab",
                                  "attachment", codec_json_string(text));
    if (e2b_facts_read(kept, &facts))
        e2b_facts_free(&facts);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    struct err err;
    json_auto_t *plain = NULL, *enveloped = NULL;
    if (e2b_read_json(input, &plain, &err) == 0)
        as_request(plain);
    if (e2b_read_enveloped(input, &enveloped, &err) == 0)
        as_request(enveloped);
    AUTO_FREE char *text = mem_copy(data, size);
    as_text(text);
    return 0;
}
