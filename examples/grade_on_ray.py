"""Grades C++ and Python solutions against tests, on a Ray cluster.

pip install ray, have g++ on PATH, and run this file. With RAY_ADDRESS set, it uses that cluster.
"""

import ray

import fumehood

# The task: print the sum of the numbers on standard input.
TESTS = {"1 2\n": "3", "10 20 30\n": "60"}
LIMITS = {"cpu_time": "1s", "timeout": "30s", "memory": "64MiB", "stack": "64MiB"}
SOLUTIONS = {
    "sum.cpp": """#include <iostream>
        int main() { long n, sum = 0; while (std::cin >> n) sum += n; std::cout << sum; }""",
    "spin.cpp": "int main() { for (volatile int n = 0;; n = 1); }",
    "hog.cpp": """volatile char table[1 << 28];
        int main() { for (unsigned n = 0;; n += 4096) table[n % sizeof table] = 1; }""",
    "typo.cpp": "int main() { retrun 0; }",
    "sum.py": "import os; print(sum(map(int, os.read(0, os.fstat(0).st_size).split())))",
    "first_two.py": "print(sum(map(int, input().split()[:2])))",
    "crash.py": "print(1 / 0)",
    "hog.py": "data = b'x' * 2**28\nwhile True: pass",
}


def verdict(result: fumehood.Result, expected: str) -> str:
    if result.status == "internal_error":
        raise RuntimeError(result.message)  # not the solution's fault, so no verdict
    if result.status == "timeout" or result.limit == "cpu_time":
        return "time limit exceeded"
    if result.limit == "memory":
        return "memory limit exceeded"
    if not result.ok:
        return "runtime error"
    return "accepted" if result.stdout.split() == expected.split() else "wrong answer"


def grade(ex: fumehood.Executor, name: str, source: str) -> str:
    """Each compilation and each test has a sandbox of its own."""
    label = {"solution": name}
    if name.endswith(".py"):
        results = (ex.run(source, stdin=test, limits=LIMITS, metadata=label) for test in TESTS)
    else:
        build = ex.exec(["g++", "-O2", name], files={name: source}, return_files=True)
        if verdict(build, "") != "accepted":
            return "compilation error"
        binary = {file.path: file.content for file in build.files}
        results = (
            ex.exec(
                ["./a.out"],
                files=binary,
                executable=["a.out"],
                stdin=test,
                limits=LIMITS,
                metadata=label,
            )
            for test in TESTS
        )
    verdicts = map(verdict, results, TESTS.values())
    return next((each for each in verdicts if each != "accepted"), "accepted")


if __name__ == "__main__":
    ray.init(include_dashboard=False)
    executor = fumehood.Executor(agent_id="grader")  # each of Ray's workers gets a copy
    task = ray.remote(grade)
    verdicts = ray.get([task.remote(executor, *solution) for solution in SOLUTIONS.items()])
    for name, outcome in zip(SOLUTIONS, verdicts, strict=True):
        print(f"{name}: {outcome}")
