"""sendfile() and splice() answer as the kernel's do, though they only read and write."""

import subprocess
import sys

CODE = """
import errno, os, random, socket, threading
data = random.Random(1).randbytes(1_000_003)
with open("a", "wb") as file:
    file.write(data)
source = lambda: os.open("a", os.O_RDONLY)
sink = lambda: os.open("b", os.O_RDWR | os.O_CREAT | os.O_TRUNC)
place = lambda fd: os.lseek(fd, 0, os.SEEK_CUR)

a, b = source(), sink()
print(os.sendfile(b, a, 5, 10), place(a), os.sendfile(b, a, None, 1 << 30), place(a), place(b))
print(os.sendfile(b, a, None, 9), open("b", "rb").read() == data[5:15] + data)

# Through a pipe that the caller itself must empty.
a, b, (out, into) = source(), sink(), os.pipe()
while count := os.splice(a, into, 1 << 20):
    assert os.splice(out, b, 1 << 20) == count
print(open("b", "rb").read() == data)
print(os.splice(a, into, 4, offset_src=7), os.splice(out, b, 9, offset_dst=2), place(a), place(b))
print(os.pread(b, 4, 2) == data[7:11])

def through_a_narrow_socket(send):
    near, far = socket.socketpair()
    near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 5000)
    near.setblocking(False)
    got = bytearray()
    while len(got) < len(data):
        try:
            while send(near.fileno()):
                pass
        except BlockingIOError:
            pass
        got += far.recv(30_000)
    return got == data

a = source()
print(through_a_narrow_socket(lambda fd: os.sendfile(fd, a, None, 1 << 20)))
out, into = os.pipe()
threading.Thread(target=lambda: (os.write(into, data), os.close(into))).start()
print(through_a_narrow_socket(lambda fd: os.splice(out, fd, 1 << 20)))

out, into = os.pipe()
for wrong in [
    lambda: os.splice(out, b, 1, flags=os.SPLICE_F_NONBLOCK),
    lambda: os.splice(a, b, 1),
    lambda: os.splice(out, b, 1, offset_src=1),
    lambda: os.splice(out, a, 1),
    lambda: os.sendfile(b, a, -1, 1),
    lambda: os.sendfile(b, 999, 0, 1),
]:
    try:
        print(wrong())
    except OSError as error:
        print(errno.errorcode[error.errno])
os.sendfile(1, os.open(os.__file__, os.O_RDONLY), 0, 20)
"""


def test_as_with_no_sandbox(run_either, tmp_path):
    command = [sys.executable, "-uc", CODE]
    plain = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    result = run_either(CODE)
    assert "False" not in plain.stdout
    assert (result.stdout, result.stderr) == (plain.stdout, "")


def test_what_could_not_be_written_is_an_error(run_either):
    code = """
import os
out, into = os.pipe()
os.write(into, bytes(5000))
b = os.open("b", os.O_WRONLY | os.O_CREAT)
while os.splice(out, b, 5000, flags=os.SPLICE_F_NONBLOCK): pass
"""
    result = run_either(code, policy={"limits.file_size": 4096})
    assert not result.ok and "File too large" in result.stderr
