"""The operations on the memory itself, written once for a running node and a simulated one."""

from sayso.node.memory.cells import Cells
from sayso.node.memory.judging import Judging
from sayso.node.memory.questions import Questions


class Memory(Cells, Judging, Questions):
    pass
