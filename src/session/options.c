#include "session/options.h"

#include <string.h>

struct owned_options {
    struct session_options options; /* first */
    struct strlist inherited;
};

struct session_options *session_options_copy(const struct session_options *options)
{
    struct owned_options *owned = mem_alloc(sizeof *owned);
    struct session_options *copy = &owned->options;
    *copy = *options;
    const char **texts[] = {&copy->tenant,     &copy->agent_id, &copy->caller,  &copy->id_prefix,
                            &copy->attachment, &copy->id,       &copy->template};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = mem_strdup(*texts[i]);
    copy->env = (struct strlist){0};
    strlist_add_all(&copy->env, &options->env);
    if (options->inherited) {
        strlist_add_all(&owned->inherited, options->inherited);
        copy->inherited = &owned->inherited;
    }
    if (copy->policy)
        policy_hold(copy->policy);
    copy->tags = tags_copy(&options->tags);
    copy->stated_policy = json_deep_copy(options->stated_policy);
    return copy;
}

void session_options_free(struct session_options *options)
{
    if (!options)
        return;
    const char *texts[] = {options->tenant,    options->agent_id,   options->caller,
                           options->id_prefix, options->attachment, options->id,
                           options->template};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free((char *)texts[i]);
    strlist_free(&options->env);
    strlist_free(&((struct owned_options *)options)->inherited);
    policy_release(options->policy);
    tags_free(&options->tags);
    json_decref(options->stated_policy);
    free(options);
}

int session_options_check_attachment(const char *attachment, struct err *err)
{
    if (attachment && strlen(attachment) > SESSION_ATTACHMENT_MAX)
        return err_refuse(err, ERR_TOO_LARGE, "what is kept with a session may have at most 32KiB");
    return 0;
}

void session_options_attach(struct session_options *options, const char *attachment)
{
    char *old = (char *)options->attachment;
    options->attachment = mem_strdup(attachment);
    free(old);
}
