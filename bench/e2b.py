"""A sandbox's whole life through E2B's Python SDK, beside the start of a local ipykernel."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from unittest import mock

from bench.report import Row
from bench.service import serving
from bench.sessions import median_ms, time_kernel
from bench.timing import PAUSE_S

SDK = "e2b_code_interpreter"


def life() -> None:
    sandbox = importlib.import_module(SDK).Sandbox.create()
    if sandbox.run_code("1").text != "1" or not sandbox.kill():
        raise RuntimeError("the sandbox did not run the cell")


def run(quick: bool) -> list[Row]:
    if not importlib.util.find_spec(SDK):
        print("e2b: not measured, since e2b-code-interpreter is not installed", file=sys.stderr)
        return []
    kernel, _ = time_kernel(1 if quick else 5, 1)
    with serving("quiet", e2b=True) as server:
        # With any of these missing, the SDK would call its vendor.
        variables = {
            "E2B_API_URL": server.url,
            "E2B_SANDBOX_URL": server.url,
            "E2B_DOMAIN": "sandboxes.invalid",
            "E2B_API_KEY": server.tokens["quiet"],
            "NO_PROXY": "127.0.0.1",
        }
        with mock.patch.dict(os.environ, variables):
            median_ms(life, 5, PAUSE_S)
            ours = median_ms(life, 5 if quick else 40, PAUSE_S)
    name = "E2B's SDK: create, `run_code` and kill, against ipykernel's first result"
    detail = f"{ours:.2f} ms against {kernel:.2f} ms"
    return [Row(name, ours / kernel, "of the time", at_most=0.1, detail=detail)]
