#include "changeset/cautions.h"

#include "base/path.h"

#include <limits.h>
#include <string.h>

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Each name is of a file or a folder, at any depth. One that starts with '*' is an ending. */
static const struct {
    const char *why;
    const char *const *names;
} kinds[] = {
    {"a shell may run it by itself",
     NAMES(".envrc", ".env", ".autoenv", ".bashrc", ".bash_profile", ".bash_login", ".profile",
           ".zshrc", ".zshenv", ".zprofile", "config.fish", "mise.toml", ".mise.toml")},
    {"an editor may run what it says",
     NAMES(".vscode", "*.code-workspace", ".idea", ".run", ".zed", ".devcontainer",
           ".devcontainer.json", ".exrc", ".vimrc", ".nvimrc", ".nvim.lua", ".dir-locals.el")},
    {"a coding agent may run what it says",
     NAMES(".mcp.json", ".claude", ".cursor", ".codex", ".gemini", ".aider.conf.yml")},
    {"git or its hooks may act on it",
     NAMES(".husky", ".githooks", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml",
           ".gitattributes", ".gitmodules", ".gitconfig", ".lfsconfig")},
    {"git runs it, if its hooks are kept in that folder",
     NAMES("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-merge-commit",
           "post-merge", "post-checkout", "pre-rebase", "post-rewrite", "pre-push",
           "reference-transaction", "post-index-change")},
    {"CI runs it after a push",
     NAMES(".github/workflows", ".github/actions", ".gitlab-ci.yml", ".circleci", "Jenkinsfile")},
    {"a package manager or a build tool may run what it says",
     NAMES("package.json", ".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", "node_modules/.bin",
           "setup.py", "build.rs", ".cargo", ".mvn", "gradle/wrapper")},
    {"Python or pytest loads it by itself",
     NAMES("*.pth", "sitecustomize.py", "usercustomize.py", "conftest.py", "pyvenv.cfg")},
    {"a debugger loads it by itself", NAMES(".gdbinit", ".lldbinit", ".pdbrc")},
};

static bool has_name(const char *path, const char *name)
{
    bool is_ending = *name == '*';
    name += is_ending;
    for (const char *at = path; (at = strcasestr(at, name)); at++)
        if ((is_ending || at == path || at[-1] == '/') && strchr("/", at[strlen(name)]))
            return true;
    return false;
}

/* After a name, ".." may follow another link, and so can lead anywhere. */
static bool may_lead_out(const char *path, const char *target)
{
    size_t depth = 0;
    for (const char *at = path; *at; at++)
        depth += *at == '/';
    for (; depth && strncmp(target, "..", 2) == 0 && strchr("/", target[2]); depth--)
        target += 2 + strspn(target + 2, "/");
    return *target == '/' || has_name(target, "..") || has_name(target, ".git");
}

const char *caution_for(const struct kept_set *set, const struct change *change)
{
    if (!change->after.mode || S_ISDIR(change->after.mode))
        return NULL;
    AUTO_BUF target = buf_with_max(PATH_MAX);
    if (S_ISLNK(change->after.mode) &&
        (file_read(set->tree_fd, change->path, &change->after, true, &target) < 0 ||
         may_lead_out(change->path, buf_text(&target))))
        return "it is a link that may lead out of the folder's files";
    if (strcmp(path_name(change->path), "HEAD") == 0)
        return "git may take its folder for a repository, and obey the configuration there";
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        for (const char *const *name = kinds[i].names; *name; name++)
            if (has_name(change->path, *name))
                return kinds[i].why;
    return NULL;
}
