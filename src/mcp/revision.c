#include "mcp/revision.h"

#include "base/codec.h"
#include "base/text.h"
#include "mcp/rpc.h"

/* Newest first. The first is stateless; the others start with `initialize`. */
static const char *const versions[] = {"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26",
                                       "2024-11-05"};

static int version_index(const char *version)
{
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        if (same_text(version, versions[i]))
            return (int)i;
    return -1;
}

json_t *mcp_revision_list(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        json_array_append_new(list, json_string(versions[i]));
    return list;
}

const char *mcp_revision_agree(const char *asked)
{
    int index = version_index(asked);
    return versions[index > 0 ? index : 1];
}

static bool name_header_matches(const char *header, const char *name)
{
    static const char prefix[] = "=?base64?", suffix[] = "?=";
    size_t wrapping = strlen(prefix) + strlen(suffix);
    if (!header || strlen(header) < wrapping || !text_starts(header, prefix) ||
        !text_ends(header, suffix))
        return same_text(header, name);
    AUTO_BUF plain = buf_with_max(strlen(header));
    struct bytes encoded = {header + strlen(prefix), strlen(header) - wrapping};
    return codec_add_unbase64(&plain, encoded) == 0 && bytes_equal(buf_bytes(&plain), name);
}

/* A gateway may have decided by the headers, so they must say what the body does. */
static const char *header_mismatch(const struct mcp_headers *http, const char *method,
                                   const json_t *params, bool stateless, const char *version)
{
    const char *name = text_of(json_object_get(params, "name"));
    if (!http)
        return NULL;
    if (stateless && !same_text(http->protocol_version, version))
        return "the MCP-Protocol-Version header is missing, or differs from the body";
    if ((stateless || http->method) && !same_text(http->method, method))
        return "the Mcp-Method header is missing, or differs from the body";
    if ((stateless || http->name) && name && same_text(method, "tools/call") &&
        !name_header_matches(http->name, name))
        return "the Mcp-Name header is missing, or differs from the body";
    return NULL;
}

struct mcp_revision mcp_revision_of(const struct mcp_headers *http, const char *method,
                                    const json_t *params)
{
    const char *header = http ? http->protocol_version : NULL;
    const json_t *meta = json_object_get(params, "_meta");
    const json_t *stated = json_object_get(meta, META "protocolVersion");
    bool greeting = same_text(method, "initialize");
    bool stateless = !greeting && (stated || same_text(header, versions[0]) ||
                                   same_text(method, "server/discover"));
    const char *version = stateless ? text_of(stated) : greeting ? NULL : header;
    if (stateless &&
        (!version || !json_is_object(json_object_get(meta, META "clientCapabilities"))))
        return (struct mcp_revision){INVALID_PARAMS,
                                     "params._meta needs " META "protocolVersion and " META
                                     "clientCapabilities"};
    const char *mismatch = header_mismatch(http, method, params, stateless, version);
    if (mismatch)
        return (struct mcp_revision){HEADER_MISMATCH, mismatch};
    if (version && version_index(version) < 0)
        return (struct mcp_revision){UNSUPPORTED_VERSION, "unsupported protocol version",
                                     json_pack("{so so}", "supported", mcp_revision_list(),
                                               "requested", codec_json_string(version))};
    return (struct mcp_revision){.stateless = stateless};
}
