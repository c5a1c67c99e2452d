"""A session's subscriptions, with no value lost while the server still has it.

Each message has a number. It is acknowledged once its fires are on disk, a missing one is asked
for again, and the next number is stored with the fires, so that a new engine can take over.
"""

import asyncio
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import ceil, inf
from time import monotonic
from typing import TYPE_CHECKING, Any

from asyncua import ua
from asyncua.ua.ua_binary import struct_from_binary
from asyncua.ua.uaerrors import UaError, UaStructParsingError

from plantline_engine.connectors.opcua._feed import Feed, Last
from plantline_engine.sdk import Down, Intake, Refused

if TYPE_CHECKING:
    from plantline_engine.connectors.opcua._session import Session
    from plantline_engine.connectors.opcua.nodes import OpcUaTrigger

_PATIENCE = 15.0
"""How long a subscription outlives its trigger on a healthy link. Above the longest backoff."""
_MOST_IN_A_MESSAGE = 5000
_LAST_NUMBER = 2**32 - 1


@dataclass
class Subscription:
    id: int
    recipe: str
    """A digest of what was asked for, and of which run of the server."""
    interval: float
    silence: float
    """The longest that the server says it will keep quiet."""
    next: int = 1
    behind_until: float = 0
    """What comes before then may have waited at the server."""
    last: Last = field(default_factory=dict)
    heard: float = field(default_factory=monotonic)
    """When the last message came, or when the trigger left."""
    take: Callable[[Any, bool], None] | None = None
    """Given each message, or None for some that were lost, and whether it is old."""
    held: list[Any] = field(default_factory=list)
    """What came while the trigger was away."""

    def deliver(self, message: Any) -> None:
        if self.take:
            self.take(message, monotonic() < self.behind_until)
        else:
            self.held.append(message)


class Subscriptions:
    def __init__(self, session: "Session", known: dict[str, Subscription]) -> None:
        self._session, self._services, self._known = session, session.services, known
        self._acknowledgements: list[ua.SubscriptionAcknowledgement] = []
        self._changing, self._added = asyncio.Lock(), asyncio.Event()

    # The session's side

    async def publish(self) -> None:
        for kept in self._known.values():
            kept.behind_until, kept.heard = inf, monotonic()
        while True:
            self._added.clear()
            if not self._known:
                await self._added.wait()
            acknowledgements, self._acknowledgements = self._acknowledgements, []
            try:
                with self._session.asking():
                    result = (await self._services.publish(acknowledgements)).Parameters
            except Refused:  # it has no subscription, or tired of waiting: `listen` sees to that
                await asyncio.sleep(0.2)
            except UaStructParsingError:
                pass  # the next message's number shows that this one is missing
            else:
                await self._receive(result)

    async def _receive(self, result: Any) -> None:
        if not any(one.id == result.SubscriptionId for one in self._known.values()):
            async with self._changing:  # it may be one that is just being taken over
                pass
        found = next((s for s in self._known.values() if s.id == result.SubscriptionId), None)
        if found is None:
            return await self._delete(result.SubscriptionId)
        message, available = result.NotificationMessage, result.AvailableSequenceNumbers or ()
        if found.take:
            found.heard = monotonic()
        missing = _distance(found.next, message.SequenceNumber)
        if missing > _LAST_NUMBER // 2:
            return self._acknowledge(found.id, message.SequenceNumber)  # we have had it
        if missing:
            found.behind_until = inf
            earlier = [n for n in available if _distance(found.next, n) < missing]
            for number in sorted(earlier, key=partial(_distance, found.next)):
                if again := await self._again(found.id, number):
                    await self._pass_on(found, again)
        await self._pass_on(found, message)
        if found.behind_until == inf and not result.MoreNotifications:
            # What is still in the tags' own queues comes with the next cycle.
            found.behind_until = monotonic() + 1.5 * found.interval
        return None

    async def _again(self, subscription_id: int, number: int) -> Any:
        """None if the server no longer has it, or if it cannot be decoded."""
        with suppress(Refused, UaError, ValueError, struct.error), self._session.asking():
            return await self._services.republish(subscription_id, number)
        return None

    async def _pass_on(self, subscription: Subscription, message: Any) -> None:
        for notification in message.NotificationData or ():
            items = getattr(notification, "MonitoredItems", None) or ()
            await self._session.structures.decode([item.Value for item in items])
        if message.SequenceNumber != subscription.next:
            subscription.deliver(None)
        subscription.next = message.SequenceNumber
        if message.NotificationData:  # else it is a keep-alive, and names the next number
            subscription.next = _after(message.SequenceNumber)
            subscription.deliver(message)

    def _acknowledge(self, subscription_id: int, number: int) -> None:
        self._acknowledgements.append(ua.SubscriptionAcknowledgement(subscription_id, number))

    async def drop_abandoned(self) -> None:
        for identity, one in list(self._known.items()):
            if not one.take and monotonic() - one.heard > _PATIENCE:
                await self._drop(identity)

    async def _drop(self, identity: str) -> None:
        if dropped := self._known.pop(identity, None):
            await self._delete(dropped.id)

    async def _delete(self, subscription_id: int) -> None:
        with suppress(Refused), self._session.asking():
            await self._services.delete_subscriptions([subscription_id])

    # A trigger's side

    async def listen(self, trigger: "OpcUaTrigger", intake: Intake) -> None:
        """Returns when the trigger's group has other tags."""
        feed = Feed(self._session, trigger, intake)
        async with self._changing:
            subscription = await self._find(feed) or await self._create(feed)
        subscription.take, subscription.heard = partial(self._take, feed, subscription), monotonic()
        try:
            while subscription.held:
                subscription.take(subscription.held.pop(0), True)
            intake.listening()
            # By then a dead link has been found out, so this is the subscription's own silence.
            limit = subscription.silence + 3 * self._session.settings.timeout
            while not feed.ended and monotonic() - subscription.heard < limit:
                if feed.outdated:
                    return
                await asyncio.sleep(0.5)
        finally:
            subscription.take, subscription.heard = None, monotonic()
        self._session.loss.check()
        await self._drop(intake.identity)
        raise Down(f"the subscription ended: {feed.ended or 'the server stopped publishing'}")

    def _take(self, feed: Feed, subscription: Subscription, message: Any, old: bool) -> None:
        if message is None:
            return feed.note_gap("the server no longer had some messages")
        feed.take(message.NotificationData, subscription.last, old)
        _save(feed.intake, subscription, _after(message.SequenceNumber))
        stored = partial(self._acknowledge, subscription.id, message.SequenceNumber)
        return feed.intake.after_commit(stored)

    async def _find(self, feed: Feed) -> Subscription | None:
        """The trigger's subscription in this session, or in that of an engine before this one."""
        identity, saved = feed.intake.identity, feed.intake.state.get("subscription")
        if identity in self._known:
            if self._known[identity].recipe == feed.recipe:
                return self._known[identity]
            await self._drop(identity)
        elif saved and saved["recipe"] == feed.recipe and self._session.started:
            asked = ua.TransferSubscriptionsParameters([saved["id"]], SendInitialValues=False)
            with suppress(Refused), self._session.asking():
                (answer,) = await self._services.transfer_subscriptions(asked)
                if answer.StatusCode.is_good():
                    return self._add(identity, Subscription(**saved, behind_until=inf))
        if saved:
            feed.note_gap("its subscription had to be made anew")
            del feed.intake.state["subscription"]
        return None

    def _add(self, identity: str, subscription: Subscription) -> Subscription:
        self._known[identity] = subscription
        self._added.set()
        return subscription

    async def _create(self, feed: Feed) -> Subscription:
        session, interval = self._session, feed.trigger.interval
        keep_alive = ceil(session.settings.timeout / interval)
        asked: Any = ua.CreateSubscriptionRequest()
        asked.Parameters.RequestedPublishingInterval = interval * 1000
        asked.Parameters.RequestedMaxKeepAliveCount = keep_alive
        lifetime = ceil(session.settings.session_timeout / interval)
        asked.Parameters.RequestedLifetimeCount = max(lifetime, 3 * keep_alive)
        asked.Parameters.MaxNotificationsPerPublish = _MOST_IN_A_MESSAGE
        asked.Parameters.PublishingEnabled = True
        with session.asking():  # asyncua's own call would start its own publish loop
            data = await self._services._send_request(asked)
            answer = struct_from_binary(ua.CreateSubscriptionResponse, data)
            answer.ResponseHeader.ServiceResult.check()
        granted = answer.Parameters
        interval = granted.RevisedPublishingInterval / 1000
        silence = interval * (granted.RevisedMaxKeepAliveCount + 1)
        # It has no recipe until it is whole, so one that is cut short is never taken up.
        made = Subscription(granted.SubscriptionId, "", interval, silence)
        self._add(feed.intake.identity, made)
        await feed.monitor(made.id, made.last)
        made.recipe, made.heard = feed.recipe, monotonic()
        _save(feed.intake, made, 1)
        return made


def _save(intake: Intake, one: Subscription, next_number: int) -> None:
    granted = {"id": one.id, "recipe": one.recipe, "interval": one.interval, "silence": one.silence}
    intake.state["subscription"] = granted | {"next": next_number}


def _distance(first: int, second: int) -> int:
    return (second - first) % _LAST_NUMBER


def _after(number: int) -> int:
    return number % _LAST_NUMBER + 1
