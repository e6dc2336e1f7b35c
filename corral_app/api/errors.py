"""Errors as responses: the same as a command's with --json, but under /v1 in OpenAI's shape."""

import logging

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from corral.basics.documents import describe_problems, refusal
from corral.basics.errors import (
    ConflictError,
    CorralError,
    Failure,
    NotAllowedError,
    NotFoundError,
    QuotaError,
    RefusedError,
    TransientError,
)
from corral.basics.values import Value
from corral_app.api.remedies import for_http
from corral_app.gateway import responses

_STATUSES = {
    NotAllowedError: 403,
    NotFoundError: 404,
    QuotaError: 429,
    ConflictError: 409,
    RefusedError: 422,
    TransientError: 503,
}

log = logging.getLogger("corral.api")


class ErrorBody(Value):
    error: Failure


def respond(
    path: str, status: int, error: Exception, headers: dict[str, str] | None = None
) -> Response:
    if path.startswith(responses.PREFIX):
        return responses.error_response(status, error, headers)
    body = ErrorBody(error=for_http(Failure.of(error)))
    return JSONResponse(body.model_dump(mode="json"), status, headers)


def handle_errors(app: FastAPI) -> None:
    for kind in (CorralError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _as_response)


async def _as_response(request: Request, error: Exception) -> Response:
    path = request.url.path
    if isinstance(error, ClientDisconnect):
        return Response(status_code=499)  # Nobody is there to be told.
    if isinstance(error, HTTPException) and error.status_code == 400:
        # FastAPI's answer to a body that is not UTF-8, or is nested too deeply to parse.
        error = refusal("The request", ["body: not valid JSON"])
    if isinstance(error, HTTPException):
        problem = f"{error.detail}: {request.method} {path[:200]}."
        return respond(path, error.status_code, RefusedError(problem, "See /openapi.json."))
    if isinstance(error, RequestValidationError):
        problems = [{**each, "loc": each["loc"][1:] or each["loc"]} for each in error.errors()]
        if problems[0]["type"] == "json_invalid":
            problems = [{**problems[0], "loc": ["body"], "msg": "not valid JSON"}]
        error = refusal("The request", describe_problems(Value, problems))
    if path.startswith(responses.PREFIX):
        return respond(path, responses.status_of(error), error)
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
    if status >= 500:
        log.warning("%s %s: %s", request.method, path, Failure.of(error).message)
    if isinstance(error, QuotaError | TransientError):
        return respond(path, status, error, {"Retry-After": str(error.retry_after_seconds)})
    return respond(path, status, error)
