#include "base/err.h"

#include "base/fd.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static PRINTF_LIKE(3, 0) void compose(struct err *err, const char *cause, const char *format,
                                      va_list args)
{
    if (!err)
        return;
    struct err made;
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

int err_set(struct err *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, NULL, format, args);
    va_end(args);
    return negative(code);
}

int err_sys(struct err *err, const char *format, ...)
{
    int code = negative(errno);
    va_list args;
    va_start(args, format);
    compose(err, strerror(-code), format, args);
    va_end(args);
    return code;
}

int err_wrap(struct err *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, err ? err->text : NULL, format, args);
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
    fd_write_all(2, line.data, line.len);
}
