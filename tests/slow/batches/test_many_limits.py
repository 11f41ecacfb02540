"""A stream of calls, each with limits of its own. FUMEHOOD_TEST_LIMITS says how many."""

import os

from support.service import serve_tenant, wait_for

OPEN_FILES = "import resource; print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])"


def test_a_stream_of_different_limits_stays_warm_and_spends_no_spare(level):
    count = int(os.environ.get("FUMEHOOD_TEST_LIMITS", 200))  # more than there are pools
    with serve_tenant({"isolation": level}) as service:
        executor = service.executor()
        service.warm_up()
        templates = service.templates()
        for number in range(count):
            limits = {"memory": f"{100_000 + number}KiB", "open_files": 100 + number % 900}
            result = executor.run(OPEN_FILES, limits=limits)
            assert result.isolation.warm
            assert int(result.stdout) == limits["open_files"]
        assert service.templates() == templates
        spares = service.metric("fumehood_spares")
        assert 0 < spares <= 8
        assert all(executor.map(["pass"] * 8, limits={"memory": "99MiB"}))
        wait_for(lambda: service.metric("fumehood_spares") > spares, "spares for repeated limits")
