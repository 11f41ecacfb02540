#include "cli/gallery.h"

#include "base/fd.h"
#include "base/member.h"
#include "base/whole_file.h"
#include "cli/operand.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static const struct format {
    const char *mime_type;
    const char *extension;
    bool binary;
} formats[] = {
    {"image/png", "png", true},
    {"image/jpeg", "jpg", true},
    {"image/gif", "gif", true},
    {"image/webp", "webp", true},
    {"application/pdf", "pdf", true},
    {"image/svg+xml", "svg"},
    {"text/html", "html"},
    {"text/markdown", "md"},
    {"text/latex", "tex"},
    {"application/json", "json"},
    {"application/vnd.plotly.v1+json", "json"},
    {NULL, "txt"},
};

int gallery_open(const struct policy *policy, const char *folder, struct err *err)
{
    AUTO_FD fd = operand_open_folder(policy, folder, err);
    if (fd < 0)
        return err_wrap(err, fd, "--output-dir: cannot make %s", folder);
    if (faccessat(fd, ".", W_OK, 0) < 0)
        return err_sys(err, "--output-dir: cannot write in %s", folder);
    return fd_take(&fd);
}

/* Under the next name that is free, so as not to replace an earlier run's figure. */
static int save_next(int dir_fd, struct bytes data, const char *extension, unsigned *number,
                     char **name)
{
    struct whole_file file;
    AUTO_FD fd = whole_file_begin(&file, dir_fd, NULL);
    int rc = fd < 0 ? fd : fd_write_all(fd, data.data, data.len);
    if (rc == 0)
        rc = whole_file_close(&fd);
    for (bool taken = rc == 0; taken; taken = rc == -EEXIST) {
        free(*name);
        *name = mem_printf("output-%u.%s", ++*number, extension);
        rc = whole_file_add(&file, dir_fd, *name);
    }
    whole_file_discard(&file, dir_fd);
    return rc;
}

static int save_one(int dir_fd, const char *folder, const json_t *output, unsigned *number,
                    struct err *err)
{
    const char *mime_type = member_text(output, "mime_type");
    const json_t *text = json_object_get(output, "data");
    struct bytes data = {json_string_value(text), json_string_length(text)};
    const struct format *format = formats;
    while (format->mime_type && (!mime_type || strcmp(format->mime_type, mime_type) != 0))
        format++;
    AUTO_BUF decoded = buf_with_max(data.len);
    if (format->binary && codec_add_unbase64(&decoded, data) < 0)
        return err_set(err, -EBADMSG, "an output of type %s is not base64", format->mime_type);
    if (format->binary)
        data = buf_bytes(&decoded);

    AUTO_FREE char *name = NULL;
    int rc = save_next(dir_fd, data, format->extension, number, &name);
    if (rc < 0)
        return err_set(err, rc, "cannot save an output in %s: %s", folder, strerror(-rc));
    err_log("saved %s/%s", folder, name);
    return 0;
}

int gallery_save(int dir_fd, const char *folder, const json_t *outputs, struct err *err)
{
    unsigned number = 0;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < json_array_size(outputs); i++)
        rc = save_one(dir_fd, folder, json_array_get(outputs, i), &number, err);
    return rc;
}
