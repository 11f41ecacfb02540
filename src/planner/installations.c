#include "planner/installations.h"

#include "base/path.h"
#include "base/text.h"
#include "planner/home.h"
#include "planner/host_writes.h"
#include "planner/launcher.h"
#include "planner/run_path.h"
#include "sandbox/inquiry.h"

#include <string.h>
#include <unistd.h>

#define ANSWER_MS 20000

/* Left out on purpose: cargo's credentials.toml and config.toml, Node's etc/npmrc, Maven's
 * conf/settings.xml, and Java's conf/management and conf/net.properties. */
const struct tool installation_tools[] = {
    {"cargo",
     "cargo cargo-clippy cargo-fmt cargo-miri clippy-driver rust-analyzer rustc rustdoc rustfmt "
     "rustup",
     "bin/rustup lib/rustlib", "lib/rustlib", "bin lib libexec",
     "echo \"$(\"${0%/*}/rustc\" --print sysroot)/bin/cargo\""},
    {"go", "go gofmt", "pkg/tool", "pkg/tool pkg/include go.env VERSION",
     "api bin lib misc pkg src", "echo \"$(\"$0\" env GOROOT)/bin/go\""},
    {"java", "java jar javac javadoc javap jshell keytool", "lib/modules jre/lib/rt.jar",
     "conf/security conf/logging.properties conf/jaxp.properties jmods jre release",
     "bin include lib",
     "\"$0\" -XshowSettings:properties -version 2>&1 | "
     "sed -n 's|/jre$||; s|^ *java.home = \\(.*\\)|\\1/bin/java|p'"},
    {"java", "mvn", "bin/m2.conf", "bin/m2.conf boot conf/logging", "bin lib",
     "\"$0\" -B -v | sed -n 's|^Maven home: \\(.*\\)|\\1/bin/mvn|p'"},
    {"node", "node corepack npm npx pnpm yarn", "include/node lib/node_modules",
     "include/node lib/node_modules", "bin lib", "\"$0\" -p process.execPath"},
    {0},
};

/* What version managers go by. */
static const char *const shim_variables[] = {"HOME=", "ASDF_",   "GOENV_",  "JAVA_HOME=", "JENV_",
                                             "MISE_", "NODENV_", "RUSTUP_", "VOLTA_",     "XDG_"};

void installation_list(const char *words, struct strlist *list)
{
    AUTO_FREE char *copy = mem_strdup(words);
    for (char *rest = copy, *word; (word = strsep(&rest, " "));)
        strlist_add(list, word);
}

bool installation_is_shared(const char *prefix)
{
    return home_is_or_holds_one(prefix) || text_ends(prefix, "/.local");
}

/* NULL unless the program lies in the bin of an installation. */
static char *prefix_of(const struct tool *tool, const char *program)
{
    AUTO_FREE char *real = program[0] == '/' ? realpath(program, NULL) : NULL;
    AUTO_FREE char *bin = real ? path_parent(real) : NULL;
    AUTO_FREE char *prefix = bin && text_ends(bin, "/bin") ? path_parent(bin) : NULL;
    AUTO_STRLIST marks = {0};
    installation_list(tool->marks, &marks);
    for (size_t i = 0; prefix && i < marks.count; i++) {
        AUTO_FREE char *mark = path_absolute(prefix, marks.items[i]);
        if (access(mark, F_OK) == 0)
            return mem_take(&prefix);
    }
    return NULL;
}

/* From the root folder, since a project's version file is a run's to write, and may name any
 * program. */
static int ask_shim(const struct tool *tool, const char *shim, const struct strlist *changeable,
                    struct buf *answer, struct err *err)
{
    AUTO_FREE char *path = launcher_safe_path(changeable);
    AUTO_FREE char *script = mem_printf("cd / && %s", tool->question);
    AUTO_STRLIST env = {0};
    strlist_set(&env, "PATH", path);
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < COUNT_OF(shim_variables); i++)
            if (text_starts(*variable, shim_variables[i]))
                strlist_add(&env, *variable);
    const char *const argv[] = {"/bin/sh", "-c", script, shim, NULL};
    struct inquiry inquiry = {(char *const *)argv, env.items, bytes_of(""), ANSWER_MS};
    if (inquiry_run(&inquiry, answer, err) < 0)
        return err_wrap(err, -EINVAL, "%s does not say where it is installed", shim);
    buf_truncate(answer, strcspn(buf_text(answer), "\n"));
    return 0;
}

static bool is_system(const char *program)
{
    AUTO_FREE char *folder = path_parent(program), *real = realpath(program, NULL);
    return real && run_path_is_system(folder) && path_within(real, "/usr");
}

static int check_unchosen(const char *program, const struct strlist *changeable, struct err *err)
{
    if (host_writes_decides(changeable, program))
        return err_set(err, -EPERM, "a run could have put %s there", program);
    return 0;
}

int installation_find(const struct tool *tool, const char *program,
                      const struct strlist *changeable, char **prefix, struct err *err)
{
    *prefix = NULL;
    int rc = check_unchosen(program, changeable, err);
    if (rc < 0 || is_system(program) || (*prefix = prefix_of(tool, program)))
        return rc;
    AUTO_BUF answer = buf_with_max(8 * KIB);
    if ((rc = ask_shim(tool, program, changeable, &answer, err)) < 0 ||
        (rc = check_unchosen(buf_text(&answer), changeable, err)) < 0)
        return rc;
    if (!is_system(buf_text(&answer)) && !(*prefix = prefix_of(tool, buf_text(&answer))))
        return err_set(err, -EINVAL, "%s is part of no installation that we know", program);
    return 0;
}
