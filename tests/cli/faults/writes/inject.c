// Preloaded into rlctl and git, this makes the Nth write under $FAULT_ROOT, or start of git, fail.
// All processes count in one file, $FAULT_PLAN, which injector.rs writes.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum fault { NONE, ERROR, DISK_FULL, KILL };
enum need { NO_SPACE, SPACE };

static struct plan {
    int fault;
    int countdown;
    // Only operations whose description holds this text are counted.
    char only[256];
    // The description of the one that failed, such as "rename /repo/app.txt".
    char failed[256];
} *plan;
static const char *root;

// Counts an operation, and returns whether it is the one to fail.
static int is_due(const char *operation, const char *subject) {
    char description[PATH_MAX];
    snprintf(description, sizeof description, "%s %s", operation, subject);
    if (!strstr(description, plan->only)) return 0;
    if (__atomic_sub_fetch(&plan->countdown, 1, __ATOMIC_SEQ_CST) != 0) return 0;
    snprintf(plan->failed, sizeof plan->failed, "%s", description);
    return 1;
}

// `path` is relative to the descriptor `at`, and is empty for that descriptor's own file.
static int fails(const char *operation, enum need need, int at, const char *path) {
    if (!plan || plan->fault == NONE) return 0;
    char link[64] = "/proc/self/cwd", base[PATH_MAX] = "", full[2 * PATH_MAX];
    if (at != AT_FDCWD) snprintf(link, sizeof link, "/proc/self/fd/%d", at);
    if (path[0] != '/' && readlink(link, base, sizeof base - 1) < 0) return 0;
    snprintf(full, sizeof full, "%s%s%s", base, base[0] && path[0] ? "/" : "", path);
    if (strncmp(full, root, strlen(root)) != 0) return 0;

    int is_full = plan->fault == DISK_FULL && plan->countdown <= 0 && need == SPACE;
    if (!is_full && !is_due(operation, full)) return 0;
    if (plan->fault == KILL) raise(SIGKILL);
    errno = plan->fault == DISK_FULL ? ENOSPC : EIO;
    return 1;
}

__attribute__((constructor)) static void start(int argc, char **argv) {
    const char *file = getenv("FAULT_PLAN");
    root = getenv("FAULT_ROOT");
    int descriptor = file && root ? syscall(SYS_openat, AT_FDCWD, file, O_RDWR) : -1;
    if (descriptor < 0) return;
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    if (plan->fault == NONE || strcmp(program_invocation_short_name, "git") != 0) return;

    int subcommand = 1;
    while (subcommand < argc && argv[subcommand][0] == '-') {
        subcommand += strcmp(argv[subcommand], "-c") == 0 ? 2 : 1;
    }
    if (subcommand >= argc) return;
    char call[128];
    snprintf(call, sizeof call, "%s %s", argv[subcommand], argv[subcommand + 1] ?: "");
    if (!is_due("git", call)) return;
    if (plan->fault == KILL) kill(getppid(), SIGKILL);
    _exit(128);
}

#define WRAP(type, name, need, at, path, parameters, ...) \
    type name parameters { \
        if (fails(#name, need, at, path)) return -1; \
        return ((type(*) parameters)dlsym(RTLD_NEXT, #name))(__VA_ARGS__); \
    }
#define WRAP_OPEN(name) \
    int name(const char *path, int flags, ...) { \
        va_list rest; \
        va_start(rest, flags); \
        mode_t mode = va_arg(rest, mode_t); \
        va_end(rest); \
        if ((flags & O_CREAT) && fails("create", SPACE, AT_FDCWD, path)) return -1; \
        return syscall(SYS_openat, AT_FDCWD, path, flags, mode); \
    }

WRAP_OPEN(open)
WRAP_OPEN(open64)
WRAP(ssize_t, write, SPACE, fd, "", (int fd, const void *data, size_t size), fd, data, size)
WRAP(ssize_t, copy_file_range, SPACE, to, "",
     (int from, off64_t *in, int to, off64_t *out, size_t size, unsigned flags),
     from, in, to, out, size, flags)
WRAP(int, fsync, SPACE, fd, "", (int fd), fd)
WRAP(int, mkdir, SPACE, AT_FDCWD, access(path, F_OK) == 0 ? "/" : path,
     (const char *path, mode_t mode), path, mode)
WRAP(int, symlink, SPACE, AT_FDCWD, path, (const char *target, const char *path), target, path)
WRAP(int, link, SPACE, AT_FDCWD, to, (const char *from, const char *to), from, to)
WRAP(int, linkat, SPACE, to_at, to,
     (int from_at, const char *from, int to_at, const char *to, int flags),
     from_at, from, to_at, to, flags)
WRAP(int, chmod, NO_SPACE, AT_FDCWD, path, (const char *path, mode_t mode), path, mode)
WRAP(int, rename, NO_SPACE, AT_FDCWD, to, (const char *from, const char *to), from, to)
WRAP(int, unlink, NO_SPACE, AT_FDCWD, path, (const char *path), path)
WRAP(int, unlinkat, NO_SPACE, at, path, (int at, const char *path, int flags), at, path, flags)
WRAP(int, rmdir, NO_SPACE, AT_FDCWD, path, (const char *path), path)
