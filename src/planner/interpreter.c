#include "planner/interpreter.h"

#include "base/asset.h"
#include "base/frame.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/cache.h"
#include "planner/launcher.h"
#include "sandbox/inquiry.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#define ANSWER_MAX (4 * MIB)
#define UNUSED_MAX 16
#define PROBE_TIMEOUT_MS 120000
#define PROBE_ASSET "guest/probe.py"

void interpreter_release(struct interpreter *interpreter)
{
    if (!interpreter || --interpreter->references)
        return;
    buf_free(&interpreter->key);
    buf_free(&interpreter->answer);
    path_watch_free(&interpreter->stamp);
    free(interpreter->launcher);
    free(interpreter->executable);
    free(interpreter->version);
    free(interpreter->user_site);
    strlist_free(&interpreter->prefixes);
    strlist_free(&interpreter->sites);
    strlist_free(&interpreter->paths);
    strlist_free(&interpreter->libraries);
    free(interpreter);
}

void interpreters_forget(struct interpreters *known)
{
    while (known->count)
        interpreter_release(known->items[--known->count]);
    free(mem_take(&known->items));
}

/* The key has all that decides the answer, but for the files in the interpreter's stamp. */
static int describe_question(const char *launcher, const struct strlist *changeable,
                             struct strlist *env, struct buf *key, struct err *err)
{
    /* Where its user site is. */
    static const char *const passed[] = {"HOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE"};
    strlist_add(env, "LANG=C.UTF-8");
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        if (getenv(passed[i]))
            strlist_set(env, passed[i], getenv(passed[i]));
    int rc = launcher_prepare(launcher, changeable, env, key, err);
    char self[PATH_MAX] = "";
    AUTO_FREE char *variables = strlist_join(env, "\n");
    buf_printf(key, "%s\n%s\n%s", launcher, variables,
               readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? self : "");
    return rc;
}

static int ask(const char *launcher, const struct strlist *env, struct buf *answer, struct err *err)
{
    AUTO_BUF sources = buf_with_max(ANSWER_MAX);
    size_t mark = frame_begin(&sources, "sources");
    for (const struct asset *asset = assets; asset->name; asset++) {
        if (!text_starts(asset->name, "guest/") || !text_ends(asset->name, ".py") ||
            strcmp(asset->name, PROBE_ASSET) == 0)
            continue;
        const char *file = path_name(asset->name);
        AUTO_FREE char *module = mem_copy(file, strlen(file) - strlen(".py"));
        frame_add(&sources, module, asset_find(asset->name));
    }
    frame_end(&sources, mark);
    char *argv[] = {(char *)launcher, "-S", "-c", (char *)asset_find(PROBE_ASSET).data, NULL};
    struct inquiry inquiry = {argv, env->items, buf_bytes(&sources), PROBE_TIMEOUT_MS};
    return inquiry_run(&inquiry, answer, err);
}

static void read_field(struct interpreter *interpreter, struct bytes key, struct bytes value)
{
    const struct {
        const char *key;
        struct strlist *list;
        char **text;
    } paths[] = {
        {"prefix", &interpreter->prefixes},
        {"site", &interpreter->sites},
        {"path", &interpreter->paths},
        {"library", &interpreter->libraries},
        {"executable", NULL, &interpreter->executable},
        {"user_site", NULL, &interpreter->user_site},
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (!bytes_equal(key, paths[i].key) || !value.len || value.data[0] != '/')
            continue;
        AUTO_FREE char *text = mem_copy(value.data, value.len);
        AUTO_FREE char *path = path_absolute(NULL, text);
        if (paths[i].list)
            strlist_add_unique(paths[i].list, path);
        else if (!*paths[i].text)
            *paths[i].text = mem_take(&path);
    }
}

/* Returns the length of the `interpreter` frame, or 0. */
static size_t read_answer(struct interpreter *interpreter, const char *launcher)
{
    struct frame frame;
    ssize_t len = frame_parse(buf_bytes(&interpreter->answer), ANSWER_MAX, &frame);
    if (len <= 0 || !bytes_equal(frame.type, "interpreter"))
        return 0;
    struct bytes rest = frame.pairs, key, value, version = frame_get(&frame, "version");
    while (frame_next(&rest, &key, &value))
        read_field(interpreter, key, value);
    interpreter->bundle = frame_get(&frame, "bundle");
    interpreter->can_be_template = bytes_equal(frame_get(&frame, "native"), "1");
    const char *dot = version.len ? memrchr(version.data, '.', version.len) : NULL;
    if (!dot || !interpreter->executable || !interpreter->prefixes.count ||
        !interpreter->bundle.len)
        return 0;
    interpreter->launcher = mem_strdup(launcher);
    interpreter->version = mem_copy(version.data, (size_t)(dot - version.data));

    char *config = mem_printf("%s/pyvenv.cfg", interpreter->prefixes.items[0]);
    interpreter->is_venv = access(config, F_OK) == 0;
    struct path_watch *stamp = &interpreter->stamp;
    strlist_push(&stamp->contents, config);
    strlist_add(&stamp->contents, "/proc/self/exe");
    strlist_add(&stamp->contents, launcher);
    strlist_add(&stamp->contents, interpreter->executable);
    /* Installing a project adds to `paths`. */
    strlist_add_all(&stamp->contents, &interpreter->sites);
    if (interpreter->user_site)
        strlist_add(&stamp->contents, interpreter->user_site);
    if (getenv("HOME") && !interpreter->is_venv)
        strlist_push(&stamp->contents, mem_printf("%s/.local/lib/python%s/site-packages",
                                                  getenv("HOME"), interpreter->version));
    path_watch_take(stamp);
    return (size_t)len;
}

static struct interpreter *interpreter_new(struct bytes key)
{
    struct interpreter *interpreter = mem_alloc(sizeof *interpreter);
    *interpreter = (struct interpreter){1, buf_with_max(key.len), buf_with_max(ANSWER_MAX)};
    buf_add(&interpreter->key, key.data, key.len);
    return interpreter;
}

/* A cache entry is the probe's frame, and then the stamp of the files that it describes. */
static struct interpreter *recall(const char *launcher, struct bytes key)
{
    struct interpreter *found = interpreter_new(key);
    size_t len = cache_read("python", key, &found->answer) ? read_answer(found, launcher) : 0;
    if (len && found->answer.len == len + sizeof found->stamp.value &&
        memcmp(found->answer.data + len, &found->stamp.value, sizeof found->stamp.value) == 0)
        return found;
    interpreter_release(found);
    return NULL;
}

static int probe(const char *launcher, const struct strlist *env, struct bytes key,
                 struct interpreter **out, struct err *err)
{
    struct interpreter *found = interpreter_new(key);
    int rc = ask(launcher, env, &found->answer, err);
    size_t len = rc < 0 ? 0 : read_answer(found, launcher);
    if (!len) {
        interpreter_release(found);
        if (rc == 0)
            rc = err_refuse(err, ERR_INVALID, "it does not answer as Python does");
        else if (rc == -EINVAL && err)
            err->kind = ERR_INVALID;
        return err_wrap(err, rc, "can't use the interpreter %s", launcher);
    }
    AUTO_BUF entry = buf_with_max(len + sizeof found->stamp.value);
    buf_add(&entry, found->answer.data, len);
    buf_add(&entry, &found->stamp.value, sizeof found->stamp.value);
    cache_write("python", key, buf_bytes(&entry));
    *out = found;
    return 0;
}

static struct interpreter *find_known(struct interpreters *known, const char *key)
{
    struct interpreter *found = NULL;
    pthread_mutex_lock(&known->lock);
    for (size_t i = 0; !found && i < known->count; i++)
        if (bytes_equal(buf_bytes(&known->items[i]->key), key) &&
            path_watch_holds(&known->items[i]->stamp))
            found = known->items[i];
    if (found)
        found->references++;
    pthread_mutex_unlock(&known->lock);
    return found;
}

/* One that is in use stays. A zone is matched by the address of its bundle, so with a second copy
 * a new policy would start a second zone, and cold. */
static void forget_unused(struct interpreters *known)
{
    size_t unused = 0;
    for (size_t i = known->count; i-- > 0;) {
        if (known->items[i]->references > 1 || ++unused <= UNUSED_MAX)
            continue;
        interpreter_release(known->items[i]);
        memmove(&known->items[i], &known->items[i + 1],
                (--known->count - i) * sizeof(struct interpreter *));
    }
}

static void remember(struct interpreters *known, struct interpreter *interpreter)
{
    interpreter->references++;
    pthread_mutex_lock(&known->lock);
    forget_unused(known);
    known->items = mem_resize(known->items, known->count + 1, sizeof(struct interpreter *));
    known->items[known->count++] = interpreter;
    pthread_mutex_unlock(&known->lock);
}

int interpreter_find(struct interpreters *known, const char *python,
                     const struct strlist *changeable, struct interpreter **out, struct err *err)
{
    AUTO_FREE char *launcher = NULL;
    int rc = launcher_locate(python, changeable, &launcher, err);
    if (rc < 0)
        return rc;
    AUTO_STRLIST env = {0};
    AUTO_BUF key = buf_with_max(MIB);
    if ((rc = describe_question(launcher, changeable, &env, &key, err)) < 0)
        return rc;

    struct interpreter *found = *out = find_known(known, buf_text(&key));
    if (found)
        return 0;
    if (!(found = recall(launcher, buf_bytes(&key))))
        rc = probe(launcher, &env, buf_bytes(&key), &found, err);
    if (!found)
        return rc;
    remember(known, found);
    *out = found;
    return 0;
}
