"""Turn a decoded image into a network's input, and work out which preprocessing a model needs."""
