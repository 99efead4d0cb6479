"""A model with no classes yet, on fixed features. It needs only the gateway install."""
