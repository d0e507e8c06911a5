"""The page's addresses: what each one shows, and what each form does."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import flask
from flask import request, url_for
from werkzeug.exceptions import BadRequest, HTTPException, NotFound
from werkzeug.wrappers import Response

from pykeen_ate.curation.common.identifiers import is_provisional
from pykeen_ate.curation.common.proposals import ACCEPT, ADD, MERGE, REJECT, REMOVE, Proposal
from pykeen_ate.curation.decisions import Outcome
from pykeen_ate.curation.exports import FORMATS, export
from pykeen_ate.curation.pages.rendering import templates
from pykeen_ate.errors import InputError
from pykeen_ate.review.filters import Filters
from pykeen_ate.review.guard import MAX_REQUEST_BYTES
from pykeen_ate.review.queues import PREDICTIONS, REQUESTS
from pykeen_ate.review.session import QUEUES, SKIP, Session, queue_of

__all__ = ["create_app"]

logger = logging.getLogger(__name__)

#: How many rows of a queue stand before the present one, and how many of any list are shown at once.
_ROWS_ABOVE, _PAGE_ROWS = 3, 40
#: A decision may take several of the next rows out of the queue, so a form names so many to go on with.
_SUCCESSORS = 6
_STEP_NAMES = {ACCEPT: "acceptance", REJECT: "rejection"}
_ASSETS = {"review.css": "text/css", "review.js": "text/javascript"}
#: The views that wait for the model or need no state, and so do not hold the session's lock throughout.
_UNLOCKED = {"asset", "alternatives", "predict", "place"}

_templates = templates(__package__)
_views = flask.Blueprint("review", __name__)


def create_app(session: Session) -> flask.Flask:
    """Make the application. It has no folder of files to serve."""
    app = flask.Flask(__name__, static_folder=None, template_folder=None)
    app.config.update(SESSION=session, MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES, MAX_FORM_MEMORY_SIZE=MAX_REQUEST_BYTES)
    app.register_blueprint(_views)
    app.register_error_handler(Exception, _show_error)
    return app


def _session() -> Session:
    return flask.current_app.config["SESSION"]


@_views.before_request
def _lock_session() -> None:
    if str(request.endpoint).removeprefix("review.") not in _UNLOCKED:
        flask.g.has_lock = _session().lock.acquire()
        _session().refresh()


@_views.teardown_request
def _unlock_session(_: BaseException | None) -> None:
    if flask.g.pop("has_lock", False):
        _session().lock.release()


def _digest(words: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(words).encode()).hexdigest()[:10]


def _anchor(row: Proposal) -> str:
    """Name a row in an address."""
    return _digest(row.key)


def _encode(row: Proposal) -> str:
    """Write a row into a form, so that what is decided is exactly what was shown."""
    return json.dumps(row.to_cells())


def _decode(text: str) -> Proposal:
    try:
        cells = json.loads(text)
        is_text = all(isinstance(cell, float if name == "probability" else str) for name, cell in cells.items())
        row = Proposal.from_cells(cells)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise BadRequest("The form does not hold a proposal.") from error
    if not is_text or row.action not in {ADD, REMOVE, MERGE}:
        raise BadRequest("The form does not hold a proposal.")
    return row


def _render(template: str, **values: Any) -> str:
    helpers: dict[str, Callable[..., Any]] = {"url_for": url_for, "anchor": _anchor, "encode": _encode}
    helpers["digest"] = _digest
    helpers["term_url"] = lambda id_: url_for("review.term", id=id_)
    values["around"] = _session().surroundings
    return _templates.get_template(template).render(session=_session(), request=request, **helpers, **values)


def _page(template: str, **values: Any) -> str:
    """Render a view within the header, which counts what is open."""
    session = _session()
    counts = {name: None if (rows := session.queue(name)) is None else len(rows) for name in QUEUES}
    shared = {"counts": counts, "lost": session.file.lost(), "decisions": session.outcome.decisions}
    return _render(template, **shared, **values)


def _show_error(error: Exception) -> tuple[str, int] | HTTPException:
    if isinstance(error, HTTPException):
        status, message = error.code or 500, str(error.description)
        if status < BadRequest.code:
            return error
    elif isinstance(error, InputError):
        status, message = 409, str(error)
    elif isinstance(error, OSError):
        status, message = 500, f"{_session().file.path} could not be written or read: {error}"
    else:
        logger.error("A request to the page failed.", exc_info=error)
        status, message = 500, f"Something went wrong: {error!r}. The terminal has the details."
    is_decision = request.endpoint in {"review.decide", "review.undo", "review.restore"}
    return _render("error.html", message=message, title="Not saved" if is_decision else "That did not work"), status


def _back(**arguments: str) -> Response:
    """Return to the view that a form came from."""
    name = request.form.get("queue", "")
    if name not in {*QUEUES, PREDICTIONS}:
        return flask.redirect(url_for(".decisions", undone=arguments.get("undone")), code=303)
    return flask.redirect(_queue_url(name, Filters.read(request.form), **arguments), code=303)


def _queue_url(name: str, filters: Filters, **arguments: str) -> str:
    given: dict[str, Any] = {key: value for key, value in (filters.arguments | arguments).items() if value}
    return url_for(".queue", name=name, **given)


@_views.get("/")
def start() -> Response:
    """Go to the first queue."""
    return flask.redirect(url_for(".queue", name=_session().worker.first))


@_views.get(f"/<any({', '.join(map(repr, _ASSETS))}):name>")
def asset(name: str) -> Response:
    """Give the style or the script."""
    return Response(_render(name), mimetype=_ASSETS[name])


@_views.get(f"/<any({', '.join((*QUEUES, PREDICTIONS))}):name>")
def queue(name: str) -> str:
    """Show a queue, and one of its proposals in context."""
    session, filters = _session(), Filters.read(request.args)
    every, problems = session.queue(name), session.problems(name)
    try:
        rows: Sequence[Proposal] = filters.apply(every or [], session)
    except InputError as error:
        rows, problems = [], [str(error), *problems]
    positions = {_anchor(row): position for position, row in enumerate(rows)}
    at = next((positions[anchor] for anchor in request.args.get("at", "").split(".") if anchor in positions), 0)
    first = max(0, at - _ROWS_ABOVE)
    later_request = (row for row in rows[at:] if row.request != rows[at].request)
    next_request = next(later_request, None)
    successors = [*rows[at + 1 : at + 1 + _SUCCESSORS], *filter(None, [next_request])]
    relations = Counter(row.relation for row in every or () if row.relation)
    return _page(
        "queue.html",
        name=name,
        every=every,
        rows=rows,
        at=at,
        effect=session.effect(rows[at]) if rows else None,
        shown=rows[first : first + _PAGE_ROWS],
        then=".".join(map(_anchor, successors)),
        next_request=next_request,
        filters=filters,
        relations={id_: (session.surroundings.relation(id_).label, count) for id_, count in relations.most_common()},
        findings=Counter(row.finding for row in every or () if row.finding),
        problems=problems,
        link=lambda row: _queue_url(name, filters, at=_anchor(row)),
    )


@_views.post("/decide")
def decide() -> Response:
    """Accept, reject or skip a proposal, or accept another in its place."""
    session, row, verb = _session(), _decode(request.form["row"]), request.form.get("verb")
    if "instead" in request.form:
        session.decide(_decode(request.form["instead"]), ACCEPT, instead_of=row)
    elif verb in {ACCEPT, REJECT}:
        session.decide(row, verb)
    elif verb == SKIP:
        session.skip(row)
    else:
        raise BadRequest("The form says neither accept, reject nor skip.")
    return _back(at=request.form.get("then", ""))


@_views.post("/undo")
def undo() -> Response:
    """Take back a decision or a skip, say so, and show its proposal again."""
    session, row = _session(), _decode(request.form["row"])
    revision = request.form.get(f"revision-{_anchor(row)}", 0, type=int)
    key = session.undo(row, revision)
    undone = f"your {_STEP_NAMES.get(row.decision, 'skip')} of “{row.in_words}”"
    if "queue" not in request.form:
        return _back(undone=undone)
    for name in (name for name in (request.form["queue"], *QUEUES) if name in {*QUEUES, PREDICTIONS}):
        if same := [other for other in session.queue(name) or () if other.key == key]:
            filters = Filters.read(request.form)
            if name != request.form["queue"] or not filters.apply(same, session):
                filters = Filters()
            return flask.redirect(_queue_url(name, filters, at=_anchor(same[0]), undone=undone), code=303)
    return _back(undone=undone)


@_views.post("/restore")
def restore() -> Response:
    """Write the lost decisions into the file again, or take the file's word for them."""
    file, shown = _session().file, set(request.form["lost"].split())
    rows = [row for row in file.lost() if f"{_anchor(row)}-{row.decision}" in shown]
    if request.form.get("verb") == "forget":
        file.forget(rows)
    else:
        file.change(lambda _: rows)
    return _back()


@_views.post("/alternatives")
def alternatives() -> str:
    """Give the part of a queue's view that has to wait for the model."""
    row = _decode(request.form["row"])
    return _render("alternatives.html", row=row, rows=_session().alternatives(row))


@_views.get("/search")
def search() -> str:
    """List the terms and requests that match some words."""
    query = request.args.get("q", "").strip()
    found = _session().search(query)
    return _page("search.html", query=query, found=found[:_PAGE_ROWS], total=len(found), requests=_session().requests)


@_views.get("/term")
def term() -> str:
    """Show a term or a request, with its edges and the open proposals about it."""
    session, id_ = _session(), request.args.get("id", "")
    is_request = id_ not in session.predictor.entities.positions
    if is_request and id_ not in session.requests:
        raise NotFound(f"There is no term {id_!r}.")
    limit = None if "all" in request.args else _PAGE_ROWS
    links = session.surroundings.links(id_, limit)
    about = [(name, row) for name in QUEUES for row in session.queue(name) or () if id_ in (row.head, row.tail)]
    outcome = session.outcome
    return _page(
        "term.html",
        term=session.requests[id_] if is_request else session.surroundings.term(id_),
        is_request=is_request,
        duplicates=[outcome.record(gone) for gone, kept in outcome.merged.items() if kept == id_],
        left_out=[f"{outcome.describe(x)}: {why}" for x, why in outcome.left_out.items() if id_ in x.edge[::2]],
        links=links,
        proposals=about[:limit],
        num_proposals=len(about),
        usual_relation=next(iter((*session.predictor.schema.broader, *(group.relation.id for group in links))), ""),
    )


@_views.post("/predict")
def predict() -> Response:
    """Ask for one term's missing edges of one relation."""
    end = "tail" if request.form.get("end") == "tail" else "head"
    _session().predict(request.form["relation"], **{end: request.form["id"]})
    return flask.redirect(url_for(".queue", name=PREDICTIONS), code=303)


@_views.get("/new")
def new() -> str:
    """Show the form for a new term."""
    return _page("new.html")


@_views.post("/new")
def place() -> Response:
    """Place a typed term."""
    cells = {name: request.form.get(name, "").strip() for name in ("id", "name", "definition", "synonyms", "parent")}
    if not cells["name"]:
        raise InputError("A new term needs a name.")
    cells["synonyms"] = "|".join(cells["synonyms"].splitlines())
    session = _session()
    record = session.place({name: cell for name, cell in cells.items() if cell})
    with session.lock:
        session.refresh()
        row = next((row for row in session.queue(REQUESTS) or () if row.request == record.id), None)
        is_decided = record.id in session.outcome.decisions.new_terms.positions
    if row is None and is_decided:
        return flask.redirect(url_for(".term", id=record.id), code=303)
    return flask.redirect(url_for(".queue", name=REQUESTS, at=row and _anchor(row)), code=303)


@_views.get("/decisions")
def decisions() -> str:
    """Show how far the review has come, the downloads, and the decisions, the latest first."""
    session = _session()
    rows = list(session.outcome.decisions)[::-1]
    skipped = max(0, request.args.get("from", 0, type=int))
    try:
        outcome = _exported_outcome()
        exports = {name: (kind, export(outcome, name, first_id=_first_id()).notes) for name, kind in FORMATS.items()}
        obstacle = ""
    except InputError as error:
        exports, obstacle = {}, str(error)
    return _page(
        "decisions.html",
        tally=Counter((queue_of(row), row.decision) for row in rows),
        exports=exports,
        obstacle=obstacle,
        needs_ids=any(is_provisional(record.id) for record in session.outcome.new_terms),
        revisions=session.file.revisions(),
        left_out={change.row.key: (change, reason) for change, reason in reversed(session.outcome.left_out.items())},
        rows=rows[skipped : skipped + _PAGE_ROWS],
        older=skipped + _PAGE_ROWS if skipped + _PAGE_ROWS < len(rows) else None,
    )


@_views.get(f"/download/<any({', '.join(FORMATS)}):name>")
def download(name: str) -> Response:
    """Give the accepted changes as a file, unless it lacks something that the page has not told of."""
    outcome = _exported_outcome()
    result = export(outcome, name, first_id=_first_id())
    if (seen := request.args.get(f"seen-{name}")) is not None:
        shown = export(outcome, name, first_id=request.args.get("seen_first_id") or None).notes
        if seen != _digest(shown) or not set(result.notes) <= set(shown):
            return flask.redirect(url_for(".decisions", first_id=_first_id(), changed=name), code=303)
    response = Response(result.text, mimetype="text/plain")
    response.headers.set("Content-Disposition", "attachment", filename=f"changes{FORMATS[name].ending}")
    return response


def _first_id() -> str | None:
    return request.args.get("first_id", "").strip() or None


def _exported_outcome() -> Outcome:
    """Read the file as the command ``export`` does."""
    return _session().predictor.outcome(_session().file.checked())
