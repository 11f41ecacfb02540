/* What a caller asks for. */
#pragma once

#include "audit/tags.h"
#include "base/buf.h"
#include "base/err.h"
#include "base/strlist.h"
#include "policy/policy.h"

#define ENGINE_CODE_MAX (16 * MIB)
/* For all the files of one request, and for all the contents in one result. */
#define ENGINE_FILES_MAX (128 * MIB)
#define ENGINE_AGENT_ID_MAX 256

struct access;
struct process_tap;
struct session;

enum request_kind { REQUEST_RUN, REQUEST_EXEC, REQUEST_VALIDATE };

struct request_file {
    const char *path; /* relative to the workspace */
    struct bytes content;
    bool executable;
};

/* What it points to is borrowed until its run has ended. */
struct request {
    enum request_kind kind;
    const char *id; /* a UUID that it is already known by, or NULL for a new one */
    struct policy *policy;
    const char *tenant;   /* NULL for a local caller; tenants share no template or spare */
    const char *agent_id; /* may be NULL */
    const char *caller;   /* the calling program's path, if known, to warn if a run can write it */
    uint64_t timeout_ms;  /* 0 takes the policy's; the caller has checked its right to it */
    struct tags tags;

    bool cancelled; /* while it waited its turn: it is recorded and answered, and does not run */
    /* NAME=VALUE, in which the policy's env_pass is looked up; NULL is our own environment. */
    const struct strlist *inherited;

    const char *language; /* NULL is Python */
    struct bytes code;
    const char *filename;  /* the script's name, relative to the workspace; NULL gives main.EXT */
    bool save;             /* keep the script under that name in a host work directory */
    struct strlist args;   /* the script's arguments, or for REQUEST_EXEC all of argv */
    struct strlist env;    /* NAME=VALUE, over the policy's */
    struct bytes input;    /* standard input */
    bool pass_input;       /* relay `input_fd` instead, */
    int input_fd;          /* which by default is our own standard input */
    struct access *access; /* for a single run; may be NULL */
    const struct request_file *files;
    size_t file_count;

    bool return_files; /* add content_base64 to each entry of `files` */
    bool unlisted;     /* the caller has no use for `files`, `links` and `deleted` */
    bool raw_output;   /* add stdout_base64 and stderr_base64 */

    struct session *session; /* makes this a step of that session */
    bool atomic;             /* a step that is undone if it fails */
    const char *cwd;         /* a step's folder, relative to the workspace */
    const char *shell;       /* makes it a command of the session's lasting shell of that name */
    const char *kernel;      /* runs it in the interpreter that kernels_add() gave that name */
    bool errors_apart;       /* a step's uncaught exception comes as a frame, and is not printed */
    const struct process_tap *tap; /* for a background process; it is copied, and may be NULL */
};

/* ERR_INVALID or ERR_TOO_LARGE. */
int request_check(const struct request *request, struct err *err);
int request_check_variables(const struct policy *policy, const struct strlist *env,
                            struct err *err);
int request_check_shell(const char *name, struct err *err);
int request_check_agent(const char *agent_id, struct err *err);
uint64_t request_timeout_ms(const struct request *request);
