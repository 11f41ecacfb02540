#include "cli/setup/steps.h"

#include "base/codec.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/host.h"

#include <fcntl.h>
#include <grp.h>
#include <mntent.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOUNT_OPTIONS "noexec,nosuid,nodev"
#define APPARMOR_DIR "/etc/apparmor.d"

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static bool has_group(void)
{
    FILE *file = fopen("/etc/group", "re");
    const struct group *entry = NULL;
    while (file && (entry = fgetgrent(file)) && strcmp(entry->gr_name, HOST_ACCOUNT) != 0)
        continue;
    if (file)
        fclose(file);
    return entry != NULL;
}

static enum step_state account_state(void)
{
    FILE *file = fopen("/etc/passwd", "re");
    const struct passwd *entry = NULL;
    while (file && (entry = fgetpwent(file)) && strcmp(entry->pw_name, HOST_ACCOUNT) != 0)
        continue;
    if (file)
        fclose(file);
    if (!entry)
        return STEP_TO_DO;
    bool no_login = text_ends(entry->pw_shell, "/nologin") || text_ends(entry->pw_shell, "/false");
    return entry->pw_uid != 0 && no_login ? STEP_DONE : STEP_BLOCKED;
}

static void inspect_account(struct step *step)
{
    step->state = account_state();
    if (step->state == STEP_BLOCKED)
        step->note = "an account named " HOST_ACCOUNT " exists, and is root or can log in; rename "
                     "it, or give it the shell /usr/sbin/nologin";
    buf_printf(&step->commands,
               "useradd --system %s --no-create-home --home-dir /nonexistent \\\n"
               "    --shell /usr/sbin/nologin " HOST_ACCOUNT "\n",
               has_group() ? "--gid " HOST_ACCOUNT : "--user-group");
}

static void inspect_folder(struct step *step)
{
    struct stat info;
    struct account account;
    bool found = lstat(HOST_ACCOUNT_DIR, &info) == 0;
    if (found && !S_ISDIR(info.st_mode)) {
        step->state = STEP_BLOCKED;
        step->note = HOST_ACCOUNT_DIR " is a link or a file; move it away";
    } else if (found && host_find_account(HOST_ACCOUNT, &account) && info.st_uid == account.uid &&
               (info.st_mode & 07777) == 0700) {
        step->state = STEP_DONE;
    }
    buf_add_text(&step->commands, "mkdir -p " HOST_ACCOUNT_DIR "\n"
                                  "chown " HOST_ACCOUNT ": " HOST_ACCOUNT_DIR "\n"
                                  "chmod 00700 " HOST_ACCOUNT_DIR "\n");
}

/* Looks for the folder in a table of mounts, where its last line counts. */
static enum step_state table_state(const char *path)
{
    enum step_state state = STEP_TO_DO;
    FILE *table = setmntent(path, "re");
    for (const struct mntent *entry; table && (entry = getmntent(table));) {
        AUTO_FREE char *folder = path_absolute("/", entry->mnt_dir);
        if (strcmp(folder, HOST_ACCOUNT_DIR) == 0)
            state = hasmntopt(entry, "noexec") && hasmntopt(entry, "nosuid") &&
                            hasmntopt(entry, "nodev")
                        ? STEP_DONE
                        : STEP_BLOCKED;
    }
    if (table)
        endmntent(table);
    return state;
}

static void inspect_mount(struct step *step)
{
    enum step_state mounted = table_state("/proc/self/mounts");
    step->state = mounted == STEP_DONE ? STEP_DONE : STEP_TO_DO;
    if (mounted == STEP_TO_DO)
        buf_add_text(&step->commands, "mount --bind " HOST_ACCOUNT_DIR " " HOST_ACCOUNT_DIR "\n");
    buf_add_text(&step->commands, "mount -o remount,bind," MOUNT_OPTIONS " " HOST_ACCOUNT_DIR "\n");
}

static void inspect_fstab(struct step *step)
{
    step->state = table_state("/etc/fstab");
    if (step->state == STEP_BLOCKED)
        step->note = "/etc/fstab has a line for " HOST_ACCOUNT_DIR "; add " MOUNT_OPTIONS " to it";
    /* The first newline ends a last line that has none. */
    buf_add_text(&step->commands,
                 "printf '\\n%s\\n' '" HOST_ACCOUNT_DIR " " HOST_ACCOUNT_DIR
                 " none bind," MOUNT_OPTIONS ",nofail 0 0' \\\n    >>/etc/fstab\n");
}

/* The path goes into a profile, where many characters are patterns, and into a shell script. */
static bool is_plain_text(const char *path)
{
    for (const char *at = path; *at; at++)
        if ((unsigned char)*at < ' ' || strchr("\"\\*?[]{}^@#,\177", *at))
            return false;
    return text_is_utf8(path, strlen(path));
}

/* Each installed copy of the binary has a profile of its own. */
static char *profile_name(const char *binary)
{
    char hash[CODEC_SHA256_SIZE];
    codec_sha256(hash, bytes_of(binary));
    return mem_printf("fumehood-%.8s", hash);
}

/* Before AppArmor 4 there is no `userns` rule, and no restriction for it to lift. */
static char *profile_text(const char *name, const char *binary, bool four)
{
    return mem_printf("%s"
                      "profile %s \"%s\" flags=(unconfined) {\n"
                      "%s"
                      "}\n",
                      four ? "abi <abi/4.0>,\n" : "", name, binary, four ? "  userns,\n" : "");
}

static bool file_holds(const char *path, const char *text)
{
    AUTO_BUF content = buf_with_max(MIB);
    return fd_read_file(AT_FDCWD, path, &content) == 0 && bytes_equal(buf_bytes(&content), text);
}

/* Only root can list the loaded profiles, but anyone who runs this binary gets its one. */
static bool profile_is_loaded(const char *name)
{
    AUTO_BUF loaded = buf_with_max(16 * MIB);
    fd_read_file(AT_FDCWD, "/proc/self/attr/current", &loaded);
    fd_read_file(AT_FDCWD, "/sys/kernel/security/apparmor/profiles", &loaded);
    return bytes_contain(buf_bytes(&loaded), name);
}

static bool only_root_can_replace(const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0 || info.st_uid != 0 || (info.st_mode & S_IWOTH))
        return false;
    AUTO_FREE char *parent = path_parent(path);
    return strcmp(path, "/") == 0 || only_root_can_replace(parent);
}

static void inspect_apparmor(struct step *step)
{
    AUTO_FREE char *binary = realpath("/proc/self/exe", NULL);
    bool installed = exists(APPARMOR_DIR) &&
                     (exists("/usr/sbin/apparmor_parser") || exists("/sbin/apparmor_parser"));
    if (!installed) {
        step->state = STEP_NOT_NEEDED;
        step->note = "AppArmor is not installed";
    }
    if (!binary || !is_plain_text(binary)) {
        if (installed)
            *step = (struct step){step->name, step->purpose, STEP_BLOCKED,
                                  "a profile can't name this binary's path; install it elsewhere"};
        return;
    }
    AUTO_FREE char *name = profile_name(binary);
    AUTO_FREE char *text =
        profile_text(name, binary, !installed || exists(APPARMOR_DIR "/abi/4.0"));
    AUTO_FREE char *path = mem_printf(APPARMOR_DIR "/%s", name);
    bool enabled = file_holds("/sys/module/apparmor/parameters/enabled", "Y\n");
    buf_printf(&step->commands,
               "profile=$(cat <<'END'\n%sEND\n)\n"
               "echo \"$profile\" | apparmor_parser --skip-kernel-load --skip-cache --quiet\n"
               "echo \"$profile\" >%s\n",
               text, path);
    if (enabled || !installed)
        buf_printf(&step->commands, "apparmor_parser --replace %s\n", path);
    if (installed && file_holds(path, text) && (!enabled || profile_is_loaded(name)))
        step->state = STEP_DONE;
    if (installed && !only_root_can_replace(binary))
        step->note = "whoever can replace this binary gets user namespaces too; on a shared host, "
                     "install it where only root can write";
}

static const struct {
    const char *name;
    const char *purpose;
    void (*inspect)(struct step *step);
} steps[] = {
    {"account", "a system user with no home or login, for runs that root starts", inspect_account},
    {"folder", "a folder that only that user can enter", inspect_folder},
    {"mount", "nothing in that folder can be executed, be setuid or be a device", inspect_mount},
    {"fstab", "the same after a restart", inspect_fstab},
    {"apparmor", "a profile that lets this binary use user namespaces", inspect_apparmor},
};

bool step_inspect(size_t index, struct step *step)
{
    if (index >= COUNT_OF(steps))
        return false;
    step_free(step);
    *step =
        (struct step){steps[index].name, steps[index].purpose, STEP_TO_DO, NULL, buf_with_max(MIB)};
    steps[index].inspect(step);
    return true;
}

void step_free(struct step *step)
{
    buf_free(&step->commands);
}
