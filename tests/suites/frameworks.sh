#!/bin/bash
# Each adapter against its real framework, with a scripted model. Their requirements clash, so each
# has an environment of its own. Arguments pick some of them by name.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

# name, test file, requirements
FRAMEWORKS=(
    "ag2-classic classic autogen plotly"
    "autogen-0.2 classic autogen-agentchat~=0.2.40 plotly"
    "ag2 ag2 ag2>=1"
    "deepagents deepagents deepagents langchain-tests==1.1.9"
    "smolagents smolagents smolagents"
    "inspect inspect inspect-ai"
    "autogen requirements autogen-ext"
)

export LANGSMITH_TRACING=false HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1
export OTEL_SDK_DISABLED=true INSPECT_DISPLAY=none
# Frameworks bring plugins of their own, which are slow to load and may call home.
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1

status=0
for framework in "${FRAMEWORKS[@]}"; do
    read -r name file requirements <<<"$framework"
    [[ $# == 0 || " $* " == *" $name "* ]] || continue
    echo "== $name"
    # shellcheck disable=SC2086 # one word for each requirement
    venv=$(need_venv "$name" pytest-asyncio $requirements)
    if [[ $name == inspect ]]; then # it finds the sandbox by our package's entry point
        FUMEHOOD_CLIENT_ONLY=1 uv pip install -q --python "$venv" --no-deps --reinstall .
    fi
    "$venv/bin/pytest" -q -p pytest_timeout -p pytest_asyncio.plugin -o asyncio_mode=auto \
        -o asyncio_default_fixture_loop_scope=function -o markers=$'benchmark\nvcr' \
        "tests/slow/frameworks/test_framework_$file.py" || status=1
done
exit $status
