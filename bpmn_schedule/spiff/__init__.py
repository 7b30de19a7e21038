"""Reading, checking and running BPMN diagrams: all knowledge of SpiffWorkflow lives here."""
