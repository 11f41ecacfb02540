"""A template has fewer walls than a run, so it loads nothing that a run could have written."""

import json
from contextlib import ExitStack

import pytest

from support.attempts import make_venv
from support.service import Service, wait_for

# The engine sees the import, so a template is started with both; the run never makes it. bs4 is
# always installed, and tells that this template is ready.
WAS_PRELOADED = """
import sys
print("bs4" in sys.modules, hasattr(sys, "marked"))
if False:
    import bs4, networkx
"""
MODULE = "import sys; sys.marked = 1"
FINDER = """
import importlib.machinery, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "networkx":
            return importlib.machinery.PathFinder.find_spec(name, [{!r}])
sys.meta_path.append(Finder)
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def venv(tmp_path):
    python, site = make_venv(tmp_path / "venv")
    (site / "bs4.py").touch()
    return python, site


@pytest.fixture
def serve(binary, level, venv, project, tmp_path_factory):
    """serve(NAME=POLICY...) -> Service. The project is the work directory of `acme`."""

    def start(acme=(), **others):
        policies = {"acme": {"work_dir": str(project), **dict(acme)}, **others}
        tenants = {name: {"policy": policy} for name, policy in policies.items()}
        config = {"isolation": level, "python": str(venv[0]), "tenants": tenants}
        return stack.enter_context(Service(binary, tmp_path_factory.mktemp("service"), config))

    with ExitStack() as stack:
        yield start


def put_on_path(how, site, project):
    """Returns what the policy needs for it."""
    if how == "variable":
        return {"env": {"PYTHONPATH": f"/nonexistent:{project}"}}
    if how == "link":
        project.with_name("link").symlink_to(project)
        project = project.with_name("link")
    if how == "finder":
        (site / "finder.py").write_text(FINDER.format(str(project)))
        (site / "project-1.dist-info").mkdir()
        origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
        (site / "project-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    (site / "project.pth").write_text("import finder\n" if how == "finder" else f"{project}\n")
    return {}


def is_preloaded(service, tenant="acme"):
    """Waits until the template is ready, or the engine has said that there will be none."""

    def look():
        result = service.executor(tenant).run(WAS_PRELOADED)
        assert result.ok, result
        if result.stdout.startswith("True") or "runs are cold" in service.log:
            return result.stdout.split()

    ready, marked = wait_for(look, "a template, or word that there is none")
    if ready == "False":
        assert service.executor(tenant).run("pass").ok  # by now, one would have been started
        wait_for(lambda: not service.templates(), "the end of any older template")
    return marked == "True"


def plant(service):
    assert service.executor().run(f"open('networkx.py', 'w').write({MODULE!r})").ok


def test_an_installed_package_is_preloaded(serve, venv, project):
    (venv[1] / "networkx.py").write_text(MODULE)
    assert is_preloaded(serve({"filesystem.read": [str(project)]}))


@pytest.mark.parametrize("how", ["pth", "link", "finder", "variable"])
def test_what_a_run_wrote_is_not_preloaded(serve, venv, project, how):
    service = serve(
        {"filesystem.read": [str(project.parent)], **put_on_path(how, venv[1], project)}
    )
    plant(service)
    assert not is_preloaded(service)
    assert service.executor().run("import networkx; print(networkx.sys.marked)").stdout == "1\n"


def test_nor_by_a_policy_that_only_reads_it(serve, venv, project):
    policy = {"filesystem.read": [str(project)], **put_on_path("pth", venv[1], project)}
    service = serve(policy, reader=policy)
    plant(service)
    assert not is_preloaded(service, "reader")


def test_nor_from_a_project_that_is_installed_later(serve, venv, project):
    service = serve()
    plant(service)
    put_on_path("pth", venv[1], project)
    assert not is_preloaded(service)


def test_nor_from_a_folder_that_a_run_makes_later(serve, venv, project):
    put_on_path("pth", venv[1], project / "src")
    service = serve()
    assert service.executor().run(f"mkdir src && echo '{MODULE}' >src/networkx.py", "sh").ok
    assert not is_preloaded(service)


def test_a_project_that_the_template_cannot_see_stays_warm(run_warm, level, venv, project):
    python, site = venv
    put_on_path("pth", site, project)
    work = project if level == "namespaces" else project / "output"
    work.mkdir(exist_ok=True)
    assert run_warm("print(1)", python=python, work_dir=work).stdout == "1\n"
