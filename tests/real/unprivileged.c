/* Preloaded into sshd, which then takes itself for an ordinary user whose home is $HOME. As root it
 * would need an account and a folder of its own, and as anyone it would enter the real home. */
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

enum { ID = 1000 };

uid_t getuid(void) { return ID; }
uid_t geteuid(void) { return ID; }

struct passwd *getpwuid(uid_t uid) {
    static struct passwd user = {
        .pw_name = "tester", .pw_passwd = "*", .pw_uid = ID, .pw_gid = ID,
        .pw_gecos = "", .pw_shell = "/bin/sh",
    };
    user.pw_dir = getenv("HOME");
    return uid == ID ? &user : NULL;
}

struct passwd *getpwnam(const char *name) { return strcmp(name, "tester") ? NULL : getpwuid(ID); }
