#include "base/gitignore.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const struct {
    const char *lines, *path;
    bool is_folder, is_covered;
} CASES[] = {
    {"*.pem", "a/b/key.pem", false, true},
    {"*.pem", "key.pem.txt", false, false},
    {".env", "a/.env/x", false, true},
    {"/top", "top", false, true},
    {"/top", "a/top", false, false},
    {"a/b", "x/a/b", false, false},
    {"a/*.c", "a/b/c.c", false, false},
    {"build/", "build", false, false},
    {"build/", "x/build", true, true},
    {"build/", "build/x", false, true},
    {"**/b", "b", false, true},
    {"a/**/b", "a/b", false, true},
    {"a/**/b", "a/x/b/y/b", false, true},
    {"a/**", "a", true, false},
    {"a/**", "a/x/y", false, true},
    {"*.log\n!keep.log", "keep.log", false, false},
    {"logs\n!logs/keep", "logs/keep", false, true},
    {"logs/*\n!logs/keep", "logs/keep", false, false},
    {"#a", "#a", false, false},
    {"\\#a", "#a", false, true},
    {"\\!a", "!a", false, true},
    {"a  ", "a", false, true},
    {"a\\ ", "a ", false, true},
    {"[!a-c]?", "dx", false, true},
    {"\xef\xbb\xbfone\r\ntwo\r\n", "one", false, true},
    {"\n/\n!\n", "a", true, false},
};

static void patterns_mean_what_they_do_to_git(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO_GITIGNORE ignore = {0};
        gitignore_add(&ignore, "", bytes_of(CASES[i].lines));
        if (gitignore_covers(&ignore, CASES[i].path, CASES[i].is_folder) != CASES[i].is_covered)
            fail_msg("%s on %s", CASES[i].lines, CASES[i].path);
    }
}

static void a_folder_has_rules_of_its_own(void **state)
{
    (void)state;
    AUTO_GITIGNORE ignore = {0};
    gitignore_add(&ignore, "", bytes_of("*.o"));
    gitignore_add(&ignore, "lib", bytes_of("!*.o\n/out"));
    assert_false(gitignore_matches(&ignore, "lib/a.o", false));
    assert_true(gitignore_matches(&ignore, "libs/a.o", false));
    assert_true(gitignore_matches(&ignore, "lib/out", false));
    assert_false(gitignore_matches(&ignore, "out", false));
    gitignore_truncate(&ignore, 1);
    assert_true(gitignore_matches(&ignore, "lib/a.o", false));
}

/* A matcher that backtracks would never end. */
static void hostile_patterns_end(void **state)
{
    (void)state;
    AUTO_GITIGNORE ignore = {0};
    AUTO_BUF deep = buf_with_max(KIB);
    AUTO_BUF wide = buf_with_max(KIB);
    AUTO_BUF path = buf_with_max(KIB);
    for (int i = 0; i < 50; i++) {
        buf_add_text(&deep, "**/a/");
        buf_add_text(&wide, "*a");
        buf_add_text(&path, "a/a/");
    }
    buf_add_text(&deep, "b");
    buf_add_text(&wide, "b");
    for (int i = 0; i < 200; i++)
        buf_add_text(&path, "a");
    gitignore_add(&ignore, "", buf_bytes(&deep));
    gitignore_add(&ignore, "", buf_bytes(&wide));
    assert_false(gitignore_covers(&ignore, buf_text(&path), false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_mean_what_they_do_to_git),
        cmocka_unit_test(a_folder_has_rules_of_its_own),
        cmocka_unit_test(hostile_patterns_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
