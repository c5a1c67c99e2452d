import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plantline_engine.expressions import (
    Values,
    compile_value,
    referenced_nodes,
    rename_node,
    variables,
)

SPELLINGS = ['$node["a"]', "$node[ 'a' ]", "$node.a", "$node?.a", "$node?.['a']", "$node[`a`]"]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_is_a_reference(spelling):
    assert referenced_nodes(f"x {{{{ `${{{spelling}.result}}` }}}}") == {"a"}
    assert referenced_nodes(spelling, bare=True) == {"a"}
    assert referenced_nodes(f"{{{{ {spelling} }}}}", bare=True) == {"a"}
    assert referenced_nodes(spelling) == set()


@pytest.mark.parametrize(
    "source", ["$node.a {{ '$node.a' }}", "{{ $input.$node.a }}", "{{ $node['a' + 1] + $node[a] }}"]
)
def test_what_only_looks_like_a_reference_is_left_alone(source):
    assert referenced_nodes(source) == set()
    assert rename_node(source, "a", "b") == source


def test_variables():
    source = "$pipeline {{ {$execution: $input.$trigger, $index} }} {{ 1 ? $item : $node.a }}"
    assert variables(source) == {"$input", "$index", "$item", "$node"}
    assert variables("$item > '$index'", bare=True) == {"$item"}


@pytest.mark.parametrize(
    ("source", "new", "expected"),
    [
        ("$node.a.a  +$node.ab+ $node[ 'a' ]", "b", "$node.b.a  +$node.ab+ $node[ 'b' ]"),
        ("$node.a.result", "read tags", '$node["read tags"].result'),
        ("$node?.a", "b-1", '$node?.["b-1"]'),
        ("$node['a']", "it's", r"$node['it\'s']"),
        (r'$node["\x61"]', "é", '$node["é"]'),
    ],
)
def test_renaming_changes_nothing_else(source, new, expected):
    assert rename_node(source, "a", new, bare=True) == expected


def test_a_broken_expression_is_still_renamed():
    assert (
        rename_node("{{ $node.a + }} {{ $node.a + 'x", "a", "b")
        == "{{ $node.b + }} {{ $node.b + 'x"
    )


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.sampled_from(SPELLINGS), st.text("ab1 \"'`\\${}\né²", min_size=1))
def test_any_new_name_is_read_back(spelling, name):
    renamed = rename_node(f"{{{{ {spelling}.result }}}}", "a", name)
    assert referenced_nodes(renamed) == {name}
    assert compile_value(renamed)(Values(nodes={name: {"result": 1}})) == 1
