from danetune.cluster.coordinator import TrialCoordinator
from danetune.scheduling.placement import Capacity, Node
from danetune.worker.fit import FitUpdate
from support.scheduling import ONE_CPU


def test_a_fit_that_was_queued_through_a_stall_gets_the_new_deadline(schedule, clock):
    coordinator = TrialCoordinator(schedule(budget=60))
    queued = coordinator.next_task("queued")
    coordinator.adjust(Capacity((Node("head", 0),)), clock.now + 60)
    assert coordinator.stalled
    clock.now += 300
    coordinator.adjust(ONE_CPU, clock.now + 60)
    assert not coordinator.stalled
    assert not coordinator.receive("queued", FitUpdate(0, queued.fit))
    again = coordinator.next_task("again")
    assert (again.fit.number, again.ends_at) == (queued.fit.number, clock.now + 60)
    assert coordinator.receive("again", FitUpdate(0, again.fit))
