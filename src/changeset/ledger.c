#include "changeset/ledger.h"

#include "base/fd.h"
#include "base/path.h"
#include "changeset/store.h"

#include <inttypes.h>
#include <string.h>

#define PATH_BYTES_MAX (256 * MIB)
#define FILE_MAX GIB

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->count; i++)
        free(ledger->entries[i].path);
    free(ledger->entries);
    *ledger = (struct ledger){0};
}

int ledger_add(struct ledger *ledger, const char *path, struct file_state tree,
               struct file_state host, struct err *err)
{
    if (ledger->count >= LEDGER_MAX || (ledger->path_bytes += strlen(path)) > PATH_BYTES_MAX)
        return err_refuse(err, ERR_TOO_LARGE,
                          "a review holds at most %d files, with 256MiB of names", LEDGER_MAX);
    if ((ledger->count & (ledger->count - 1)) == 0)
        ledger->entries =
            mem_resize(ledger->entries, 2 * ledger->count + 1, sizeof *ledger->entries);
    ledger->entries[ledger->count++] = (struct ledger_entry){mem_strdup(path), tree, host};
    return 0;
}

static int compare(const void *one, const void *other)
{
    return strcmp(((const struct ledger_entry *)one)->path,
                  ((const struct ledger_entry *)other)->path);
}

void ledger_sort(struct ledger *ledger)
{
    if (ledger->count)
        qsort(ledger->entries, ledger->count, sizeof *ledger->entries, compare);
}

static size_t first_from(const struct ledger *ledger, const char *path)
{
    size_t low = 0, high = ledger->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(ledger->entries[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct ledger_entry *ledger_find(const struct ledger *ledger, const char *path)
{
    size_t at = first_from(ledger, path);
    bool is_there = at < ledger->count && strcmp(ledger->entries[at].path, path) == 0;
    return is_there ? &ledger->entries[at] : NULL;
}

size_t ledger_inside(const struct ledger *ledger, const char *folder, size_t *first)
{
    AUTO_FREE char *bound = mem_printf("%s/", folder);
    *first = first_from(ledger, bound);
    bound[strlen(folder)]++;
    return first_from(ledger, bound);
}

static bool parse_state(char **text, struct file_state *state)
{
    int64_t *fields[] = {&state->mode, &state->inode, &state->size, &state->modified_ns,
                         &state->changed_ns};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        *fields[i] = strtoll(*text, text, i ? 10 : 8);
        if (**text != ' ')
            return false;
        ++*text;
    }
    return true;
}

int ledger_read(int set_fd, const char *name, struct ledger *ledger, struct err *err)
{
    AUTO_BUF text = buf_with_max(FILE_MAX);
    int rc = fd_read_file(set_fd, name, &text);
    if (rc < 0)
        return err_set(err, rc, "read the change set's %s: %s", name, strerror(-rc));
    for (size_t at = 0; rc == 0 && at < text.len;) {
        char *next = text.data + at;
        at += strlen(next) + 1;
        struct file_state tree, host;
        if (at > text.len || !parse_state(&next, &tree) || !parse_state(&next, &host) ||
            !path_is_plain(next))
            return err_set(err, -EBADMSG, "the change set's %s is damaged", name);
        rc = ledger_add(ledger, next, tree, host, err);
    }
    return rc;
}

static void add_state(struct buf *text, const struct file_state *state)
{
    buf_printf(text, "%" PRIo64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " ",
               (uint64_t)state->mode, state->inode, state->size, state->modified_ns,
               state->changed_ns);
}

int ledger_write(int set_fd, const char *name, const struct ledger *ledger, bool durably,
                 struct err *err)
{
    AUTO_BUF text = buf_with_max(FILE_MAX);
    for (size_t i = 0; i < ledger->count; i++) {
        const struct ledger_entry *entry = &ledger->entries[i];
        add_state(&text, &entry->tree);
        add_state(&text, &entry->host);
        buf_add(&text, entry->path, strlen(entry->path) + 1);
    }
    return store_write_file(set_fd, name, buf_bytes(&text), durably, err);
}
