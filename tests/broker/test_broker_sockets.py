"""At the landlock level a run shares the host's network namespace, and still reaches nothing."""

import contextlib
import select
import socket

from support import hosts

stage = hosts.stage


def serve(stack, family, kind, address):
    server = stack.enter_context(socket.socket(family, kind))
    server.bind(address)
    if kind == socket.SOCK_STREAM:
        server.listen(64)
    return server


def reached(servers):
    ready = select.select(list(servers.values()), [], [], 0)[0]
    return {name for name, server in servers.items() if server in ready}


def test_no_socket_of_the_hosts_is_reached(stage):
    outside, work = stage.make_folder(), stage.make_folder()
    with contextlib.ExitStack() as stack:
        servers = {
            "tcp": serve(stack, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            "fast open": serve(stack, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            "udp": serve(stack, socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            "abstract": serve(stack, socket.AF_UNIX, socket.SOCK_STREAM, f"\0{outside}"),
        }
        for name, kind, path in (
            ("path", socket.SOCK_STREAM, outside / "a"),
            ("link", socket.SOCK_STREAM, outside / "b"),
            ("datagram", socket.SOCK_DGRAM, outside / "c"),
            ("pair", socket.SOCK_DGRAM, outside / "d"),
            ("in the work directory", socket.SOCK_STREAM, work / "e"),
        ):
            servers[name] = serve(stack, socket.AF_UNIX, kind, str(path))
            stage.give(path)
        code = f"""
            from socket import AF_INET, AF_UNIX, SOCK_DGRAM
            at = { {name: server.getsockname() for name, server in servers.items()}!r}
            os.symlink(at["link"], "link")
            at["link"] = "link"
            attempt("tcp", lambda: socket.socket().connect(at["tcp"]))
            send = lambda name, make, flags=0: attempt(
                name, lambda: make().sendto(b"a", flags, at[name])
            )
            send("fast open", socket.socket, socket.MSG_FASTOPEN)
            send("udp", lambda: socket.socket(AF_INET, SOCK_DGRAM))
            send("datagram", lambda: socket.socket(AF_UNIX, SOCK_DGRAM))
            send("pair", lambda: socket.socketpair(AF_UNIX, SOCK_DGRAM)[0])
            for name in ("abstract", "path", "link", "in the work directory"):
                attempt(name, lambda: socket.socket(AF_UNIX).connect(at[name]))
            report()
        """
        assert "ok" not in stage.probe(code, "--work-dir", work, "--read", outside).values()
        assert not reached(servers)
        assert set(stage.control(code).values()) == {"ok"}
        assert reached(servers) == servers.keys()


def test_it_opens_no_socket_to_the_host(stage):
    outside = stage.make_folder()
    code = f"""
        attempt("path", lambda: socket.socket(socket.AF_UNIX).bind("{outside}/a"))
        attempt("netlink", socket.socket, socket.AF_NETLINK, socket.SOCK_RAW)
        report()
    """
    assert set(stage.probe(code).values()) == {"EACCES"}
    assert set(stage.control(code).values()) == {"ok"}


def test_a_refusal_is_named_even_when_it_is_caught(stage):
    name = f"\0{stage.folder.name}"
    with contextlib.ExitStack() as stack:
        serve(stack, socket.AF_UNIX, socket.SOCK_STREAM, name)
        result = stage.run(f"attempt('', socket.socket(socket.AF_UNIX).connect, {name!r})")
    denials = [(denial["kind"], denial["target"]) for denial in result["denials"]]
    assert denials == [("network", f"@{name[1:]}")]


def test_its_own_unix_sockets_work(stage):
    code = """
        import asyncio
        os.umask(0o077)
        server = socket.socket(socket.AF_UNIX)
        server.bind("relative")
        attempt("taken", socket.socket(socket.AF_UNIX).bind, "relative")
        attempt("early", socket.socket(socket.AF_UNIX).connect, "relative")
        attempt("missing", socket.socket(socket.AF_UNIX).connect, "missing")
        server.listen()
        client = socket.socket(socket.AF_UNIX)
        client.connect(os.path.abspath("relative"))
        client.send(b"a")
        outcomes["read"] = server.accept()[0].recv(1).decode()
        outcomes["flags"] = [client.get_inheritable(), os.get_blocking(client.fileno())]
        outcomes["name"] = [server.getsockname(), os.stat("relative").st_mode]

        async def main():
            await asyncio.start_unix_server(lambda _, writer: writer.write(b"b"), sock=server)
            reader, writer = await asyncio.open_unix_connection("relative")
            outcomes["asyncio"] = (await reader.read(1)).decode()
        asyncio.run(main())
        attempt("closed", socket.socket(socket.AF_UNIX).connect, "relative")
        report()
    """
    inside = stage.probe(code)
    assert inside == stage.control(code)
    assert (inside["read"], inside["asyncio"]) == ("a", "b")


def test_the_proxys_port_leads_to_the_proxy_and_an_unlisted_one_nowhere(stage):
    with contextlib.ExitStack() as stack:
        allowed = serve(stack, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
        port = allowed.getsockname()[1]
        other = serve(stack, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
        code = f"""
            proxy = int(os.environ["http_proxy"].rstrip("/").rsplit(":")[-1])
            attempt("direct", socket.socket().connect, {other.getsockname()})
            client = socket.create_connection(("127.0.0.1", proxy), timeout=60)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.send(b"CONNECT 127.0.0.1:{port} HTTP/1.1\\r\\n")
            client.send(b"Host: 127.0.0.1:{port}\\r\\n\\r\\n")
            outcomes["answer"] = client.recv(12).decode()
            attempt("untie", client.setsockopt, socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")
            attempt("used again", client.connect, ("127.0.0.1", {port}))
            report()
        """
        options = [
            "--allow-host",
            f"127.0.0.1:{port}",
            "--set",
            "network.allow_private=[127.0.0.1]",
        ]
        inside = stage.probe(code, *options)
    assert inside == {
        "direct": "ECONNREFUSED",
        "answer": "HTTP/1.1 200",
        "used again": "EISCONN",
        "untie": "EPERM",
    }
