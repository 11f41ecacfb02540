#include "sandbox/notices.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* More than the kernel charges a socket for any one report. */
#define REPORT_ROOM_BYTES 4096

/* We never wait for the engine, and a run can cause reports faster than it reads them. So each kind
 * leaves room for those that matter more, and all leave room for a failure and the exit. */
static bool has_room(int control, enum report_kind kind)
{
    int places = kind == REPORT_OVERRUN || kind == REPORT_WARNING ? 3
                 : kind == REPORT_CROWDED                         ? 5
                                                                  : 7;
    int queued, size;
    socklen_t len = sizeof size;
    if (ioctl(control, SIOCOUTQ, &queued) < 0 ||
        getsockopt(control, SOL_SOCKET, SO_SNDBUF, &size, &len) < 0)
        return true; /* sending will tell */
    return size - queued >= places * REPORT_ROOM_BYTES;
}

void notice_send(int control, const struct report *report, const int *fds, size_t count)
{
    if (has_room(control, report->kind))
        report_send(control, report, fds, count);
}
