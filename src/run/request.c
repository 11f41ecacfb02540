#include "run/request.h"

#include "base/path.h"
#include "base/text.h"
#include "planner/environment.h"
#include "planner/languages.h"
#include "sandbox/launch.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

/* The kernel's own bound on one argument or variable. */
#define STRING_MAX (128 * KIB)
#define SHELL_NAME_MAX 64

static int check_path(const char *what, const char *path, struct err *err)
{
    if (path_is_plain(path) && strlen(path) < PATH_MAX / 2)
        return 0;
    return err_refuse(err, ERR_INVALID, "%s: \"%.200s\" is not a path inside the workspace", what,
                      path);
}

static int check_files(const struct request *request, struct err *err)
{
    uint64_t total = 0;
    const struct limits *limits = &request->policy->limits;
    char size[TEXT_AMOUNT_SIZE];
    for (size_t i = 0; i < request->file_count; i++) {
        int rc = check_path("files", request->files[i].path, err);
        if (rc < 0)
            return rc;
        total += request->files[i].content.len;
    }
    if (total > ENGINE_FILES_MAX)
        return err_refuse(err, ERR_TOO_LARGE, "files: together they are larger than %s",
                          text_size(size, ENGINE_FILES_MAX));
    if (total > limits->disk_bytes)
        return err_refuse(err, ERR_TOO_LARGE,
                          "files: together they are larger than limits.disk, %s",
                          text_size(size, limits->disk_bytes));
    return request->filename ? check_path("filename", request->filename, err) : 0;
}

static int check_strings(const char *what, const struct strlist *list, struct err *err)
{
    size_t total = 0;
    for (size_t i = 0; i < list->count; i++) {
        total += strlen(list->items[i]) + 16;
        if (strlen(list->items[i]) >= STRING_MAX || total > LAUNCH_FRAME_MAX / 3 ||
            i >= LAUNCH_STRINGS_MAX / 2)
            return err_refuse(err, ERR_TOO_LARGE, "%s: too long for a program to be started with",
                              what);
    }
    return 0;
}

int request_check_variables(const struct policy *policy, const struct strlist *env, struct err *err)
{
    for (size_t i = 0; i < env->count; i++) {
        const char *variable = env->items[i];
        int name_len = (int)strcspn(variable, "=");
        if (!name_len || !variable[name_len])
            return err_refuse(err, ERR_INVALID, "env: \"%.80s\" is not NAME=VALUE", variable);
        if (policy->validator.mode == VALIDATOR_BLOCK && environment_loads_code(variable))
            return err_refuse(err, ERR_INVALID,
                              "env: %.*s could run code that the validator has not seen; while "
                              "validator.mode is block, only the policy may set it",
                              name_len, variable);
    }
    return check_strings("env", env, err);
}

int request_check_shell(const char *name, struct err *err)
{
    size_t len = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-");
    if (len && len <= SHELL_NAME_MAX && !name[len])
        return 0;
    return err_refuse(err, ERR_INVALID, "a shell's name is 1 to %d letters, digits, - and _",
                      SHELL_NAME_MAX);
}

int request_check_agent(const char *agent_id, struct err *err)
{
    if (agent_id && strlen(agent_id) > ENGINE_AGENT_ID_MAX)
        return err_refuse(err, ERR_INVALID, "agent_id: longer than %d bytes", ENGINE_AGENT_ID_MAX);
    return 0;
}

int request_check(const struct request *request, struct err *err)
{
    char size[TEXT_AMOUNT_SIZE];
    if (request->code.len > ENGINE_CODE_MAX)
        return err_refuse(err, ERR_TOO_LARGE, "the code is larger than %s",
                          text_size(size, ENGINE_CODE_MAX));
    if (request->kind == REQUEST_EXEC && (!request->args.count || !request->args.items[0][0]))
        return err_refuse(err, ERR_INVALID, "argv: there is no program to execute");
    int rc = request_check_agent(request->agent_id, err);
    if (rc == 0)
        rc = tags_check(&request->tags, err);
    if (rc == 0 && request->kind != REQUEST_EXEC && !language_find(request->language, err))
        rc = -EINVAL;
    if (rc == 0)
        rc = check_files(request, err);
    if (rc == 0)
        rc = check_strings("args", &request->args, err);
    return rc < 0 ? rc : request_check_variables(request->policy, &request->env, err);
}

uint64_t request_timeout_ms(const struct request *request)
{
    return request->timeout_ms ? request->timeout_ms : request->policy->limits.timeout_ms;
}
