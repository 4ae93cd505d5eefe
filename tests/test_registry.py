import subprocess
import sys
from textwrap import dedent

import pytest

from nosmooth.architectures import Architecture
from nosmooth.architectures.constant import Constant
from nosmooth.registry import Plugin, PluginError, architectures, systems

SOURCE = """
    from nosmooth.architectures.constant import Constant
    from nosmooth.registry import Family

    class Mine(Constant):
        def __init__(self, size="small"):
            self.size = size

    class Sizes(Family):
        def names(self):
            return ["small", "large", "faulty"]

        def create(self, name):
            return Mine({"small": "small", "large": "large"}[name])

        def name_of(self, member):
            return member.size if isinstance(member, Mine) else None
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay out a package as pip would, on a path that lasts for one test."""
    modules = []

    def install(module, lines, source=SOURCE, group="nosmooth.architectures", version="1.2"):
        folder = tmp_path / f"{module}-{version}.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {module.replace('_', '-')}\nVersion: {version}\n")
        (folder / "entry_points.txt").write_text(f"[{group}]\n{lines}\n")
        (tmp_path / f"{module}.py").write_text(dedent(source))
        monkeypatch.syspath_prepend(tmp_path)
        modules.append(module)
        return folder

    yield install
    for module in modules:
        sys.modules.pop(module, None)


def test_listing_imports_no_plugin_and_no_heavy_library():
    script = """
        import sys
        from nosmooth.registry import architectures, systems
        assert "linear" in architectures.names() and "lorenz63" in systems.names()
        assert architectures.plugins()
        assert not {"numpy", "sklearn", "torch", "nosmooth.architectures"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", dedent(script)], check=True)


def test_built_ins_are_listed_once_as_entry_points():
    assert [p.package for p in architectures.plugins() if p.name == "linear"] == ["nosmooth"]
    assert [p.package for p in systems.plugins() if p.name == "lorenz63"] == ["nosmooth"]


def test_a_plugin_is_listed_before_it_is_imported(install):
    install("my_plugin", "mine = my_plugin:Mine")
    assert Plugin("mine", "my-plugin", "1.2") in architectures.plugins()
    assert architectures.name_of(Constant()) == "constant"
    assert "my_plugin" not in sys.modules
    mine = architectures.resolve("mine")
    assert isinstance(mine, Architecture)
    assert mine is not architectures.resolve("mine")
    assert architectures.name_of(mine) == "mine"
    assert architectures.members("mine") == ["mine"]


def test_a_plugin_installed_after_the_first_look_is_found(install, monkeypatch):
    install("early", "early = early:Mine")
    architectures.resolve("early")
    path = list(sys.path)
    install("late", "late = late:Mine")
    monkeypatch.setattr(sys, "path", path)
    assert architectures.name_of(architectures.resolve("late")) == "late"


def test_an_unregistered_object_passes_through_and_has_no_name():
    class Mine(Constant):
        pass

    mine = Mine()
    assert architectures.resolve(mine) is mine
    assert architectures.name_of(mine) is None


@pytest.mark.parametrize(("given", "advice"), [(Constant, "Call the class"), (3, "linear")])
def test_what_is_no_instance_is_refused(given, advice):
    with pytest.raises(TypeError, match=advice):
        architectures.resolve(given)


@pytest.mark.parametrize("name", ["Linear", "lineer", "linear:x"])
def test_an_unknown_name_lists_the_near_ones(name):
    with pytest.raises(ValueError, match=r"Unknown architecture .* Did you mean 'linear'"):
        architectures.resolve(name)


def test_a_family_offers_its_members(install):
    install("sizes", "sizes = sizes:Sizes")
    assert architectures.members("sizes") == ["sizes:small", "sizes:large", "sizes:faulty"]
    large = architectures.resolve("sizes:large")
    assert large.size == "large"
    assert architectures.name_of(large) == "sizes:large"
    for name in ("sizes", "sizes:larg"):
        with pytest.raises(ValueError, match=r"Unknown architecture.*sizes:large"):
            architectures.resolve(name)
    with pytest.raises(PluginError, match=r"package sizes 1\.2.*KeyError"):
        architectures.resolve("sizes:faulty")


@pytest.mark.parametrize(
    ("target", "source", "cause"),
    [
        ("bad_apple:Mine", "import a_missing_library", "a_missing_library"),
        ("bad_apple:Mine", "raise SystemExit(3)", "SystemExit"),
        ("bad_apple:Mine", "def (", "SyntaxError"),
        ("bad_apple:Mine", "", "AttributeError"),
        ("bad_apple:Mine", "class Mine: pass", "does not derive"),
        ("bad_apple:Mine", "def Mine(size): pass", "size"),
    ],
)
def test_a_broken_plugin_fails_alone_and_names_its_package(install, target, source, cause):
    install("bad_apple", f"bad = {target}", source)
    install("good_apple", "good = good_apple:Mine")
    with pytest.raises(PluginError, match=rf"bad-apple 1\.2.*{cause}"):
        architectures.resolve("bad")
    assert architectures.name_of(architectures.resolve("good")) == "good"


def test_a_clash_names_both_packages_and_spares_other_names(install):
    install("first", "same = first:Mine\nother = first:Mine")
    install("second", "same = second:Mine")
    with pytest.raises(PluginError, match="more than once") as caught:
        architectures.resolve("same")
    assert "package first" in str(caught.value)
    assert "package second" in str(caught.value)
    assert architectures.resolve("other").size == "small"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lines", ["run = a:b\nrun = a:c", "no equals sign"])
def test_a_malformed_unrelated_package_is_ignored(install, lines):
    install("unrelated", lines, group="console_scripts")
    install("my_plugin", "mine = my_plugin:Mine")
    assert {"mine", "linear"} <= set(architectures.names())


def test_a_malformed_plugin_is_skipped_with_a_warning(install):
    install("garbled", "no equals sign")
    with pytest.warns(UserWarning, match="package garbled"):
        assert "linear" in architectures.names()
