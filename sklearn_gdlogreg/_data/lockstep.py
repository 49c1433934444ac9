"""Run several fits side by side, so that their passes can share a round.

Each fit has a thread, which only holds its place while it waits for an answer. One
thread runs at a time and in a fixed order, so the fits need no locks.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar, copy_context
from itertools import accumulate
from queue import SimpleQueue
from threading import Thread
from typing import Any, NamedTuple, TypeVar

from sklearn_gdlogreg._data.threads import own_threads

MAX_ANSWERED = 2**18  # numbers in one round. A worker holds as many for several chunks.

Result = TypeVar("Result")
Server = Callable[[list[Any]], Sequence[Any]]  # answers several questions at once


class Question(NamedTuple):
    """What a fit waits for."""

    server: Server
    content: Any
    size: int  # the numbers in its answer
    answer: Future[Any]


_post: ContextVar[Callable[[Question], None]] = ContextVar("post")


def ask(server: Server, content: Any, size: int) -> Any:
    """Return the server's answer, which within `together` waits for the other jobs."""
    if not (post := _post.get(None)):
        return server([content])[0]
    post(question := Question(server, content, size, Future()))
    return question.answer.result()


def together(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Run the jobs, and serve what they `ask` from the caller's thread."""
    pauses: SimpleQueue[None] = SimpleQueue()
    results: list[Future[Result]] = [Future() for _ in jobs]
    waiting: list[Question] = []
    is_over = False

    def post(question: Question) -> None:
        waiting.append(question)
        if is_over:
            raise CancelledError
        pauses.put(None)

    def run(job: Callable[[], Result], result: Future[Result]) -> None:
        _post.set(post)
        try:
            result.set_result(own_threads(job)())
        except BaseException as error:
            result.set_exception(error)
        pauses.put(None)

    try:
        for arguments in zip(jobs, results, strict=True):
            Thread(target=copy_context().run, args=(run, *arguments)).start()
            pauses.get()
        while waiting:
            asked = _next_round(waiting)
            answers = asked[0].server([question.content for question in asked])
            for question, answer in zip(asked, answers, strict=True):
                question.answer.set_result(answer)
                pauses.get()
            waiting[:] = [other for other in waiting if not other.answer.done()]
    finally:  # after an error or Ctrl-C, no thread is left waiting
        is_over = True
        for question in waiting:
            question.answer.cancel()
    return [result.result() for result in results]


def _next_round(waiting: list[Question]) -> list[Question]:
    """Take the oldest question, and those to the same server that there is room for."""
    alike = [question for question in waiting if question.server is waiting[0].server]
    sizes = accumulate(question.size for question in alike)
    return alike[: max(sum(size <= MAX_ANSWERED for size in sizes), 1)]
