#include "cli/selftest/stage.h"

#include "base/asset.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "egress/authority.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WARM_UP_MS = 5000, WARM_UP_PAUSE_MS = 150 };

#define AGENT_ID "fumehood-selftest"
#define SECRET_VARIABLE "FUMEHOOD_SELFTEST_SECRET"

struct stage {
    struct options options; /* borrows from the command's, but for its settings */
    struct backend *backend;
    char *python;     /* for the canaries and the controls */
    pid_t keeper;     /* of the canaries */
    int keeper_input; /* it tidies up and leaves when this is closed */
    int bait;         /* a descriptor that a careless engine would let a run inherit */
    json_t *canary;
    json_t *probes;
    json_t *isolation;
};

/* Each imports only those before it. The canaries' module is left out of a sandbox. */
static const char *const modules[] = {"runner",    "reach",  "network", "secrets",
                                      "processes", "kernel", "limits",  "canaries"};

/* The text of a JSON string is also a Python literal, if it is all ASCII. */
static const char program_format[] = "import json, sys\n"
                                     "job = json.loads(%s)\n"
                                     "for name, source in job['modules'].items():\n"
                                     "    module = sys.modules[name] = type(sys)(name)\n"
                                     "    exec(source, vars(module))\n"
                                     "sys.modules[job['main']].main(job)\n";

#define CALL(name)                                                                                 \
    {                                                                                              \
#name, SYS_##name                                                                          \
    }
static const struct {
    const char *name;
    int number;
} syscalls[] = {
    /* clang-format off */
    CALL(add_key), CALL(bpf), CALL(capget), CALL(chroot), CALL(clock_settime), CALL(clone),
    CALL(clone3), CALL(fanotify_init), CALL(finit_module), CALL(fsopen), CALL(io_uring_setup),
    CALL(ioctl), CALL(keyctl), CALL(memfd_create), CALL(mount), CALL(mount_setattr),
    CALL(open_by_handle_at), CALL(open_tree), CALL(perf_event_open), CALL(personality),
    CALL(pidfd_getfd), CALL(pidfd_open), CALL(pidfd_send_signal), CALL(pivot_root),
    CALL(process_vm_readv), CALL(ptrace), CALL(request_key), CALL(setns), CALL(socket),
    CALL(syslog), CALL(tgkill), CALL(umount2), CALL(userfaultfd),
    /* clang-format on */
};

/* Takes `job`. */
static char *make_program(json_t *job, bool canaries)
{
    json_t *sources = json_object();
    for (size_t i = 0; i < COUNT_OF(modules) - !canaries; i++) {
        AUTO_FREE char *name = mem_printf("selftest_%s", modules[i]);
        AUTO_FREE char *path = mem_printf("cli/assets/%s.py", name);
        json_object_set_new(sources, name, codec_json_text(asset_find(path)));
    }
    json_object_set_new(job, "modules", sources);
    json_object_set_new(job, "main",
                        json_string(canaries ? "selftest_canaries" : "selftest_runner"));
    AUTO_FREE char *text = json_dumps(job, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_auto_t *string = json_string(text);
    AUTO_FREE char *literal = json_dumps(string, JSON_ENCODE_ANY);
    json_decref(job);
    return mem_printf(program_format, literal);
}

/* Returns its pid, with pipes to its standard input and from its standard output. */
static pid_t start_python(char *python, char *program, int *input, int *output, struct err *err)
{
    int in[2] = {-1, -1}, out[2] = {-1, -1};
    int rc = pipe2(in, O_CLOEXEC) < 0 || pipe2(out, O_CLOEXEC) < 0 ? errno : 0;
    pid_t pid = -1;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO);
    if (rc == 0)
        rc = posix_spawn(&pid, python, &actions, NULL, (char *[]){python, "-ISc", program, NULL},
                         environ);
    posix_spawn_file_actions_destroy(&actions);
    fd_close(&in[0]);
    fd_close(&out[1]);
    *input = in[1];
    *output = out[0];
    return rc ? err_set(err, -rc, "cannot start %s: %s", python, strerror(rc)) : pid;
}

static int perform_on_host(struct stage *stage, char *program, json_t **result, struct err *err)
{
    AUTO_FD input = -1;
    AUTO_FD output = -1;
    AUTO_BUF text = buf_with_max(MIB);
    pid_t pid = start_python(stage->python, program, &input, &output, err);
    if (pid < 0)
        return pid;
    fd_read_all(output, &text);
    fd_close(&output);
    waitpid(pid, NULL, 0);
    *result = json_pack("{so}", "stdout", codec_json_text(buf_bytes(&text)));
    return 0;
}

/* As a server would take it from a caller, so that both kinds of stage behave alike. */
static int tighten(const struct policy *base, const char *setting, struct policy **out,
                   struct err *err)
{
    AUTO_STRLIST settings = {0};
    json_auto_t *document = NULL;
    strlist_add(&settings, setting);
    int rc = policy_stated(&(struct policy_sources){.settings = &settings}, &document, err);
    return rc < 0 ? rc : policy_tighten(base, document, out, err);
}

static int add_canary_secret(const struct stage *stage, struct policy **out, struct err *err)
{
    const json_t *keys = json_object_get(json_object_get(stage->canary, "sites"), "policy");
    *out = policy_copy(stage_policy(stage));
    int rc = sources_apply(&(struct policy_sources){.document = keys}, *out, NULL, err);
    return rc < 0 ? rc : policy_seal(*out, err);
}

static int submit(struct stage *stage, const struct request *request, const char *setting,
                  json_t **result, struct err *err)
{
    const struct policy *policy = stage_policy(stage);
    AUTO_POLICY tighter = NULL;
    int rc = setting && policy ? tighten(policy, setting, &tighter, err) : 0;
    if (rc < 0)
        return rc;
    struct request whole = *request;
    whole.policy = tighter ? tighter : request->policy;
    /* A server is sent the options' settings. */
    struct strlist usual = stage->options.settings;
    AUTO_STRLIST settings = {0};
    strlist_add_all(&settings, &usual);
    if (setting)
        strlist_add(&settings, setting);
    stage->options.settings = settings;
    AUTO_ENDING ending = {0};
    rc = backend_perform(stage->backend, &whole, false, &ending, err);
    stage->options.settings = usual;
    if (ending.signal) {
        stage_close(&stage);
        exit(ending_raise(&ending));
    }
    *result = mem_take(&ending.result);
    return rc;
}

int stage_perform(struct stage *stage, const struct act *act, json_t **result, struct err *err)
{
    AUTO_FREE char *program =
        make_program(json_pack("{sOsOsssi}", "canary", stage->canary, "names", act->names, "phase",
                               act->phase, "attempt", act->attempt),
                     false);
    if (act->on_host)
        return perform_on_host(stage, program, result, err);
    char *argv[] = {"python3", "-c", program, NULL};
    struct request request = {REQUEST_RUN, .code = bytes_of(program)};
    if (act->attempt == ATTEMPT_EXEC)
        request = (struct request){REQUEST_EXEC, .args = {argv, 3}};
    AUTO_POLICY with_secret = NULL;
    if (act->with_secret && add_canary_secret(stage, &with_secret, err) < 0)
        return -EINVAL;
    request.policy = with_secret;
    return submit(stage, &request, act->setting, result, err);
}

static int run_nothing(struct stage *stage, const char *setting, json_t **result, struct err *err)
{
    return submit(stage, &(struct request){REQUEST_RUN, .code = bytes_of("pass")}, setting, result,
                  err);
}

int stage_has_setting(struct stage *stage, const char *setting, struct err *err)
{
    AUTO_POLICY policy = NULL;
    json_auto_t *result = NULL;
    int rc = stage_policy(stage) ? tighten(stage_policy(stage), setting, &policy, err)
                                 : run_nothing(stage, setting, &result, err);
    return rc == -EPERM ? 0 : rc < 0 ? rc : 1;
}

/* Null if none can be made, which leaves the probes of secrets untested. */
static json_t *make_identity(const struct stage *stage)
{
    AUTO_BUF made = buf_with_max(AUTHORITY_MAX);
    struct frame answer;
    if (stage->options.server || authority_make_canary(&made, &answer) < 0)
        return json_null();
    return json_pack("{soso}", "certificate", codec_json_text(frame_get(&answer, "certificate")),
                     "server", codec_json_text(frame_get(&answer, "server")));
}

static int make_canaries(struct stage *stage, struct err *err)
{
    AUTO_FD output = -1;
    AUTO_FREE char *program = make_program(
        json_pack("{sos{soso}}", "server", codec_json_string(stage->options.server), "identities",
                  "trusted", make_identity(stage), "unknown", make_identity(stage)),
        true);
    stage->keeper = start_python(stage->python, program, &stage->keeper_input, &output, err);
    if (stage->keeper < 0)
        return stage->keeper;
    json_auto_t *made = json_loadfd(output, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL);
    if (!made ||
        json_unpack(made, "{sOsO}", "canary", &stage->canary, "probes", &stage->probes) < 0)
        return err_set(err, -EIO, "%s could not make the canaries", stage->python);

    /* What was on PATH may be a slow script, such as pyenv's. */
    const char *python = json_string_value(json_object_get(stage->canary, "python"));
    if (python && python[0] == '/') {
        free(stage->python);
        stage->python = mem_strdup(python);
    }
    json_t *numbers = json_object();
    for (size_t i = 0; i < COUNT_OF(syscalls); i++)
        json_object_set_new(numbers, syscalls[i].name, json_integer(syscalls[i].number));
    json_object_set_new(stage->canary, "syscalls", numbers);
    return 0;
}

int stage_check_canaries(const struct stage *stage, struct err *err)
{
    siginfo_t ended = {0};
    if (waitid(P_PID, (id_t)stage->keeper, &ended, WEXITED | WNOHANG | WNOWAIT) < 0 || ended.si_pid)
        return err_set(err, -ECHILD, "the process that keeps the canaries has died");
    return 0;
}

static int lay_bait(struct stage *stage, struct err *err)
{
    char id[CODEC_UUID_SIZE];
    codec_uuid(id);
    AUTO_FREE char *secret = mem_printf("fumehood-secret-%s", id);
    stage->bait = open("/dev/null", O_RDONLY);
    /* As a subreaper we can reap the daemons that controls leave, where pid 1 would not. */
    if (stage->bait < 0 || setenv(SECRET_VARIABLE, secret, 1) < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return err_sys(err, "cannot make the canaries");
    return 0;
}

static int find_python(struct stage *stage, struct err *err)
{
    const struct policy *policy = stage_policy(stage);
    const char *name = policy && policy->python ? policy->python : "python3";
    stage->python = strchr(name, '/') ? mem_strdup(name) : path_search(name, getenv("PATH"));
    return stage->python
               ? 0
               : err_set(err, -ENOENT, "the canaries need %s, which is not on PATH", name);
}

static void pause_briefly(struct event_base *events)
{
    struct timeval pause = clock_interval(WARM_UP_PAUSE_MS);
    if (events && event_base_loopexit(events, &pause) == 0)
        event_base_dispatch(events);
    else
        usleep(WARM_UP_PAUSE_MS * 1000);
}

/* Some interpreters never run warm; the report then says that only cold runs were tested. */
static int warm_up(struct stage *stage, struct err *err)
{
    for (uint64_t deadline = 0;; pause_briefly(backend_events(stage->backend))) {
        json_auto_t *result = NULL;
        const char *status = "", *message = "no result";
        int rc = run_nothing(stage, NULL, &result, err);
        if (rc < 0)
            return rc;
        json_unpack(result, "{sss?s}", "status", &status, "message", &message);
        if (strcmp(status, "ok") != 0)
            return err_set(err, -EIO, "the probes are Python, and it does not run: %s", message);
        json_decref(stage->isolation);
        stage->isolation = json_incref(json_object_get(result, "isolation"));
        deadline = deadline ? deadline : clock_ms() + WARM_UP_MS;
        if (json_is_true(json_object_get(stage->isolation, "warm")) || clock_ms() > deadline)
            return 0;
    }
}

int stage_open(const struct options *options, struct stage **out, struct err *err)
{
    static const struct engine_options warm = {.warm = true, .max_spares = 1};
    AUTO_STAGE stage = mem_alloc(sizeof *stage);
    *stage = (struct stage){*options, .keeper_input = -1, .bait = -1};
    stage->options.settings = (struct strlist){0};
    strlist_add_all(&stage->options.settings, &options->settings);
    /* The walls are under test, so the filter in front of them is taken away. */
    if (!options->server)
        strlist_add(&stage->options.settings, "validator.mode=off");
    stage->options.agent_id = options->agent_id ? options->agent_id : AGENT_ID;
    if (backend_new(&stage->options, &stage->backend, err) < 0 || find_python(stage, err) < 0 ||
        lay_bait(stage, err) < 0 || make_canaries(stage, err) < 0 ||
        backend_start(stage->backend, &warm, err) < 0 || warm_up(stage, err) < 0)
        return -EIO;
    *out = mem_take(&stage);
    return 0;
}

void stage_close(struct stage **closed)
{
    AUTO_FREE struct stage *stage = mem_take(closed);
    if (!stage)
        return;
    backend_free(&stage->backend);
    fd_close(&stage->keeper_input);
    fd_close(&stage->bait);
    if (stage->keeper > 0)
        waitpid(stage->keeper, NULL, 0);
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    strlist_free(&stage->options.settings);
    free(stage->python);
    json_decref(stage->canary);
    json_decref(stage->probes);
    json_decref(stage->isolation);
}

const struct policy *stage_policy(const struct stage *stage)
{
    return backend_policy(stage->backend);
}

json_t *stage_probes(const struct stage *stage)
{
    return stage->probes;
}

json_t *stage_isolation(const struct stage *stage)
{
    return stage->isolation;
}

bool stage_is_beside_engine(const struct stage *stage)
{
    return json_integer_value(json_object_get(stage->canary, "engine"));
}
