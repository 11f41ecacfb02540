#include "service/config_edit.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/whole_file.h"
#include "policy/spelling.h"
#include "service/config.h"
#include "service/tenant_text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

struct edit {
    const char *path; /* as it was given */
    const char *name;
    const char *hash;
};

/* The key as the file spells it. */
static const char *tenants_key(const json_t *root)
{
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)root, key, value) if (spelling_same(key, "tenants")) return key;
    return "tenants";
}

/* Makes the document say what the edited text must. */
static int expect_tenant(const struct edit *edit, struct document *document, struct err *err)
{
    const char *key = tenants_key(document->root);
    if (!json_is_object(json_object_get(document->root, key)))
        json_object_set_new(document->root, key, json_object());
    json_t *tenants = json_object_get(document->root, key);
    if (json_object_get(tenants, edit->name)) {
        err_set(err, -EEXIST,
                "there is a tenant %s already; for another token, run this without --config, and "
                "add the hash to its token_sha256",
                edit->name);
        return document_blame(document, tenants, edit->name, err);
    }
    return json_object_set_new(tenants, edit->name,
                               json_pack("{s[s]}", "token_sha256", edit->hash));
}

static int edit_text(const struct edit *edit, struct bytes old, struct buf *new, struct err *err)
{
    AUTO_DOCUMENT expected = {0};
    if (document_load(edit->path, &expected, err) < 0 || expect_tenant(edit, &expected, err) < 0)
        return -EINVAL;
    AUTO_DOCUMENT made = {0};
    if (tenant_text_add(old, edit->name, edit->hash, new) < 0 ||
        document_parse(edit->path, buf_bytes(new), &made, NULL) < 0 ||
        !json_equal(made.root, expected.root))
        return err_set(err, -EINVAL,
                       "%s: its layout leaves no safe place for a tenant; run this without "
                       "--config, and add the lines by hand",
                       edit->path);
    /* By the old text's lines, which are those that its owner sees. */
    struct config config;
    int rc = config_inspect(&expected, &(struct policy_sources){0}, &config, err);
    if (rc == 0)
        config_free(&config);
    return rc;
}

static int replace(int folder, const char *name, struct bytes text)
{
    struct whole_file file;
    AUTO_FD fd = whole_file_begin(&file, folder, name);
    int rc = fd < 0 ? fd : fd_write_all(fd, text.data, text.len);
    if (rc == 0 && fsync(fd) < 0)
        rc = -errno;
    if (rc == 0 && (rc = whole_file_close(&fd)) == 0)
        rc = whole_file_replace(&file, folder, name);
    whole_file_discard(&file, folder);
    return rc;
}

int config_add_tenant(const char *path, const char *name, const char *hash, struct err *err)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real)
        return err_sys(err, "cannot read %s", path);
    AUTO_FREE char *parent = path_parent(real);
    AUTO_FD folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* On the folder, since the file is replaced. Without it, one of two additions could be lost. */
    if (folder < 0 || flock(folder, LOCK_EX) < 0)
        return err_sys(err, "cannot lock %s", parent);
    AUTO_BUF old = buf_with_max(DOCUMENT_MAX);
    AUTO_BUF new = buf_with_max(DOCUMENT_MAX);
    int rc = fd_read_file(folder, path_name(real), &old);
    if (rc < 0)
        return err_set(err, rc, "cannot read %s: %s", path, strerror(-rc));
    if ((rc = edit_text(&(struct edit){path, name, hash}, buf_bytes(&old), &new, err)) < 0)
        return rc;
    rc = replace(folder, path_name(real), buf_bytes(&new));
    return rc < 0
               ? err_set(err, rc, "cannot replace %s, which is as it was: %s", path, strerror(-rc))
               : 0;
}
