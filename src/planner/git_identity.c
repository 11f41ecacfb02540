#include "planner/git_identity.h"

#include "base/path.h"
#include "base/text.h"
#include "planner/host_writes.h"
#include "planner/launcher.h"
#include "planner/view.h"
#include "sandbox/inquiry.h"

#include <string.h>
#include <unistd.h>

#define ANSWER_MAX (16 * KIB)
#define ANSWER_MS 5000

static const char *const variables[] = {"HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL",
                                        "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"};

/* Only git knows what its includes come to, and many choose an address by the folder. */
static int ask_git(const char *folder, const struct strlist *changeable, struct buf *answer)
{
    AUTO_FREE char *path = launcher_safe_path(changeable), *git = path_search("git", path);
    if (!git || host_writes_decides(changeable, git))
        return -ENOENT;
    AUTO_STRLIST env = {0};
    strlist_set(&env, "PATH", path);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (getenv(variables[i]))
            strlist_set(&env, variables[i], getenv(variables[i]));
    const char *const argv[] = {git,  "-C",           folder,         "config",
                                "-z", "--show-scope", "--get-regexp", "^user\\.(name|email)$",
                                NULL};
    struct inquiry inquiry = {(char *const *)argv, env.items, bytes_of(""), ANSWER_MS};
    struct err unused;
    return inquiry_run(&inquiry, answer, &unused);
}

/* From "user.KEY\nVALUE". */
static void add_setting(struct buf *config, const char *entry)
{
    const char *value = strchr(entry, '\n');
    if (!value || !text_starts(entry, "user."))
        return;
    const char *key = entry + strlen("user.");
    buf_printf(config, "[user]\n\t%.*s = \"", (int)(value - key), key);
    while (*++value)
        buf_printf(config, "%s%c", strchr("\"\\\n", *value) ? "\\" : "",
                   *value == '\n' ? 'n' : *value);
    buf_add_text(config, "\"\n");
}

void git_identity_add(struct plan *zone, const char *work_dir, const struct strlist *changeable)
{
    AUTO_BUF answer = buf_with_max(ANSWER_MAX);
    AUTO_BUF config = buf_with_max(4 * ANSWER_MAX);
    if (ask_git(work_dir ? work_dir : "/", changeable, &answer) < 0)
        buf_truncate(&answer, 0);
    const char *scope = buf_text(&answer), *end = scope + answer.len;
    for (const char *entry; scope < end && (entry = scope + strlen(scope) + 1) < end;
         scope = entry + strlen(entry) + 1)
        /* The repository's own settings are the run's to read, or not to read. */
        if (strcmp(scope, "global") == 0 || strcmp(scope, "system") == 0)
            add_setting(&config, entry);
    plan_add_data(zone, GRANT_FILE, VIEW_GITCONFIG, bytes_of(buf_text(&config)));
}
