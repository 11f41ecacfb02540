/* A policy as a plain value, which all may read. policy.h makes one. */
#pragma once

#include "base/codec.h"
#include "base/layer.h"
#include "base/strlist.h"

enum work_dir_mode { WORK_DIR_DIRECT, WORK_DIR_REVIEW, WORK_DIR_READ_ONLY };
enum validator_mode { VALIDATOR_OFF, VALIDATOR_WARN, VALIDATOR_BLOCK };

#define POLICY_SECRETS_MAX 48

struct secret_spec {
    char *name; /* of the run's variable, which holds a placeholder */
    struct strlist hosts;
    struct strlist headers;     /* in lower case; empty: any */
    char *from_env, *from_file; /* one of them, once the policy is sealed */
};

/* An empty list is everything. */
struct request_rule {
    char *host;
    struct strlist methods;
    struct strlist paths;
};

/* Counted by reference. It does not change once policy_seal() has passed it. Paths are absolute. */
struct policy {
    unsigned references;
    char hash[CODEC_SHA256_SIZE]; /* set by policy_seal() */
    struct strlist sources;       /* the files that it was read from; a run must not write them */
    struct strlist given_up;      /* filesystem.write entries that a request dropped */
    char *tls_key_file;           /* as the next */
    char *replica_key_file;       /* the server's, if it has one; a run must not read it */
    /* Where secrets come from: its own, those that a request dropped, and other tenants'. */
    struct strlist secret_files, secret_variables;
    /* With one call's limits: the policy whose pool builds its sandboxes. Otherwise NULL. */
    struct policy *basis;

    char *profile;
    struct limits limits;
    char *python; /* a path, or a name on PATH; NULL is python3 */
    bool preload_auto;
    struct strlist preload;
    char *work_dir; /* NULL: in memory */
    enum work_dir_mode work_dir_mode;
    struct strlist read;
    struct strlist write;
    struct strlist hide; /* patterns as in .gitignore */
    bool exec_workspace;
    char *home;     /* NULL: private, and ends with the run */
    bool user_home; /* /home/user is the workspace */
    bool toolchains_auto;
    struct strlist toolchains;
    bool git_identity;
    struct strlist env; /* NAME=VALUE */
    struct strlist env_pass;
    struct secret_spec *secrets;
    size_t secret_count;
    char *user;
    enum level isolation;
    unsigned require; /* 1 << layer */
    bool any_command;
    struct strlist allowed_commands;
    struct {
        enum validator_mode mode;
        struct strlist deny_imports;
        struct strlist deny_calls;
        struct strlist allow;
    } validator;
    struct {
        struct strlist allow; /* "any" is an entry; hosts are lower-case, with no final dot */
        struct strlist allow_private;
        struct strlist package_indexes; /* tools whose indexes are allowed and passed on */
        bool allow_package_index; /* also allow the hosts of the index that pip is set to use */
        char *proxy;              /* the operator's own, as http://[USER:PASSWORD@]HOST:PORT */
        uint64_t max_connections; /* for each run */
        uint64_t max_bytes;
        struct request_rule *rules;
        size_t rule_count;
        char *ca_file;
    } network;
    struct {
        char *sink; /* a path, "stdout", "syslog" or "off"; never NULL once sealed */
        bool store_code;
        char *key_file;
        uint64_t max_size_bytes; /* a file is rotated at this size */
    } audit;
    struct {
        char *dir; /* NULL for the usual one; see policy_snapshots_dir() */
        uint64_t max_size_bytes;
    } snapshots;
};
