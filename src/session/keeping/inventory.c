#include "session/keeping/inventory.h"

#include "base/clock.h"
#include "run/review.h"
#include "session/kernels.h"

struct inventory {
    struct inventory_order order;
    struct part_reply reply;
    size_t known_groups; /* of processes that have been named, and of shells */
};

static void note_session(const struct inventory_order *order)
{
    const struct session_parts *parts = session_parts(order->session);
    const struct session_options *options = parts->options;
    struct snapshot_description *about = order->about;
    char now[CLOCK_STAMP_SIZE];
    clock_stamp(now);
    about->created = mem_strdup(now);
    about->tenant = mem_strdup(options->tenant);
    about->session_id = mem_strdup(parts->id);
    about->agent_id = mem_strdup(options->agent_id);
    about->template = mem_strdup(options->template);
    about->metadata = json_deep_copy(parts->tags.metadata);
    strlist_add_all(&about->env, &options->env);
    strlist_add_all(&about->names, box_names(parts->box));
    about->steps = session_count_steps(order->session);
    about->marks = undo_count_made(parts->undo);
    if (!order->is_pause)
        return;
    json_auto_t *shown = session_describe(order->session);
    about->session = json_deep_copy(shown);
    about->policy = json_deep_copy(options->stated_policy);
    about->attachment = mem_strdup(options->attachment);
}

static void note_folders(const struct roots *roots, struct snapshot_description *about)
{
    about->workspace = mem_strdup(roots_workspace_kind(roots));
    about->work_dir = mem_strdup(roots->each[ROOT_WORKSPACE].origin.folder);
    about->change_set = roots->changeset ? mem_strdup(changeset_id(roots->changeset)) : NULL;
    for (size_t i = 0; i < ROOT_COUNT; i++)
        strlist_set(&about->folders, root_names[i], roots->each[i].path);
}

static void warn_of_what_stays(const struct inventory_order *order)
{
    const struct session_parts *parts = session_parts(order->session);
    const struct policy *policy = parts->setup->policy;
    json_auto_t *marks = undo_list_marks(parts->undo);
    bool is_copy = !order->is_pause;
    const struct {
        bool applies;
        const char *text;
    } warnings[] = {
        {is_copy && policy->work_dir && policy->work_dir_mode == WORK_DIR_DIRECT,
         "the host work directory is not copied, and every copy of the session writes to it; "
         "work_dir_mode: review gives each its own"},
        {is_copy && policy->home,
         "the lasting home is not copied, and every copy of the session writes to it"},
        {is_copy && policy->write.count, "what is under filesystem.write is not copied, and every "
                                         "copy of the session writes to it"},
        {json_array_size(marks) > 0, "checkpoints do not come along"},
        {kernels_count(session_kernels(order->session)) > 0,
         "the variables of contexts other than the default one do not come along"},
    };
    for (size_t i = 0; i < COUNT_OF(warnings); i++)
        if (warnings[i].applies)
            strlist_add(&order->about->warnings, warnings[i].text);
}

static size_t warn_of_processes(const struct inventory_order *order)
{
    json_auto_t *list = processes_list(session_processes(order->session));
    const json_t *process;
    size_t at, running = 0;
    json_array_foreach(json_object_get(list, "processes"), at, process)
    {
        if (!json_is_true(json_object_get(process, "running")))
            continue;
        AUTO_BUF command = buf_with_max(ENGINE_CODE_MAX);
        codec_add_json(&command, json_object_get(process, "command"));
        strlist_push(
            &order->about->warnings,
            mem_printf("the background process %.200s does not come along", buf_text(&command)));
        running++;
    }
    return running;
}

static void on_counted(void *context, const struct frame *answer)
{
    AUTO_FREE struct inventory *inventory = context;
    if (answer && frame_get_number(answer, "processes", 0) > (int64_t)inventory->known_groups)
        strlist_add(&inventory->order.about->warnings,
                    "the processes that steps have left running do not come along");
    part_answer(&inventory->reply, NULL);
}

static void on_shells_saved(void *context, const struct setback *none)
{
    (void)none;
    struct inventory *inventory = context;
    const struct session_parts *parts = session_parts(inventory->order.session);
    inventory->known_groups = warn_of_processes(&inventory->order) +
                              shells_count_running(session_shells(inventory->order.session));
    if (review_allows_python(parts->setup))
        supervisor_count_groups(parts->supervisor,
                                (struct supervisor_reply){on_counted, inventory});
    else
        on_counted(inventory, NULL);
}

void inventory_take(const struct inventory_order *order, struct part_reply reply)
{
    struct inventory *inventory = mem_alloc(sizeof *inventory);
    *inventory = (struct inventory){*order, reply};
    note_session(order);
    note_folders(order->roots, order->about);
    warn_of_what_stays(order);
    shells_save(session_shells(order->session), &order->about->shells, &order->about->warnings,
                (struct part_reply){on_shells_saved, inventory});
}
