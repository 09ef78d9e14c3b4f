"""The intermediate representation that tracing produces and the back ends compile."""
