#include "egress/target.h"

#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { LABEL_MAX = 63, PORT_DIGITS = 5 };

static bool parse_port(struct bytes digits, uint16_t *port)
{
    unsigned value = 0;
    if (digits.len > PORT_DIGITS)
        return false;
    for (size_t i = 0; i < digits.len; i++) {
        if (!isdigit((unsigned char)digits.data[i]))
            return false;
        value = 10 * value + (unsigned)(digits.data[i] - '0');
    }
    *port = (uint16_t)value;
    return value >= 1 && value <= UINT16_MAX;
}

static bool is_name(const char *name)
{
    for (const char *label = name;;) {
        size_t len = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (len == 0 || len > LABEL_MAX || (label[len] && label[len] != '.'))
            return false;
        /* Others would take a name that ends in a number for an address of some spelling. */
        if (!label[len])
            return strspn(label, "0123456789") < len && !text_starts(label, "0x");
        label += len + 1;
    }
}

static bool parse_host(struct bytes host, bool bracketed, struct target *out)
{
    if (!bracketed && host.len && host.data[host.len - 1] == '.')
        host.len--;
    if (host.len == 0 || host.len >= sizeof out->host || memchr(host.data, '\0', host.len) ||
        bracketed != (memchr(host.data, ':', host.len) != NULL))
        return false;
    char text[TARGET_HOST_SIZE] = "";
    for (size_t i = 0; i < host.len; i++)
        text[i] = (char)tolower((unsigned char)host.data[i]);
    out->numeric = ip_parse(text, &out->address);
    if (out->numeric)
        ip_text(out->host, &out->address);
    else if (is_name(text))
        memcpy(out->host, text, sizeof text);
    return out->host[0] != '\0';
}

bool target_parse(struct bytes authority, struct target *out)
{
    *out = (struct target){0};
    if (authority.len == 0)
        return false;
    const char *end = authority.data + authority.len;
    bool bracketed = authority.data[0] == '[';
    const char *start = authority.data + bracketed;
    const char *stop = memchr(start, bracketed ? ']' : ':', (size_t)(end - start));
    if (!stop)
        return !bracketed && parse_host(authority, false, out);
    const char *colon = stop + bracketed;
    if (colon < end &&
        (*colon != ':' ||
         !parse_port((struct bytes){colon + 1, (size_t)(end - colon - 1)}, &out->port)))
        return false;
    return parse_host((struct bytes){start, (size_t)(stop - start)}, bracketed, out);
}

const char *target_text(char out[TARGET_TEXT_SIZE], const struct target *target)
{
    snprintf(out, TARGET_TEXT_SIZE, strchr(target->host, ':') ? "[%s]:%u" : "%s:%u", target->host,
             target->port);
    return out;
}

bool target_within(const struct target *target, const char *domain)
{
    if (target->numeric || !text_ends(target->host, domain))
        return false;
    size_t before = strlen(target->host) - strlen(domain);
    return before == 0 || target->host[before - 1] == '.';
}

bool url_split(struct bytes text, struct url *out)
{
    *out = (struct url){0};
    const char *mark = text.len ? memmem(text.data, text.len, "://", 3) : NULL;
    if (!mark)
        return false;
    const char *end = text.data + text.len;
    const char *start = mark + 3;
    const char *stop = start;
    while (stop < end && *stop != '/' && *stop != '?' && *stop != '#')
        stop++;
    const char *at = memrchr(start, '@', (size_t)(stop - start));
    if (at) {
        out->userinfo = (struct bytes){start, (size_t)(at - start)};
        start = at + 1;
    }
    out->scheme = (struct bytes){text.data, (size_t)(mark - text.data)};
    out->authority = (struct bytes){start, (size_t)(stop - start)};
    out->rest = (struct bytes){stop, (size_t)(end - stop)};
    return true;
}

bool url_target(const struct url *url, struct target *out)
{
    size_t len = url->scheme.len;
    if (len < strlen("http") || len > strlen("https") ||
        strncasecmp(url->scheme.data, "https", len) != 0 || !target_parse(url->authority, out))
        return false;
    if (!out->port)
        out->port = len == strlen("https") ? 443 : 80;
    return true;
}

static bool parse_entry(const char *entry, struct target *out, bool *below)
{
    *below = text_starts(entry, "*.");
    if (*below)
        return target_parse(bytes_of(entry + 2), out);
    if (entry[0] != '[' && strchr(entry, ':') != strrchr(entry, ':')) {
        *out = (struct target){0};
        return parse_host(bytes_of(entry), true, out);
    }
    return target_parse(bytes_of(entry), out);
}

static bool entry_matches(const char *entry, const struct target *target, bool usual_port)
{
    struct target named;
    bool below;
    if (!parse_entry(entry, &named, &below))
        return false;
    if (named.port ? target->port != named.port : !usual_port)
        return false;
    bool same = strcmp(target->host, named.host) == 0;
    return below ? !same && target_within(target, named.host) : same;
}

enum match target_match(const struct target *target, const struct strlist *allow)
{
    enum match match = MATCH_NONE;
    for (size_t i = 0; i < allow->count; i++) {
        if (strcmp(allow->items[i], "any") == 0)
            match = MATCH_ANY;
        else if (entry_matches(allow->items[i], target, target->port == 80 || target->port == 443))
            return MATCH_NAMED;
    }
    return match;
}

bool target_match_any_port(const struct target *target, const char *entry)
{
    return strcmp(entry, "any") == 0 || entry_matches(entry, target, true);
}

bool target_is_named(const struct target *target, struct bytes authority)
{
    struct target named;
    return target_parse(authority, &named) && strcmp(named.host, target->host) == 0 &&
           (!named.port || named.port == target->port);
}

bool target_is_loopback(const struct target *target)
{
    return target->numeric ? ip_kind(&target->address) == IP_LOOPBACK
                           : target_within(target, "localhost");
}

bool target_list_names_loopback(const struct strlist *allow)
{
    for (size_t i = 0; i < allow->count; i++) {
        struct target named;
        bool below;
        if (parse_entry(allow->items[i], &named, &below) && target_is_loopback(&named))
            return true;
    }
    return false;
}
