import asyncio

from corral_app.gateway.pacing import LongChatPacer


def test_long_chats_wait_for_each_other_and_hold_up_no_short_one():
    pacer, order = LongChatPacer(), []

    async def send(name, messages):
        await pacer.wait_for_turn({"messages": [{}] * messages})
        order.append(name)

    async def send_all():
        await asyncio.gather(send("long", 2000), send("next long", 2000), send("short", 500))

    asyncio.run(send_all())
    assert order == ["short", "long", "next long"]
