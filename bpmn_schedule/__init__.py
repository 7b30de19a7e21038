"""Durable schedules for BPMN processes."""
