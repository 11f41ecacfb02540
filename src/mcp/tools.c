#include "mcp/tools.h"

#include "mcp/tools_changes.h"
#include "mcp/tools_files.h"
#include "mcp/tools_processes.h"
#include "mcp/tools_run.h"
#include "mcp/tools_text.h"

#include <string.h>

static const struct mcp_tool handle_tools[] = {
    {"undo", mcp_call_undo},
    {"reset", mcp_call_reset},
    {NULL},
};

/* Each ends in a tool with no name. */
static const struct mcp_tool *const groups[] = {
    mcp_run_tools,     mcp_file_tools,   mcp_text_tools,
    mcp_process_tools, mcp_change_tools, handle_tools,
};

const struct mcp_tool *mcp_tool_find(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(groups); i++)
        for (const struct mcp_tool *tool = groups[i]; tool->name; tool++)
            if (strcmp(tool->name, name) == 0)
                return tool;
    return NULL;
}
