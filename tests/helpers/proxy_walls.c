/* proxy_walls free|confined|bridge CANARY: prints which of some harmless actions work. */
#include "egress/proxy.h"
#include "sandbox/helper_walls.h"
#include "sandbox/syscalls.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void report(const char *name, bool worked)
{
    if (worked &&
        (write(STDOUT_FILENO, name, strlen(name)) < 0 || write(STDOUT_FILENO, " ", 1) < 0))
        _exit(1);
}

static bool forks(void)
{
    long child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0)
        _exit(0);
    return child > 0;
}

int main(int argc, char **argv)
{
    struct err err;
    if (argc != 3 || (strcmp(argv[1], "confined") == 0 && proxy_confine(&err) < 0))
        return 1;
    if (strcmp(argv[1], "bridge") == 0 && helper_walls_raise(SYSCALLS_BRIDGE, &err) < 0)
        return 1;
    const int flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
    struct stat info;
    report("tcp", socket(AF_INET, SOCK_STREAM | flags, 0) >= 0);
    report("read", open(argv[2], O_RDONLY | O_CLOEXEC) >= 0);
    report("stat", stat(argv[2], &info) == 0);
    report("chmod", chmod(argv[2], 0600) == 0);
    report("udp", socket(AF_INET, SOCK_DGRAM | flags, 0) >= 0);
    report("unix", socket(AF_UNIX, SOCK_STREAM | flags, 0) >= 0);
    report("signal", kill(getpid(), 0) == 0);
    report("code", mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    report("fork", forks());
    syscall(SYS_execve, "/bin/echo", (char *[]){"echo", "exec", NULL}, (char *[]){NULL});
    syscall(SYS_exit_group, 0);
}
