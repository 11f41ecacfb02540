"""A refused name is told with the step that asked for it, however soon that step ends."""

STEP = """
import socket
for n in range(40):
    socket.gethostbyname(f"{{n}}.{0}.wild.test")
try: socket.gethostbyname("refused-{0}.test")
except OSError: pass
"""


def test_no_denial_is_left_behind_other_news(make_executor):
    with make_executor(policy={"network": {"allow": ["*.wild.test"]}}).session() as session:
        for step in range(20):
            result = session.run(STEP.format(step))
            assert [each.target for each in result.denials] == [f"refused-{step}.test"]
