#include "e2b/contexts.h"

#include "base/text.h"
#include "e2b/places.h"
#include "e2b/wire.h"
#include "io/loop.h"
#include "session/kernels.h"

#include <string.h>

#define CONTEXTS_MAX 16
#define DEFAULT_SHELL "e2b"

enum context_kind { CONTEXT_PYTHON, CONTEXT_BASH, CONTEXT_JAVASCRIPT, CONTEXT_KINDS };

static const struct {
    const char *name, *alias, *runs_as;
} languages[CONTEXT_KINDS] = {
    [CONTEXT_PYTHON] = {"python", "python3", "python"},
    [CONTEXT_BASH] = {"bash", "sh", "bash"},
    [CONTEXT_JAVASCRIPT] = {"javascript", "js", "node"},
};

struct context {
    TAILQ_ENTRY(context) link;
    struct contexts *contexts;
    char id[CODEC_UUID_SIZE];
    enum context_kind kind;
    char *cwd;       /* as its client knows it */
    char *folder;    /* as the kernel did at its last cell */
    bool is_default; /* Python's is the session's own interpreter */
    bool removed;    /* but for its last turn */
    bool lost;
    int cells;
};

struct contexts {
    struct e2b_sandbox *sandbox;
    TAILQ_HEAD(, context) all;
    TAILQ_HEAD(, turn) turns;
    struct event *look;
};

static void context_free(struct context *context)
{
    TAILQ_REMOVE(&context->contexts->all, context, link);
    free(context->cwd);
    free(context->folder);
    free(context);
}

static void clear(void *state)
{
    struct contexts *contexts = state;
    for (struct context *each = TAILQ_FIRST(&contexts->all), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        context_free(each);
    }
    loop_drop(&contexts->look);
}

static const struct e2b_part part = {sizeof(struct contexts), clear};

static bool has_to_wait(const struct turn *turn)
{
    const struct context *own = turn->context;
    const struct turn *other;
    TAILQ_FOREACH (other, &own->contexts->turns, link)
        if (other == turn || other->context == own ||
            (other->context->kind != CONTEXT_BASH && own->kind != CONTEXT_BASH))
            break;
    return other != turn;
}

/* One at each look, since it may end at once, and take the sandbox with it. */
static void on_look(int fd, short what, void *state)
{
    (void)fd, (void)what;
    const struct contexts *contexts = state;
    struct turn *turn;
    TAILQ_FOREACH (turn, &contexts->turns, link)
        if (!turn->begun && !has_to_wait(turn))
            break;
    if (!turn)
        return;
    loop_wake(contexts->look);
    turn->begun = true;
    turn->begin(turn->owner);
}

bool context_take_turn(struct context *context, struct turn *turn)
{
    turn->context = context;
    e2b_hold(context->contexts->sandbox);
    TAILQ_INSERT_TAIL(&context->contexts->turns, turn, link);
    loop_wake(context->contexts->look);
    return has_to_wait(turn);
}

static void leave_queue(struct contexts *contexts, struct turn *turn)
{
    TAILQ_REMOVE(&contexts->turns, turn, link);
    loop_wake(contexts->look);
    e2b_release(contexts->sandbox);
}

void context_end_turn(struct turn *turn)
{
    leave_queue(turn->context->contexts, turn);
}

static struct context *add(struct contexts *contexts, enum context_kind kind, const char *cwd,
                           bool is_default)
{
    struct context *context = mem_alloc(sizeof *context);
    *context = (struct context){
        .contexts = contexts, .kind = kind, .cwd = mem_strdup(cwd), .is_default = is_default};
    codec_uuid(context->id);
    TAILQ_INSERT_TAIL(&contexts->all, context, link);
    return context;
}

static struct contexts *contexts_of(struct e2b_sandbox *sandbox)
{
    struct contexts *contexts = e2b_part(sandbox, &part);
    if (contexts->sandbox)
        return contexts;
    *contexts = (struct contexts){sandbox, TAILQ_HEAD_INITIALIZER(contexts->all),
                                  TAILQ_HEAD_INITIALIZER(contexts->turns),
                                  loop_timer(e2b_site_of(sandbox)->events, on_look, contexts)};
    add(contexts, CONTEXT_PYTHON, E2B_HOME, true);
    return contexts;
}

static int find_kind(const char *language, struct err *err)
{
    for (int kind = 0; kind < CONTEXT_KINDS; kind++)
        if (!language || strcasecmp(language, languages[kind].name) == 0 ||
            strcasecmp(language, languages[kind].alias) == 0)
            return kind;
    return err_refuse(err, ERR_INVALID,
                      "fumehood does not offer the language \"%.40s\": it has python, bash and "
                      "javascript",
                      language);
}

struct context *context_find(struct e2b_sandbox *sandbox, const char *id, const char *language,
                             struct err *err)
{
    struct contexts *contexts = contexts_of(sandbox);
    int kind = find_kind(language, err);
    if (kind < 0)
        return NULL;
    struct context *context;
    TAILQ_FOREACH (context, &contexts->all, link)
        if (!context->removed &&
            (id ? strcmp(id, context->id) == 0 : context->is_default && (int)context->kind == kind))
            return context;
    if (!id)
        return add(contexts, kind, E2B_HOME, true);
    err_refuse(err, ERR_NOT_FOUND, "the sandbox has no context \"%.40s\"", id);
    return NULL;
}

static int direct_python(struct context *context, struct request *request, struct err *err)
{
    struct kernels *kernels = session_kernels(request->session);
    context->lost |= context->cells && !kernels_have(kernels, context->id);
    request->kernel = context->id;
    return kernels_add(kernels, context->id, context->folder, err);
}

int context_direct(struct context *context, struct request *request, char **prefix, struct err *err)
{
    bool has_begun = context->cells && context->kind != CONTEXT_JAVASCRIPT;
    if (!context->is_default) {
        char *folder = e2b_start_folder(request->session, context->cwd, err);
        if (!folder && !has_begun)
            return -EINVAL;
        free(context->folder);
        context->folder = folder;
    }
    request->language = languages[context->kind].runs_as;
    if (context->kind == CONTEXT_JAVASCRIPT)
        request->cwd = context->folder;
    if (context->kind == CONTEXT_BASH)
        request->shell = context->is_default ? DEFAULT_SHELL : context->id;
    if (context->kind == CONTEXT_BASH && context->folder && !has_begun) {
        AUTO_FREE char *quoted = e2b_shell_word(context->folder);
        *prefix = mem_printf("cd %s; ", quoted);
    }
    if (context->kind == CONTEXT_PYTHON && !context->is_default &&
        direct_python(context, request, err) < 0)
        return -EBUSY;
    return ++context->cells;
}

bool context_take_loss(struct context *context)
{
    bool lost = context->lost;
    context->lost = false;
    return lost;
}

static json_t *show(const struct context *context)
{
    return json_pack("{ss ss ss}", "id", context->id, "language", languages[context->kind].name,
                     "cwd", context->cwd);
}

static struct context *create(struct contexts *contexts, const struct session *session,
                              const json_t *request, struct err *err)
{
    const char *language = NULL, *given = E2B_HOME;
    int kind = 0, count = 0;
    if (e2b_read_text(request, "language", &language, err) < 0 ||
        e2b_read_text(request, "cwd", &given, err) < 0 || (kind = find_kind(language, err)) < 0)
        return NULL;
    const struct context *other;
    TAILQ_FOREACH (other, &contexts->all, link)
        count += !other->is_default;
    if (count >= CONTEXTS_MAX - 1) {
        err_refuse(err, ERR_BUSY, "a sandbox may have %d contexts; remove one", CONTEXTS_MAX);
        return NULL;
    }
    AUTO_FREE char *cwd = e2b_file_path(session, given, err);
    AUTO_FREE char *folder = cwd ? e2b_start_folder(session, cwd, err) : NULL;
    return folder ? add(contexts, kind, cwd, false) : NULL;
}

void e2b_route_create_context(struct api_call *call)
{
    const struct session *session = e2b_session_for(call);
    if (!session)
        return;
    struct err err;
    const struct context *context =
        create(contexts_of(e2b_sandbox_for(call)), session, api_body(call)->json, &err);
    json_auto_t *shown = context ? show(context) : NULL;
    if (context)
        api_reply(call, 200, shown);
    else
        api_fail(call, &err);
}

void e2b_route_list_contexts(struct api_call *call)
{
    if (!e2b_session_for(call))
        return;
    json_auto_t *list = json_array();
    const struct context *context;
    TAILQ_FOREACH (context, &contexts_of(e2b_sandbox_for(call))->all, link)
        if (!context->removed)
            json_array_append_new(list, show(context));
    api_reply(call, 200, list);
}

/* A restart and a removal cancel the context's cells, and end its process in their own turn. */

struct ending {
    struct turn turn;
    struct api_call *call;
    bool removes;
};

static void on_ended(void *owner, json_t *answer, const struct err *err)
{
    (void)answer;
    AUTO_FREE struct ending *ending = owner;
    struct context *context = ending->turn.context;
    struct contexts *contexts = context->contexts;
    if (err)
        e2b_fail(ending->call, err);
    else
        api_reply(ending->call, 204, NULL);
    if (!err)
        context->cells = 0;
    if (ending->removes && err)
        context->removed = false;
    else if (ending->removes)
        context_free(context);
    leave_queue(contexts, &ending->turn);
}

static void end_process(void *owner)
{
    const struct context *context = ((struct ending *)owner)->turn.context;
    struct err err;
    struct session *session = e2b_session(context->contexts->sandbox, &err);
    const char *name = context->is_default ? NULL : context->id;
    int rc = session ? 0 : -ENOENT;
    if (session && context->kind == CONTEXT_BASH)
        rc = session_close_shell(session, name ? name : DEFAULT_SHELL, &err);
    if (session && context->kind == CONTEXT_PYTHON &&
        (!name || kernels_have(session_kernels(session), name)) &&
        (rc = kernels_end(session_kernels(session), name, (struct session_reply){on_ended, owner},
                          &err)) == 0)
        return;
    on_ended(owner, NULL, rc < 0 ? &err : NULL);
}

static void end_context(struct api_call *call, bool removes)
{
    if (!e2b_session_for(call))
        return;
    struct err err;
    struct context *context =
        context_find(e2b_sandbox_for(call), api_target(call)->file, NULL, &err);
    if (!context) {
        api_fail(call, &err);
        return;
    }
    for (struct turn *turn = TAILQ_FIRST(&context->contexts->turns), *next; turn; turn = next) {
        next = TAILQ_NEXT(turn, link);
        if (turn->context == context && turn->cancel)
            turn->cancel(turn->owner);
    }
    struct ending *ending = mem_alloc(sizeof *ending);
    *ending = (struct ending){{end_process, NULL, ending}, call, removes};
    context->removed = removes;
    context_take_turn(context, &ending->turn);
}

void e2b_route_restart_context(struct api_call *call)
{
    end_context(call, false);
}

void e2b_route_remove_context(struct api_call *call)
{
    end_context(call, true);
}
