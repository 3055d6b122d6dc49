"""Which of pytest's plugins are tools, and which are the project's."""

import sys
from types import ModuleType, SimpleNamespace

import pytest
from leakhunt_plugins.pytest.neighbours import as_runner


def config_with(plugin):
    manager = SimpleNamespace(get_plugins=lambda: [plugin], list_plugin_distinfo=list)
    return SimpleNamespace(pluginmanager=manager)


@pytest.mark.parametrize(("folder", "packages"), [("/app/tests", ()), ("/venv/site-packages", ("helpers",))])
def test_a_plugin_module_is_a_tool_only_if_it_is_installed(monkeypatch, folder, packages):
    module = ModuleType("helpers")
    module.__file__ = f"{folder}/helpers.py"
    monkeypatch.setitem(sys.modules, "helpers", module)
    assert [tool.packages for tool in as_runner(config_with(module), {}).tools] == [packages]


def test_a_fixtures_value_is_the_projects_though_it_is_registered():
    class App:
        pass

    app = App()
    assert as_runner(config_with(app), {}).plugins == {id(app)}
    assert not as_runner(config_with(app), {id(app): "fixture 'app'"}).plugins
