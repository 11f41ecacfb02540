#include "egress/settings.h"

#include "base/fd.h"
#include "base/frame.h"

#include <event2/http.h>
#include <string.h>
#include <unistd.h>

#define SETTINGS_MAX (16 * MIB)

static int64_t as_number(uint64_t limit)
{
    return limit > INT64_MAX ? INT64_MAX : (int64_t)limit;
}

int settings_write(const struct policy *policy, const struct strlist *allow,
                   const struct secrets *secrets, struct bytes trust, struct err *err)
{
    AUTO_BUF frame = buf_with_max(SETTINGS_MAX);
    size_t mark = frame_begin(&frame, "settings");
    frame_add_each(&frame, "allow", allow);
    frame_add_each(&frame, "allow_private", &policy->network.allow_private);
    frame_add_number(&frame, "max_connections", as_number(policy->network.max_connections));
    frame_add_number(&frame, "max_bytes", as_number(policy->network.max_bytes));
    if (policy->network.proxy)
        frame_add_text(&frame, "proxy", policy->network.proxy);
    struct rules rules = rules_of(policy);
    rules_write(&rules, &frame);
    secrets_write(secrets, &frame);
    frame_add(&frame, "trust", trust);
    frame_end(&frame, mark);
    int fd = frame.overflowed ? -EMSGSIZE : fd_from_bytes("fumehood-proxy", buf_bytes(&frame));
    return fd < 0 ? err_set(err, fd, "write the proxy's settings: %s", strerror(-fd)) : fd;
}

static char *authorization(struct bytes userinfo)
{
    if (!userinfo.len)
        return mem_strdup("");
    AUTO_FREE char *escaped = mem_printf("%.*s%s", (int)userinfo.len, userinfo.data,
                                         bytes_contain(userinfo, ":") ? "" : ":");
    size_t len = 0;
    AUTO_FREE char *plain = evhttp_uridecode(escaped, 0, &len);
    json_t *base64 = codec_json_base64((struct bytes){plain, len});
    char *field = mem_printf("Proxy-Authorization: Basic %s\r\n", json_string_value(base64));
    json_decref(base64);
    return field;
}

static int read_upstream(struct bytes text, struct settings *out, struct err *err)
{
    /* As the policy reads it: the credentials run to the last @, whatever they hold. */
    AUTO_FREE char *whole = mem_copy(text.data, text.len);
    const char *start = whole + strnlen(whole, strlen("http://")), *at = strrchr(start, '@');
    AUTO_FREE char *bare = mem_printf("http://%s", at ? at + 1 : start);
    struct url url;
    if (!url_split(bytes_of(bare), &url) || !url_target(&url, &out->upstream))
        return err_set(err, -EINVAL, "network.proxy is not http://HOST:PORT");
    out->upstream_fields = authorization((struct bytes){start, at ? (size_t)(at - start) : 0});
    return 0;
}

int settings_read(int fd, struct settings *out, struct err *err)
{
    *out = (struct settings){0};
    AUTO_BUF text = buf_with_max(SETTINGS_MAX);
    struct frame frame;
    if (!frame_read_file(fd, &text, &frame))
        return err_set(err, -EBADMSG, "read the settings");
    struct bytes pairs = frame.pairs, key, value;
    while (frame_next(&pairs, &key, &value)) {
        if (bytes_equal(key, "allow"))
            strlist_push(&out->allow, mem_copy(value.data, value.len));
        else if (bytes_equal(key, "allow_private"))
            strlist_push(&out->allow_private, mem_copy(value.data, value.len));
    }
    out->max_connections = (uint64_t)frame_get_number(&frame, "max_connections", 0);
    out->max_bytes = (uint64_t)frame_get_number(&frame, "max_bytes", 0);
    rules_read(&frame, &out->rules);
    secrets_read(&frame, &out->secrets);
    struct bytes trust = frame_get(&frame, "trust");
    out->trust = (struct bytes){mem_copy(trust.data, trust.len), trust.len};
    struct bytes upstream = frame_get(&frame, "proxy");
    return upstream.data ? read_upstream(upstream, out, err) : 0;
}

int settings_write_renewal(const struct secrets *secrets)
{
    AUTO_BUF frame = buf_with_max(SETTINGS_MAX);
    size_t mark = frame_begin(&frame, "secrets");
    secrets_write(secrets, &frame);
    frame_end(&frame, mark);
    AUTO_FD fd = fd_from_bytes("fumehood-proxy", buf_bytes(&frame));
    /* The proxy may not seek. */
    return fd < 0 || lseek(fd, 0, SEEK_SET) < 0 ? -EIO : fd_take(&fd);
}

bool settings_renew(int fd, struct settings *settings)
{
    AUTO_BUF text = buf_with_max(SETTINGS_MAX);
    struct frame frame;
    if (fd_read_all(fd, &text) < 0 || frame_parse(buf_bytes(&text), SETTINGS_MAX, &frame) <= 0)
        return false;
    secrets_free(&settings->secrets);
    secrets_read(&frame, &settings->secrets);
    settings->renewals++;
    return true;
}

bool settings_inspect(const struct settings *settings, const struct target *target)
{
    for (size_t i = 0; i < settings->secrets.count; i++)
        if (target_match(target, &settings->secrets.items[i].hosts) == MATCH_NAMED)
            return true;
    return rules_apply_to(&settings->rules, target);
}
