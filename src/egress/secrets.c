#include "egress/secrets.h"

#include "base/fd.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

char *secrets_placeholder(const char *name)
{
    char hash[CODEC_SHA256_SIZE];
    codec_sha256(hash, bytes_of(name));
    char *placeholder = mem_printf(SECRET_PLACEHOLDER_START "%.32s-%.12s", name, hash);
    for (char *at = placeholder; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_')
            *at = '-';
    return placeholder;
}

void secrets_hosts(const struct policy *policy, struct strlist *hosts)
{
    for (size_t i = 0; i < policy->secret_count; i++)
        strlist_add_all(hosts, &policy->secrets[i].hosts);
}

static struct secret *append(struct secrets *secrets, struct bytes name)
{
    secrets->items = mem_resize(secrets->items, secrets->count + 1, sizeof *secrets->items);
    struct secret *secret = &secrets->items[secrets->count++];
    *secret = (struct secret){mem_copy(name.data, name.len)};
    secret->placeholder = secrets_placeholder(secret->name);
    return secret;
}

static struct bytes trimmed(struct bytes text)
{
    const size_t mark = strlen(BYTE_ORDER_MARK);
    if (text.len >= mark && memcmp(text.data, BYTE_ORDER_MARK, mark) == 0)
        text = (struct bytes){text.data + mark, text.len - mark};
    while (text.len && isspace((unsigned char)text.data[0]))
        text = (struct bytes){text.data + 1, text.len - 1};
    while (text.len && isspace((unsigned char)text.data[text.len - 1]))
        text.len--;
    return text;
}

static char *clean_value(struct bytes text, struct err *err)
{
    text = trimmed(text);
    const char *fault = !text.len                     ? "is empty"
                        : text.len > SECRET_VALUE_MAX ? "is longer than 16KiB"
                                                      : NULL;
    for (size_t i = 0; !fault && i < text.len; i++)
        if (iscntrl((unsigned char)text.data[i]))
            fault = "goes in a header, so it must be one line of UTF-8 with no control character";
    if (fault)
        err_refuse(err, ERR_INVALID, "the value %s", fault);
    return fault ? NULL : mem_copy(text.data, text.len);
}

int secrets_add(struct secrets *secrets, const char *name, const struct strlist *hosts,
                struct bytes value, struct err *err)
{
    if (secrets->count == SECRETS_MAX)
        return err_refuse(err, ERR_INVALID, "a run has at most %d secrets", SECRETS_MAX);
    char *clean = clean_value(value, err);
    if (!clean)
        return -EINVAL;
    struct secret *secret = append(secrets, bytes_of(name));
    secret->value = clean;
    strlist_add_all(&secret->hosts, hosts);
    return 0;
}

int secrets_add_all(struct secrets *secrets, const struct secrets *more, struct err *err)
{
    for (size_t i = 0; i < more->count; i++) {
        const struct secret *each = &more->items[i];
        int rc = secrets_add(secrets, each->name, &each->hosts, bytes_of(each->value), err);
        if (rc < 0)
            return rc;
        secrets->items[secrets->count - 1].only_reads = each->only_reads;
    }
    return 0;
}

/* On the loop, so it waits for no pipe. */
static int read_file(const char *path, struct buf *into, struct err *err)
{
    struct stat info;
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && errno != EMFILE && errno != ENFILE)
        return err_refuse(err, ERR_INVALID, "can't read %s: %s", path, strerror(errno));
    if (fd < 0 || fstat(fd, &info) < 0)
        return err_sys(err, "read %s", path);
    if (!S_ISREG(info.st_mode))
        return err_refuse(err, ERR_INVALID, "%s is not a regular file", path);
    int rc = fd_read_all(fd, into);
    if (rc < 0)
        return err_refuse(err, ERR_INVALID, "can't read %s: %s", path,
                          rc == -EMSGSIZE ? "it is longer than 16KiB" : strerror(-rc));
    return 0;
}

static int gather_one(const struct secret_spec *spec, const struct strlist *inherited,
                      struct secrets *out, struct err *err)
{
    AUTO_BUF content = buf_with_max(SECRET_VALUE_MAX + KIB);
    int rc = spec->from_file ? read_file(spec->from_file, &content, err) : 0;
    if (rc < 0)
        return rc;
    struct bytes value = buf_bytes(&content);
    if (spec->from_env) {
        const char *text =
            inherited ? strlist_get(inherited, spec->from_env) : getenv(spec->from_env);
        /* It goes unnamed, since `from_env: $KEY` puts a value in the name's place. */
        if (!text)
            return err_refuse(err, ERR_INVALID, "the variable %s is not set",
                              strcmp(spec->from_env, spec->name) ? "that from_env names"
                                                                 : spec->name);
        value = bytes_of(text);
    }
    if ((rc = secrets_add(out, spec->name, &spec->hosts, value, err)) < 0)
        return rc;
    strlist_add_all(&out->items[out->count - 1].headers, &spec->headers);
    out->items[out->count - 1].file = mem_strdup(spec->from_file);
    return 0;
}

static int gather_own(const struct policy *policy, const struct strlist *inherited,
                      struct secrets *out, struct err *err)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        int rc = gather_one(&policy->secrets[i], inherited, out, err);
        if (rc < 0)
            return err_wrap(err, rc, "secrets: %s", policy->secrets[i].name);
    }
    return 0;
}

int secrets_gather(const struct policy *policy, const struct strlist *inherited,
                   struct secrets *out, struct err *err)
{
    return gather_own(policy, inherited, out, err);
}

int secrets_check(const struct policy *policy, const struct strlist *inherited, struct err *err)
{
    AUTO_SECRETS secrets = {0};
    return gather_own(policy, inherited, &secrets, err);
}

bool secrets_renew(struct secrets *secrets)
{
    bool changed = false;
    for (size_t i = 0; i < secrets->count; i++) {
        struct secret *secret = &secrets->items[i];
        AUTO_BUF content = buf_with_max(SECRET_VALUE_MAX + KIB);
        if (!secret->file || read_file(secret->file, &content, NULL) < 0)
            continue;
        AUTO_FREE char *value = clean_value(buf_bytes(&content), NULL);
        if (!value || strcmp(value, secret->value) == 0)
            continue;
        free(secret->value);
        secret->value = mem_take(&value);
        changed = true;
    }
    return changed;
}

bool secrets_have_files(const struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (secrets->items[i].file)
            return true;
    return false;
}

void secrets_free(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++) {
        struct secret *secret = &secrets->items[i];
        free(secret->name);
        free(secret->placeholder);
        free(secret->value);
        free(secret->file);
        strlist_free(&secret->hosts);
        strlist_free(&secret->headers);
    }
    free(secrets->items);
    *secrets = (struct secrets){0};
}

void secrets_write(const struct secrets *secrets, struct buf *frame)
{
    for (size_t i = 0; i < secrets->count; i++) {
        const struct secret *secret = &secrets->items[i];
        frame_add_text(frame, "secret", secret->name);
        frame_add_text(frame, "secret_value", secret->value);
        if (secret->only_reads)
            frame_add_number(frame, "secret_only_reads", 1);
        frame_add_each(frame, "secret_host", &secret->hosts);
        frame_add_each(frame, "secret_header", &secret->headers);
    }
}

void secrets_read(const struct frame *frame, struct secrets *out)
{
    struct secret *secret = NULL;
    for (struct bytes pairs = frame->pairs, key, value; frame_next(&pairs, &key, &value);) {
        if (bytes_equal(key, "secret"))
            secret = append(out, value);
        else if (secret && bytes_equal(key, "secret_value"))
            secret->value = mem_copy(value.data, value.len);
        else if (secret && bytes_equal(key, "secret_only_reads"))
            secret->only_reads = true;
        else if (secret && bytes_equal(key, "secret_host"))
            strlist_push(&secret->hosts, mem_copy(value.data, value.len));
        else if (secret && bytes_equal(key, "secret_header"))
            strlist_push(&secret->headers, mem_copy(value.data, value.len));
    }
}
