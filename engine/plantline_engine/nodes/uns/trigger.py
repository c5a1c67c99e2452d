"""Subscribing to the namespace."""

from plantline_engine.sdk import MessageTrigger, TopicFilters


class UnsTrigger(MessageTrigger):
    """Fires for each value that is published to the namespace, once however many filters match.

    The result is `{topic, value, quality, unit, sourceTimestamp}`. The metadata has `topic`,
    `publisher` (a pipeline) and the topic's alert `level`: normal, warning or critical. What is
    published while the trigger or its pipeline is disabled is counted as skipped.
    """

    type = "uns.trigger"
    answers_callers = True
    example = """
        node: {type: uns.trigger, topics: [plant/+/press/force, plant/line2/#]}
        input: {topic: plant/line1/press/force, value: 12.5, quality: Good, unit: kN}
        result: {topic: plant/line1/press/force, value: 12.5, quality: Good, unit: kN}
    """

    topics: TopicFilters
    """A filter, or a list of them. `+` is one level, and `#` is all the rest."""

    def subscribes(self) -> list[str]:
        return self.topics
