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
    "pydantic-ai pydantic_ai pydantic-ai-slim"
    "openai-agents openai_agents openai-agents"
    "autogen requirements autogen-ext"
)

export LANGSMITH_TRACING=false HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1
export OTEL_SDK_DISABLED=true INSPECT_DISPLAY=none OPENAI_AGENTS_DISABLE_TRACING=1
# Frameworks bring plugins of their own, which are slow to load and may call home.
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1

# run_framework NAME FILE REQUIREMENT...
run_framework() {
    local venv
    venv=$(need_venv "$1" pytest-asyncio "${@:3}")
    if [[ $1 == inspect ]]; then # it finds the sandbox by our package's entry point
        FUMEHOOD_CLIENT_ONLY=1 uv pip install -q --python "$venv" --no-deps --reinstall .
    fi
    "$venv/bin/pytest" -q -p pytest_timeout -p pytest_asyncio.plugin -p no:cacheprovider \
        -o asyncio_mode=auto -o asyncio_default_fixture_loop_scope=function \
        -o markers=$'benchmark\nvcr\nanyio' "tests/slow/frameworks/test_framework_$2.py"
}

# They mostly wait, for downloads and timeouts, so they run side by side.
logs=$(mktemp -d)
trap 'rm -r "$logs"' EXIT
names=() pids=()
for framework in "${FRAMEWORKS[@]}"; do
    read -ra words <<<"$framework"
    [[ $# == 0 || " $* " == *" ${words[0]} "* ]] || continue
    run_framework "${words[@]}" &>"$logs/${words[0]}" &
    names+=("${words[0]}") pids+=($!)
done

status=0
for i in "${!names[@]}"; do
    wait "${pids[i]}" || status=1
    echo "== ${names[i]}"
    cat "$logs/${names[i]}"
done
exit $status
