// The least that a sandboxed step can cost: new namespaces, a loopback, a root, /proc, and the
// shell. Nothing is hashed, stored, logged or cleaned up. Usage: floor STEPS CORES ROOT
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRY(call) ((call) < 0 ? err(1, "%s", #call) : (void)0)

static void write_to(const char *path, const char *format, int number) {
    int file = open(path, O_WRONLY);
    TRY(dprintf(file, format, number));
    close(file);
}

static void step(int number, const char *root, int user, int group) {
    write_to("/proc/self/uid_map", "0 %d 1", user);
    write_to("/proc/self/setgroups", "deny", 0);
    write_to("/proc/self/gid_map", "0 %d 1", group);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    TRY(ioctl(socket(AF_UNIX, SOCK_DGRAM, 0), SIOCSIFFLAGS, &loopback));
    TRY(mount(root, root, NULL, MS_BIND, NULL));
    TRY(chdir(root));
    TRY(mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL));
    TRY(syscall(SYS_pivot_root, ".", "."));
    TRY(umount2(".", MNT_DETACH));
    char script[64];
    snprintf(script, sizeof script, "echo %d > /out/s%d", number, number);
    TRY(execl("/bin/sh", "sh", "-c", script, NULL));
}

int main(int count, char **arguments) {
    if (count != 4) errx(2, "usage: floor STEPS CORES ROOT");
    int steps = atoi(arguments[1]), cores = atoi(arguments[2]), user = getuid(), group = getgid();
    long namespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                      CLONE_NEWUTS | CLONE_NEWCGROUP;
    int status = 0;
    for (int core = 0; core < cores; core++) {
        if (fork()) continue;
        for (int number = core; number < steps && status == 0; number += cores) {
            long child = syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0);
            if (child == 0) step(number, arguments[3], user, group);
            TRY(child);
            wait(&status);
        }
        return status != 0;
    }
    while (status == 0 && wait(&status) > 0) {}
    return status != 0;
}
