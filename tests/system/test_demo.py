import pytest

from plantline_demo.launch import demo_plant
from plantline_engine.client import Client
from plantline_engine.model import calls, namespace
from plantline_engine.model.order_calls import CheckOrder
from tests.support.waiting import eventually


@pytest.mark.timeout(240)
async def test_the_demo_gives_every_screen_something_to_show():
    with demo_plant() as workspace:
        async with Client(workspace) as engine:

            async def sees(call, condition=bool):
                async def holds():
                    answer = await engine.ask(call)
                    return condition(answer) and answer

                return await eventually(holds, 90, what=str(call))

            def uplink(buffers):
                return next(one for one in buffers if one.pipeline == "to-head-office")

            await sees(calls.ListBuffers(), lambda found: uplink(found).waiting > 20)
            (request, *_) = await sees(calls.ListApprovals())
            await engine.ask(calls.Decide(request.run, approve=True))
            assert (await engine.ask(calls.AwaitRun(request.run))).status == "completed"
            await sees(namespace.ListFindings("alerts"))
            await sees(
                namespace.ListFindings("violations"),
                lambda found: {one.what for one in found} == {"range", "rate"},
            )
            await sees(calls.ListBuffers(), lambda found: not any(one.waiting for one in found))

            metrics = {one.name: one.metrics for one in await engine.ask(calls.ListPipelines())}
            assert all(one.completed for one in metrics.values())
            really_failing = [name for name, one in metrics.items() if one.failed > one.rejected]
            assert really_failing == ["tool-wear-guard"]
            assert (await engine.ask(namespace.GetTopic("plant/line1/summary/parts"))).latest.value
            hops = [hop for chain in await engine.ask(CheckOrder()) for hop in chain.hops]
            assert [hop.pipeline for hop in hops] == ["press-strokes"]
