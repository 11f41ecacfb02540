/* Which hosts and addresses the proxy allows. Nothing here opens a socket. */
#include "base/fd.h"
#include "egress/target.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define LIST(...)                                                                                  \
    (&(struct strlist){(char *[]){__VA_ARGS__}, sizeof((char *[]){__VA_ARGS__}) / sizeof(char *)})

static const struct strlist none = {0};

static struct target parsed(const char *text)
{
    struct target target;
    if (!target_parse(bytes_of(text), &target))
        fail_msg("%s does not parse", text);
    return target;
}

static bool allowed(const char *text, const struct strlist *listed, const struct strlist *own)
{
    struct target target = parsed(text);
    assert_true(target.numeric);
    return ip_allowed(&target.address, listed, own);
}

static void inner_addresses_are_refused_in_every_spelling(void **state)
{
    (void)state;
    static const struct {
        enum ip_kind kind;
        const char *spellings;
    } cases[] = {
        {IP_LOOPBACK,
         "127.0.0.1 127.0.0.1. 127.1 127.0.1 2130706433 0x7f000001 0X7F.0.0.1 0177.0.0.01 "
         "017700000001 0x7f.1 127.255.255.254 0 0.0.0.0 0.1.2.3 [::1] [::] [0:0:0:0:0:0:0:1] "
         "[::ffff:127.0.0.1] [::FFFF:7f00:1] [0:0:0:0:0:ffff:7f00:0001] [::ffff:0.0.0.0] "
         "[64:ff9b::7f00:1] [2002:7f00:1::]"},
        {IP_PRIVATE,
         "10.0.0.0 10.255.255.255 012.1 167772161 172.16.0.0 172.31.255.255 192.168.0.1 "
         "0xc0.0xa8.1.1 192.168.257 100.64.0.0 100.127.255.255 [fc00::1] [fdff::1] [fec0::1] "
         "[::ffff:10.0.0.1] [64:ff9b::10.0.0.1] [2002:c0a8:101::1]"},
        {IP_LINK_LOCAL, "169.254.0.1 169.254.170.2 [fe80::1] [FEBF::1] [::ffff:169.254.1.1]"},
        {IP_METADATA, "169.254.169.254 2852039166 0xa9fea9fe 0251.0376.0251.0376 169.254.43518 "
                      "[::ffff:a9fe:a9fe] [64:ff9b::a9fe:a9fe] [2002:a9fe:a9fe::] [fd00:ec2::254] "
                      "100.100.100.200 168.63.129.16"},
        {IP_RESERVED,
         "192.0.0.192 192.0.2.1 198.18.0.1 198.19.255.255 224.0.0.1 240.0.0.1 255.255.255.255 "
         "[::127.0.0.1] [::10.0.0.1] [::ffff:0:127.0.0.1] [64:ff9b:1::a00:1] [100::1] [ff02::1] "
         "[2001:0:4136:e378:8000:63bf:80ff:fffe] [2001:db8::1] [3fff::1]"},
        {IP_PUBLIC,
         "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 "
         "169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 192.169.0.0 "
         "223.255.255.255 [::ffff:11.0.0.1] [2600::1] [2001:200::1] [64:ff9b::11.0.0.1]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *words = mem_strdup(cases[i].spellings);
        for (char *rest = words, *word; (word = strsep(&rest, " "));) {
            struct target target = parsed(word);
            if (ip_kind(&target.address) != cases[i].kind ||
                allowed(word, &none, &none) != (cases[i].kind == IP_PUBLIC))
                fail_msg("%s is of kind %d", word, ip_kind(&target.address));
        }
    }
}

static void allow_private_opens_only_what_it_lists(void **state)
{
    (void)state;
    const struct strlist *listed = LIST("10.1.0.0/17", "192.168.1.5", "fd12::/16", "10.9.0.0/x");
    assert_true(allowed("10.1.127.255", listed, &none));
    assert_true(allowed("[::ffff:10.1.0.1]", listed, &none));
    assert_true(allowed("192.168.1.5", listed, &none));
    assert_true(allowed("[fd12:1::1]", listed, &none));
    assert_false(allowed("10.1.128.0", listed, &none));
    assert_false(allowed("192.168.1.4", listed, &none));
    assert_false(allowed("[fd13::1]", listed, &none));
    assert_false(allowed("10.9.0.0", listed, &none));
    assert_false(allowed("10.0.0.1", LIST("::/0", "10.0.0.1/33", "10.0.0.1/"), &none));
    assert_false(allowed("[::1]", LIST("0.0.0.0/0"), &none));
}

static void the_hosts_own_public_address_counts_as_private(void **state)
{
    (void)state;
    assert_false(allowed("11.0.0.1", &none, LIST("11.0.0.1")));
    assert_false(allowed("[64:ff9b::11.0.0.1]", &none, LIST("11.0.0.1")));
    assert_true(allowed("11.0.0.2", &none, LIST("11.0.0.1")));
    assert_true(allowed("11.0.0.1", LIST("11.0.0.1"), LIST("11.0.0.1")));
}

static void doubtful_hosts_do_not_parse(void **state)
{
    (void)state;
    AUTO_FREE char *words = mem_strdup(
        "|.|:80|a..b|.a|a.b..|a "
        "b|a/b|a@b|a\\b|a%2eb|a:|a:0|a:65536|a:080000|a:+80|a:80:80|::1|[::1|"
        "[::1]80|[]|[a.b]|[127.0.0.1]|[fe80::1%eth0]|1.2.3.4.5|256.0.0.1|4294967296|08.0.0.1|a.1|"
        "a.0x1|127.0.0.1 x|b\xc3\xbc.example|*.a|a\r\n");
    struct target target;
    for (char *rest = words, *word; (word = strsep(&rest, "|"));)
        if (target_parse(bytes_of(word), &target))
            fail_msg("%s parses", word);
    assert_false(target_parse((struct bytes){"good.test\0.evil.test", 20}, &target));
    AUTO_FREE char *long_label = mem_printf("a%063d.test", 0);
    assert_false(target_parse(bytes_of(long_label), &target));
    assert_true(target_parse(bytes_of(long_label + 1), &target));
}

static void entries_match_whole_labels_and_their_ports(void **state)
{
    (void)state;
    const struct strlist *allow =
        LIST("example.com", "*.wild.test", "db.test:5432", "[2600::1]:8", "2600::2", "11.0.0.1");
    AUTO_FREE char *yes = mem_strdup("example.com:80 example.com:443 EXAMPLE.Com.:443 "
                                     "a.wild.test:443 a.b.WILD.test.:80 db.test:5432 [2600:0::1]:8 "
                                     "[2600::2]:443 11.1:80 [::ffff:11.0.0.1]:80");
    AUTO_FREE char *no = mem_strdup("example.com:8080 www.example.com:443 notexample.com:443 "
                                    "example.com.evil.test:443 example.co:443 wild.test:443 "
                                    "notwild.test:443 a.wild.test:22 db.test:443 [2600::1]:443");
    for (char *rest = yes, *word; (word = strsep(&rest, " "));) {
        struct target target = parsed(word);
        if (target_match(&target, allow) != MATCH_NAMED || target_match(&target, &none))
            fail_msg("%s", word);
    }
    for (char *rest = no, *word; (word = strsep(&rest, " "));) {
        struct target target = parsed(word);
        if (target_match(&target, allow) || target_match(&target, LIST("any")) != MATCH_ANY)
            fail_msg("%s", word);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inner_addresses_are_refused_in_every_spelling),
        cmocka_unit_test(allow_private_opens_only_what_it_lists),
        cmocka_unit_test(the_hosts_own_public_address_counts_as_private),
        cmocka_unit_test(doubtful_hosts_do_not_parse),
        cmocka_unit_test(entries_match_whole_labels_and_their_ports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
