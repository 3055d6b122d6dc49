"""Distributions whose commands run other people's code. A process that one of them starts is not their application."""

SERVERS = [
    *("gunicorn", "uvicorn", "hypercorn", "daphne", "granian", "waitress", "uwsgi", "mod-wsgi", "flask", "django"),
    *("fastapi", "fastapi-cli", "sanic", "twisted", "streamlit", "celery", "rq", "dramatiq", "huey", "arq"),
    *("ipython", "ipykernel", "pytest", "coverage", "debugpy", "ddtrace", "newrelic", "leakhunt"),
    *("opentelemetry-instrumentation", "opentelemetry-distro"),
]
