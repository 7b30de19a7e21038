"""Diagrams drawn in Camunda Modeler, rewritten into what SpiffWorkflow's own parser reads."""

from lxml import etree

from bpmn_schedule.spiff.finding import Finding


def translate(root: etree._Element, file: str) -> list[Finding]:
    """Refuse each Camunda extension, since none has a translation."""
    found = root.iter("{http://camunda.org/schema/1.0/bpmn}*", "{http://camunda.org/schema/zeebe/1.0}*")
    return [
        Finding("error", file, node.sourceline or 0, "", "This Camunda extension cannot run.", "Remove it.")
        for node in found
    ]
