"""Whether each machine is there."""

from collections.abc import Iterator

from ...._contracts.finding import Finding, Layer, layers
from ...._talos.machine import Access
from ..readings import Readings


def machine_findings(readings: Readings) -> Iterator[Finding]:
    for reading in readings.nodes.values():
        if reading.probe.access is Access.UNREACHABLE:
            yield Finding(
                "machine-unreachable",
                Layer.MACHINE,
                (reading.host,),
                "the machine does not answer",
                (reading.probe.detail,),
                "Check its power, its cable and its console.",
                breaks=layers(Layer.SYSTEM),
            )
