#include "policy/keys.h"

#include "policy/hosts.h"
#include "policy/request_rules.h"
#include "policy/secrets.h"

#include <stddef.h>

#define AT(field) offsetof(struct policy, field)
#define CHOICES(names) .choices = (names), .choice_count = COUNT_OF(names)

static const char *const work_dir_modes[] = {"direct", "review", "read_only"};
static const char *const validator_modes[] = {"off", "warn", "block"};

static const char strict_imports[] =
    "asyncio, cffi, crypt, ctypes, fabric, ftplib, grp, hashlib, hmac, http, importlib, invoke, "
    "multiprocessing, os, paramiko, pathlib, pexpect, pkgutil, pwd, requests, resource, runpy, "
    "secrets, shutil, signal, socket, subprocess, sys, threading, urllib, zipimport";

static const char strict_calls[] =
    "chdir, chmod, chown, compile, dump, dumps, eval, exec, execfile, fork, load, loads, mkdir, "
    "open, popen, read, remove, rmdir, spawn, system, unlink, write";

/* Each of standard's lists is part of strict's, so that strict tightens standard in every key. */
const struct key policy_keys[] = {
    {"profile", KEY_TEXT, AT(profile), ORDER_PROFILE, "standard", "strict",
     "the values to start from", name_profile},
    {"python", KEY_TEXT, AT(python), ORDER_OWNER, NULL, NULL,
     "the interpreter, as a path or a name on PATH; unset, python3 or the client's own",
     name_program},
    {"preload", KEY_LIST, AT(preload), ORDER_PRELOAD, "auto", NULL,
     "modules imported before the code arrives; auto follows what runs use", name_module,
     .word = "auto", .word_offset = AT(preload_auto)},
    {"work_dir", KEY_TEXT, AT(work_dir), ORDER_OWNER, NULL, NULL,
     "a host folder to run in; unset, the workspace is private and vanishes", name_path},
    {"work_dir_mode", KEY_CHOICE, AT(work_dir_mode), ORDER_HIGHER, "direct", NULL,
     "direct changes work_dir; review keeps the changes apart until you apply them",
     CHOICES(work_dir_modes)},
    {"home", KEY_TEXT, AT(home), ORDER_OWNER, NULL, NULL,
     "a host folder that is the run's home, so that caches last; unset, it vanishes", name_path},
    {"user_home", KEY_SWITCH, AT(user_home), ORDER_OWNER, "false", NULL,
     "whether the workspace is /home/user, and the home too, as E2B's programs expect"},
    {"toolchains", KEY_LIST, AT(toolchains), ORDER_FEWER, "none", "none",
     "which of your cargo, go, java and node a run gets; auto is all that PATH has", name_toolchain,
     .word = "auto", .word_offset = AT(toolchains_auto), .coding = "auto"},
    {"git_identity", KEY_SWITCH, AT(git_identity), ORDER_LOWER, "false", "false",
     "whether git has your name and address", .coding = "true"},
    {"env", KEY_MAP, AT(env), ORDER_OWNER, NULL, NULL, "variables to set"},
    {"env_pass", KEY_LIST, AT(env_pass), ORDER_FEWER, NULL, NULL,
     "variables to inherit; no others are", name_variable},
    {"secrets", KEY_RECORDS, AT(secrets), ORDER_RECORDS, NULL, NULL,
     "keys that code can use but not read, as NAME: {hosts, from_env or from_file}",
     .records = &secrets_type},
    {"user", KEY_TEXT, AT(user), ORDER_OWNER, NULL, NULL,
     "the account that code runs as, when root starts fumehood", name_user},
    {"isolation", KEY_CHOICE, AT(isolation), ORDER_LEVEL, "auto", NULL,
     "the level; auto takes the stronger one where it works", CHOICES(level_names)},
    {"require", KEY_LAYERS, AT(require), ORDER_MORE, "filesystem, network, syscalls, process_tree",
     NULL, "layers that must be enforced, or nothing runs", CHOICES(layer_names)},
    {"allowed_commands", KEY_LIST, AT(allowed_commands), ORDER_COMMANDS, "any", "python3",
     "programs that may be executed, by name or path", name_program, .word = "any",
     .word_offset = AT(any_command)},

    {"limits.timeout", KEY_DURATION, AT(limits.timeout_ms), ORDER_LOWER, "30s", "30s",
     "time on the clock", .coding = "30m"},
    {"limits.cpu_time", KEY_DURATION, AT(limits.cpu_time_ms), ORDER_LOWER, "unlimited", "10s",
     "processor time"},
    {"limits.cpus", KEY_CPUS, AT(limits.millicpus), ORDER_LOWER, "2", "0.5",
     "processors' worth of time at once", .coding = "unlimited"},
    {"limits.memory", KEY_SIZE, AT(limits.memory_bytes), ORDER_LOWER, "1GiB", "256MiB",
     "memory in use, by all of a run's processes", .coding = "8GiB"},
    {"limits.address_space", KEY_SIZE, AT(limits.address_space_bytes), ORDER_LOWER, "unlimited",
     "200MiB", "memory reserved, by each process"},
    {"limits.stack", KEY_SIZE, AT(limits.stack_bytes), ORDER_LOWER, "unlimited", NULL,
     "the stack of each process; unlimited leaves the host's, which a program may raise"},
    {"limits.processes", KEY_COUNT, AT(limits.processes), ORDER_LOWER, "128", "10",
     "processes and threads at once", .coding = "4096"},
    {"limits.open_files", KEY_COUNT, AT(limits.open_files), ORDER_LOWER, "1024", "32",
     "descriptors of each process", .coding = "16384"},
    {"limits.file_size", KEY_SIZE, AT(limits.file_size_bytes), ORDER_LOWER, "256MiB", "10MiB",
     "the length of any one file", .coding = "8GiB"},
    {"limits.disk", KEY_SIZE, AT(limits.disk_bytes), ORDER_LOWER, "512MiB", "100MiB",
     "all that a run may write", .coding = "16GiB"},
    {"limits.packages", KEY_SIZE, AT(limits.packages_bytes), ORDER_LOWER, "2GiB", NULL,
     "what pip may install, apart from limits.disk", .coding = "16GiB"},
    {"limits.output", KEY_SIZE, AT(limits.output_bytes), ORDER_LOWER, "1MiB", "1MiB",
     "what a result keeps of each stream: the head and the tail"},

    {"filesystem.read", KEY_LIST, AT(read), ORDER_EMPTY, NULL, NULL,
     "host files and folders that code may read", name_path},
    {"filesystem.write", KEY_LIST, AT(write), ORDER_EMPTY, NULL, NULL,
     "host files and folders that code may change", name_path},
    {"filesystem.hide", KEY_LIST, AT(hide), ORDER_MORE, NULL, NULL,
     "what code may not read in work_dir and granted folders, as patterns of .gitignore",
     name_pattern, .is_ordered = true},
    {"filesystem.exec_workspace", KEY_SWITCH, AT(exec_workspace), ORDER_LOWER, "true", "false",
     "whether files in the workspace may be executed"},

    {"network.allow", KEY_LIST, AT(network.allow), ORDER_HOSTS, "none", "none",
     "hosts that code may reach; any is every public host", host_pattern},
    {"network.allow_private", KEY_LIST, AT(network.allow_private), ORDER_FEWER, NULL, NULL,
     "private or loopback addresses and ranges that allowed hosts may have", host_range},
    {"network.package_indexes", KEY_LIST, AT(network.package_indexes), ORDER_FEWER, "none", "none",
     "which of your pip, uv, npm, cargo, go and maven have their indexes allowed and set up",
     name_package_tool},
    {"network.allow_package_index", KEY_SWITCH, AT(network.allow_package_index), ORDER_LOWER,
     "false", "false", "as package_indexes: [pip], but for pip alone and with no credentials"},
    {"network.rules", KEY_RECORDS, AT(network.rules), ORDER_RECORDS, NULL, NULL,
     "narrows hosts to some requests, as [{host, methods, paths}]", .records = &request_rules_type},
    {"network.ca_file", KEY_TEXT, AT(network.ca_file), ORDER_OWNER, NULL, NULL,
     "more authorities, as PEM, for the hosts that have a secret or a rule", name_path},
    {"network.proxy", KEY_TEXT, AT(network.proxy), ORDER_OWNER, NULL, NULL,
     "your own HTTP proxy, which allowed connections go through", host_proxy},
    {"network.max_connections", KEY_COUNT, AT(network.max_connections), ORDER_LOWER, "1000", NULL,
     "connections for each run", .coding = "100000"},
    {"network.max_bytes", KEY_SIZE, AT(network.max_bytes), ORDER_LOWER, "4GiB", NULL,
     "bytes sent and received for each run", .coding = "32GiB"},

    {"validator.mode", KEY_CHOICE, AT(validator.mode), ORDER_HIGHER, "warn", "block",
     "warn records findings and runs the code; block rejects it", CHOICES(validator_modes)},
    {"validator.deny_imports", KEY_LIST, AT(validator.deny_imports), ORDER_MORE,
     "cffi, ctypes, paramiko, pexpect, socket, subprocess", strict_imports,
     "top-level packages whose import is a finding", name_package},
    {"validator.deny_calls", KEY_LIST, AT(validator.deny_calls), ORDER_MORE,
     "eval, exec, fork, popen, system", strict_calls,
     "names whose call is a finding, bare or as an attribute", name_call},
    {"validator.allow", KEY_LIST, AT(validator.allow), ORDER_FEWER, NULL, NULL,
     "calls that are exempt where they provably resolve to this, such as json.loads", name_module},

    {"snapshots.dir", KEY_TEXT, AT(snapshots.dir), ORDER_OWNER, NULL, NULL,
     "for snapshots and paused sessions; unset, fumehood/snapshots under $XDG_STATE_HOME",
     name_path},
    {"snapshots.max_size", KEY_SIZE, AT(snapshots.max_size_bytes), ORDER_LOWER, "32GiB", NULL,
     "all the snapshots and paused sessions that a tenant keeps"},

    {"audit.sink", KEY_TEXT, AT(audit.sink), ORDER_OWNER, NULL, NULL,
     "a path, stdout, syslog or off; unset, fumehood/audit.jsonl under $XDG_STATE_HOME", name_sink},
    {"audit.store_code", KEY_SWITCH, AT(audit.store_code), ORDER_OWNER, "false", NULL,
     "keep the code itself beside the log"},
    {"audit.key_file", KEY_TEXT, AT(audit.key_file), ORDER_OWNER, NULL, NULL,
     "a secret that makes the log's chain an HMAC", name_path},
    {"audit.max_size", KEY_SIZE, AT(audit.max_size_bytes), ORDER_OWNER, "100MiB", NULL,
     "the size at which the log is rotated"},
    {0},
};

_Static_assert(COUNT_OF(policy_keys) <= 64, "a set of keys is one word");
_Static_assert(sizeof(enum level) == sizeof(unsigned) &&
                   sizeof(enum work_dir_mode) == sizeof(unsigned) &&
                   sizeof(enum validator_mode) == sizeof(unsigned),
               "a choice is stored as an unsigned");
