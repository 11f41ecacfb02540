#include "egress/authority.h"

#include "base/codec.h"
#include "base/fd.h"
#include "egress/helper.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KEPT_MAX = 32 };

struct kept {
    char order[CODEC_SHA256_SIZE];
    struct buf made;
};

static int make(struct bytes order, struct buf *made, struct err *err)
{
    AUTO_FD question = fd_from_bytes("fumehood-ca", order);
    AUTO_FD answer = memfd_create("fumehood-ca", MFD_CLOEXEC);
    if (question < 0 || answer < 0)
        return err_sys(err, "make the proxy's authority");
    const int fds[] = {[AUTHORITY_FD_ORDER] = question, [AUTHORITY_FD_ANSWER] = answer};
    pid_t pid;
    int status = -1;
    struct helper_order helper = {AUTHORITY_PROCESS_NAME, true, fds, AUTHORITY_FD_COUNT};
    int rc = helper_spawn(&helper, &pid, err);
    if (rc < 0)
        return rc;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    struct frame frame;
    if (status != 0 || !frame_read_file(answer, made, &frame))
        return err_set(err, -EIO, "the proxy's authority could not be made");
    return 0;
}

/* The most recently used comes first. */
static struct kept *bring_forward(struct kept kept[KEPT_MAX], const char *order)
{
    size_t at = 0;
    while (at < KEPT_MAX - 1 && strcmp(kept[at].order, order) != 0)
        at++;
    struct kept found = kept[at];
    memmove(kept + 1, kept, at * sizeof *kept);
    kept[0] = found;
    return kept;
}

static int find_or_make(struct bytes order, struct buf *made, struct err *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct kept all[KEPT_MAX];
    char hash[CODEC_SHA256_SIZE];
    codec_sha256(hash, order);
    pthread_mutex_lock(&lock);
    struct kept *kept = bring_forward(all, hash);
    int rc = 0;
    if (strcmp(kept->order, hash) != 0) {
        buf_free(&kept->made);
        *kept = (struct kept){.made = buf_with_max(AUTHORITY_MAX)};
        if ((rc = make(order, &kept->made, err)) == 0)
            memcpy(kept->order, hash, sizeof hash);
    }
    buf_add(made, kept->made.data, kept->made.len);
    pthread_mutex_unlock(&lock);
    return rc;
}

int authority_get(const struct strlist *hosts, struct bytes roots, struct buf *made,
                  struct frame *out, struct err *err)
{
    AUTO_BUF order = buf_with_max(AUTHORITY_MAX);
    size_t mark = frame_begin(&order, "order");
    frame_add_each(&order, "host", hosts);
    frame_add(&order, "roots", roots);
    frame_end(&order, mark);
    int rc = order.overflowed ? 0 : find_or_make(buf_bytes(&order), made, err);
    if (rc == 0 && frame_parse(buf_bytes(made), AUTHORITY_MAX, out) <= 0)
        return err_refuse(err, ERR_INVALID, "too many hosts have secrets or rules");
    return rc;
}

int authority_make_canary(struct buf *made, struct frame *out)
{
    AUTO_BUF order = buf_with_max(KIB);
    size_t mark = frame_begin(&order, "order");
    frame_add_text(&order, "host", "localhost");
    frame_add_text(&order, "roots", "");
    frame_add_text(&order, "server", "localhost");
    frame_end(&order, mark);
    int rc = make(buf_bytes(&order), made, NULL);
    return rc < 0 ? rc : (int)frame_parse(buf_bytes(made), AUTHORITY_MAX, out);
}
