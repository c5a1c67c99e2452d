"""`plantline graph`."""

from tests.support.commands import EXAMPLES


def test_a_file_and_the_saved_pipeline_are_drawn_alike(cli):
    drawn = cli("graph", EXAMPLES / "grade.yaml").stdout
    assert "│ check        ├─true────▶│ worn " in drawn
    assert not cli.workspace.exists
    cli("apply", EXAMPLES / "grade.yaml")
    assert cli("graph", "grade-tool").stdout == drawn
    assert "did you mean 'grade-tool'" in cli("graph", "grade-tol", exits=2).stderr


def test_each_pipeline_of_a_file_is_drawn_even_with_faults(cli):
    file = cli.file(
        "kind: pipeline\nname: one\nnodes: {a: {type: nothing}}",
        "kind: pipeline\nname: two\nnodes: {b: {type: manual.trigger}}",
    )
    drawn = cli("graph", file, "--ascii", "--compact").stdout
    assert drawn.split() == ["one:", "[", "a", "]", "two:", "[", "b", "]"]
    assert "no pipeline to draw" in cli("graph", cli.file("a: ["), exits=2).stderr
