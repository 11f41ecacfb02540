#include "base/err.h"

#include "base/log_relay.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static PRINTF_LIKE(4, 0) void compose(struct err *err, enum err_kind kind, const char *cause,
                                      const char *format, va_list args)
{
    if (!err)
        return;
    struct err made;
    made.kind = kind;
    vsnprintf(made.text, sizeof made.text, format, args);
    size_t len = strlen(made.text);
    if (cause && snprintf(made.text + len, sizeof made.text - len, ": %s", cause) < 0)
        made.text[len] = '\0';
    *err = made;
}

static int negative(int code)
{
    return code < 0 ? code : code > 0 ? -code : -EIO;
}

static enum err_kind kind_of(int code)
{
    bool passes = code == -EMFILE || code == -ENFILE || code == -EAGAIN || code == -ENOMEM;
    return passes ? ERR_SHORTAGE : ERR_INTERNAL;
}

int err_refuse(struct err *err, enum err_kind kind, const char *format, ...)
{
    static const int codes[] = {
        [ERR_INTERNAL] = EIO,   [ERR_SHORTAGE] = EMFILE, [ERR_STOPPING] = ESHUTDOWN,
        [ERR_INVALID] = EINVAL, [ERR_FORBIDDEN] = EPERM, [ERR_NOT_FOUND] = ENOENT,
        [ERR_BUSY] = EBUSY,     [ERR_TOO_LARGE] = E2BIG, [ERR_QUOTA] = EAGAIN,
    };
    va_list args;
    va_start(args, format);
    compose(err, kind, NULL, format, args);
    va_end(args);
    return -codes[kind];
}

int err_set(struct err *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, kind_of(negative(code)), NULL, format, args);
    va_end(args);
    return negative(code);
}

int err_sys(struct err *err, const char *format, ...)
{
    int code = negative(errno);
    va_list args;
    va_start(args, format);
    compose(err, kind_of(code), strerror(-code), format, args);
    va_end(args);
    return code;
}

int err_wrap(struct err *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, err ? err->kind : ERR_INTERNAL, err ? err->text : NULL, format, args);
    va_end(args);
    return negative(code);
}

void err_log(const char *format, ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    AUTO_BUF line = buf_with_max(8 * sizeof text);
    buf_add_text(&line, "fumehood: ");
    text_add_escaped(&line, text, strlen(text));
    buf_add_text(&line, "\n");
    log_relay_write(buf_bytes(&line));
}
