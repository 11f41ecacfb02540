#include "e2b/command_order.h"

#include "e2b/wire.h"

#include <string.h>

int command_order_read_size(const json_t *request, struct pty_size *size, struct err *err)
{
    const json_t *asked = e2b_member(e2b_member(request, "pty"), "size");
    uint64_t columns = 0, rows = 0;
    if (e2b_read_number(asked, "cols", UINT16_MAX, &columns, err) < 0 ||
        e2b_read_number(asked, "rows", UINT16_MAX, &rows, err) < 0)
        return -EINVAL;
    *size = (struct pty_size){.columns = (uint16_t)columns, .rows = (uint16_t)rows};
    return columns && rows ? 0 : err_refuse(err, ERR_INVALID, "a terminal needs cols and rows");
}

/* Clients wrap a command's text as `bash -l -c TEXT`. Unwrapped, it is seen by the validator. */
static const json_t *find_script(const struct strlist *argv, const json_t *args)
{
    char *const *words = argv->items;
    bool is_bash = strcmp(words[0], "/bin/bash") == 0 || strcmp(words[0], "bash") == 0;
    size_t flag = argv->count == 4 && strcmp(words[1], "-l") == 0 ? 2 : 1;
    return is_bash && argv->count == flag + 2 && strcmp(words[flag], "-c") == 0
               ? json_array_get(args, flag)
               : NULL;
}

static int read_program(const json_t *process, struct command_order *order, struct err *err)
{
    struct request *request = &order->request;
    const char *program = "";
    int rc = e2b_read_text(process, "cmd", &program, err);
    strlist_add(&request->args, program);
    if (rc < 0 || e2b_read_list(process, "args", &request->args, err) < 0)
        return -EINVAL;
    const json_t *script = find_script(&request->args, json_object_get(process, "args"));
    request->kind = script ? REQUEST_RUN : REQUEST_EXEC;
    if (script) {
        order->logs_in = strcmp(request->args.items[1], "-l") == 0;
        strlist_free(&request->args);
        request->language = "bash";
        request->code = bytes_of(json_string_value(script));
    }
    return 0;
}

int command_order_read(const json_t *request, struct command_order *order, struct err *err)
{
    const json_t *process = e2b_member(request, "process");
    *order = (struct command_order){.has_input = true};
    if (read_program(process, order, err) < 0 ||
        e2b_read_variables(process, "envs", &order->request.env, err) < 0 ||
        e2b_read_text(process, "cwd", &order->cwd, err) < 0 ||
        e2b_read_text(request, "tag", &order->tag, err) < 0 ||
        e2b_read_switch(request, "stdin", &order->has_input, err) < 0)
        return -EINVAL;
    if (order->tag && strlen(order->tag) > ENGINE_AGENT_ID_MAX)
        return err_refuse(err, ERR_INVALID, "tag: longer than %d bytes", ENGINE_AGENT_ID_MAX);
    if (!e2b_member(request, "pty"))
        return 0;
    order->has_input = true;
    return command_order_read_size(request, &order->terminal, err);
}

void command_order_free(struct command_order *order)
{
    strlist_free(&order->request.args);
    strlist_free(&order->request.env);
}
