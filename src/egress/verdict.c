#include "egress/verdict.h"

const struct verdict_text verdict_texts[VERDICT_COUNT] = {
    [VERDICT_ALLOWED] = {NULL, 200, "Connection established"},
    [VERDICT_UNRESOLVED] = {"unresolved", 502, "Host name not resolved"},
    [VERDICT_UNREACHABLE] = {"unreachable", 502, "Host not reachable"},
    [VERDICT_UPSTREAM_FAILED] = {"upstream_failed", 502, "Failed at network.proxy"},
    [VERDICT_NOT_ALLOWED] = {"not_allowed", 403, "Host not in the sandbox's network.allow"},
    [VERDICT_PRIVATE] = {"private_address", 403, "Address not in network.allow_private"},
    [VERDICT_WRONG_NAME] = {"wrong_name", 403, "Host name differs from the destination"},
    [VERDICT_MALFORMED] = {"malformed", 400, "Malformed proxy request"},
    [VERDICT_CONNECTIONS] = {"max_connections", 403, "Over the sandbox's network.max_connections"},
    [VERDICT_BYTES] = {"max_bytes", 403, "Over the sandbox's network.max_bytes"},
    [VERDICT_DESTINATIONS] = {"max_destinations", 403, "Too many destinations for one run"},
    [VERDICT_OVERLOADED] = {"overloaded", 503, "Too many connections at once"},
    [VERDICT_PROXY_FAILED] = {"proxy_failed", 502, "Proxy failed"},
};

static const char *const hints[VERDICT_COUNT] = {
    [VERDICT_ALLOWED] = "It is allowed.",
    [VERDICT_UNRESOLVED] = "The host is allowed, but its name did not resolve.",
    [VERDICT_UNREACHABLE] = "The host is allowed, but it did not accept a connection.",
    [VERDICT_UPSTREAM_FAILED] =
        "The host is allowed, but the proxy in network.proxy did not connect to it.",
    [VERDICT_PRIVATE] = "This is a loopback, private, link-local or metadata address, which a run "
                        "reaches only if the user lists it in network.allow_private.",
    [VERDICT_WRONG_NAME] = "The TLS server name or Host header must be the host that is connected "
                           "to: use that host's own name.",
    [VERDICT_MALFORMED] = "The proxy takes plain HTTP, or CONNECT and then TLS or HTTP: use an "
                          "ordinary HTTP client, with the proxy variables as they are set.",
    [VERDICT_CONNECTIONS] = "The run has used up network.max_connections: reuse connections, or "
                            "ask the user to raise it.",
    [VERDICT_BYTES] = "The run has used up network.max_bytes: transfer less, or ask the user to "
                      "raise it.",
    [VERDICT_DESTINATIONS] = "The run has tried too many different hosts: split the work into "
                             "several runs.",
    [VERDICT_OVERLOADED] = "The sandbox's proxy had no room for a connection just then: try again, "
                           "with fewer at once.",
    [VERDICT_PROXY_FAILED] = "The sandbox's proxy stopped, so the network was closed; this is no "
                             "fault of the program.",
};

char *verdict_hint(enum verdict verdict, const struct target *target)
{
    if (verdict != VERDICT_NOT_ALLOWED)
        return mem_strdup(hints[verdict]);
    char text[TARGET_TEXT_SIZE];
    bool usual = !target->numeric && (target->port == 80 || target->port == 443);
    const char *entry = usual ? target->host : target_text(text, target);
    bool pypi = target_within(target, "pypi.org") || target_within(target, "pythonhosted.org");
    return mem_printf("This host is not allowed: use one that is, or ask the user to add %s to "
                      "network.allow (--allow-host %s)%s.",
                      entry, entry, pypi ? ", or to set network.allow_package_index" : "");
}
