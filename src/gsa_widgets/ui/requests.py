"""Runs the front end's requests on the right thread, and sends the replies."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ..errors import create_unknown_name_error
from ..report.serialization import serialize_value, split_buffers
from .queries import QUERY_NAMES, run_query
from .session import Session
from .status import format_error
from .worker import Worker

Handlers = Mapping[str, Callable[..., Any]]


class RequestDispatcher:
    """``actions`` block the kernel's thread, so they must be fast. Queries run in the background.

    Colab drops messages from background threads. So a reply is kept until the front end has it,
    and the front end polls while it waits.
    """

    def __init__(
        self,
        session: Session,
        send: Callable[..., None],
        actions: Handlers,
        background_actions: Handlers,
    ) -> None:
        self._session, self._send, self._background_actions = session, send, background_actions
        self._actions: Handlers = {
            "poll": self._poll,
            "resend_replies": self._resend_replies,
            **actions,
        }
        self._action_worker = Worker("gsa-action", session.is_background)
        self._query_worker = Worker("gsa-query", session.is_background)
        self._replies: dict[str, tuple[Any, ...]] = {}

    def handle_request(self, _: Any, content: dict[str, Any], buffers: list[memoryview]) -> None:
        for request_id in set(self._replies).difference(content.get("pending", ())):
            del self._replies[request_id]
        name, args = content["name"], content["args"] | ({"buffers": buffers} if buffers else {})
        respond = partial(self._send_reply, content["request"])
        if name in QUERY_NAMES:
            query = partial(run_query, self._session.study.fork(), name, args)
            create_progress = self._session.create_query_progress
            self._query_worker.submit_task(partial(respond, lambda: query(create_progress())))
        elif action := self._background_actions.get(name):
            self._action_worker.submit_task(partial(respond, partial(action, **args)))
        else:
            respond(partial(self._run_action, name, args))

    def _run_action(self, name: str, args: dict[str, Any]) -> Any:
        if name not in self._actions:
            raise create_unknown_name_error("request", name, self._actions)
        return self._actions[name](**args)

    def _send_reply(self, request_id: str, handler: Callable[[], Any]) -> None:
        try:
            with self._session.run_budget.enforce_limit():
                value, buffers = split_buffers(serialize_value(handler()))
            reply: tuple[Any, ...] = {"request": request_id, "value": value}, buffers
        except Exception as error:
            reply = ({"request": request_id, "error": format_error(error)},)
        self._send(*reply)
        self._replies[request_id] = reply
        self._session.refresh_run_count()

    def _poll(self, sequence: int) -> list[str]:
        """Resend the state after message ``sequence``. Return the requests that were answered."""
        self._session.republish_state(sequence)
        return list(self._replies)

    def _resend_replies(self, request_ids: Sequence[str]) -> None:
        for request_id in self._replies.keys() & request_ids:
            self._send(*self._replies[request_id])
