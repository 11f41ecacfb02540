"""Ordinary programs that sandboxes and warm interpreters break.

None has its answer written here: the right one is whatever plain Python or bash gives.
"""

from dataclasses import dataclass, field
from textwrap import dedent


@dataclass(frozen=True)
class Program:
    source: str | bytes
    files: dict[str, bytes] = field(default_factory=dict)
    # Files whose contents afterwards are part of the answer.
    leaves: tuple[str, ...] = ()
    stdin: bytes = b""

    @property
    def code(self):
        return self.source if isinstance(self.source, bytes) else dedent(self.source).encode()


def programs(**table):
    return {name: p if isinstance(p, Program) else Program(p) for name, p in table.items()}


def writer(source):
    return Program(source, leaves=("out.txt",))


BEING_MAIN = programs(
    main_guard_and_top_level_import="""
        import math
        def area(r):
            return math.pi * r * r
        if __name__ == "__main__":
            print(area(2))
    """,
    globals="""
        print(list(globals()), __doc__, __package__, __spec__, __cached__, __builtins__)
        print(type(__loader__).__name__, __loader__.name, __loader__.path == __file__)
    """,
    paths="""
        import os, sys
        print(sys.argv == [__file__], sys.path[0] == os.path.dirname(__file__))
        print(sys.modules["__main__"].__dict__ is globals(), len(sys.path), "" in sys.path)
        print(getattr(sys, "orig_argv", [0, *sys.argv])[1:] == sys.argv)
    """,
    scene_of_a_source_with_no_watched_word="""
        import os, sys
        main = sys.modules["__main__"]
        loader = eval("__load" + "er__")
        print(list(eval("glob" + "als()")), dir(main), main.main is main, __spec__, __cached__)
        print(type(loader).__name__, loader.name, loader.path == __file__, __doc__, __package__)
        print(sys.argv == [__file__], sys.path[0] == os.path.dirname(__file__), len(sys.path))
        print(sys.orig_argv[1:] == sys.argv if hasattr(sys, "orig_argv") else True)
    """,
    pickling_its_class="""
        import pickle
        class Point:
            x = 3
        print(pickle.loads(pickle.dumps(Point())).x, Point)
    """,
    its_own_source="""
        import inspect
        def f():
            return 1  # here
        print(inspect.getsource(f), len(inspect.stack()))
    """,
    doctest_and_unittest='''
        import doctest, io, unittest
        def double(n):
            """
            >>> double(2)
            4
            """
            return 2 * n
        class Test(unittest.TestCase):
            def test(self):
                self.assertEqual(double(1), 2)
        print(doctest.testmod())
        print(unittest.main(exit=False, testRunner=unittest.TextTestRunner(io.StringIO())).result)
    ''',
    no_inherited_future_or_optimisation='''
        """Doc."""
        def f(a: int): ...
        print(f.__annotations__, __doc__, __debug__)
    ''',
    no_state_of_ours="""
        import sys
        print(sys.exc_info(), [name for name in vars(sys) if name.startswith("last_")])
        print(sys.excepthook is sys.__excepthook__, sys.gettrace(), sys.getprofile())
        print(sorted(sys.modules))
    """,
    first_descriptor_and_streams="""
        import sys
        print(open(__file__).fileno())
        for stream in (sys.stdout, sys.stderr):
            print(stream.name, stream.encoding, stream.errors, stream.isatty(), stream.seekable())
    """,
    signal_handlers="""
        import signal
        for name in ("SIGINT", "SIGTERM", "SIGPIPE", "SIGCHLD", "SIGALRM", "SIGUSR1"):
            print(name, signal.getsignal(getattr(signal, name)))
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []))
    """,
    replaced_builtins="""
        import builtins, os
        builtins.len = builtins.isinstance = builtins.getattr = os.write = os.getpid = None
        print("fine")
    """,
)

TRACEBACKS = programs(
    uncaught="""
        def inner():
            return {"a": 1}["b"]
        print("before")
        inner()
    """,
    chained="""
        try:
            1 / 0
        except ZeroDivisionError as error:
            raise ValueError("second") from error
    """,
    syntax_error="print('never')\nx = (1,\ny = = 2\n",
    indentation_error="if True:\nprint(1)\n",
    compiler_error="print('never')\nreturn 1\n",
    warnings="""
        import warnings
        warnings.warn("careful")
        warnings.warn("old", DeprecationWarning)
        warnings.warn("from above", stacklevel=2)
    """,
    syntax_warning="x = 1\nprint(x is 1)\n",
    syntax_warning_in_reviewed_code="import subprocess\nx = 1\nprint(x is 1, '\\d')\n",
    print_stack="""
        import sys, traceback
        traceback.print_stack()
        print(sys._getframe().f_back)
    """,
    stack_at_exit="""
        import atexit, traceback
        def report():
            traceback.print_stack()
        atexit.register(report)
    """,
    own_excepthook="""
        import sys
        sys.excepthook = lambda kind, error, tb: print("hook", kind, tb.tb_lineno, tb.tb_next)
        raise KeyError(1)
    """,
    failing_excepthook="""
        import sys
        def hook(*details):
            raise OSError("in hook")
        sys.excepthook = hook
        raise KeyError(1)
    """,
    unprintable_error="""
        class Odd(Exception):
            def __str__(self):
                raise ValueError
        raise Odd
    """,
)
# Python 3.8 gives a module no way to take its own call off the count.
RECURSION = programs(recursion="def f():\n    f()\nf()\n")

ENDINGS = programs(
    exit_with_text="import sys; print('a'); sys.exit('text')",
    exit_300="import sys; sys.exit(300)",
    exit_negative="import sys; sys.exit(-2)",
    exit_builtin="exit()",
    hard_exit="import os; print('kept'); os._exit(7)",
    interrupt="print('a'); raise KeyboardInterrupt",
    terminated="import os, signal; print('a'); os.kill(os.getpid(), signal.SIGTERM)",
    at_exit="""
        import atexit, sys
        atexit.register(print, "last")
        atexit.register(lambda: print("first"))
        sys.exit(3)
    """,
    thread="""
        import atexit, threading, time
        atexit.register(print, "after the thread")
        threading.Thread(target=lambda: (time.sleep(0.05), print("late"))).start()
    """,
    daemon_thread=writer("""
        import threading, time
        def spin():
            while True:
                time.sleep(0.0001)
        threading.Thread(target=spin, daemon=True).start()
        out = open("out.txt", "w")
        out.write("data")
        out.flush()
    """),
    pool_never_shut_down="""
        import time
        from concurrent.futures import ThreadPoolExecutor
        ThreadPoolExecutor().submit(lambda: (time.sleep(0.05), print("done")))
    """,
    unclosed_file=writer("out = open('out.txt', 'w'); out.write('data')"),
    unclosed_file_in_a_cycle=writer("""
        out = open("out.txt", "w")
        def keep(): ...
        out.write("data")
    """),
    unclosed_file_on_an_error=writer("""
        def main():
            out = open("out.txt", "w")
            out.write("data")
            raise ValueError
        main()
    """),
    unclosed_file_on_exit=writer("""
        def main():
            out = open("out.txt", "w")
            out.write("data")
            raise SystemExit(2)
        main()
    """),
    unclosed_file_kept_by_sys=writer(
        "import sys; sys.log = open('out.txt', 'w'); sys.log.write('x')"
    ),
    unclosed_file_in_a_module=Program(
        "import store; store.out.write('data')",
        files={"store.py": b"out = open('out.txt', 'w')\ndef keep(): ...\n"},
        leaves=("out.txt",),
    ),
    redirected_stdout=writer("import sys; sys.stdout = open('out.txt', 'w'); print('data')"),
    rewrapped_stdout="import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('a')",
    stdout_that_holds_text="import sys; sys.stdout.reconfigure(write_through=False); print(1)",
    stdout_that_holds_text_and_is_set_aside="""
        import sys
        sys.stdout.reconfigure(write_through=False)
        print("data")
        sys.stdout = sys.stderr
    """,
    stdout_that_holds_text_and_is_dropped="""
        import sys
        sys.stdout.reconfigure(write_through=False)
        print("data")
        sys.stdout = sys.__stdout__ = sys.stderr
    """,
    main_put_back_after_an_import="""
        import atexit, sys
        atexit.register(print, "at exit")
        sys.modules["__main__"] = sys.modules.pop("__main__")
    """,
    stdout_with_a_flush_of_its_own="""
        import os, sys
        held = ["text"]
        sys.stdout.flush = lambda: held and os.write(1, held.pop().encode())
    """,
    kept_by_an_annotation=writer("out = open('out.txt', 'w'); out.write('x'); kept: out; del out"),
    bare_fork_reaches_the_end="""
        import os
        if os.fork():
            print("child gave", os.wait()[1])
    """,
    channel_replaced_with_no_error=writer("""
        import os
        os.dup2(os.open("out.txt", os.O_WRONLY | os.O_CREAT), 63)
    """),
    closed_stdout="import sys; print('a'); sys.stdout.close()",
    closed_descriptors=writer("""
        import os
        os.closerange(3, 200)
        os.dup2(os.open("out.txt", os.O_WRONLY | os.O_CREAT), 63)
        raise ValueError
    """),
    log_file=writer("""
        import logging, logging.handlers
        target = logging.FileHandler("out.txt")
        logging.getLogger().addHandler(logging.handlers.MemoryHandler(10, target=target))
        logging.warning("buffered")
    """),
    c_streams=writer("""
        import ctypes
        libc = ctypes.CDLL(None)
        libc.fopen.restype = ctypes.c_void_p
        libc.fputs(b"data", ctypes.c_void_p(libc.fopen(b"out.txt", b"w")))
        libc.printf(b"from C")
    """),
    finalizers="""
        import weakref
        class Noisy:
            def __init__(self, name):
                self.name = name
            def __del__(self):
                print("del", self.name)
        def steps():
            try:
                yield
            finally:
                print("generator")
        a, b, g = Noisy("a"), Noisy("b"), steps()
        next(g)
        weakref.finalize(a, print, "finalize")
    """,
    a_class_that_is_its_own_type="""
        class Own(type):
            pass
        class Sentinel(Own, metaclass=Own):
            pass
        Sentinel.__class__ = Sentinel
        print("made")
    """,
    forked_child_reaches_the_end="""
        import atexit, os, sys, time
        atexit.register(print, "exit")
        if os.fork():
            print("child gave", os.wait()[1] >> 8)
            time.sleep(0.02)
            print("parent")
        else:
            sys.exit(5)
    """,
    exec_of_another_program="import os; print('a'); os.execvp('echo', ['echo', 'b'])",
)

POOL = """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor
    def square(n):
        return n * n
    if __name__ == "__main__":
        context = multiprocessing.get_context("{}")
        with ProcessPoolExecutor(2, mp_context=context) as pool:
            print(list(pool.map(square, range(4))))
"""
PROCESSES = programs(
    pool_by_fork=POOL.format("fork"),
    pool_by_spawn=POOL.format("spawn"),
    pool_by_forkserver=POOL.format("forkserver"),
    queue_and_shared_value="""
        import multiprocessing as mp
        def work(queue, total):
            total.value += 2
            queue.put("sent")
        if __name__ == "__main__":
            queue, total = mp.Queue(), mp.Value("i", 1)
            child = mp.Process(target=work, args=(queue, total))
            child.start()
            print(queue.get(), child.join(), total.value)
    """,
    manager="""
        import multiprocessing as mp
        if __name__ == "__main__":
            with mp.Manager() as manager:
                print(manager.list([1, 2])[:])
    """,
    own_interpreter="""
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "import sys; print(sys.version, sys.prefix)"])
    """,
    asyncio_with_threads="""
        import asyncio
        async def main():
            child = await asyncio.create_subprocess_exec("echo", "child")
            await child.wait()
            print(await asyncio.get_running_loop().run_in_executor(None, sum, [1, 2]))
        asyncio.run(main())
    """,
)

SYSTEM = programs(
    the_system="""
        import getpass, os, platform, pathlib, sqlite3, ssl, tempfile, time, zoneinfo
        print(bool(getpass.getuser()), pathlib.Path.home().is_dir(), os.cpu_count() > 0)
        with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile() as file:
            database = sqlite3.connect(folder + "/a.db")
            database.execute("create table t(n)")
            print(database.execute("select count(*) from t").fetchall(), file.write(b"a"))
        print(zoneinfo.ZoneInfo("Asia/Tokyo"), platform.system(), time.tzname)
        print(ssl.create_default_context().verify_mode)
    """,
    files="""
        import os, pathlib, shutil
        pathlib.Path("a/b").mkdir(parents=True)
        pathlib.Path("a/b/é f").write_text("x")
        pathlib.Path("a/t").touch()
        os.symlink("b", "a/link")
        shutil.copytree("a", "c", symlinks=True)
        shutil.move("c/b", "d")
        os.chmod("d/é f", 0o600)
        print(sorted(os.listdir("c")), oct(os.stat("d/é f").st_mode))
        shutil.rmtree("a")
    """,
    timers="""
        import signal, time
        signal.signal(signal.SIGALRM, lambda *_: print("ring"))
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        time.sleep(0.1)
    """,
    input_at_its_end="input('name? ')",
    input_given=Program("print(input(), input()[::-1])", stdin="é\nabc\n".encode()),
)

IMPORTS = programs(
    module_beside_it=Program("import helper; print(helper.N)", files={"helper.py": b"N = 4"}),
    module_that_it_writes="open('made.py', 'w').write('N = 5'); import made; print(made.N)",
    module_named_like_the_guests=Program(
        "import runner, validate, channel; print(runner.N, validate.N, channel.N); 1 / 0",
        files={f"{name}.py": b"N = 1" for name in ("runner", "validate", "channel", "failure")},
    ),
    module_named_like_the_standard_librarys=Program(
        "import random; print(random.N)", files={"random.py": b"N = 4"}
    ),
)

AS_SAVED = programs(
    byte_order_mark=b"\xef\xbb\xbfprint('\xc3\xa9')\n",
    crlf=b"x = '''a\r\nb'''\r\nif x:\r\n    print(repr(x))\r\n1 / 0\r\n",
    coding_line=b"# -*- coding: latin-1 -*-\nprint('\xe9')\n",
    no_final_newline=b"if True:\n    print(1)",
    empty=b"",
    shebang_and_form_feed=b"#!/usr/bin/env python3\n\x0cprint(1)\n",
)

# These need nothing of a sandbox, so they are also tried on every version of Python.
LANGUAGE = {**BEING_MAIN, **TRACEBACKS, **ENDINGS, **IMPORTS, **AS_SAVED}
PYTHON = {**LANGUAGE, **RECURSION, **PROCESSES, **SYSTEM}

SHELL = programs(
    pipes="printf 'b\\na\\nb\\n' | sort | uniq -c | sed 's/^ *//'; yes | head -n 1",
    here_document="cat <<END\n$((6 * 7))\nEND\ncat <<< word",
    process_substitution="diff <(echo a) <(echo b); echo $?",
    awk="echo '1 2' | awk '{ print $1 + $2 }'",
    tar="mkdir a b; echo x > a/f; tar czf a.tgz a; tar xzf a.tgz -C b; cat b/a/f",
    git="""
        git init -q -b main repo && cd repo && touch a && git add a
        git -c user.name=n -c user.email=n@example.com commit -qm first && git log --format=%s
    """,
    c_program="echo 'int main(void) { return 3; }' > a.c && cc a.c -o a && ./a; echo $?",
    own_script="printf '#!/bin/sh\\necho ran' > s; chmod +x s; ./s",
    streams="echo a > /dev/stderr; echo b > /dev/stdout; echo c > /dev/null; cat; exit 9",
    jobs="sleep 0.01 & wait $!; trap 'echo leaving' EXIT; mkfifo p; echo a > p & cat p",
    temporary_files="f=$(mktemp); echo a > $f; cat $f; rm $f; head -c 4 /dev/urandom | wc -c",
    no_final_newline=b"echo a",
    empty=b"",
)
