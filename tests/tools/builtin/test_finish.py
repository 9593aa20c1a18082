import asyncio
from types import SimpleNamespace

from wakeline.tools.builtin.nodes import FINISH


def test_other_work_continues_while_an_output_is_checked():
    order = []
    context = SimpleNamespace(output_schema={"type": "integer"}, record=order.append)

    async def finish():
        asyncio.get_running_loop().call_soon(order.append, "other work")
        await FINISH.run({"output": 7}, context)

    asyncio.run(finish())
    other, finished = order
    assert (other, finished.output) == ("other work", 7)
