"""The trigger for the end of another pipeline's run."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from plantline_engine.sdk import Intake, Name, Outcome, Pipeline, Reference, Trigger, listed

Ending = Literal["completed", "completed_with_errors", "failed", "cancelled", "any"]


class PipelineEventTrigger(Trigger):
    """Fires when a run of another pipeline ends.

    The result has that run's `id`, `pipeline`, `status`, `result` and `error`. The fire is stored
    together with the end that caused it, so a crash neither loses nor repeats it.
    """

    type = "pipeline_event.trigger"
    answers_callers = True
    example = """
        node: {type: pipeline_event.trigger, pipelines: [grade-tool], statuses: [failed]}
        input: {pipeline: grade-tool, status: failed, error: "check: $input.vibration is missing"}
        result: {pipeline: grade-tool, status: failed, error: "check: $input.vibration is missing"}
        documents: [{kind: pipeline, name: grade-tool, nodes: {start: {type: manual.trigger}}}]
    """

    pipelines: Annotated[
        list[Name],
        Field(min_length=1),
        BeforeValidator(listed, json_schema_input_type=str | list[str]),
    ]
    """The pipeline to watch, or a list of them."""
    statuses: Annotated[
        list[Ending],
        Field(min_length=1),
        BeforeValidator(listed, json_schema_input_type=Ending | list[Ending]),
    ] = Field(default=["any"])
    """The endings to fire for."""
    max_depth: int = Field(default=3, ge=1, le=10)
    """The longest chain of runs that start each other. Past it a fire is skipped."""

    def references(self) -> Iterator[Reference]:
        return (Reference("pipelines", "pipeline", name) for name in self.pipelines)

    def faults(self, pipeline: Pipeline) -> Iterator[tuple[str, str]]:
        if pipeline.name in self.pipelines:
            yield "pipelines", "a pipeline cannot watch itself: each run would start another"

    def watches(self) -> list[str]:
        return self.pipelines

    def on_run_end(self, intake: Intake, outcome: Outcome, depth: int) -> None:
        if outcome.status not in self.statuses and "any" not in self.statuses:
            return
        if depth >= self.max_depth:
            intake.skip("too_deep")
            return
        told = ("id", "pipeline", "status", "result", "error")
        intake.fire({name: getattr(outcome, name) for name in told}, {"chainDepth": depth + 1})
