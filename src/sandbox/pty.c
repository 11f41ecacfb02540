#include "sandbox/pty.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

int pty_open(int ends[PTY_ENDS])
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    AUTO_FD outer = open("/dev/ptmx", flags | O_NONBLOCK);
    if (outer < 0 || unlockpt(outer) < 0)
        return -errno;
    AUTO_FD inner = ioctl(outer, TIOCGPTPEER, flags);
    struct termios modes;
    if (inner < 0 || tcgetattr(inner, &modes) < 0)
        return -errno;
    modes.c_iflag |= IUTF8; /* so that Backspace takes back a whole character */
    if (tcsetattr(inner, TCSANOW, &modes) < 0)
        return -errno;
    ends[PTY_OUTER] = fd_take(&outer);
    ends[PTY_INNER] = fd_take(&inner);
    return 0;
}

int pty_resize(int fd, struct pty_size size)
{
    struct winsize window = {.ws_row = size.rows, .ws_col = size.columns};
    return ioctl(fd, TIOCSWINSZ, &window) < 0 ? -errno : 0;
}

int pty_adopt(int inner)
{
    if (ioctl(inner, TIOCSCTTY, 0) < 0)
        return -errno;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(inner, fd) < 0)
            return -errno;
    return 0;
}
