"""From a model to a running network: planning, building, running and tuning."""
