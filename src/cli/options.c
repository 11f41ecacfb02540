#include "cli/options.h"

#include "base/log_relay.h"
#include "base/text.h"
#include "cli/remote_tls.h"
#include "policy/spelling.h"

#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define REVIEW_SETTING "work_dir_mode=review"
#define FIELD(name) offsetof(struct options, name)

/* Those that point at `settings` are turned into KEY=VALUE by short_forms. */
static const struct flag policy_flags[] = {
    {"profile", 0, FLAG_TEXT, FIELD(profile), "NAME", "standard (the default), strict or coding"},
    {"policy", 0, FLAG_TEXT, FIELD(policy_file), "FILE", "a policy in YAML or JSON"},
    {"set", 0, FLAG_LIST, FIELD(settings), "KEY=VALUE",
     "any policy key, dotted; KEY+=ITEM adds to a list"},
    {"timeout", 0, FLAG_LIST, FIELD(settings), "TIME", "limits.timeout, such as 500ms or 2m"},
    {"memory", 0, FLAG_LIST, FIELD(settings), "SIZE", "limits.memory, such as 256MiB"},
    {"work-dir", 0, FLAG_LIST, FIELD(settings), "DIR",
     "work_dir: a host folder to run in, instead of one in memory"},
    {"review", 0, FLAG_SWITCH, FIELD(settings), NULL,
     "keep the changes to work_dir, by default this folder, apart until you apply them"},
    {"python", 0, FLAG_LIST, FIELD(settings), "PATH", "python: the interpreter"},
    {"read", 0, FLAG_LIST, FIELD(settings), "PATH", "filesystem.read; may be repeated"},
    {"env", 0, FLAG_LIST, FIELD(settings), "NAME[=VALUE]",
     "set a variable, or pass ours on; may be repeated"},
    {"allow-host", 0, FLAG_LIST, FIELD(settings), "HOST[:PORT]", "network.allow; may be repeated"},
    {"secret", 0, FLAG_LIST, FIELD(secrets), "NAME@HOST[:PORT]",
     "allow HOST, and let code use our variable NAME there but not read it; may be repeated"},
    {"package-index", 0, FLAG_LIST, FIELD(settings), "TOOL",
     "allow and set up the index that your pip, uv, npm, cargo, go or maven uses; may be repeated"},
    {"allow-package-index", 0, FLAG_SWITCH, FIELD(settings), NULL,
     "also allow the hosts of pip's package index"},
    {"audit", 0, FLAG_LIST, FIELD(settings), "FILE", "audit.sink: a path, stdout, syslog or off"},
    {0},
};

static const struct flag server_flags[] = {
    {"server", 0, FLAG_TEXT, FIELD(server), "ADDRESS",
     "use the server at unix:PATH, HOST:PORT or https://HOST[:PORT], with the token in "
     "FUMEHOOD_TOKEN"},
    {"server-ca", 0, FLAG_TEXT, FIELD(server_ca), "FILE",
     "for https://, trust only the authorities in this file; FUMEHOOD_SERVER_CA does the same"},
    {0},
};

static const struct flag agent_flags[] = {
    {"agent-id", 0, FLAG_TEXT, FIELD(agent_id), "ID", "who is asking, for the audit record"},
    {0},
};

static const struct flag metadata_flags[] = {
    {"metadata", 0, FLAG_LIST, FIELD(metadata), "NAME=VALUE",
     "a label for the audit record; may be repeated"},
    {0},
};

static const struct flag json_flags[] = {
    {"json", 0, FLAG_SWITCH, FIELD(json), NULL, "report in JSON"},
    {0},
};

static const struct flag access_flags[] = {
    {"tty", 't', FLAG_SWITCH, FIELD(tty), NULL,
     "give it a terminal of its own, and no timeout unless one is given"},
    {"publish", 'p', FLAG_LIST, FIELD(publish), "[HOST_PORT:]PORT",
     "carry 127.0.0.1:HOST_PORT to its PORT; 0 picks a free one; may be repeated"},
    {0},
};

static const struct flag_group flag_groups[] = {
    {OPTIONS_ACCESS, access_flags},
    {OPTIONS_JSON, json_flags},
    {OPTIONS_AGENT_ID, agent_flags},
    {OPTIONS_METADATA, metadata_flags},
    {OPTIONS_SERVER, server_flags},
    {OPTIONS_POLICY, policy_flags},
    {0},
};

static const struct short_form {
    const char *flag;
    const char *key;
    bool list;
} short_forms[] = {
    {"timeout", "limits.timeout"},
    {"memory", "limits.memory"},
    {"work-dir", "work_dir"},
    {"python", "python"},
    {"read", "filesystem.read", true},
    {"env", "env_pass", true},
    {"allow-host", "network.allow", true},
    {"package-index", "network.package_indexes", true},
    {"allow-package-index", "network.allow_package_index"},
    {"audit", "audit.sink"},
};

/* The uses of one list's flag add up, and together replace the profile's or the file's list. */
static void add_item(struct strlist *settings, const char *key, const char *item)
{
    if (!strlist_get(settings, key))
        strlist_push(settings, mem_printf("%s=[]", key));
    strlist_push(settings, mem_printf("%s+=%s", key, item));
}

static void add_setting(struct strlist *settings, const char *flag, const char *value)
{
    const struct short_form *form = NULL;
    for (size_t i = 0; i < COUNT_OF(short_forms); i++)
        if (strcmp(short_forms[i].flag, flag) == 0)
            form = &short_forms[i];
    if (strcmp(flag, "review") == 0)
        strlist_add(settings, REVIEW_SETTING);
    else if (!form)
        strlist_add(settings, value);
    else if (strcmp(flag, "env") == 0 && strchr(value, '='))
        strlist_push(settings, mem_printf("env.%s", value));
    else if (form->list)
        add_item(settings, form->key, value);
    else
        strlist_push(settings, mem_printf("%s=%s", form->key, value));
}

/* These add to the policy's own, and come last so that no other flag undoes one. */
static void add_secrets(struct options *options)
{
    for (size_t i = 0; i < options->secrets.count; i++) {
        const char *secret = options->secrets.items[i], *at = strchr(secret, '@');
        strlist_push(&options->settings, mem_printf("secrets+=%s", secret));
        if (at)
            strlist_push(&options->settings, mem_printf("network.allow+=%s", at + 1));
    }
}

static int parse_real(const char *text, double *real, struct err *err)
{
    char *end;
    *real = strtod(text, &end);
    if (end == text || *end || !isfinite(*real) || *real < 0)
        return err_set(err, -EINVAL, "'%s' is not a number, such as 2.5", text);
    return 0;
}

static int store(const struct flag *flag, void *field, const char *value, struct err *err)
{
    switch (flag->type) {
    case FLAG_SWITCH:
        *(bool *)field = true;
        return 0;
    case FLAG_TEXT:
        *(const char **)field = value;
        return 0;
    case FLAG_LIST:
        strlist_add(field, value);
        return 0;
    case FLAG_COUNT:
        return policy_parse_count(value, field, err);
    case FLAG_REAL:
        return parse_real(value, field, err);
    case FLAG_SIZE:
        return policy_parse_size(value, field, err);
    default:
        return policy_parse_duration(value, field, err);
    }
}

#define FLAGS_MAX 64
/* getopt_long() names a long option by this plus its index, and an operand by 1. */
#define FIRST_LONG 256
#define OPERAND 1

/* A subcommand's flags, as getopt_long() takes them. */
struct table {
    size_t count;
    const struct flag *flags[FLAGS_MAX];
    void *fields[FLAGS_MAX];
    struct option longs[FLAGS_MAX + 1];
    char letters[sizeof "-:" + 3 * (size_t)FLAGS_MAX];
};

/* A switch is given an optional value, so that `-fx` is refused and not read as `-f -x`. */
static void add_flags(struct table *table, const struct flag *flag, void *base)
{
    for (; flag && flag->name; flag++) {
        size_t i = table->count++, len = strlen(table->letters);
        if (i == FLAGS_MAX)
            abort(); /* the table is wrong */
        bool is_switch = flag->type == FLAG_SWITCH;
        table->flags[i] = flag;
        table->fields[i] = (char *)base + flag->offset;
        table->longs[i] =
            (struct option){flag->name, is_switch ? optional_argument : required_argument,
                            .val = FIRST_LONG + (int)i};
        if (flag->letter)
            snprintf(table->letters + len, sizeof table->letters - len, "%c%s", flag->letter,
                     is_switch ? "::" : ":");
    }
}

/* The flag that getopt_long() found, or -1. It takes abbreviations, and we don't: each new flag
 * would break someone's script. */
static int index_of(const struct table *table, int found, const char *typed)
{
    for (int i = 0; i < (int)table->count; i++)
        if (found == table->flags[i]->letter ||
            (found == FIRST_LONG + i && strcmp(typed + 2, table->flags[i]->name) == 0))
            return i;
    return -1;
}

static int refuse_unknown(const struct table *table, const char *word, const char *typed,
                          struct err *err)
{
    bool is_long = word[1] == '-';
    struct spelling spelling = {.typed = is_long ? typed + 2 : word + 1};
    for (size_t i = 0; i < table->count; i++)
        spelling_offer(&spelling, table->flags[i]->name);
    if (strlen(word) > 2 && spelling_is_close(&spelling))
        return err_set(err, -EINVAL, "unknown option %s; did you mean --%s?",
                       is_long ? typed : word, spelling.nearest);
    return err_set(err, -EINVAL, "unknown option %s", typed);
}

/* Such as -policy, which would be read as -p olicy. */
static bool lacks_a_dash(const struct table *table, const char *word)
{
    for (size_t i = 0; i < table->count; i++)
        if (strcmp(word + 1, table->flags[i]->name) == 0)
            return true;
    return false;
}

/* `found` is what getopt_long() made of `word`. */
static int take_option(const struct table *table, int found, const char *word,
                       struct options *options, struct err *err)
{
    AUTO_FREE char *typed = mem_copy(word, word[1] == '-' ? strcspn(word, "=") : 2);
    int i = index_of(table, found == ':' ? optopt : found, typed);
    if (i < 0 || lacks_a_dash(table, word))
        return refuse_unknown(table, word, typed, err);
    const struct flag *flag = table->flags[i];
    if (found == ':')
        return err_set(err, -EINVAL, "%s needs a value: %s", typed, flag->value);
    if (flag->type == FLAG_SWITCH && optarg)
        return err_set(err, -EINVAL, "%s takes no value", typed);
    const char *value = optarg ? optarg : "true";
    if (table->fields[i] == &options->settings)
        add_setting(&options->settings, flag->name, value);
    else if (store(flag, table->fields[i], value, err) < 0)
        return err_wrap(err, -EINVAL, "%s", typed);
    return 0;
}

/* Leaves optind at the first word that can't be an option. */
static int take_options(const struct usage *usage, const struct table *table, int argc, char **argv,
                        struct options *options)
{
    struct err err;
    optind = 0;
    for (int at = 1, found;
         (found = getopt_long(argc, argv, table->letters, table->longs, NULL)) >= 0; at = optind) {
        if (strcmp(argv[at], "--help") == 0 || strcmp(argv[at], "-h") == 0) {
            usage_print(usage, flag_groups);
            return 0;
        }
        if (found == OPERAND)
            strlist_add(&options->operands, argv[at]);
        else if (take_option(table, found, argv[at], options, &err) < 0)
            return options_refuse(usage, "%s", err.text);
        if (found == OPERAND && usage->operand_ends_options)
            break;
    }
    return OPTIONS_PARSED;
}

int options_parse(const struct usage *usage, int argc, char **argv, struct options *options,
                  void *own)
{
    struct table table = {.letters = "-:"};
    add_flags(&table, usage->flags, own);
    for (const struct flag_group *shared = flag_groups; shared->flags; shared++)
        if (usage->groups & shared->group)
            add_flags(&table, shared->flags, options);
    int status = take_options(usage, &table, argc, argv, options);
    if (status != OPTIONS_PARSED)
        return status;
    if (strlist_has(&options->settings, REVIEW_SETTING) && !options->server &&
        !options->policy_file && !strlist_get(&options->settings, "work_dir"))
        strlist_add(&options->settings, "work_dir=.");
    add_secrets(options);
    if (options->server_ca &&
        strncasecmp(options->server ? options->server : "", "https://", 8) != 0)
        return options_refuse(usage, "--server-ca is for --server https://HOST");
    if (options->server_ca)
        setenv(SERVER_CA_VARIABLE, options->server_ca, 1);
    options->before_dashes = options->operands.count;
    for (int i = optind; i < argc; i++)
        strlist_add(&options->operands, argv[i]);
    if (!usage->operands && options->operands.count)
        return options_refuse(usage, "unexpected argument '%s'", options->operands.items[0]);
    if (options->tty && options->json)
        return options_refuse(usage, "--tty shows the output, so it can't go with --json");
    return OPTIONS_PARSED;
}

void options_free(struct options *options)
{
    strlist_free(&options->settings);
    strlist_free(&options->secrets);
    strlist_free(&options->metadata);
    strlist_free(&options->publish);
    strlist_free(&options->operands);
}

/* A pair with no "=" gets a null, which the engine refuses by its name. */
json_t *options_metadata(const struct options *options)
{
    json_t *pairs = options->metadata.count ? json_object() : NULL;
    for (size_t i = 0; i < options->metadata.count; i++) {
        const char *pair = options->metadata.items[i], *value = strchr(pair, '=');
        json_auto_t *name = codec_json_text((struct bytes){pair, strcspn(pair, "=")});
        json_object_set_new(pairs, json_string_value(name),
                            codec_json_string(value ? value + 1 : NULL));
    }
    return pairs;
}

int options_refuse(const struct usage *usage, const char *format, ...)
{
    struct err err;
    va_list args;
    va_start(args, format);
    vsnprintf(err.text, sizeof err.text, format, args);
    va_end(args);
    err_log("%s", err.text);
    AUTO_FREE char *hint = mem_printf("See 'fumehood %s --help'.\n", usage->name);
    log_relay_write(bytes_of(hint));
    return EXIT_OURS;
}

struct policy_sources options_sources(const struct options *options)
{
    return (struct policy_sources){
        .profile = options->profile,
        .file = options->policy_file,
        .settings = &options->settings,
        .untimed = options->tty,
    };
}

int options_policy(const struct options *options, struct policy **out, struct err *err)
{
    struct policy_sources sources = options_sources(options);
    return policy_load(&sources, out, err);
}
