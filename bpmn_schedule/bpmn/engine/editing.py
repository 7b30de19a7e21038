"""An operator's change to the variables of an instance."""

from collections.abc import Collection, Mapping
from typing import Any

from bpmn_schedule.bpmn.engine.events import activation
from bpmn_schedule.bpmn.engine.tokens import State, Token
from bpmn_schedule.bpmn.expressions.feel import expression
from bpmn_schedule.errors import NotFound, quote, suggestion


def edit(state: State, values: Mapping[str, Any], removed: Collection[str], at: str | None) -> None:
    """Change variables as the tokens `at` see them, or else in the process and in the copies made of them."""
    chosen = [state.root] if at is None else _tokens_at(state, at)
    known = {name for token in chosen for name in token.visible()}
    for name in removed:
        if name not in known:
            raise NotFound(f"There is no variable {quote(name)}.{suggestion(name, known)}", parameter="remove")
    for name in (*values, *removed):
        _unsubscribe(state, name)
        for token in chosen if at else _holders(state, name):
            if name in values:
                token.assign(name, values[name], keep=False)
            else:
                token.forget(name)
            if at is None and "given" in token.notes:
                # The called process did not change it, so it has nothing to hand back.
                token.notes["given"].pop(name, None)
                token.notes["given"] |= {name: values[name]} if name in values else {}


def _unsubscribe(state: State, name: str) -> None:
    """A correlation key that was worked out from the variable is worked out again, so that it can be corrected."""
    for token in state.tokens.values():
        if keys := token.notes.get("subscribed"):
            token.notes["subscribed"] = {text: key for text, key in keys.items() if name not in expression(text).names}


def _tokens_at(state: State, at: str) -> list[Token]:
    tokens = state.tokens.values()
    found = [t for t in tokens if at == activation(t, t.node.id) or (at == t.node.id and not t.node.repetition)]
    if not found:
        listed = ", ".join(dict.fromkeys(token.node.id for token in tokens))
        raise NotFound(f"The instance is not at {quote(at)}. It is at: {listed}.", parameter="at")
    return found


def _holders(state: State, name: str) -> list[Token]:
    """The process, and each called process that it passed the variable to under the same name."""
    found = {state.root: None}
    owners: dict[Token | None, Token] = {}
    for token in state.tokens.values():
        owners[token] = token if token.variables is not None else owners[token.parent]
        if token.parent and token.variables is not None and owners[token.parent] in found:
            passing, inputs = token.parent.node.passes_in, token.node.inputs
            if passing.everything and name not in passing.names and (not inputs or name in inputs):
                found[token] = None
    return list(found)
