"""Every operation, written once. A node runs these methods, and its clients borrow their signatures.

Clients must import quickly, so nothing here imports the store or a model at the top: see engine.py.
"""

from sayso.node.operations.cells import Cells
from sayso.node.operations.cluster import Cluster
from sayso.node.operations.inbox import Inbox
from sayso.node.operations.judging import Judging
from sayso.node.operations.questions import Questions


class Memory(Cells, Judging, Questions):
    """Those that a simulated node has too."""


class Everything(Memory, Inbox, Cluster):
    pass
