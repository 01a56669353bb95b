"""The peers that a node remembers, so that it finds them again even when those in its invitation are gone."""

import msgspec

from sayso.gossip.wire import Contacts
from sayso.store.tables import Table, Txn

_KEY = b"contacts"


def load(txn: Txn) -> Contacts:
    try:
        remembered: Contacts = msgspec.msgpack.decode(txn.get(Table.META, _KEY) or b"", type=Contacts)
    except ValueError:  # There are none at first, and the seeds will do without them.
        return ()
    return remembered


def save(txn: Txn, contacts: Contacts) -> None:
    txn.put(Table.META, _KEY, msgspec.msgpack.encode(contacts))
