/* The names in a repository's index, as gitformat-index(5) describes it. Git itself is not asked,
 * since it would read the repository's configuration. */
#pragma once

typedef void git_index_visitor(void *context, const char *path);

/* Visits each tracked path of the work tree whose top is that folder; none if it has no index. */
void git_index_visit(int folder_fd, git_index_visitor *visit, void *context);
