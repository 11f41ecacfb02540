#include "policy/hosts.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>
#include <strings.h>

#define HOST_MAX 253
#define LABEL_MAX 63
#define HIDDEN_CREDENTIALS "***"

/* Returns -1 unless it is all digits, and at most `most`. */
static long parse_digits(const char *text, long most)
{
    size_t len = strspn(text, "0123456789");
    long number = len && len <= 5 && !text[len] ? strtol(text, NULL, 10) : -1;
    return number <= most ? number : -1;
}

static char *normal_address(int family, const char *text)
{
    struct in6_addr address;
    char normal[INET6_ADDRSTRLEN];
    if (inet_pton(family, text, &address) != 1)
        return NULL;
    return mem_strdup(inet_ntop(family, &address, normal, sizeof normal));
}

bool host_is_name(const char *name)
{
    if (strlen(name) > HOST_MAX)
        return false;
    for (const char *label = name;; label++) {
        size_t len = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (!len || len > LABEL_MAX || (label[len] && label[len] != '.'))
            return false;
        /* A resolver takes 127.1 and 0x7f000001 for addresses. */
        if (!label[len])
            return strspn(label, "0123456789") < len && !text_starts(label, "0x");
        label += len;
    }
}

/* Changes `host`. */
static char *normal_host(char *host, bool wildcard)
{
    size_t len = strlen(host);
    if (strchr(host, ':')) {
        bool bracketed = host[0] == '[' && host[len - 1] == ']';
        host[len - bracketed] = '\0';
        AUTO_FREE char *address = normal_address(AF_INET6, host + bracketed);
        return address ? mem_printf("[%s]", address) : NULL;
    }
    if (len && host[len - 1] == '.')
        host[len - 1] = '\0';
    text_lower(host);
    if (host_is_name(wildcard && text_starts(host, "*.") ? host + 2 : host))
        return mem_strdup(host);
    return normal_address(AF_INET, host);
}

/* The colon before the port, or NULL. */
static char *port_colon(const char *text)
{
    char *colon = strrchr(text, ':');
    return colon && (colon == strchr(text, ':') || colon[-1] == ']') ? colon : NULL;
}

static char *normal_endpoint(const char *text, bool wildcard)
{
    AUTO_FREE char *copy = mem_copy(text, strlen(text));
    char *colon = port_colon(copy);
    long port = colon ? parse_digits(colon + 1, UINT16_MAX) : 0;
    if (colon && port <= 0)
        return NULL;
    if (colon)
        *colon = '\0';
    AUTO_FREE char *host = normal_host(copy, wildcard);
    return host && port ? mem_printf("%s:%ld", host, port) : mem_take(&host);
}

char *host_pattern(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    AUTO_FREE char *normal = normal_endpoint(text, true);
    if (normal && !text_starts(normal, "any:"))
        return mem_take(&normal);
    if (normal)
        err_set(err, -EINVAL, "any is every public host on every port, and takes none");
    else if (strpbrk(text, "/@")) /* not quoted, since a URL may hold a password */
        err_set(err, -EINVAL, "give a host, such as api.example.com, not a URL or a range");
    else if (strcmp(text, "*") == 0)
        err_set(err, -EINVAL, "every public host is spelled any, not *");
    else
        err_set(err, -EINVAL, "'%.100s' is not host, *.host, host:port or any%s", text,
                text_count_chars(text, strlen(text)) < strlen(text)
                    ? "; write a name that is not ASCII in its xn-- form"
                    : "");
    return NULL;
}

char *host_range(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    const char *slash = strchr(text, '/');
    bool six = strchr(text, ':');
    AUTO_FREE char *start = mem_copy(text, strcspn(text, "/"));
    AUTO_FREE char *address = normal_address(six ? AF_INET6 : AF_INET, start);
    long bits = slash ? parse_digits(slash + 1, six ? 128 : 32) : 0;
    if (address && bits >= 0)
        return slash ? mem_printf("%s/%ld", address, bits) : mem_take(&address);
    err_set(err, -EINVAL, "'%.100s' is not an address or a range, such as 10.1.2.3 or 10.0.0.0/8",
            text);
    return NULL;
}

/* No error quotes the text. */
char *host_proxy(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    const char *rest = strncasecmp(text, "http://", 7) == 0 ? text + 7 : text;
    const char *at = strrchr(rest, '@'), *host = at ? at + 1 : rest;
    AUTO_FREE char *credentials = mem_copy(rest, (size_t)(host - rest));
    AUTO_FREE char *typed = mem_copy(host, strlen(host) - text_ends(host, "/"));
    AUTO_FREE char *endpoint = normal_endpoint(typed, false);
    bool good = endpoint && port_colon(endpoint) && !strstr(rest, "://");
    for (const char *letter = credentials; *letter; letter++)
        good = good && isgraph((unsigned char)*letter);
    if (strcmp(credentials, HIDDEN_CREDENTIALS "@") == 0)
        err_set(err, -EINVAL, "the credentials were hidden when this was printed; put them back");
    else if (!good)
        err_set(err, -EINVAL, "write it as http://[USER:PASSWORD@]HOST:PORT");
    else
        return mem_printf("http://%s%s", credentials, endpoint);
    return NULL;
}

char *host_hide_credentials(const char *proxy)
{
    const char *at = strrchr(proxy, '@');
    return at ? mem_printf("http://" HIDDEN_CREDENTIALS "%s", at) : mem_strdup(proxy);
}

char *host_without_port(const char *entry)
{
    const char *colon = port_colon(entry);
    return mem_copy(entry, colon ? (size_t)(colon - entry) : strlen(entry));
}

static bool port_covers(const char *wide, const char *narrow)
{
    if (wide)
        return narrow && strcmp(wide, narrow) == 0;
    return !narrow || strcmp(narrow, ":80") == 0 || strcmp(narrow, ":443") == 0;
}

bool host_covers(const char *wide, const char *narrow)
{
    if (strcmp(wide, "any") == 0)
        return true;
    const char *wide_port = port_colon(wide), *narrow_port = port_colon(narrow);
    if (!port_covers(wide_port, narrow_port))
        return false;
    AUTO_FREE char *outer = mem_copy(wide, strlen(wide) - (wide_port ? strlen(wide_port) : 0));
    AUTO_FREE char *inner =
        mem_copy(narrow, strlen(narrow) - (narrow_port ? strlen(narrow_port) : 0));
    return strcmp(outer, inner) == 0 || (outer[0] == '*' && text_ends(inner, outer + 1));
}

bool host_covers_name(const char *wide, const char *name)
{
    const char *port = port_colon(wide);
    AUTO_FREE char *narrow = mem_printf("%s%s", name, port ? port : "");
    return host_covers(wide, narrow);
}
