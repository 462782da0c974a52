"""The add-on manager: which clusters get an add-on, with which configs, and in what order. Private."""
