#include "changeset/git_index.h"

#include "base/fd.h"
#include "base/text.h"
#include "changeset/file_state.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#define INDEX_MAX (512 * MIB)
#define HEADER_SIZE 12
#define STAT_SIZE 40
#define FLAG_EXTENDED 0x4000
#define LENGTH_MASK 0xfff

struct reader {
    struct bytes left;
    uint32_t version;
    size_t hash_size;
    struct buf name;
};

static uint32_t big_endian(const char *data, size_t len)
{
    uint32_t value = 0;
    for (size_t i = 0; i < len; i++)
        value = value << 8 | (unsigned char)data[i];
    return value;
}

/* Version 4 says how much of the last name to drop, in one or two bytes for any real path. */
static size_t read_dropped(const char *data, size_t *at)
{
    size_t first = (unsigned char)data[(*at)++];
    return first < 128 ? first : (first - 127) << 7 | (unsigned char)data[(*at)++];
}

static bool next_name(struct reader *reader)
{
    const char *data = reader->left.data;
    size_t at = STAT_SIZE + reader->hash_size + 2;
    if (reader->left.len < at + 4)
        return false;
    uint32_t flags = big_endian(data + at - 2, 2);
    at += flags & FLAG_EXTENDED ? 2 : 0;
    size_t dropped = reader->version == 4 ? read_dropped(data, &at) : reader->name.len;
    size_t len = strnlen(data + at, reader->left.len - at);
    size_t end = reader->version == 4 ? at + len + 1 : (at + len + 8) & ~(size_t)7;
    if (dropped > reader->name.len || end > reader->left.len)
        return false;
    buf_truncate(&reader->name, reader->name.len - dropped);
    reader->left = (struct bytes){data + end, reader->left.len - end};
    return buf_add(&reader->name, data + at, len) == 0 && reader->name.len &&
           reader->name.len == (flags & LENGTH_MASK);
}

static bool visit_names(struct bytes index, size_t hash_size, git_index_visitor *visit,
                        void *context)
{
    struct reader reader = {{index.data + HEADER_SIZE, index.len - HEADER_SIZE},
                            big_endian(index.data + 4, 4),
                            hash_size,
                            buf_with_max(PATH_MAX)};
    uint32_t left = big_endian(index.data + 8, 4);
    for (; left && next_name(&reader); left--)
        visit(context, buf_text(&reader.name));
    buf_free(&reader.name);
    return !left;
}

/* In a linked work tree or a submodule, .git is a file that names the folder. */
static int open_git_folder(int folder_fd)
{
    static const char lead[] = "gitdir: ";
    AUTO_BUF text = buf_with_max(PATH_MAX);
    const char *path = ".git";
    if (file_read(folder_fd, path, &(struct file_state){S_IFREG}, false, &text) == 0 &&
        text_starts(buf_text(&text), lead)) {
        buf_truncate(&text, strcspn(text.data, "\r\n"));
        path = text.data + strlen(lead);
    }
    return openat(folder_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void git_index_visit(int folder_fd, git_index_visitor *visit, void *context)
{
    AUTO_FD git_fd = open_git_folder(folder_fd);
    AUTO_BUF index = buf_with_max(INDEX_MAX);
    if (git_fd < 0 ||
        file_read(git_fd, "index", &(struct file_state){S_IFREG}, false, &index) < 0 ||
        index.len < HEADER_SIZE || !text_starts(index.data, "DIRC"))
        return;
    /* It does not say whether its hashes are SHA-1 or SHA-256. */
    if (!visit_names(buf_bytes(&index), 20, visit, context))
        visit_names(buf_bytes(&index), 32, visit, context);
}
