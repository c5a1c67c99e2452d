"""One trigger's tags: as monitored items on the server, and their changes as fires."""

import logging
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from asyncua import ua

from plantline_engine.connectors.opcua._values import reading_of, status_name
from plantline_engine.model.values import encode
from plantline_engine.sdk import Down, Intake

if TYPE_CHECKING:
    from plantline_engine.connectors.opcua._session import Session
    from plantline_engine.connectors.opcua.nodes import OpcUaTrigger

log = logging.getLogger(__name__)

Last = dict[int, tuple[Any, ...]]
"""By handle, each tag's latest value, quality and time."""

_NOTHING_YET = ()
"""The first value is the present one, which can be of any age."""
_OVERFLOWED = 0x480


class Feed:
    def __init__(self, session: "Session", trigger: "OpcUaTrigger", intake: Intake) -> None:
        self._session, self.trigger, self.intake = session, trigger, intake
        self._selection = trigger.selection(intake.host)
        self._tags = list(self._selection.tags.items())
        """A tag's place in this list is its handle on the server."""
        self.ended: str | None = None
        asked = trigger.interval, trigger.sampling, trigger.queue_size, trigger.deadband
        places = [(tag.address, tag.scale) for _, tag in self._tags]
        self.recipe = blake2b(encode([session.started, asked, places]), digest_size=12).hexdigest()

    @property
    def outdated(self) -> bool:
        return self.trigger.selection(self.intake.host) is not self._selection

    async def monitor(self, subscription_id: int, last: Last) -> None:
        async def create(items: list[Any]) -> Any:
            asked = ua.CreateMonitoredItemsParameters(
                ua.UInt32(subscription_id), ua.TimestampsToReturn.Both, items
            )
            return await self._session.services.create_monitored_items(asked)

        items = [self._item(handle) for handle in range(len(self._tags))]
        answers = await self._session.in_parts(items, create)
        refused = [
            ua.MonitoredItemNotification(ua.UInt32(handle), ua.DataValue(StatusCode=a.StatusCode))
            for handle, a in enumerate(answers)
            if not a.StatusCode.is_good()
        ]
        if len(refused) == len(items):
            why = status_name(answers[0].StatusCode.value)
            others = ", nor any other tag" if len(items) > 1 else ""
            raise Down(f"cannot subscribe to {self._tags[0][1].place} ({why}){others}")
        last |= dict.fromkeys(range(len(items)), _NOTHING_YET)
        self._fire(refused, last, old=True)

    def _item(self, handle: int) -> ua.MonitoredItemCreateRequest:
        trigger, tag = self.trigger, self._tags[handle][1]
        item: Any = ua.MonitoredItemCreateRequest()
        item.ItemToMonitor = self._session.wanted(self._session.node_id(tag.location))
        item.MonitoringMode = ua.MonitoringMode.Reporting
        asked = item.RequestedParameters
        asked.ClientHandle, asked.QueueSize, asked.DiscardOldest = handle, trigger.queue_size, True
        sampling = trigger.interval if trigger.sampling is None else trigger.sampling
        asked.SamplingInterval = sampling * 1000
        if trigger.deadband:
            asked.Filter = ua.DataChangeFilter(
                ua.DataChangeTrigger.StatusValue,
                ua.UInt32(ua.DeadbandType.Absolute),
                trigger.deadband / abs(tag.scale),
            )
        return item  # type: ignore[no-any-return]

    def take(self, notifications: list[Any], last: Last, old: bool) -> None:
        for notification in notifications:
            if isinstance(notification, ua.StatusChangeNotification):
                # node-opcua also tells the session that took a subscription over that it was
                # transferred. If another client really has it, its silence shows that.
                if not notification.Status.is_good():
                    self.ended = status_name(notification.Status.value)
            elif isinstance(notification, ua.DataChangeNotification):
                self._fire(notification.MonitoredItems or [], last, old)

    def _fire(self, items: list[Any], last: Last, old: bool) -> None:
        batch, overflows, any_stale = [], 0, False
        for item in items:
            data, (name, tag) = item.Value, self._tags[item.ClientHandle]
            change = {"tag": name, **reading_of(tag, data)}
            before = last.get(item.ClientHandle)
            now = change["value"], change["quality"], change["sourceTimestamp"]
            if data.StatusCode and data.StatusCode.value & _OVERFLOWED == _OVERFLOWED:
                overflows += 1
            elif now == before:  # some servers say the last value again after a cut
                continue
            last[item.ClientHandle], stale = now, old or before == _NOTHING_YET
            if self.trigger.batch:
                batch.append(change)
                any_stale |= stale
            else:
                about = {"nodeId": tag.address, "dataType": data.Value.VariantType.name}
                self.intake.fire(change, about, series=name, stale=stale, compare=now[:2])
        if batch:
            self.intake.fire(batch, {"count": len(batch)}, stale=any_stale)
        if overflows:
            self.intake.skip("gap", overflows)

    def note_gap(self, why: str) -> None:
        log.warning("a trigger on '%s' may have missed values: %s", self.trigger.connection, why)
        self.intake.skip("gap")
