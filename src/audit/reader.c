#include "audit/reader.h"

#include "audit/lines.h"
#include "audit/logfile.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* How many lines may be torn or foreign before a file's first record. */
#define PEEK_LINES 16

struct reader_file {
    char *path;
    dev_t device;
    ino_t inode;
    uint64_t first_seq;
    size_t rank; /* the order in which it was found */
    int fd;      /* held for the file being written, which may be renamed; else -1 */
};

struct reader {
    struct strlist named; /* the files that the user gave; "-" is standard input */
    char *live;           /* the one of those that is being written, or NULL */
    bool follow;
    struct chain_head journal_head; /* read before any file was opened */

    struct reader_file *files;
    size_t file_count;
    size_t next_file;
    struct lines *lines; /* of the file before next_file, or NULL */

    /* For following. */
    uint64_t last_seq;
    uint64_t skip_through;
    char opening[64]; /* the first bytes of the file being read, which truncation changes */
};

static int open_file(const char *path)
{
    return strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                  : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
}

static void drop_files(struct reader *reader)
{
    lines_close(&reader->lines);
    for (size_t i = 0; i < reader->file_count; i++) {
        free(reader->files[i].path);
        fd_close(&reader->files[i].fd);
    }
    free(mem_take(&reader->files));
    reader->file_count = reader->next_file = 0;
}

/* Names say little about order: each scheme of rotation numbers its files another way. */
static uint64_t first_seq(int fd, const char *path)
{
    struct lines *lines;
    struct bytes line;
    struct chain_link link;
    bool found = false;
    if (lines_open(fcntl(fd, F_DUPFD_CLOEXEC, 3), path, &lines, NULL) == 0)
        while (!found && lines_number(lines) < PEEK_LINES &&
               lines_next(lines, false, &line, NULL) > 0)
            found = chain_parse(line, &link);
    lines_close(&lines);
    lseek(fd, 0, SEEK_SET);
    return found ? link.head.seq : 0;
}

static bool has_file(const struct reader *reader, const struct stat *info)
{
    for (size_t i = 0; i < reader->file_count; i++)
        if (reader->files[i].device == info->st_dev && reader->files[i].inode == info->st_ino)
            return true;
    return false;
}

static int add_file(struct reader *reader, const char *path, bool may_be_missing, struct err *err)
{
    AUTO_FD fd = open_file(path);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return may_be_missing && errno == ENOENT ? 0 : err_sys(err, "can't read %s", path);
    if (has_file(reader, &info))
        return 0;
    bool is_live = reader->live && strcmp(path, reader->live) == 0;
    bool is_stream = !S_ISREG(info.st_mode) || strcmp(path, "-") == 0;
    uint64_t seq = is_stream ? 0 : first_seq(fd, path);
    reader->files = mem_resize(reader->files, reader->file_count + 1, sizeof *reader->files);
    reader->files[reader->file_count] = (struct reader_file){
        .path = mem_strdup(path),
        .device = info.st_dev,
        .inode = info.st_ino,
        .first_seq = is_live && (!seq || reader->follow) ? UINT64_MAX : seq,
        .rank = reader->file_count,
        .fd = is_live || is_stream ? fd_take(&fd) : -1,
    };
    reader->file_count++;
    return 0;
}

/* The file being written is found first, and of two that start alike it is the later. */
static int compare_files(const void *left, const void *right)
{
    const struct reader_file *one = left, *other = right;
    if (one->first_seq != other->first_seq)
        return one->first_seq < other->first_seq ? -1 : 1;
    return one->rank > other->rank ? -1 : 1;
}

static int list_files(struct reader *reader, struct err *err)
{
    AUTO_STRLIST rotated = {0};
    int rc = reader->live ? add_file(reader, reader->live, true, err) : 0;
    if (reader->live)
        logfile_add_rotated(reader->live, &rotated);
    for (size_t i = 0; rc == 0 && i < rotated.count; i++)
        rc = add_file(reader, rotated.items[i], true, err);
    for (size_t i = 0; rc == 0 && i < reader->named.count; i++)
        if (!reader->live || strcmp(reader->named.items[i], reader->live) != 0)
            rc = add_file(reader, reader->named.items[i], reader->follow, err);
    if (reader->file_count)
        qsort(reader->files, reader->file_count, sizeof *reader->files, compare_files);
    else if (rc == 0 && !reader->follow)
        rc = err_set(err, -ENOENT, "there is no audit log at %s", reader_name(reader));
    return rc;
}

static bool same_file(const char *one, const char *other)
{
    struct stat first, second;
    return stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* A rotated file may have been moved to another folder, so a folder only ranks the candidates. */
static struct reader *find_log(const struct readers *readers, const char *path)
{
    AUTO_FREE char *stem = logfile_stem(path);
    struct reader *namesake = NULL;
    for (size_t i = 0; i < readers->count; i++) {
        struct reader *reader = readers->items[i];
        AUTO_FREE char *other = logfile_stem(reader->named.items[0]);
        if (strcmp(stem, other) == 0 || same_file(stem, other))
            return reader;
        if (strcmp(stem, path) != 0 && strcmp(path_name(stem), path_name(other)) == 0)
            namesake = reader;
    }
    return namesake;
}

static void add_path(struct readers *readers, const char *path)
{
    struct reader *reader = find_log(readers, path);
    if (!reader) {
        readers->items = mem_resize(readers->items, readers->count + 1, sizeof *readers->items);
        reader = readers->items[readers->count++] = mem_alloc(sizeof *reader);
    }
    strlist_add(&reader->named, path);
}

static int start(struct reader *reader, bool follow, struct err *err)
{
    const char *first = reader->named.items[0];
    AUTO_FREE char *stem = logfile_stem(first);
    struct stat info;
    bool is_stream = strcmp(first, "-") == 0 || (stat(first, &info) == 0 && !S_ISREG(info.st_mode));
    /* A name that only looks rotated, such as "log-1", has a journal of its own. */
    AUTO_FREE char *folder = logfile_folder(first);
    if (!is_stream && (strcmp(stem, first) == 0 || access(folder, F_OK) == 0)) {
        reader->live = mem_strdup(first);
        reader->journal_head = journal_peek(folder);
    }
    reader->follow = follow && reader->live;
    return list_files(reader, err);
}

static bool is_log_folder(const char *path)
{
    AUTO_FREE char *journal = mem_printf("%s/journal", path);
    return access(journal, F_OK) == 0;
}

int readers_open(struct readers *readers, const struct strlist *paths, bool follow, struct err *err)
{
    /* Files being written go first, for the rotated ones to join them. */
    for (int rotated = 0; rotated < 2; rotated++) {
        for (size_t i = 0; i < paths->count; i++) {
            struct stat info;
            const char *given = paths->items[i];
            bool is_file = stat(given, &info) == 0 && S_ISREG(info.st_mode);
            AUTO_FREE char *path = is_file ? logfile_resolve(given) : mem_strdup(given);
            AUTO_FREE char *stem = logfile_stem(path);
            /* A shell's LOG* takes in the journal's folder too. */
            if ((strcmp(stem, path) != 0) == rotated && (paths->count == 1 || !is_log_folder(path)))
                add_path(readers, path);
        }
    }
    int rc = readers->count ? 0 : err_set(err, -ENOENT, "none of these is an audit log");
    for (size_t i = 0; rc == 0 && i < readers->count; i++)
        rc = start(readers->items[i], follow, err);
    return rc;
}

void readers_close(struct readers *readers)
{
    for (size_t i = 0; i < readers->count; i++) {
        drop_files(readers->items[i]);
        strlist_free(&readers->items[i]->named);
        free(readers->items[i]->live);
        free(readers->items[i]);
    }
    free(mem_take(&readers->items));
    readers->count = 0;
}

const char *reader_name(const struct reader *reader)
{
    return reader->named.items[0];
}

const char *reader_file(const struct reader *reader)
{
    return reader->lines ? reader->files[reader->next_file - 1].path : reader_name(reader);
}

uint64_t reader_line(const struct reader *reader)
{
    return reader->lines ? lines_number(reader->lines) : 0;
}

bool reader_follows(const struct reader *reader)
{
    return reader->follow;
}

struct chain_head reader_journal_head(const struct reader *reader)
{
    return reader->journal_head;
}

bool readers_know_as_log(const struct readers *readers, const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return false;
    for (size_t i = 0; i < readers->count; i++)
        if (has_file(readers->items[i], &info))
            return true;
    AUTO_FREE char *folder = logfile_folder(path);
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    return is_log_folder(folder) || (fd >= 0 && first_seq(fd, path));
}

static int open_next(struct reader *reader, struct err *err)
{
    struct reader_file *file = &reader->files[reader->next_file++];
    int fd = file->fd >= 0 ? fd_take(&file->fd) : open_file(file->path);
    if (fd < 0)
        return err_sys(err, "can't read %s", file->path);
    lines_close(&reader->lines);
    fd_read_text(fd, reader->opening, sizeof reader->opening);
    return lines_open(fd, file->path, &reader->lines, err);
}

/* Is the file at the log's path no longer the one being read, or has it been emptied? */
static bool was_rotated(struct reader *reader)
{
    struct stat info;
    if (stat(reader->live, &info) < 0)
        return false;
    if (!reader->lines || info.st_ino != reader->files[reader->next_file - 1].inode)
        return true;
    char opening[sizeof reader->opening];
    fd_read_text(lines_fd(reader->lines), opening, sizeof opening);
    bool same = strncmp(opening, reader->opening, strlen(reader->opening)) == 0;
    memcpy(reader->opening, opening, sizeof opening);
    return !same || info.st_size < lseek(lines_fd(reader->lines), 0, SEEK_CUR);
}

/* There may have been several rotations, and a copy may hold what we had not yet read: go on from
 * whichever file now has the next record. */
static int resume(struct reader *reader, struct err *err)
{
    drop_files(reader);
    int rc = list_files(reader, err);
    /* A log that was deleted with its journal starts again from 1. */
    AUTO_FREE char *folder = logfile_folder(reader->live);
    uint64_t written = journal_peek(folder).seq;
    bool restarted = written && written + 1 < reader->last_seq;
    reader->skip_through = reader->last_seq = restarted ? 0 : reader->last_seq;
    while (reader->next_file + 1 < reader->file_count &&
           (restarted || reader->files[reader->next_file + 1].first_seq <= reader->last_seq + 1))
        reader->next_file++;
    return rc;
}

static bool is_new(struct reader *reader, struct bytes line)
{
    struct chain_link link;
    if (!reader->follow || !chain_parse(line, &link))
        return true;
    if (link.head.seq <= reader->skip_through)
        return false;
    reader->last_seq = link.head.seq;
    return true;
}

int reader_next(struct reader *reader, struct bytes *line, struct err *err)
{
    int rc = 0;
    /* Before each read: in a file that was emptied and has grown again, our place means nothing. */
    if (reader->follow && reader->next_file == reader->file_count &&
        !(reader->lines && lines_has_buffered(reader->lines)) && was_rotated(reader))
        rc = resume(reader, err);
    while (rc == 0) {
        bool is_last = reader->next_file == reader->file_count;
        if (reader->lines)
            rc = lines_next(reader->lines, reader->follow && is_last, line, err);
        if (rc > 0)
            rc = is_new(reader, *line);
        else if (rc == 0 && is_last)
            break;
        else if (rc == 0)
            rc = open_next(reader, err);
    }
    return rc;
}
