/* The engine's side of the proxy. The loop never runs, so no proxy starts. */
#include "base/fd.h"
#include "base/member.h"
#include "egress/egress.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/socket.h>

#include <cmocka.h>

static void connections_that_find_the_queue_full_are_recorded(void **state)
{
    (void)state;
    struct event_base *events = event_base_new();
    struct policy *policy;
    assert_int_equal(policy_load(&(struct policy_sources){0}, &policy, NULL), 0);
    struct egress *egress;
    egress = egress_open(events, policy, &policy->network.allow, NULL);
    json_auto_t *denials = json_array();
    json_auto_t *rows = NULL;
    size_t served = 0;
    for (; served < 100000 && !json_array_size(rows); served++) {
        egress_serve(egress, socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), false);
        json_decref(rows);
        rows = egress_collect(egress, denials);
    }
    assert_true(served > 1);
    assert_true(member_is(json_array_get(rows, 0), "reason", "overloaded"));
    assert_int_equal(json_array_size(denials), 1);

    json_auto_t *later = egress_collect(egress, denials);
    assert_int_equal(json_array_size(later), 0);
    egress_close(egress);
    policy_release(policy);
    event_base_free(events);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connections_that_find_the_queue_full_are_recorded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
