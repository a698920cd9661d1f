import asyncio

import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.conformance.validate import _RUNNERS


@pytest.mark.parametrize("capability", [each.value for each in _RUNNERS])
def test_it_passes_langgraphs_suite(new_saver, capability):
    @checkpointer_test(name="Threadfold")
    async def factory():
        yield new_saver()

    result = asyncio.run(validate(factory, capabilities={capability})).results[capability]
    assert result.failures == []
    assert result.tests_passed > 0
