"""Which subtask runs when: a pure state machine, the driver that carries out its commands, and workers."""
