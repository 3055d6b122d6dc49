"""A result on its way to another process."""

import execnet
import numpy as np

from leakhunt.diagnose.finding import Advice, CrossCheck, Evidence, Figures, Finding, Source, Stack
from leakhunt.gate import output
from leakhunt.gate.results import Budget, Leak, Result
from leakhunt.heap.graph.holders import TypeTotal
from leakhunt.heap.stacks import Act, Frame


def test_a_result_crosses_xdist_whole():
    finding = Finding(
        kind="retained",
        pid=1,
        path="shop.orders[*]",
        identity="shop.orders",
        types=[TypeTotal("bytes", 10, 1330)],
        objects=10,
        bytes=1330,
        bytes_per_second=13.3,
        trend="grew in 3 of 3 intervals",
        advice=Advice("They are added.", "Remove them."),
        source=Source("shop.py", np.int32(3)),
        evidence=[Evidence("measured", "also in", "shop.log[*]")],
        stacks=[Stack(Act.ADDED, 1.0, 3, Source("shop.py", 3), (Frame("shop.py", 3, "order"),), (), "add()")],
        members=np.arange(10),
        cross_check=CrossCheck(Figures(10, 1330, 0), None, None),
    )
    sent = Result("test_a", "leak", leaks=[Leak(finding.without_heap(), 133)], budgets=[Budget("peak", 2, 1)])
    received = Result.from_dict(execnet.loads(execnet.dumps(sent.as_dict())))
    assert received == sent
    assert output.document(received) == output.document(sent)
