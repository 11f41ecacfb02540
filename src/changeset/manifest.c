#include "changeset/manifest.h"

#include "base/fd.h"
#include "changeset/names.h"
#include "changeset/store.h"

#include <string.h>

#define NAME "manifest.json"
#define SIZE_MAX_BYTES (16 * MIB)

static const char *const kind_names[] = {
    [CHANGESET_OVERLAY] = "overlay", [CHANGESET_COPY] = "copy"};

void manifest_free(struct manifest *manifest)
{
    free(manifest->folder);
    strlist_free(&manifest->hide);
    strlist_free(&manifest->guarded);
    *manifest = (struct manifest){0};
}

static bool unpack(json_t *root, struct manifest *manifest)
{
    const char *kind;
    json_t *folder, *hide, *guarded;
    json_int_t began, kept;
    if (json_unpack(root, "{s:o, s:s, s:I, s:o, s:o, s:I}", "folder", &folder, "kind", &kind,
                    "began_ns", &began, "hide", &hide, "guarded", &guarded, "kept_bytes",
                    &kept) < 0)
        return false;
    manifest->kind = strcmp(kind, "copy") == 0 ? CHANGESET_COPY : CHANGESET_OVERLAY;
    manifest->began_ns = began;
    manifest->kept_bytes = (uint64_t)kept;
    return strcmp(kind, kind_names[manifest->kind]) == 0 &&
           (manifest->folder = name_from_json(folder)) && names_from_json(hide, &manifest->hide) &&
           names_from_json(guarded, &manifest->guarded);
}

int manifest_read(int set_fd, struct manifest *manifest, struct err *err)
{
    AUTO_BUF text = buf_with_max(SIZE_MAX_BYTES);
    int rc = fd_read_file(set_fd, NAME, &text);
    if (rc < 0)
        return err_set(err, rc, "read the change set's " NAME ": %s", strerror(-rc));
    json_auto_t *root = json_loadb(buf_text(&text), text.len, 0, NULL);
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    if (version > MANIFEST_VERSION)
        return err_set(err, -EPROTO, "a later fumehood made this change set (version %lld)",
                       version);
    if (version < 1 || !unpack(root, manifest))
        return err_set(err, -EBADMSG, "the change set's " NAME " is damaged");
    return 0;
}

int manifest_write(int set_fd, const struct manifest *manifest, struct err *err)
{
    json_auto_t *root = json_pack(
        "{s:i, s:o, s:s, s:I, s:o, s:o, s:I}", "version", MANIFEST_VERSION, "folder",
        name_to_json(manifest->folder), "kind", kind_names[manifest->kind], "began_ns",
        (json_int_t)manifest->began_ns, "hide", names_to_json(&manifest->hide), "guarded",
        names_to_json(&manifest->guarded), "kept_bytes", (json_int_t)manifest->kept_bytes);
    AUTO_BUF text = buf_with_max(SIZE_MAX_BYTES);
    if (codec_add_json(&text, root) < 0)
        return err_refuse(err, ERR_TOO_LARGE, "there are too many hidden or guarded paths");
    return store_write_file(set_fd, NAME, buf_bytes(&text), false, err);
}
