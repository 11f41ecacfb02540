#include "cli/console.h"

#include "base/fd.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/* A terminal that takes nothing for this long must not keep us from ending. */
#define PATIENCE_MS 1000

#define OTHER_SCREEN "\033[?1049" /* then h to go there, and l to come back */

/* None of these shows, or moves the cursor, where there is nothing to undo. */
static const char ordinary_modes[] =
    "\033\\"                                         /* ends a string that was cut short */
    "\0337\033[r\033[>4m\033[<u\0338"                /* margins, and extended key codes */
    "\033[m\033(B\033[?25h\033[?7h\033[4l"           /* colours, letters, cursor, wrapping */
    "\033[?1l\033>\033[?2004l\033[?1004l\033[?2026l" /* arrows, keypad, paste, focus, drawing */
    "\033[?1000l\033[?1002l\033[?1003l\033[?1006l";  /* the mouse */

const char *const console_variables[] = {"TERM", "COLORTERM", NULL};

/* Every other one ends a process by default. */
static const int harmless_signals[] = {SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN,
                                       SIGTTOU, SIGURG,  SIGWINCH};

/* A process has one terminal, and signal handlers must find it. */
static struct {
    bool is_raw;
    struct termios before;
    bool has_escaped;
    bool on_other_screen;
    size_t matched; /* of OTHER_SCREEN */
    struct sigaction actions[NSIG], suspension;
} console;

static void show(const char *text)
{
    if (isatty(STDOUT_FILENO) &&
        poll(&(struct pollfd){STDOUT_FILENO, POLLOUT}, 1, PATIENCE_MS) == 1)
        fd_write_all(STDOUT_FILENO, text, strlen(text));
}

static void restore(void)
{
    if (console.on_other_screen)
        show(OTHER_SCREEN "l");
    if (console.has_escaped)
        show(ordinary_modes);
    if (!console.is_raw)
        return;
    tcflush(STDIN_FILENO, TCIFLUSH);
    tcsetattr(STDIN_FILENO, TCSANOW, &console.before);
}

static bool is_fatal(int number)
{
    for (size_t i = 0; i < COUNT_OF(harmless_signals); i++)
        if (number == harmless_signals[i])
            return false;
    return true;
}

static void on_fatal_signal(int number)
{
    restore();
    raise(number);
}

void console_take(void)
{
    /* In the background this stops us, until the modes that we then find are a program's. */
    tcdrain(STDIN_FILENO);
    console.is_raw = tcgetattr(STDIN_FILENO, &console.before) == 0;
    const struct sigaction fatal = {.sa_handler = on_fatal_signal, .sa_flags = (int)SA_RESETHAND};
    for (int number = 1; number < NSIG; number++)
        if (is_fatal(number) && sigaction(number, NULL, &console.actions[number]) == 0 &&
            console.actions[number].sa_handler == SIG_DFL)
            sigaction(number, &fatal, NULL);
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_IGN}, &console.suspension);
    struct termios raw = console.before;
    cfmakeraw(&raw);
    if (console.is_raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

void console_give_back(void)
{
    restore();
    for (int number = 1; number < NSIG; number++)
        if (is_fatal(number))
            sigaction(number, &console.actions[number], NULL);
    sigaction(SIGTSTP, &console.suspension, NULL);
}

/* To come back from the other screen moves the cursor, so we must know whether it is in use. */
void console_note_output(struct bytes data)
{
    for (size_t i = 0; i < data.len; i++) {
        char c = data.data[i];
        bool whole = console.matched == strlen(OTHER_SCREEN);
        if (whole && (c == 'h' || c == 'l'))
            console.on_other_screen = c == 'h';
        console.has_escaped |= c == '\033';
        console.matched =
            !whole && c == OTHER_SCREEN[console.matched] ? console.matched + 1 : c == '\033';
    }
}

struct pty_size console_size(void)
{
    struct winsize window;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (ioctl(fd, TIOCGWINSZ, &window) == 0 && window.ws_col && window.ws_row)
            return (struct pty_size){window.ws_col, window.ws_row};
    return (struct pty_size){80, 24};
}
