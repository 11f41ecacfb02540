#include "egress/verdict.h"

#include "http/write.h"
#include "policy/public_indexes.h"

#include <string.h>

const struct verdict_text verdict_texts[VERDICT_COUNT] = {
    [VERDICT_ALLOWED] = {NULL, 200, "Connection established"},
    [VERDICT_UNRESOLVED] = {"unresolved", 502, "Host name not resolved"},
    [VERDICT_UNREACHABLE] = {"unreachable", 502, "Host not reachable"},
    [VERDICT_UPSTREAM_FAILED] = {"upstream_failed", 502, "Failed at network.proxy"},
    [VERDICT_NO_TLS] = {"tls_failed", 502, "TLS with the host failed"},
    [VERDICT_NOT_ALLOWED] = {"not_allowed", 403, "Host not in the sandbox's network.allow"},
    [VERDICT_PRIVATE] = {"private_address", 403, "Address not in network.allow_private"},
    [VERDICT_WRONG_NAME] = {"wrong_name", 403, "Host name differs from the destination"},
    [VERDICT_MALFORMED] = {"malformed", 400, "Malformed proxy request"},
    [VERDICT_RULE] = {"rule", 403, "Request not in the sandbox's network.rules"},
    [VERDICT_UNREADABLE] = {"unreadable", 400, "Request can't be checked"},
    [VERDICT_CERTIFICATE] = {"bad_certificate", 502, "Host's certificate not trusted"},
    [VERDICT_DISTRUSTED] = {"authority_refused", 502, "Sandbox's authority not trusted"},
    [VERDICT_BAD_REPLY] = {"bad_reply", 502, "Reply can't be checked"},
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
    [VERDICT_NO_TLS] =
        "The host is allowed, but no connection with TLS 1.2 or later could be made to it.",
    [VERDICT_RULE] = "network.rules does not allow this request.",
    [VERDICT_UNREADABLE] =
        "This host has a secret or a rule, so the proxy must read each request: use plain HTTP/1.1 "
        "or a WebSocket, not HTTP/2, TRACE or another protocol.",
    [VERDICT_CERTIFICATE] =
        "The server's certificate is not valid for this host, so nothing was sent; if a private "
        "authority issued it, ask the user to name that in network.ca_file.",
    [VERDICT_DISTRUSTED] =
        "This host has a secret or a rule, so the proxy answers for it, and the client refused its "
        "certificate: have the client trust the file that SSL_CERT_FILE names.",
    [VERDICT_BAD_REPLY] = "The server's reply was withheld, since the proxy could not check it: it "
                          "was malformed, cut short, or compressed though that was not asked for.",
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
    const char *tool = usual ? public_index_tool(target->host) : NULL;
    if (tool)
        return mem_printf("This host is not allowed: ask the user to add %s to "
                          "network.package_indexes (--package-index %s), or %s to network.allow.",
                          tool, tool, entry);
    return mem_printf("This host is not allowed: use one that is, or ask the user to add %s to "
                      "network.allow (--allow-host %s).",
                      entry, entry);
}

char *verdict_explain(enum verdict verdict, const struct target *target, const struct rules *rules,
                      const char *detail)
{
    if (verdict == VERDICT_CERTIFICATE)
        return mem_printf("%s The fault: %s.", hints[verdict], detail);
    if (verdict != VERDICT_RULE)
        return verdict_hint(verdict, target);
    AUTO_FREE char *allowed = rules_describe(rules, target);
    return mem_printf(
        "network.rules does not allow %s at this host, only %s, with no ambiguous path "
        "and no header that overrides either: keep to that, or ask the user for another rule.",
        *detail ? detail : "this request", allowed);
}

void verdict_write_status(enum verdict verdict, struct buf *out)
{
    http_write_status(out, verdict_texts[verdict].status, verdict_texts[verdict].phrase);
}

void verdict_answer(enum verdict verdict, const char *hint, struct buf *out)
{
    AUTO_FREE char *text = mem_printf("fumehood: %s\n", hint);
    verdict_write_status(verdict, out);
    http_write_type(out, "text/plain");
    http_write_framing(out, (struct http_framing){HTTP_SIZED, strlen(text)});
    http_write_field(out, "Connection", "close");
    http_write_head_end(out);
    buf_add_text(out, text);
}
