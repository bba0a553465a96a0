"""The calls that the manual spells out are the package's."""

import ast
import inspect
import re

import copyplan
import pytest
from harness import ROOT


def spelled_calls(page):
    """Each is a name and its parameters, in backticks at the start of a line or of a table's row."""
    text = (ROOT / "docs" / page).read_text()
    return re.findall(r"^(?:\| )?`(?:with )?(\w+)\(([^`()]*)\)", text, re.MULTILINE)


@pytest.mark.parametrize(("name", "spelled"), spelled_calls("python.md"))
def test_a_call_has_the_parameters_that_the_manual_gives(name, spelled):
    documented = ast.parse(f"def call({spelled}): pass").body[0].args
    actual = inspect.signature(getattr(copyplan, name)).parameters.values()
    positional = [each.name for each in actual if each.kind is each.POSITIONAL_OR_KEYWORD]
    named = [each.name for each in actual if each.kind is each.KEYWORD_ONLY]
    assert [each.arg for each in documented.args] == positional
    assert {each.arg for each in documented.kwonlyargs} <= set(named)
    assert documented.kwarg or len(documented.kwonlyargs) == len(named)
