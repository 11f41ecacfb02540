#include "run/input_file.h"

#include "base/fd.h"
#include "run/access.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 8U /* since Linux 6.3 */
#endif

/* A larger file of the caller's is relayed, since the program may want only its start. */
#define COPIED_MAX (64 * MIB)
/* What a pipe would have held for a reader that comes late. */
#define KEPT_BYTES_MAX (64 * KIB)
#define KEPT_COUNT 4

struct input_file {
    int fd;
    bool is_small;
};

struct kept_inputs {
    struct input_file *files[KEPT_COUNT];
    size_t oldest;
};

static bool is_worth_copying(int source)
{
    struct stat info;
    return fstat(source, &info) == 0 && S_ISREG(info.st_mode) && info.st_blocks &&
           (uint64_t)info.st_size <= COPIED_MAX;
}

static int copy_rest(int source, int fd)
{
    for (uint64_t total = 0; total <= 2 * COPIED_MAX;) {
        char data[64 * KIB];
        ssize_t len = TEMP_FAILURE_RETRY(read(source, data, sizeof data));
        int rc = len < 0 ? -errno : fd_write_all(fd, data, (size_t)len);
        if (rc < 0 || !len)
            return rc;
        total += (uint64_t)len;
    }
    return -EFBIG;
}

static int fill(int fd, const struct request *request)
{
    int rc = request->pass_input ? copy_rest(request->input_fd, fd)
                                 : fd_write_all(fd, request->input.data, request->input.len);
    if (rc == 0 && (fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_GROW | F_SEAL_WRITE) < 0 ||
                    fchmod(fd, 0444) < 0 || lseek(fd, 0, SEEK_SET) < 0))
        return -errno;
    return rc;
}

int input_file_make(const struct request *request, const struct plan_settings *settings,
                    struct input_file **out, struct err *err)
{
    if (access_has_terminal(request->access) ||
        !(request->pass_input ? is_worth_copying(request->input_fd) : request->input.len > 0))
        return 0;
    AUTO_FD fd = memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_NOEXEC_SEAL);
    if (fd < 0 && errno == EINVAL) {
        /* Landlock has no say over a file in memory, so this one would get past the allowlist. */
        if (settings->allowlist)
            return 0;
        fd = memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    }
    int rc = fd < 0 ? -errno : fill(fd, request);
    if (rc < 0)
        return err_set(err, rc, "pass on standard input: %s", strerror(-rc));
    *out = mem_alloc(sizeof **out);
    **out = (struct input_file){fd_take(&fd),
                                !request->pass_input && request->input.len <= KEPT_BYTES_MAX};
    return 0;
}

int input_file_open(const struct input_file *file)
{
    int fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

void input_file_free(struct input_file *file)
{
    if (!file)
        return;
    if (ftruncate(file->fd, 0) < 0)
        err_log("can't empty a run's standard input: %s", strerror(errno));
    fd_close(&file->fd);
    free(file);
}

struct kept_inputs *kept_inputs_new(void)
{
    return mem_alloc(sizeof(struct kept_inputs));
}

void kept_inputs_offer(struct kept_inputs *kept, struct input_file **file)
{
    if (!*file || !(*file)->is_small)
        return;
    input_file_free(kept->files[kept->oldest]);
    kept->files[kept->oldest] = mem_take(file);
    kept->oldest = (kept->oldest + 1) % KEPT_COUNT;
}

void kept_inputs_free(struct kept_inputs *kept)
{
    for (size_t i = 0; i < KEPT_COUNT; i++)
        input_file_free(kept->files[i]);
    free(kept);
}
