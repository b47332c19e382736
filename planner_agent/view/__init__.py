"""Pictures of plans and runs. Everything here is drawn from `plan/` and the events, with no network."""
