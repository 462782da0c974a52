"""Add-ons that an AddOnTemplate describes. The manager serves them with the add-on library. Private."""
