#include "planner/toolchains.h"

#include "base/path.h"
#include "egress/egress.h"
#include "planner/host_writes.h"
#include "planner/installations.h"
#include "planner/path_trace.h"
#include "planner/run_path.h"

#include <string.h>
#include <unistd.h>

/* Where version managers keep their Pythons: a variable, its default in the home, and the rest. */
static const char *const python_stores[][3] = {
    {"PYENV_ROOT", ".pyenv", "versions"},
    {"UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", "."},
    {"ASDF_DATA_DIR", ".asdf", "installs/python"},
    {"MISE_DATA_DIR", ".local/share/mise", "installs/python"},
};

/* The folder that a variable names, or else one in the home; NULL with neither. */
static char *folder_of(const char *variable, const char *in_home)
{
    const char *named = getenv(variable), *home = getenv("HOME");
    if (named && named[0] == '/')
        return path_absolute(NULL, named);
    return home && home[0] == '/' ? path_absolute(home, in_home) : NULL;
}

/* Those that exist, unless a run could have chosen where they lead. */
static void grant_parts(const struct toolchains_order *order, const char *top, const char *words)
{
    AUTO_STRLIST parts = {0};
    installation_list(words, &parts);
    for (size_t i = 0; i < parts.count; i++) {
        AUTO_FREE char *path = path_absolute(top, parts.items[i]);
        if (!host_writes_decides(order->changeable, path))
            free(view_follow(order->view, GRANT_READ, path));
    }
}

static void grant_installation(const struct toolchains_order *order, const struct tool *tool,
                               const char *prefix)
{
    AUTO_FREE char *bin = path_absolute(prefix, "bin");
    grant_parts(order, prefix, tool->own);
    if (installation_is_shared(prefix))
        grant_parts(order, bin, tool->programs);
    else
        grant_parts(order, prefix, tool->whole);
    if (!run_path_is_system(bin) && !strchr(bin, ':'))
        strlist_add_unique(order->folders, bin);
}

/* cargo's own folder is then in the run's home, with none of the user's settings. */
static void add_rustup(const struct toolchains_order *order)
{
    AUTO_FREE char *folder = folder_of("RUSTUP_HOME", ".rustup");
    if (!folder || access(folder, F_OK) < 0)
        return;
    grant_parts(order, folder, "settings.toml toolchains");
    strlist_set(order->variables, "RUSTUP_HOME", folder);
    /* It is read-only, and "not installed" says more than a failed download. */
    strlist_add(order->variables, "RUSTUP_AUTO_INSTALL=0");
    if (getenv("RUSTUP_TOOLCHAIN"))
        strlist_set(order->variables, "RUSTUP_TOOLCHAIN", getenv("RUSTUP_TOOLCHAIN"));
}

/* What `go install` has made, if the user has it on PATH. */
static void add_go_programs(const struct toolchains_order *order)
{
    AUTO_FREE char *top = folder_of("GOPATH", "go"), *bin = top ? path_absolute(top, "bin") : NULL;
    AUTO_STRLIST ours = {0};
    path_list_folders(getenv("PATH"), &ours);
    if (!bin || !strlist_has(&ours, bin) || access(bin, F_OK) < 0 || installation_is_shared(top) ||
        host_writes_decides(order->changeable, bin))
        return;
    grant_parts(order, top, "bin");
    strlist_add_unique(order->folders, bin);
}

/* Maven prefers it to the java on PATH. */
static void add_java_home(const struct toolchains_order *order, const struct tool *java)
{
    const char *named = getenv("JAVA_HOME");
    AUTO_FREE char *program = named && named[0] == '/' ? path_absolute(named, "bin/java") : NULL;
    AUTO_FREE char *prefix = NULL;
    struct err unused;
    if (!program || access(program, X_OK) < 0 ||
        installation_find(java, program, order->changeable, &prefix, &unused) < 0 || !prefix)
        return;
    grant_installation(order, java, prefix);
    strlist_set(order->variables, "JAVA_HOME", prefix);
}

/* A JVM ignores the proxy's variables. The last setting is for Maven 3.9. */
static void add_maven_proxy(const struct toolchains_order *order)
{
    if (egress_wanted(order->policy))
        strlist_push(order->variables,
                     mem_printf("MAVEN_OPTS=-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=%d "
                                "-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=%d "
                                "-Daether.connector.http.useSystemProperties=true",
                                EGRESS_PORT, EGRESS_PORT));
}

static void add_companions(const struct toolchains_order *order, const struct tool *tool,
                           const char *name)
{
    if (strcmp(name, "cargo") == 0)
        add_rustup(order);
    else if (strcmp(name, "go") == 0)
        add_go_programs(order);
    else if (strcmp(name, "java") == 0)
        add_java_home(order, tool);
    else if (strcmp(name, "mvn") == 0)
        add_maven_proxy(order);
}

/* -ENOENT if our PATH has none. */
static int add_tool(const struct toolchains_order *order, const struct tool *tool, struct err *err)
{
    AUTO_FREE char *name = mem_copy(tool->programs, strcspn(tool->programs, " "));
    AUTO_FREE char *program = path_search(name, getenv("PATH")), *prefix = NULL;
    if (!program)
        return err_set(err, -ENOENT, "PATH has no %s", name);
    int rc = installation_find(tool, program, order->changeable, &prefix, err);
    if (rc < 0)
        return rc;
    if (prefix)
        grant_installation(order, tool, prefix);
    add_companions(order, tool, name);
    return 0;
}

/* A run can point the link anywhere, so it only chooses among the Pythons of these stores. */
static void add_python_from(const struct toolchains_order *order, const char *store,
                            const char *program)
{
    AUTO_FREE char *real_store = realpath(store, NULL), *real = realpath(program, NULL);
    AUTO_FREE char *bin = path_parent(real ? real : "/"), *prefix = path_parent(bin);
    AUTO_FREE char *above = path_parent(prefix);
    if (!real_store || strcmp(above, real_store) != 0)
        return;
    grant_parts(order, prefix, "bin include lib");
    /* uv names each by a link that follows its upgrades. */
    AUTO_TRACE way = path_trace_short(program);
    for (size_t i = 0; i < way.links.count; i++)
        if ((path_within(way.links.items[i], real_store) ||
             path_within(store, way.links.items[i])) &&
            !path_holder(order->changeable, way.links.items[i]))
            view_add(order->view, GRANT_LINK, way.links.items[i], way.targets.items[i]);
}

/* The Python that the project's own environment was made with, which need not be ours. */
static void add_project_python(const struct toolchains_order *order)
{
    AUTO_FREE char *program = path_absolute(order->policy->work_dir, ".venv/bin/python");
    for (size_t i = 0; i < COUNT_OF(python_stores); i++) {
        AUTO_FREE char *top = folder_of(python_stores[i][0], python_stores[i][1]);
        AUTO_FREE char *store = top ? path_absolute(top, python_stores[i][2]) : NULL;
        if (store)
            add_python_from(order, store, program);
    }
}

int toolchains_add(const struct toolchains_order *order, struct err *err)
{
    const struct policy *policy = order->policy;
    for (const struct tool *tool = installation_tools; tool->toolchain; tool++) {
        if (!policy->toolchains_auto && !strlist_has(&policy->toolchains, tool->toolchain))
            continue;
        struct err why;
        int rc = add_tool(order, tool, &why);
        /* Java can do without Maven. */
        bool is_needed =
            !policy->toolchains_auto &&
            (tool == installation_tools || strcmp(tool[-1].toolchain, tool->toolchain) != 0);
        if (rc < 0 && is_needed)
            return err_refuse(err, ERR_INVALID, "toolchains: %s", why.text);
        if (rc < 0 && rc != -ENOENT)
            strlist_push(order->warnings,
                         mem_printf("toolchains: %s, so it is left out", why.text));
    }
    if (policy->toolchains_auto && policy->work_dir)
        add_project_python(order);
    return 0;
}

const char *toolchains_of_program(const char *name)
{
    for (const struct tool *tool = installation_tools; tool->toolchain; tool++) {
        AUTO_STRLIST programs = {0};
        installation_list(tool->programs, &programs);
        if (strlist_has(&programs, name))
            return tool->toolchain;
    }
    return NULL;
}
