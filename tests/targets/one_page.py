"""A WSGI app that answers with the id of its process."""

import os


def app(environ, start_response):
    start_response("200 OK", [])
    return [b"%d" % os.getpid()]
