#include "cli/output.h"

#include "audit/record.h"
#include "base/fd.h"
#include "cli/exit_status.h"

#include <string.h>
#include <unistd.h>

int output_error(const struct err *err)
{
    err_log("%s", err->text);
    return EXIT_OURS;
}

int output_bytes(struct bytes data)
{
    int rc = fd_write_all(STDOUT_FILENO, data.data, data.len);
    if (rc < 0 && rc != -EPIPE)
        err_log("cannot write to standard output: %s", strerror(-rc));
    return rc < 0 ? EXIT_OURS : 0;
}

static int output_line(struct buf *line)
{
    if (buf_add_text(line, "\n") < 0 || line->overflowed) {
        err_log("the report is too large to print");
        return EXIT_OURS;
    }
    return output_bytes(buf_bytes(line));
}

int output_json(const json_t *value)
{
    AUTO_BUF line = buf_with_max(2 * GIB);
    line.overflowed = codec_add_json(&line, value) < 0;
    return output_line(&line);
}

int output_report(const json_t *value)
{
    AUTO_BUF line = buf_with_max(2 * GIB);
    record_add_json(&line, value);
    return output_line(&line);
}
