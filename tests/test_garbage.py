"""The garbage collector is spared work, and the user's own settings for it are kept."""

import asyncio
import gc
import weakref

import pytest

from jupyter_interactions.garbage import MANY_OBJECTS, MOST_YOUNG_PASSES, collect_young_soon, no_collection


@pytest.fixture(autouse=True)
def usual_collector():
    yield
    gc.unfreeze()
    gc.enable()


def load_many():
    with no_collection():
        return [[] for _ in range(MANY_OBJECTS * 2)]


def test_what_was_loaded_is_not_looked_at_again_and_can_still_be_freed():
    loaded = load_many()
    assert gc.isenabled() and len(gc.get_objects(0)) < MANY_OBJECTS
    for item in loaded:
        item.append(item)
    del loaded
    assert gc.collect() >= MANY_OBJECTS


def test_the_users_frozen_objects_stay_frozen():
    gc.freeze()
    load_many()
    assert gc.get_freeze_count() > MANY_OBJECTS


def test_a_collector_that_the_user_turned_off_stays_off():
    gc.disable()
    load_many()
    assert not gc.isenabled()


def test_garbage_that_outlived_a_request_is_freed_in_a_long_run():
    class Row:
        pass

    async def requests(count):
        for _ in range(count):
            collect_young_soon()
            await asyncio.sleep(0)

    row = Row()
    row.itself, watched = row, weakref.ref(row)
    asyncio.run(requests(1))
    del row
    asyncio.run(requests(MOST_YOUNG_PASSES + 2))
    assert watched() is None


def test_the_sdks_class_for_each_request_does_not_pile_up(new_kernel):
    kernel = new_kernel()
    kernel.run("import gc, pydantic\ngc.set_threshold(100_000)\n%gemini --map range(20) Row {item}")
    classes = kernel.value("[kind.__name__ for kind in pydantic.BaseModel.__subclasses__()]")
    assert classes.count("Marshaller") <= 2
