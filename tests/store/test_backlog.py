from sayso.store import backlog
from sayso.store.backlog import Priority
from sayso.store.memory import MemoryStore
from sayso.store.tables import Table


def join(store, lane, count, priority=Priority.RECEIVED):
    subjects = [lane + b"%d" % number for number in range(count)]
    store.write(lambda txn: [backlog.join(txn, Table.UNCHECKED, subject, priority, lane) for subject in subjects])


def serve(store, count):
    served = [ticket.subject for ticket in backlog.tickets(store, Table.UNCHECKED)][:count]
    store.write(lambda txn: [backlog.leave(txn, subject) for subject in served])
    return served


def test_own_writes_go_first_and_a_flood_delays_only_its_signer():
    store = MemoryStore()
    join(store, b"flood", 1000)
    serve(store, 10)
    join(store, b"ben", 2)
    join(store, b"own", 1, Priority.OWN)
    horizon = backlog.horizon(store)
    assert serve(store, 6) == [b"own0", b"flood10", b"ben0", b"flood11", b"ben1", b"flood12"]
    assert not backlog.cleared(store, backlog.QUEUES, horizon)
    serve(store, backlog.HORIZON_ROUNDS)
    assert backlog.cleared(store, backlog.QUEUES, horizon)
