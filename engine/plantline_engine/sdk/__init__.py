"""What a node or a connector is written against. See docs/extending.md."""

from plantline_engine.model.declarations import Effect, Reference, Resource
from plantline_engine.model.fields import (
    Duration,
    Expression,
    HostName,
    Name,
    Port,
    Secret,
    Settings,
    Size,
    Test,
    Text,
    Value,
    ValueMapping,
    between,
    fault,
)
from plantline_engine.model.pipeline import Graph, Pipeline
from plantline_engine.model.records import Outcome
from plantline_engine.model.values import Json
from plantline_engine.sdk.errors import Broke, Down, NodeError, Refused, Skipped, Unanswered
from plantline_engine.sdk.kinds import (
    HOLD,
    Connection,
    MessageTrigger,
    Note,
    Output,
    Routed,
    Step,
    Trigger,
)
from plantline_engine.sdk.services import Context, Decision, Host, Intake, Message, State

__all__ = [
    "HOLD",
    "Broke",
    "Connection",
    "Context",
    "Decision",
    "Down",
    "Duration",
    "Effect",
    "Expression",
    "Graph",
    "Host",
    "HostName",
    "Intake",
    "Json",
    "Message",
    "MessageTrigger",
    "Name",
    "NodeError",
    "Note",
    "Outcome",
    "Output",
    "Pipeline",
    "Port",
    "Reference",
    "Refused",
    "Resource",
    "Routed",
    "Secret",
    "Settings",
    "Size",
    "Skipped",
    "State",
    "Step",
    "Test",
    "Text",
    "Trigger",
    "Unanswered",
    "Value",
    "ValueMapping",
    "between",
    "fault",
]
