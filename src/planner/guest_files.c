#include "planner/guest_files.h"

#include "base/asset.h"
#include "base/path.h"
#include "planner/packages.h"

#include <string.h>

const char *const guest_python_names[2] = {"python", "python3"};
const char *const guest_pip_names[2] = {"pip", "pip3"};

/* An activated environment that uv made has no pip of its own, and is still the one that is meant.
 */
static const char pip_script[] =
    "import os, runpy, sys\n"
    "del sys.path[0]\n"
    "active = os.environ.get('VIRTUAL_ENV') or sys.prefix\n"
    "if os.path.realpath(active) != os.path.realpath(sys.prefix):\n"
    "    sys.argv[1:1] = ['--python', os.path.join(active, 'bin', 'python')]\n"
    "runpy.run_module('pip', run_name='__main__', alter_sys=True)\n";

static void add_asset(struct plan *zone, const char *path, const char *name)
{
    struct bytes content = asset_find(name);
    if (content.data)
        plan_add_grant(zone, &(struct grant){GRANT_FILE, path, content, .lent = true});
}

bool guest_files_fits_shebang(const char *path)
{
    return !strpbrk(path, " \t\n") && strlen(path) < 250;
}

static void add_command(struct plan *zone, enum grant_kind kind, const char *name, const char *data)
{
    AUTO_FREE char *path = mem_printf(VIEW_BIN "/%s", name);
    plan_add_data(zone, kind, path, bytes_of(data));
}

/* Python takes the path that it was started by for its own, and writes that into each environment
 * that it makes; a link of ours would be gone when that is next used. A script needs a shell. */
static void add_python(struct plan *zone, const char *name, const char *python, bool builds)
{
    AUTO_FREE char *script = mem_printf("#!/bin/sh\nexec '%s' \"$@\"\n", python);
    if (builds && !zone->settings.allowlist && !strchr(python, '\''))
        add_command(zone, GRANT_FILE, name, script);
    else
        add_command(zone, GRANT_LINK, name, python);
}

static void add_uv(struct plan *zone, const char *path)
{
    AUTO_FREE char *real = path_search("uv", path);
    add_asset(zone, VIEW_SITE "/uv", PACKAGES_UV_ASSET);
    if (real)
        add_command(zone, GRANT_LINK, "uv", "../" VIEW_SITE "/uv");
}

void guest_files_add(struct plan *zone, const struct interpreter *interpreter, const char *path,
                     bool builds)
{
    add_asset(zone, VIEW_SHIM,
              plan_traits(zone)->private_root ? "guest/small_shim.so" : "guest/shim.so");
    add_asset(zone, VIEW_SHELL, "planner/assets/shell_command.bash");
    if (!interpreter)
        return;
    plan_add_grant(zone, &(struct grant){GRANT_FILE, VIEW_BOOT, interpreter->bundle, .lent = true});
    add_asset(zone, VIEW_NATIVE, "guest/_fumehood.so");
    add_asset(zone, VIEW_SITE "/sitecustomize.py", PACKAGES_HOOK_ASSET);

    const char *python = interpreter->executable;
    AUTO_FREE char *pip = guest_files_fits_shebang(python)
                              ? mem_printf("#!%s\n%s", python, pip_script)
                              : mem_strdup("#!/bin/sh\nexec python3 -m pip \"$@\"\n");
    for (size_t i = 0; i < COUNT_OF(guest_pip_names); i++)
        add_command(zone, GRANT_FILE, guest_pip_names[i], pip);
    if (!zone->settings.allowlist)
        add_uv(zone, path);
    /* A venv has both names already, and a link from elsewhere would lead out of it. */
    for (size_t i = 0; !interpreter->is_venv && i < COUNT_OF(guest_python_names); i++)
        add_python(zone, guest_python_names[i], python, builds);
}
