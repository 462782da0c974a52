"""Private: frozen structs, metadata, selectors, conditions, diffs and schemas. No I/O."""

from setpoint._model.base import Model
from setpoint._model.frozen import wire_form
from setpoint._model.wire import to_json

wire_form.register(Model, to_json)
