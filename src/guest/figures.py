"""Sends figures to the engine: at show(), and matplotlib's that are left open at the end."""

from __future__ import annotations

import sys
from _io import BytesIO

import ending
from channel import pack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# As many as the engine keeps; it is not worth drawing more.
FIGURES_MAX = 32
OUTPUT_MAX = (8 << 20) - 1024
SIDE_MAX_PIXELS = 2400
SAVED_AS_DRAWN = {
    "savefig.dpi": "figure",
    "savefig.bbox": None,
    "savefig.facecolor": "auto",
    "savefig.edgecolor": "auto",
    "savefig.transparent": False,
}

sent = 0
# The last figure that show() closed, for a savefig() that follows it.
shown: list[Any] = []
# Takes the outputs during `%%capture`.
captured: list[dict[str, Any]] | None = None


def send_output(mime_type: str, data: bytes, role: bytes = b"") -> None:
    """`role` is "form" if another form of the same value follows, or "value" for a step's own."""
    if captured is not None:
        captured.append({mime_type: data.decode("utf-8", "replace")})
        return
    if len(data) > OUTPUT_MAX:
        mime_type, data = "text/plain", f"[{mime_type} output left out: over 8MiB]".encode()
    pairs = [(b"mime_type", mime_type.encode()), (b"data", data), (b"role", role)]
    ending.tell_engine(pack(b"output", pairs))


def base64(data: bytes) -> bytes:
    from binascii import b2a_base64

    return b2a_base64(data, newline=False)


def encode_png(pixels: memoryview, height: int, width: int) -> bytes:
    """RGBA, with no row filters: choosing them is most of what an image library spends."""
    import zlib

    def chunk(body: bytes) -> bytes:
        return (len(body) - 4).to_bytes(4, "big") + body + zlib.crc32(body).to_bytes(4, "big")

    flat, stride = pixels.cast("B"), 4 * width
    rows = b"\0".join([b"", *(flat[at : at + stride] for at in range(0, len(flat), stride))])
    header = b"IHDR" + width.to_bytes(4, "big") + height.to_bytes(4, "big") + b"\x08\x06\0\0\0"
    chunks = (header, b"IDAT" + zlib.compress(rows, 2), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def note_drawn(canvas: Any) -> None:
    """plt.savefig() ends by drawing the canvas. Until the figure changes, that picture is good."""
    canvas._fumehood_drawn = True
    canvas.mpl_connect("draw_event", forget_drawn)


def forget_drawn(event: Any) -> None:
    event.canvas.figure.canvas._fumehood_drawn = False


def has_just_saved(pyplot: Any, canvas: Any, arguments: dict[str, Any]) -> bool:
    """Did plt.savefig(), with these arguments, leave on the canvas what drawing it again would?"""
    options, settings = arguments.get("kwargs", {}), pyplot.rcParams
    kind = options.get("format") or str(arguments.get("fname")).rpartition(".")[2]
    figure = canvas.figure
    return (
        kind == "png"
        and options.keys() <= {"format"}
        and all(settings.get(key, 0) == value for key, value in SAVED_AS_DRAWN.items())
        # A layout engine moves things a little with each drawing.
        and getattr(figure, "get_layout_engine", int)() is None
        and all(
            f() is forget_drawn for f in canvas.callbacks.callbacks.get("draw_event", {}).values()
        )
    )


def as_png(figure: Any) -> bytes:
    if getattr(figure.canvas, "_fumehood_drawn", False) and not figure.stale:
        pixels = figure.canvas.buffer_rgba()
        if max(pixels.shape) <= SIDE_MAX_PIXELS:
            return encode_png(pixels, *pixels.shape[:2])
    image = BytesIO()
    dpi = min(figure.dpi, SIDE_MAX_PIXELS / max(*figure.get_size_inches(), 1))
    figure.savefig(image, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    return image.getvalue()


def send(figure: Any, again: bool = False, role: bytes = b"") -> None:
    """Unless it is empty, or has not changed since it was last sent."""
    global sent
    unchanged = getattr(figure, "_fumehood_sent", False) and not figure.stale
    if (unchanged and not again) or sent >= FIGURES_MAX or len(figure.get_children()) <= 1:
        return
    sent += 1
    try:
        send_output("image/png", base64(as_png(figure)), role)
    except Exception as error:  # plain Python would not have drawn it, and would not have failed
        text = f"[a figure could not be drawn: {type(error).__name__}: {error}]"
        send_output("text/plain", text.encode("utf-8", "replace"))
    figure._fumehood_sent = True
    figure.stale = False


def open_figures() -> list[Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    managers = helpers.Gcf.get_all_fig_managers() if helpers else []
    return [manager.canvas.figure for manager in sorted(managers, key=lambda m: m.num)]


def send_open() -> None:
    if ending.engine and ending.engine.is_ours():
        for figure in open_figures():
            send(figure)


def replace(owner: Any, name: str, function: Any) -> None:
    setattr(owner, name, sys.modules["functools"].wraps(getattr(owner, name))(function))


def close_all(pyplot: Any) -> None:
    """As closing their windows would, so that the next plot starts afresh. Without a screen,
    though, a savefig() after show() still has its figure, and programs count on that."""
    plain_savefig = pyplot.savefig

    def savefig(*args: Any, **kwargs: Any) -> Any:
        if shown and not pyplot.get_fignums():
            return shown[0].savefig(*args, **kwargs)
        return plain_savefig(*args, **kwargs)

    if pyplot.get_fignums():
        if not shown:
            replace(pyplot, "savefig", savefig)
        shown[:] = [pyplot.gcf()]
        pyplot.close("all")


def end_step() -> None:
    global sent
    send_open()
    close_all(sys.modules["matplotlib.pyplot"])
    sent = 0


def attach_pyplot(pyplot: Any) -> None:
    plain_draw_idle = pyplot.FigureCanvasBase.draw_idle
    savefig = pyplot.savefig.__code__

    def draw_idle(canvas: Any, *args: Any, **kwargs: Any) -> None:
        is_agg = type(canvas).__name__ == "FigureCanvasAgg"
        caller = sys._getframe(1)
        if is_agg and caller.f_code is savefig and has_just_saved(pyplot, canvas, caller.f_locals):
            canvas.figure.stale = False
        else:
            plain_draw_idle(canvas, *args, **kwargs)
        if is_agg:
            note_drawn(canvas)

    def show(*args: Any, block: bool | None = None, **kwargs: Any) -> None:
        send_open()
        if block is not False:
            close_all(pyplot)

    def show_figure(self: Any, warn: bool = True) -> None:
        send(self)

    replace(pyplot, "show", show)
    replace(pyplot.Figure, "show", show_figure)
    replace(pyplot.FigureCanvasBase, "draw_idle", draw_idle)


def attach_plotly(renderers: Any) -> None:
    def show(figure: Any, *args: Any, **kwargs: Any) -> None:
        html = sys.modules["plotly.io"].to_html(figure, full_html=False, include_plotlyjs="cdn")
        send_output("text/html", html.encode("utf-8", "replace"))

    replace(renderers, "show", show)


def attach(attacher: Callable[[Any], None], module: Any) -> None:
    try:
        attacher(module)
    except AttributeError:  # some other module of that name
        return


def watched_spec(name: str, path: Any, watch: object, attacher: Callable[[Any], None]) -> Any:
    """The spec that the other finders give, with a loader that attaches us afterwards."""
    finders = [finder for finder in sys.meta_path if finder is not watch]
    specs = (finder.find_spec(name, path) for finder in finders if hasattr(finder, "find_spec"))
    spec: Any = next(filter(None, specs), None)

    def exec_module(module: Any) -> None:
        del spec.loader.exec_module
        spec.loader.exec_module(module)
        attach(attacher, module)

    if spec and hasattr(spec.loader, "exec_module") and not isinstance(spec.loader, type):
        spec.loader.exec_module = exec_module
    return spec
