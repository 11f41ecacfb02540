#include "shell/validator.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

struct example {
    const char *script;
    const char *findings; /* joined by "; " */
};

#define ID "command id is not allowed"
#define LOST "can't tell what the script runs: "

static json_t *validate(struct bytes script, const char *allowed)
{
    AUTO_POLICY policy = NULL;
    json_t *findings = json_array();
    assert_int_equal(policy_new(NULL, &policy, NULL), 0);
    assert_int_equal(policy_apply_setting(policy, "allowed_commands", allowed, NULL, NULL), 0);
    shell_validate(script, policy, findings);
    return findings;
}

static const char *text_of(const json_t *findings, size_t index)
{
    return json_string_value(json_object_get(json_array_get(findings, index), "text"));
}

static void expect(const struct example *examples, const char *allowed)
{
    for (; examples->script; examples++) {
        AUTO_BUF joined = buf_with_max(MIB);
        json_t *findings = validate(bytes_of(examples->script), allowed);
        for (size_t i = 0; i < json_array_size(findings); i++)
            buf_printf(&joined, "%s%s", i ? "; " : "", text_of(findings, i));
        json_decref(findings);
        if (strcmp(buf_text(&joined), examples->findings) != 0)
            fail_msg("%s\ngave: %s", examples->script, buf_text(&joined));
    }
}

#define EXPECT(allowed, ...) expect((const struct example[]){__VA_ARGS__, {0}}, allowed)

static void commands_are_found_wherever_they_stand(void **state)
{
    (void)state;
    /* clang-format off */
    EXPECT("[ls, env, xargs, find, timeout, bash]",
        {"id", ID}, {"ls; id", ID}, {"ls && id", ID}, {"ls |& id &", ID}, {"(id)", ID},
        {"{ id; }", ID}, {"A=1 B+=2 id", ID}, {"2>/dev/null id", ID}, {"! time -p id", ID},
        {"'i'\"d\"", ID}, {"i\\\nd", ID}, {"\\id", ID}, {"echo $(id)", ID}, {"echo \"`id`\"", ID},
        {"echo \"${x:-$(id)}\"", ID}, {"echo $((1 + $(id)))", ID}, {"ls <(id)", ID},
        {"a=(1 $(id))", ID}, {"ls <<E\n$(id)\nE\n", ID}, {"ls <<-'E'\n\tx\n\tE\nid", ID},
        {"if ls; then id; fi", ID}, {"for x in a b; do id; done", ID}, {"for x do id; done", ID},
        {"for ((i=0; i<2; i++)); do id; done", ID}, {"case $x in a|b) ls;; (c) id;; esac", ID},
        {"echo $(case x in y) id;; esac)", ID}, {"[[ $(id) =~ (a|b) ]]", ID}, {"f() { id; }", ID},
        {"env -u X A=1 id", ID}, {"ls | xargs -n 1 id", ID}, {"timeout -s 9 5 id", ID},
        {"find . -exec id {} \\;", ID}, {"exec id", ID}, {"bash -o pipefail -ec 'ls; id'", ID},
        {"eval 'ls;' id", ID}, {"trap id EXIT", ID}, {"id() { :; }; command id", ID},
        {"\xef\xbb\xbfls\r\nif ls; then\r\n  id\r\nfi\r\n", ID}, {"ls # x\nid", ID},
        {"echo $[1 << 2]\nid", ID}, {"a[1 << 2]=x\nid", ID}, {"a[$(id) + 1]=x", ID}, {"!(id)", ID},
        {"[[ $x =~ ^(#|$) ]] && id\n[[ -n y ]]", ID}, {"[[ $x =~ (a|$(id)) ]]", ID},
        {"coproc NAME { id; }", ID}, {"coproc id", ID}, {"function f() { id; }", ID},
        {"bash -c -e -- id", ID}, {"bash +e -O extglob -c id", ID}, {"env \"A=$B\" id", ID},
        {"xargs -0rn 1 id", ID}, {"xargs -0I {} id {}", ID}, {"xargs -I{} id {}", ID},
        {"xargs --max-args 1 id", ID}, {"xargs --max-args=1 id", ID}, {"xargs -in id", ID},
        {"who $(id)", "command who is not allowed; " ID},
        {"./ls", "command ./ls is not allowed"},
        {"'a\033b'", "command a\\x1bb is not allowed"});
    /* clang-format on */
}

static void other_words_are_not_commands(void **state)
{
    (void)state;
    /* clang-format off */
    EXPECT("[ls, python3]",
        {"", ""}, {"echo id # id", ""}, {"echo '$(id)' \"\\$(id)\" a#b", ""}, {"ls > id < id", ""},
        {"ls <<'E'\n$(id)\nE", ""}, {"ls <<E\nid 'x\nE\n", ""}, {"ls <<< id", ""},
        {"/bin/ls; python x.py", ""}, {"f() { g; }\nfunction g { ls; }\nf", ""},
        {"a=(id\nid); declare -A b=([x]=id); c[1]=id", ""}, {"(( id << 2 ))", ""},
        {"[ -f id ] && [[ id < id && -n id ]]", ""}, {"command -v id", ""}, {"ls *.!(id)", ""},
        {"case id in\n id) ;;\n *) ls\nesac", ""}, {"while read id; do :; done < id", ""},
        {"echo $'it\\'s' ${#x} ${x%%(*} $# $", ""}, {"exec {fd}>id 2>&1", ""}, {"trap - EXIT", ""},
        {"ls !(id) @(id|who)", ""}, {"case x in +(id)) ;; esac", ""}, {"a[i + 1]=id", ""},
        {"for x\nin id\ndo ls; done", ""}, {"command -pv id", ""}, {"f ( ) { ls; }", ""});
    /* clang-format on */
}

static void destructive_commands_are_told_under_any_allowlist(void **state)
{
    (void)state;
    EXPECT("any", {"rm -rf /", "destructive command: rm -rf /"},
           {"sudo /bin/rm -f -R /usr/*", "destructive command: /bin/rm -f -R /usr/*"},
           {"rm -r \"$HOME\"/", "destructive command: rm -r $HOME/"},
           {"dd if=x of=/dev/sda", "destructive command: dd if=x of=/dev/sda"},
           {"mkfs.ext4 /dev/vda1", "destructive command: mkfs.ext4 /dev/vda1"},
           {"echo >/dev/nvme0n1", "destructive command: > /dev/nvme0n1"},
           {"kill -9 -1", "destructive command: kill -9 -1"},
           {":(){ :|:& };:", "destructive command: fork bomb :"},
           {"function f() { f & f & }", "destructive command: fork bomb f"},
           {"f() ( { :; }; f | f )", "destructive command: fork bomb f"},
           {"sudo -Eu root rm -r //usr", "destructive command: rm -r //usr"},
           {"sudo --user root taskset -c 0 reboot", "destructive command: reboot"},
           {"su - root -c reboot", "destructive command: reboot"},
           {"rm -r \"${HOME:?}\"/*", "destructive command: rm -r ${HOME:?}/*"},
           {"rm() { :; }; rm -r ~", "destructive command: rm -r ~"},
           {"up() { tr a b; }; echo a | up | up; rm -r '~'", ""},
           {"trap shutdown EXIT; shutdown() { kill $!; }", ""},
           {"rm -rf build /tmp/x ~/.cache ''; dd of=/dev/null; kill -1 42; mkfs.ext4 img", ""},
           {"echo rm -rf / >/dev/stderr; find / -name x", ""});
}

static void doubt_is_told(void **state)
{
    (void)state;
    EXPECT("any", {"$x -l", "can't tell what $x runs"}, {"/bin/i?", "can't tell what /bin/i? runs"},
           {"$'\\x69d'", "can't tell what \\x69d runs"},
           {"eval \"$x\"", "can't tell what eval runs"}, {"ls | sh", "can't tell what sh runs"},
           {". ./x", "can't tell what . runs"}, {"echo 'x", LOST "a quote is never closed"},
           {"echo $(ls", LOST "a bracket is never closed"},
           {"env -S 'rm -r /'", "can't tell what env runs"},
           {"echo ${ id; }", LOST "${ holds commands here; write $("},
           {"ls )", LOST "something is closed that was never opened"});
}

static void expect_id_at(const char *script, int line, int column)
{
    json_auto_t *findings = validate(bytes_of(script), "[ls, bash]");
    json_auto_t *expected = json_pack("[{sisiss}]", "line", line, "column", column, "text", ID);
    if (!json_equal(findings, expected))
        fail_msg("%s\ngave: %s", script, json_dumps(findings, 0));
}

static void positions_count_characters_from_one(void **state)
{
    (void)state;
    expect_id_at("ls\necho \xc3\xa9; id", 2, 9);
    expect_id_at("bash -c \"echo \\\"a\\\" \\\"b\\\"\nid\"", 2, 1);
    expect_id_at("eval 'ls'\t'a;'    id", 1, 19);
    expect_id_at("echo `echo \\$a \\`id\\``", 1, 18);
    expect_id_at("bash -c 'eval \"ls \\$a;\n id\"'", 2, 2);
}

static void the_findings_that_are_kept_are_the_first(void **state)
{
    (void)state;
    AUTO_BUF script = buf_with_max(KIB);
    buf_add_text(&script, "who $(");
    for (int i = 0; i < 150; i++)
        buf_add_text(&script, "id;");
    buf_add_text(&script, ")");
    json_auto_t *findings = validate(buf_bytes(&script), "[ls]");
    assert_string_equal(text_of(findings, 0), "command who is not allowed");
    assert_string_equal(text_of(findings, 100), "and 51 more");
}

static void deep_and_huge_scripts_get_a_finding(void **state)
{
    (void)state;
    const char *const pieces[] = {
        "$(",   "${",  "\"$(", "a=(", "eval ",   "env ", "case x in x) ", "id;",
        "<<E ", "$((", "( ",   "x!(", "<<E\n$(", "$[",   "a[$(",          "[[ =~ ("};
    for (size_t i = 0; i < 2 * COUNT_OF(pieces); i++) {
        AUTO_BUF script = buf_with_max(i % 2 ? 2 * MIB : 12 * KIB);
        while (buf_add_text(&script, pieces[i / 2]) == 0)
            continue;
        json_t *findings = validate(buf_bytes(&script), "[env]");
        assert_in_range(json_array_size(findings), 1, 101);
        json_decref(findings);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_are_found_wherever_they_stand),
        cmocka_unit_test(other_words_are_not_commands),
        cmocka_unit_test(destructive_commands_are_told_under_any_allowlist),
        cmocka_unit_test(doubt_is_told),
        cmocka_unit_test(positions_count_characters_from_one),
        cmocka_unit_test(the_findings_that_are_kept_are_the_first),
        cmocka_unit_test(deep_and_huge_scripts_get_a_finding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
