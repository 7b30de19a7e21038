# What happens around reminders.bpmn. To watch it:
#   bpmn-schedule simulate reminders.bpmn
until: day 30

starts:
  - process: reminders
    name: pays on day 7
    data: {invoice: 7}
    messages:
      - {message: paid, at: day 7}

  - process: reminders
    name: never pays
    at: day 2
    data: {invoice: 8}

# How long people take over user tasks.
tasks:
  escalate: 5 days
