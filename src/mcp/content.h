/* Results, worded for a model and cut to what it may be handed. */
#pragma once

#include "base/codec.h"

/* Kept back for labels, and for the lines that a session adds. */
#define MCP_LABELS_ROOM 384

/* Each makes the result of a tool. */
json_t *mcp_content_failure(const char *text);
/* Takes over `structured`. */
json_t *mcp_content_text(const char *text, json_t *structured);
json_t *mcp_content_run(const json_t *result, bool in_shell, size_t max_bytes);
json_t *mcp_content_listing(const json_t *listing, size_t max_bytes);
json_t *mcp_content_matches(const json_t *found);
json_t *mcp_content_file(int fd, const char *path, uint64_t size, uint64_t offset,
                         size_t max_bytes);
/* `output` is the answer to a read. `result` is NULL while the process runs. */
json_t *mcp_content_process(const char *id, const json_t *output, const json_t *result,
                            size_t max_bytes);
json_t *mcp_content_processes(const json_t *list, size_t max_bytes);
/* Adds a line to a result's text. */
void mcp_content_add_note(json_t *result, const char *note);
